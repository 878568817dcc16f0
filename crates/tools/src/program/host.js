// What a program or a rule's condition sees. host.rs runs it, and docs/programs.md describes it.
/* exported host */

/**
 * @typedef {object} Native
 * @property {(waitMs: number) => string | undefined} receive
 * @property {(line: string) => void} send
 * @property {(text: string) => void} print
 * @property {(status: number) => void} exit
 * @property {(source: string) => any} evaluate
 * @property {(cpuMs: number | undefined) => void} limit
 */
/** @typedef {Record<string, any>} Fields */

/**
 * @param {Native} native
 * @returns {(wasInterrupted: boolean) => void} One turn of the event loop.
 */
function host(native) {
  const OUT_OF_MEMORY = 3;
  // The server refuses many more at once.
  const MAX_CALLS_AT_ONCE = 64;
  // Each request is journaled.
  const MAX_REQUEST_CHARS = 4 << 20;
  const CONDITION_CPU_MS = 1000;
  const { parse, stringify } = JSON;
  const scope = /** @type {Fields} */ (globalThis);

  let lastId = 0;
  /** @type {Map<number, (answer: Fields) => void>} */
  const awaited = new Map();
  /** @type {Fields[]} Heard while the program was blocked on another answer. */
  const backlog = [];
  /** @type {Fields} */
  let facts = Object.create(null);

  /** @param {number} waitMs @returns {Fields | undefined} */
  function receive(waitMs) {
    const line = native.receive(waitMs);
    const message = line === undefined ? undefined : parse(line);
    if (message?.fact === undefined) return message;
    if (message.value === null) delete facts[message.fact];
    else facts[message.fact] = message.value;
    return undefined;
  }

  /** @param {Fields} request */
  function send(request) {
    const text = stringify(request, (_, value) => (typeof value === "string" ? value.toWellFormed() : value));
    if (text.length > MAX_REQUEST_CHARS) throw new RangeError("a call's arguments may have 4 MiB");
    native.send(stringify({ id: ++lastId, request: text }));
    return lastId;
  }

  /** Blocks, so that it works with or without `await`. @param {Fields} request */
  function ask(request) {
    const id = send(request);
    for (;;) {
      const message = receive(Infinity);
      if (message?.id !== id) {
        if (message) backlog.push(message);
      } else if (message.error === undefined) return message.value;
      else throw new Error(message.error);
    }
  }

  /** @param {Fields} request @returns {Promise<any>} */
  function askLater(request) {
    // Made here, so that its stack names the program's line.
    const failure = new Error();
    return new Promise((resolve, reject) => {
      awaited.set(send(request), ({ value, error }) =>
        error === undefined ? resolve(value) : reject(Object.assign(failure, { message: error })),
      );
    });
  }

  let openCalls = 0;
  /** @type {Set<() => void>} */
  const queuedCalls = new Set();
  /** @type {Set<CallPromise>} Those that failed with nobody listening. */
  const unheeded = new Set();

  /** A failure that the program never looks at must not pass for success. @extends {Promise<any>} */
  class CallPromise extends Promise {
    isHeeded = false;
    /** @type {unknown} */
    failure;

    static get [Symbol.species]() {
      return Promise;
    }

    /** @override @type {Promise<any>["then"]} */
    then(...handlers) {
      this.isHeeded = true;
      unheeded.delete(this);
      return super.then(...handlers);
    }
  }

  /** @param {string} tool @param {Fields} [args] */
  function call(tool, args = {}) {
    if (typeof args !== "object" || args === null) throw new TypeError(`tools.${tool} takes one object of arguments`);
    const request = { type: "call", tool, arguments: parse(stringify(args)) };
    const run = async () => {
      if (openCalls++ >= MAX_CALLS_AT_ONCE) await new Promise((go) => queuedCalls.add(() => go(null)));
      try {
        const result = await askLater(request);
        if (args.background === true) return unit(result);
        return result === "[The command succeeded, with no output.]" ? "" : result;
      } finally {
        openCalls--;
        const [next] = queuedCalls;
        if (next && queuedCalls.delete(next)) next();
      }
    };
    /** @type {CallPromise} */
    const promise = new CallPromise((resolve, reject) => {
      run().then(resolve, (failure) => {
        promise.failure = failure;
        if (!promise.isHeeded) unheeded.add(promise);
        reject(failure);
      });
    });
    return promise;
  }

  let lastTimer = 0;
  /** @type {Map<number, {at: number, run: () => void}>} */
  const timers = new Map();

  /** @param {(...args: unknown[]) => void} run @param {number} [ms] @param {unknown[]} args */
  function setTimer(run, ms = 0, ...args) {
    timers.set(++lastTimer, { at: Date.now() + (Number(ms) || 0), run: () => run(...args) });
    return lastTimer;
  }

  /** @param {number} seconds */
  function sleep(seconds) {
    if (!(seconds >= 0)) throw new TypeError("sleep takes a number of seconds");
    return new Promise((wake) => setTimer(wake, seconds * 1000));
  }

  class Unit {
    /** @param {string} id */
    constructor(id) {
      this.id = id;
    }

    get state() {
      return ask({ type: "units" }).find((/** @type {Fields} */ other) => other.id === this.id)?.state;
    }

    /** @param {number} [chars] */
    output(chars) {
      return outputOf(this.id, chars);
    }

    /** Resolves to its result, or to undefined if it is still live after that long. @param {number} [seconds] */
    wait(seconds) {
      const ended = askLater({ type: "await", unit: this.id });
      return seconds === undefined ? ended : Promise.race([ended, sleep(seconds)]);
    }

    cancel() {
      ask({ type: "call", tool: "cancel_unit", arguments: { unit: this.id } });
    }

    toJSON() {
      return this.id;
    }

    toString() {
      return this.id;
    }
  }

  /** @param {unknown} id */
  const unit = (id) => new Unit(String(id));
  /** @returns {Unit[]} Each with the state that it has now. */
  const units = () =>
    ask({ type: "units" }).map((/** @type {Fields} */ { id, state, what }) =>
      Object.defineProperties(unit(id), { state: { value: state, enumerable: true }, what: { value: what } }),
    );
  /** @param {any} named @param {number} [chars] @returns {string} */
  const outputOf = (named, chars) =>
    ask({ type: "call", tool: "output_of", arguments: { unit: String(named?.unit ?? named), chars: named?.chars ?? chars } });

  /** @param {unknown} value */
  const literal = (value) => (value instanceof Unit ? `unit(${stringify(value)})` : (stringify(value) ?? "undefined"));

  /**
   * A function goes to another process as its source, so the variables around it must be handed over.
   * @param {unknown} code A function, or an expression.
   * @param {Fields} [variables]
   */
  function sourceOf(code, variables = {}) {
    let source = typeof code === "function" ? `(${code}\n)` : `(() => (${code}\n))`;
    try {
      native.evaluate(source);
    } catch (error) {
      if (typeof code !== "function") throw error;
      source = `Object.values({${code}})[0]`;
    }
    const [names, values] = [Object.keys(variables), Object.values(variables).map(literal)];
    return names.length === 0 ? source : `((${names.join(", ")}) => ${source})(${values.join(", ")})`;
  }

  /** @param {unknown} work A command, or a function. @param {unknown[]} args */
  function spawn(work, ...args) {
    const [tool, what] =
      typeof work === "function"
        ? ["program", { code: `return await ${sourceOf(work)}(${args.map(literal).join(", ")});` }]
        : ["shell", { command: work }];
    return unit(ask({ type: "call", tool, arguments: { ...what, background: true } }));
  }

  /** @type {Fields} */
  const factMethods = {
    get: (/** @type {string} */ name) => facts[name],
    set: (/** @type {string} */ name, /** @type {unknown} */ value) =>
      ask({ type: "set_fact", name: String(name), value: value ?? null }),
    delete: (/** @type {string} */ name) => factMethods.set(name, null),
  };
  const factStore = new Proxy(/** @type {Fields} */ ({}), {
    get: (_, name) => (typeof name === "string" && Object.hasOwn(factMethods, name) ? factMethods[name] : Reflect.get(facts, name)),
    set: (_, name, value) => factMethods.set(name, value),
    deleteProperty: (_, name) => factMethods.delete(name),
    has: (_, name) => name in facts,
    ownKeys: () => Object.keys(facts),
    getOwnPropertyDescriptor: (_, name) => Object.getOwnPropertyDescriptor(facts, name),
  });

  /** @param {Fields} rule @param {Fields} [parent] @returns {Fields[]} The rule, and then those below it. */
  function flatten(rule, parent) {
    const { name, when, after, on, run, raise, stop, priority, once, children = [], with: own, ...unknown } = rule;
    const [stray] = Object.keys(unknown);
    if (stray) throw new TypeError(`a rule has no \`${stray}\`; see the description of the program tool`);
    if (typeof name !== "string") throw new TypeError("a rule needs a name");
    const variables = { ...parent?.variables, ...own };
    const actions = Object.entries({ run: run && sourceOf(run, variables), raise, stop: stop && String(stop) });
    const given = actions.filter(([, value]) => value !== undefined);
    if (given.length > 1 || given.length + children.length === 0) {
      throw new TypeError(`the rule ${name} needs one of run, raise and stop, or children`);
    }
    if (after !== undefined && (when !== undefined || !(after >= 0))) {
      throw new TypeError("`after` is a number of seconds, in place of `when`");
    }
    const condition = after === undefined ? when : `Date.now() >= ${Date.now() + after * 1000}`;
    const flat = {
      name,
      when: condition === undefined ? null : sourceOf(condition, variables),
      on,
      action: given.length === 0 ? null : Object.fromEntries(given),
      priority: priority ?? parent?.priority,
      parent: parent?.name,
      once: Boolean(once),
    };
    return [flat, ...children.flatMap((/** @type {Fields} */ child) => flatten(child, { ...flat, variables }))];
  }

  const rules = {
    /** @param {Fields | string} rule @param {Fields} [rest] */
    set: (rule, rest) => void ask({ type: "set_rules", rules: flatten(typeof rule === "string" ? { ...rest, name: rule } : rule) }),
    list: () =>
      ask({ type: "rules" }).map((/** @type {Fields} */ { rule: { action, ...rule }, holds }) => ({ ...rule, ...action, holds })),
    drop: (/** @type {string} */ name) => ask({ type: "drop_rule", name }),
  };

  /** @type {Set<{priority: number}>} */
  const shields = new Set();

  /** @param {number} priority @param {() => unknown} step */
  async function shield(priority, step) {
    if (!Number.isInteger(priority) || typeof step !== "function") throw new TypeError("use shield(priority, async () => …)");
    const announce = () =>
      ask({ type: "shield", priority: shields.size === 0 ? null : Math.max(...[...shields].map((it) => it.priority)) });
    const own = { priority };
    shields.add(own);
    try {
      announce();
      return await step();
    } finally {
      shields.delete(own);
      announce();
    }
  }

  /** @param {unknown} value @returns {string} */
  function show(value) {
    if (value instanceof Error) {
      const line = /\bprogram:(\d+)/.exec(value.stack ?? "")?.[1];
      return line ? `${value} (line ${line})` : String(value);
    }
    if (typeof value !== "object" || value instanceof Unit) return String(value);
    try {
      return stringify(value instanceof Map || value instanceof Set ? [...value] : value);
    } catch {
      return String(value);
    }
  }

  /** @param {unknown[]} values */
  const print = (...values) => void native.print(`${values.map(show).join(" ")}\n`.toWellFormed());

  /** @param {unknown} value @param {number} [depth] @returns {boolean} */
  function isPlain(value, depth = 0) {
    if (value === null || ["string", "boolean"].includes(typeof value) || Number.isFinite(value)) return true;
    if (value instanceof Unit || (value === undefined && depth > 0)) return true;
    const isBare = typeof value === "object" && [Object.prototype, Array.prototype, null].includes(Object.getPrototypeOf(value));
    return isBare && depth < 50 && Object.values(/** @type {object} */ (value)).every((inner) => isPlain(inner, depth + 1));
  }

  /** @param {Fields} names */
  function provide(names) {
    for (const [name, value] of Object.entries(names)) {
      Object.defineProperty(scope, name, { value, configurable: true, writable: true, enumerable: false });
    }
  }

  /** @type {Map<string, string>} */
  let inherited = new Map();

  /** @param {Fields} globals */
  function inherit(globals) {
    for (const name of Object.keys(scope)) delete scope[name];
    Object.assign(scope, globals);
    inherited = new Map(Object.entries(globals).map(([name, value]) => [name, stringify(value)]));
  }

  /** Returns whether they were kept. */
  function bequeath() {
    const names = Object.keys(scope).filter((name) => scope[name] !== undefined);
    const lost = names.filter((name) => !isPlain(scope[name]));
    if (lost.length > 0) print(`[Not kept, since only plain data is: ${lost.join(", ")}.]`);
    const changed = names.filter((name) => !lost.includes(name) && stringify(scope[name]) !== inherited.get(name));
    const removed = [...inherited.keys()].filter((name) => !names.includes(name) || lost.includes(name));
    try {
      if (changed.length + removed.length === 0) return true;
      return ask({ type: "end", changed: Object.fromEntries(changed.map((name) => [name, scope[name]])), removed });
    } catch (error) {
      print(`The variables on globalThis were not kept. ${error}`);
      return false;
    }
  }

  /** @type {{failed: boolean} | undefined} */
  let ending;
  let isProgram = false;

  /** @param {unknown} error */
  function fail(error) {
    if (error === null || (error instanceof Error && error.message.startsWith("out of memory"))) native.exit(OUT_OF_MEMORY);
    print(error);
    ending = { failed: true };
  }

  /** @param {Fields} start */
  function runProgram({ code, tools, facts: known, globals }) {
    const named = Object.fromEntries(tools.map((/** @type {string} */ tool) => [tool, (/** @type {Fields} */ args) => call(tool, args)]));
    const missing = (/** @type {string} */ name) => () => call(name);
    provide({
      tools: new Proxy(named, { get: (own, name) => Reflect.get(own, name) ?? (typeof name === "string" && !["then", "toJSON"].includes(name) ? missing(name) : undefined) }),
      console: { log: print, info: print, warn: print, error: print, debug: print },
      raise: (/** @type {string} */ name, /** @type {unknown} */ data) => void ask({ type: "raise", name, data: data ?? null }),
      setTimeout: setTimer,
      clearTimeout: (/** @type {number} */ timer) => void timers.delete(timer),
      print,
      sleep,
      spawn,
      rules,
      shield,
    });
    isProgram = true;
    Object.assign(facts, known);
    inherit(globals);
    const run = async () => {
      const value = await native.evaluate(`(async () => {${code}\n})`)();
      if (value !== undefined) print(value);
      ending ??= { failed: false };
    };
    run().catch(fail);
  }

  /** @type {Map<string, () => unknown>} */
  const compiled = new Map();

  /** @param {Fields} look */
  function runCondition({ source, facts: known, globals }) {
    provide({
      file: (/** @type {string} */ path) => ask({ type: "file", path }),
      exists: (/** @type {string} */ path) => ask({ type: "exists", path }),
    });
    facts = Object.assign(Object.create(null), known);
    if (globals) inherit(globals);
    native.limit(CONDITION_CPU_MS);
    let found;
    try {
      if (!compiled.has(source)) compiled.set(source, native.evaluate(source));
      const holds = compiled.get(source)?.();
      if (holds instanceof Promise) throw new TypeError("a condition cannot be async; what it may use needs no await");
      found = { holds: Boolean(holds) };
    } catch (error) {
      const hint = error instanceof ReferenceError ? "; hand a program's variable over with `with: {name}`" : "";
      found = { error: `${error ?? "out of memory"}${hint}` };
    }
    native.limit(undefined);
    send({ type: "found", ...found });
  }

  provide({ facts: factStore, unit, units, output_of: outputOf });
  // Whatever the engine puts there is not the program's.
  provide({ ...scope });

  return (wasInterrupted) => {
    if (wasInterrupted) send({ type: "found", error: "it computed for over a second" });
    if (ending && (ending.failed || openCalls === 0)) {
      for (const { failure } of ending.failed ? [] : unheeded) fail(failure);
      native.exit(bequeath() && !ending.failed ? 0 : 1);
    }
    let first;
    for (const timer of timers) if (!first || timer[1].at < first[1].at) first = timer;
    if (first && first[1].at <= Date.now() && backlog.length === 0) {
      const due = receive(0);
      if (due) backlog.push(due);
      timers.delete(first[0]);
      try {
        first[1].run();
      } catch (error) {
        fail(error);
      }
      return;
    }
    if (isProgram && !first && awaited.size + backlog.length === 0) {
      fail(new Error("the program waits for something that can never happen"));
      return;
    }
    const message = backlog.shift() ?? receive(first ? first[1].at - Date.now() : Infinity);
    if (message?.start) runProgram(message.start);
    else if (message?.look) runCondition(message.look);
    else if (message) {
      awaited.get(message.id)?.(message);
      awaited.delete(message.id);
    }
  };
}
