// The variables on globalThis: abide's own, and the data that the job's programs and rules share.
/* global stringify, pack, unpack, isBare */
/* exported makeGlobals */

/** @param {Wire} wire @param {(id: string) => Unit} unit @param {(text: string) => void} print */
function makeGlobals(wire, unit, print) {
  // Each sharing is journaled, so data that changes all the time is shared less often the larger it is.
  const SHORTEST_GAP_MS = 250;
  const CHARS_A_MS = 10;
  const scope = /** @type {Fields} */ (globalThis);
  /** @type {Map<string, unknown>} */
  const provided = new Map();
  /** @type {Map<string, string>} The JSON of each variable, as the journal had it when this program last looked. */
  let shared = new Map();
  let nextAt = 0;
  let hasComplained = false;

  /** @param {Fields} names */
  function provide(names) {
    for (const [name, value] of Object.entries(names)) {
      provided.set(name, value);
      Object.defineProperty(scope, name, { value, configurable: true, writable: true, enumerable: false });
    }
  }

  /** @param {Fields} globals */
  function inherit(globals) {
    for (const name of Object.keys(scope)) delete scope[name];
    const own = Object.entries(globals).filter(([name]) => !provided.has(name));
    for (const [name, packed] of own) scope[name] = unpack(packed, unit);
    shared = new Map(own.map(([name]) => [name, stringify(pack(scope[name], name))]));
  }

  /** Journals what has changed. @param {(name: string, why: string) => void} skip */
  function journal(skip) {
    const names = Object.keys(scope).filter((name) => scope[name] !== undefined);
    const removed = [...shared.keys()].filter((name) => !names.includes(name));
    const changed = [];
    let chars = 0;
    for (const name of names) {
      try {
        const packed = pack(scope[name], name);
        const json = stringify(packed);
        chars += json.length;
        if (json !== shared.get(name)) changed.push({ name, packed, json });
      } catch (error) {
        if (!(error instanceof TypeError)) throw error;
        skip(name, error.message);
      }
    }
    nextAt = Date.now() + Math.max(SHORTEST_GAP_MS, chars / CHARS_A_MS);
    if (changed.length + removed.length === 0) return;
    wire.exchange({ type: "end", changed: Object.fromEntries(changed.map(({ name, packed }) => [name, packed])), removed });
    for (const { name, json } of changed) shared.set(name, json);
    for (const name of removed) shared.delete(name);
  }

  /** Lets rules and other programs see them now. What cannot be kept may still change before the end. */
  function share() {
    try {
      journal(() => {});
    } catch (error) {
      if (!hasComplained) print(`[Rules and units do not see the latest variables on globalThis. ${error}]`);
      hasComplained = true;
    }
  }

  /** At the program's end. Returns whether they were kept. */
  function bequeath() {
    for (const [name, own] of provided) {
      if (scope[name] !== own && (isBare(scope[name]) || Object(scope[name]) !== scope[name])) {
        print(`[Not kept on globalThis: ${name} is a name of abide's own.]`);
      }
    }
    try {
      journal((name, why) => print(`[Not kept on globalThis: ${why}.${shared.has(name) ? " Its earlier value stays." : ""}]`));
      return true;
    } catch (error) {
      print(`The variables on globalThis were not kept. ${error}`);
      return false;
    }
  }

  // Whatever the engine puts there is not the program's.
  provide({ ...scope });
  return { provide, inherit, share, bequeath, nextShareAt: () => nextAt };
}
