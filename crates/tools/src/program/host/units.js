// Handles of units.
/* global literal, sourceOf */
/* exported makeUnits */

/**
 * @typedef {object} Reach What a handle does its work with.
 * @property {(request: Fields) => any} ask
 * @property {(id: string, chars?: number) => string} outputOf
 * @property {(id: string, seconds?: number) => Promise<string | undefined>} wait
 */
/** @typedef {{waiters: Set<(answer: Fields) => void>, answer?: Fields}} End */

class Unit {
  #reach;

  /** @param {string} id @param {Reach} reach */
  constructor(id, reach) {
    this.id = id;
    this.#reach = reach;
  }

  get state() {
    return this.#reach.ask({ type: "units" }).find((/** @type {Fields} */ other) => other.id === this.id)?.state;
  }

  /** @param {number} [chars] */
  output(chars) {
    return this.#reach.outputOf(this.id, chars);
  }

  /** Resolves to its result, or to undefined if it is still live after that long. @param {number} [seconds] */
  wait(seconds) {
    return this.#reach.wait(this.id, seconds);
  }

  cancel() {
    this.#reach.ask({ type: "call", tool: "cancel_unit", arguments: { unit: this.id } });
  }

  toJSON() {
    return this.id;
  }

  toString() {
    return this.id;
  }
}

/** @param {Native} native @param {Wire} wire @param {Timers} timers @param {() => void} shareGlobals */
function makeUnits(native, wire, timers, shareGlobals) {
  /**
   * The server cannot take a request back, so all the waits for one unit share one.
   * @type {Map<string, End>}
   */
  const ends = new Map();

  /** @param {string} id */
  function endOf(id) {
    const known = ends.get(id);
    if (known) return known;
    /** @type {End} */
    const end = { waiters: new Set() };
    wire.askLater({ type: "await", unit: id }, (answer) => {
      // It is kept only for a wait that is still to come.
      end.answer = answer;
      for (const take of end.waiters) take(answer);
    });
    ends.set(id, end);
    return end;
  }

  /** @type {Reach["wait"]} */
  function wait(id, seconds) {
    if (seconds !== undefined && !(seconds >= 0)) throw new TypeError("wait takes a number of seconds");
    const [end, failure] = [endOf(id), new Error()];
    return new Promise((resolve, reject) => {
      const timer = seconds === undefined ? 0 : timers.set(() => take({}), seconds * 1000);
      /** @param {Fields} answer */
      function take({ value, error }) {
        timers.clear(timer);
        end.waiters.delete(take);
        if (end.answer) ends.delete(id);
        if (error === undefined) resolve(value);
        else reject(Object.assign(failure, { message: error }));
      }
      if (end.answer) take(end.answer);
      else end.waiters.add(take);
    });
  }

  /** @param {any} named @param {number} [chars] @returns {string} */
  const outputOf = (named, chars) =>
    wire.ask({ type: "call", tool: "output_of", arguments: { unit: String(named?.unit ?? named), chars: named?.chars ?? chars } });
  /** @param {unknown} id */
  const unit = (id) => new Unit(String(id), { ask: wire.ask, outputOf, wait });
  /** @returns {Unit[]} Each with the state that it has now. */
  const units = () =>
    wire
      .ask({ type: "units" })
      .map((/** @type {Fields} */ { id, state, what }) =>
        Object.defineProperties(unit(id), { state: { value: state, enumerable: true }, what: { value: what } }),
      );

  /** @param {unknown} work A command, or a function. @param {unknown[]} args */
  function spawn(work, ...args) {
    /** @param {string} tool @param {Fields} what */
    const start = (tool, what) => unit(wire.ask({ type: "call", tool, arguments: { ...what, background: true } }));
    if (typeof work !== "function") return start("shell", { command: work });
    const written = args.map((value, at) => literal(native, value, `argument ${at + 1}`));
    shareGlobals();
    return start("program", { code: `return await ${sourceOf(native, work)}(${written.join(", ")});` });
  }

  return { unit, units, outputOf, spawn, isWaiting: () => [...ends.values()].some((end) => end.waiters.size > 0) };
}
