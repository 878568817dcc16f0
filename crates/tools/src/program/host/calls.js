// Tools, files and timers.
/* global parse, stringify */
/* exported makeCalls, makeTimers */

/** @param {Wire} wire @param {(id: string) => Unit} unit */
function makeCalls(wire, unit) {
  // The server refuses many more at once.
  const MAX_AT_ONCE = 64;
  let open = 0;
  /** @type {Set<() => void>} */
  const queued = new Set();

  /** @param {Fields} request @param {Error} failure */
  async function run(request, failure) {
    if (open++ >= MAX_AT_ONCE) await new Promise((go) => queued.add(() => go(null)));
    try {
      /** @type {Fields} */
      const { value, error } = await new Promise((take) => wire.askLater(request, take));
      if (error !== undefined) throw Object.assign(failure, { message: error });
      if (request.arguments.background === true) return unit(value);
      return request.tool === "shell" && value === "[The command succeeded, with no output.]" ? "" : value;
    } finally {
      open--;
      const [next] = queued;
      if (next && queued.delete(next)) next();
    }
  }

  /** @param {string} tool @param {Fields} [args] */
  function call(tool, args = {}) {
    if (typeof args !== "object" || args === null) throw new TypeError(`tools.${tool} takes one object of arguments`);
    // The error is made here, so that its stack names the program's line.
    return run({ type: "call", tool, arguments: parse(stringify(args)) }, new Error());
  }

  /** @param {string[]} names */
  function tools(names) {
    const caller = (/** @type {string} */ tool) => (/** @type {Fields} */ args) => call(tool, args);
    // The server says which tools there are, to a program that calls another.
    return new Proxy(Object.fromEntries(names.map((tool) => [tool, caller(tool)])), {
      get: (own, name) => Reflect.get(own, name) ?? (typeof name === "string" && !["then", "toJSON"].includes(name) ? caller(name) : undefined),
    });
  }

  /** @param {Fields} args @returns {string | undefined} Undefined if there is no such file. */
  function read(args) {
    try {
      return wire.ask({ type: "call", tool: "read_file", arguments: args });
    } catch (error) {
      if (/^Error: Cannot read .*\(os error 2\)\.$/s.test(String(error))) return undefined;
      throw error;
    }
  }

  /** @param {string} path */
  function exists(path) {
    try {
      return read({ path, limit: 1 }) !== undefined;
    } catch (error) {
      if (/^Error: Cannot read .*: (it is (binary|a folder|a FIFO)|the image is|a program gets)/s.test(String(error))) return true;
      throw error;
    }
  }

  return { tools, exists, file: (/** @type {string} */ path) => read({ path }) ?? "", open: () => open };
}

/** @typedef {ReturnType<typeof makeTimers>} Timers */

function makeTimers() {
  let last = 0;
  /** @type {Map<number, {id: number, at: number, run: () => void}>} */
  const timers = new Map();

  /** @param {(...args: unknown[]) => void} run @param {number} [ms] @param {unknown[]} args */
  function set(run, ms = 0, ...args) {
    timers.set(++last, { id: last, at: Date.now() + (Number(ms) || 0), run: () => run(...args) });
    return last;
  }

  /** @param {number} seconds */
  function sleep(seconds) {
    if (!(seconds >= 0)) throw new TypeError("sleep takes a number of seconds");
    return new Promise((wake) => set(wake, seconds * 1000));
  }

  function first() {
    let found;
    for (const timer of timers.values()) if (!found || timer.at < found.at) found = timer;
    return found;
  }

  return { set, sleep, first, clear: (/** @type {number} */ id) => void timers.delete(id) };
}
