// The event loop of a program, or of the rules' conditions. host.rs runs it, and docs/programs.md describes what they see.
/* global makeWire, makeFacts, makeGlobals, makeCalls, makeTimers, makeUnits, makeRules, show, Unit */
/* exported host */

/** @param {Native} native */
function host(native) {
  const OUT_OF_MEMORY = 3;
  const CONDITION_CPU_MS = 1000;

  /** @param {unknown[]} values */
  const print = (...values) => void native.print(`${values.map(show).join(" ")}\n`.toWellFormed());
  /** @type {() => void} */
  const share = () => globals.share();
  /** @type {ReturnType<typeof makeFacts>} */
  const facts = makeFacts((request) => wire.exchange(request));
  const wire = makeWire(native, { beforeRequest: facts.save, onFact: facts.hear });
  const timers = makeTimers();
  const { unit, units, outputOf, spawn, isWaiting } = makeUnits(native, wire, timers, share);
  const calls = makeCalls(wire, unit);
  const { rules, raise, shield, hasSet } = makeRules(native, wire, share);
  const globals = makeGlobals(wire, unit, print);
  globals.provide({ facts: facts.store, unit, units, output_of: outputOf });

  let isProgram = false;
  let hasReturned = false;
  let hasFailed = false;
  /** Whether the program has run since its variables were last shared. */
  let hasRun = false;
  /** @type {Map<Promise<unknown>, unknown>} A failure that the program never looks at must not pass for success. */
  const unheeded = new Map();

  /** With no memory left for an error, the engine throws null. @param {unknown} error */
  const isOutOfMemory = (error) =>
    error === null ? native.wasFull() : error instanceof Error && error.name === "InternalError" && error.message.startsWith("out of memory");

  /** @param {unknown} error */
  function fail(error) {
    if (isOutOfMemory(error)) native.exit(OUT_OF_MEMORY);
    print(error ?? `The program threw ${error}.`);
    hasFailed = true;
  }

  /** @param {() => void} step */
  function attempt(step) {
    try {
      step();
    } catch (error) {
      fail(error);
    }
  }

  /** @param {Fields} start */
  function runProgram({ code, tools, facts: known, globals: inherited }) {
    globals.provide({
      tools: calls.tools(tools),
      console: { log: print, info: print, warn: print, error: print, debug: print },
      setTimeout: timers.set,
      clearTimeout: timers.clear,
      sleep: timers.sleep,
      file: calls.file,
      exists: calls.exists,
      new_lines() {
        throw new TypeError("new_lines is only for a rule's `when`; use file(path) or output_of(unit) here");
      },
      print,
      spawn,
      rules,
      raise,
      shield,
    });
    isProgram = true;
    facts.reset(known);
    globals.inherit(inherited);
    const run = async () => {
      const value = await native.evaluate(`(async () => {${code}\n})`)();
      if (value !== undefined) print(value);
      hasReturned = true;
    };
    run().catch(fail);
  }

  /** @param {Fields} look */
  function runCondition({ source, facts: known, globals: inherited }) {
    globals.provide({
      file: (/** @type {string} */ path) => wire.ask({ type: "file", path }),
      exists: (/** @type {string} */ path) => wire.ask({ type: "exists", path }),
      new_lines(/** @type {unknown} */ log, { skip_old = false } = {}) {
        if (typeof log !== "string" && !(log instanceof Unit)) throw new TypeError("new_lines takes a path, or a unit's handle");
        return wire.ask({ type: "new_lines", of: log instanceof Unit ? { unit: log } : { file: log }, skip_old: Boolean(skip_old) });
      },
    });
    facts.reset(known);
    if (inherited) globals.inherit(inherited);
    native.limit(CONDITION_CPU_MS);
    let found;
    try {
      // Afresh, since a regular expression in `with` would remember where it last matched.
      const holds = native.evaluate(source)();
      if (holds instanceof Promise) throw new TypeError("a condition cannot be async; what it may use needs no await");
      facts.save();
      found = { holds: Boolean(holds) };
    } catch (error) {
      const hint = error instanceof ReferenceError ? "; hand a program's variable over with `with: {name}`" : "";
      found = { error: `${isOutOfMemory(error) ? "out of memory" : String(error)}${hint}` };
    }
    native.limit(undefined);
    wire.send({ type: "found", ...found });
  }

  /** Ends the program if it has failed, or has nothing left to do. */
  function endIfOver() {
    attempt(facts.save);
    const isIdle = calls.open() === 0 && !timers.first() && !isWaiting();
    // Until then it may yet look at a promise that it has put aside.
    if (!hasFailed && (isIdle || (hasReturned && calls.open() === 0))) new Set(unheeded.values()).forEach(fail);
    if (isIdle && !hasReturned && !hasFailed) fail(new Error("the program waits for something that can never happen"));
    if (isIdle || hasFailed) native.exit(globals.bequeath() && !hasFailed ? 0 : 1);
  }

  /** Lets the rules that the program has set follow its variables. Returns when to do so next. */
  function shareIfDue() {
    if (!hasRun || !hasSet()) return Infinity;
    if (Date.now() < globals.nextShareAt()) return globals.nextShareAt();
    globals.share();
    hasRun = false;
    return Infinity;
  }

  /** Waits for the next thing to happen. @param {boolean} wasInterrupted */
  function turn(wasInterrupted) {
    if (wasInterrupted) wire.send({ type: "found", error: "it computed for over a second" });
    if (isProgram) endIfOver();
    const [shareAt, timer] = [shareIfDue(), timers.first()];
    if (timer && timer.at <= Date.now() && wire.backlog.length === 0) {
      const due = wire.receive(0);
      if (due) wire.backlog.push(due);
      timers.clear(timer.id);
      hasRun = true;
      attempt(timer.run);
      return;
    }
    const message = wire.backlog.shift() ?? wire.receive(Math.min(shareAt, timer?.at ?? Infinity) - Date.now());
    if (!message) return;
    hasRun = true;
    if (message.start) runProgram(message.start);
    else if (message.look) runCondition(message.look);
    else wire.deliver(message);
  }

  /** @param {Promise<unknown>} promise @param {unknown} reason @param {boolean} isHandled */
  function track(promise, reason, isHandled) {
    if (isHandled) unheeded.delete(promise);
    else if (isProgram) unheeded.set(promise, reason);
  }

  return { turn, track };
}
