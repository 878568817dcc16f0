// The job's facts, as an object whose changes are journaled.
/* global parse, stringify, isBare, checkJson */
/* exported makeFacts */

/** @param {(request: Fields) => unknown} exchange */
function makeFacts(exchange) {
  /** @type {Fields} */
  let facts = Object.create(null);
  /**
   * The objects that the program holds, and their JSON when it was last journaled. They are compared and not wrapped in
   * proxies, which `(facts.list ??= []).push(1)` would get round.
   * @type {Map<string, {value: unknown, json: string}>}
   */
  const lent = new Map();

  /** @param {string} name */
  function get(name) {
    // A change to the object that it held before must not go unnoticed.
    if (lent.has(name) && lent.get(name)?.value !== facts[name]) save();
    const value = facts[name];
    if (isBare(value) && lent.get(name)?.value !== value) lent.set(name, { value, json: stringify(value) });
    return value;
  }

  /** @param {string} name @param {unknown} value */
  function set(name, value) {
    const json = checkJson(value ?? null, `facts.${name}`);
    exchange({ type: "set_fact", name, value: parse(json) });
    lent.delete(name);
    if (isBare(value)) {
      facts[name] = value;
      lent.set(name, { value, json });
    }
    return true;
  }

  /** Journals the changes that were made inside facts. */
  function save() {
    for (const [name, { value, json }] of [...lent]) {
      const isCurrent = facts[name] === value;
      try {
        if (checkJson(value, `facts.${name}`) === json) continue;
        if (!isCurrent) throw new Error(`facts.${name} was not changed, since another program had set it meanwhile; read it again after each await`);
        set(name, value);
      } catch (error) {
        lent.delete(name);
        if (facts[name] === value) facts[name] = parse(json);
        throw error;
      }
    }
  }

  /** @type {Fields} */
  const methods = {
    get: (/** @type {string} */ name) => get(String(name)),
    set(/** @type {string} */ name, /** @type {unknown} */ value) {
      // What it replaces need not be saved, and may be out of date.
      const old = lent.get(String(name));
      lent.delete(String(name));
      if (old && facts[name] === old.value) facts[name] = parse(old.json);
      save();
      return set(String(name), value);
    },
    delete: (/** @type {string} */ name) => methods.set(name, null),
  };

  return {
    save,
    store: new Proxy(/** @type {Fields} */ ({}), {
      get: (_, name) => (typeof name !== "string" ? undefined : Object.hasOwn(methods, name) ? methods[name] : get(name)),
      set: (_, name, value) => methods.set(name, value),
      deleteProperty: (_, name) => methods.delete(name),
      has: (_, name) => name in facts,
      ownKeys: () => Object.keys(facts),
      getOwnPropertyDescriptor: (_, name) => Object.getOwnPropertyDescriptor(facts, name),
    }),
    /** @param {Fields} known */
    reset(known) {
      facts = Object.assign(Object.create(null), known);
      lent.clear();
    },
    /** @param {string} name @param {unknown} value */
    hear(name, value) {
      if (value === null) delete facts[name];
      else facts[name] = value;
    },
  };
}
