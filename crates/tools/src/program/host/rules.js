// Rules, events and shields.
/* global sourceOf */
/* exported makeRules */

/** @param {Native} native @param {Wire} wire @param {() => void} shareGlobals */
function makeRules(native, { ask }, shareGlobals) {
  let hasSet = false;

  /** @param {Fields} rule @param {Fields} [parent] @returns {Fields[]} The rule, and then those below it. */
  function flatten(rule, parent) {
    const { name, when, after, on, run, raise, stop, priority, once, children = [], with: own, ...unknown } = rule;
    const [stray] = Object.keys(unknown);
    if (stray) throw new TypeError(`a rule has no \`${stray}\`; see the description of the program tool`);
    if (typeof name !== "string") throw new TypeError("a rule needs a name");
    const variables = { ...parent?.variables, ...own };
    const actions = Object.entries({ run: run && sourceOf(native, run, variables), raise, stop: stop && String(stop) });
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
      when: condition === undefined ? null : sourceOf(native, condition, variables),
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
    set(rule, rest) {
      const flat = flatten(typeof rule === "string" ? { ...rest, name: rule } : rule);
      shareGlobals();
      ask({ type: "set_rules", rules: flat });
      hasSet = true;
    },
    list: () =>
      ask({ type: "rules" }).map((/** @type {Fields} */ { rule: { action, ...rule }, holds }) => ({ ...rule, ...action, holds })),
    drop: (/** @type {string} */ name) => ask({ type: "drop_rule", name }),
  };

  /** @param {string} name @param {unknown} [data] */
  function raise(name, data) {
    shareGlobals();
    ask({ type: "raise", name, data: data ?? null });
  }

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

  return { rules, raise, shield, hasSet: () => hasSet };
}
