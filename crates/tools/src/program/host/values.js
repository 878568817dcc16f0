// How values leave a program: as source for a rule or a unit, as JSON for the journal, or as text.
/* global stringify, Unit */
/* exported literal, sourceOf, pack, unpack, checkJson, show */

// A cycle ends here too.
const MAX_DEPTH = 50;
const KIND = "$abide";

/** @param {unknown} value @returns {value is Fields} An array, or an object of no class. */
const isBare = (value) =>
  typeof value === "object" && value !== null && [Object.prototype, Array.prototype, null].includes(Object.getPrototypeOf(value));

/** @param {any} value @param {string} path @param {string} outcome */
function refuse(value, path, outcome) {
  const what = typeof value === "number" ? value : `a ${typeof value === "object" ? value.constructor?.name : typeof value}`;
  return new TypeError(isBare(value) ? `${path} holds itself or nests too deeply, and ${outcome}` : `${path} is ${what}, which ${outcome}`);
}

/** @param {Native} native @param {Function} code @param {string} path */
function functionSource(native, code, path) {
  // A method is no expression by itself.
  for (const source of [`(${code}\n)`, `Object.values({${code}})[0]`]) {
    try {
      native.evaluate(source);
      return source;
    } catch {
      continue;
    }
  }
  throw new TypeError(`${path} is a built-in or bound function, which has no source to hand over; wrap it in one of your own`);
}

/** @param {Native} native @param {unknown} value @param {string} path @returns {string} Source that makes it again. */
function literal(native, value, path, depth = 0) {
  /** @param {unknown} part */
  const inner = (part) => literal(native, part, depth === 0 ? `a part of ${path}` : path, depth + 1);
  if (typeof value === "string") return stringify(value);
  if (typeof value === "bigint") return `${value}n`;
  if (value === null || ["undefined", "number", "boolean"].includes(typeof value)) return String(value);
  if (typeof value === "function") {
    // The source of one of abide's own is of no use without the variables around it.
    const own = Object.entries(Object.getOwnPropertyDescriptors(globalThis)).find(([, it]) => !it.enumerable && it.value === value);
    return own ? `globalThis.${own[0]}` : functionSource(native, value, path);
  }
  if (value instanceof Unit) return `unit(${stringify(value)})`;
  if (value instanceof RegExp) return String(value);
  if (value instanceof Date) return `new Date(${value.getTime()})`;
  if (depth < MAX_DEPTH) {
    if (value instanceof Map) return `new Map(${inner([...value])})`;
    if (value instanceof Set) return `new Set(${inner([...value])})`;
    if (Array.isArray(value)) return `[${Array.from(value, inner)}]`;
    const key = (/** @type {string} */ name) => (name === "__proto__" ? `["${name}"]` : stringify(name));
    if (isBare(value)) return `{${Object.entries(value).map(([name, part]) => `${key(name)}:${inner(part)}`)}}`;
  }
  throw refuse(value, path, "cannot be handed to another process; pass its data instead");
}

/**
 * A function goes to another process as its source, so the variables around it must be handed over.
 * @param {Native} native
 * @param {unknown} code A function, or an expression.
 * @param {Fields} [variables]
 */
function sourceOf(native, code, variables = {}) {
  let source = typeof code === "function" ? functionSource(native, code, "this") : `(() => (${code}\n))`;
  const written = (/** @type {string} */ name) => literal(native, variables[name], `with.${name}`);
  const names = Object.keys(variables);
  const [helpers, data] = [true, false].map((wanted) => names.filter((name) => (typeof variables[name] === "function") === wanted));
  // As defaults of parameters, the helpers see each other and the data.
  if (helpers.length > 0) source = `((${helpers.map((name) => `${name} = ${written(name)}`).join(", ")}) => ${source})()`;
  if (data.length > 0) source = `((${data.join(", ")}) => ${source})(${data.map(written).join(", ")})`;
  native.evaluate(source);
  return source;
}

/** As JSON, in which what JSON lacks is an object that names its kind. @param {unknown} value @param {string} path @returns {unknown} */
function pack(value, path, depth = 0) {
  /** @param {unknown} part */
  const inner = (part) => pack(part, depth === 0 ? `a part of ${path}` : path, depth + 1);
  /** @param {string} kind @param {unknown} from */
  const tagged = (kind, from) => ({ [KIND]: kind, from });
  if (value === null || ["undefined", "string", "boolean"].includes(typeof value) || Number.isFinite(value)) return value;
  if (typeof value === "number" || typeof value === "bigint") return tagged(typeof value, String(value));
  if (value instanceof Unit) return tagged("unit", value.id);
  if (value instanceof RegExp) return tagged("regexp", [value.source, value.flags]);
  if (value instanceof Date) return tagged("date", String(value.getTime()));
  if (depth < MAX_DEPTH) {
    if (value instanceof Map) return tagged("map", inner([...value]));
    if (value instanceof Set) return tagged("set", inner([...value]));
    if (Array.isArray(value)) return value.map(inner);
    if (isBare(value) && KIND in value) return tagged("object", inner(Object.entries(value)));
    if (isBare(value)) return Object.fromEntries(Object.entries(value).map(([name, part]) => [name, inner(part)]));
  }
  throw refuse(value, path, "is not data");
}

/** @param {any} packed @param {(id: string) => Unit} unit @returns {unknown} */
function unpack(packed, unit) {
  if (!isBare(packed)) return packed;
  if (Array.isArray(packed)) return packed.map((part) => unpack(part, unit));
  /** @type {Record<string, (from: any) => unknown>} */
  const makers = {
    number: Number,
    bigint: BigInt,
    unit,
    regexp: ([source, flags]) => new RegExp(source, flags),
    date: (time) => new Date(Number(time)),
    map: (entries) => new Map(entries),
    set: (members) => new Set(members),
    object: Object.fromEntries,
  };
  if (Object.hasOwn(makers, packed[KIND])) return makers[packed[KIND]](unpack(packed.from, unit));
  return Object.fromEntries(Object.entries(packed).map(([name, part]) => [name, unpack(part, unit)]));
}

/** The JSON of a value, unless that would turn some of it into null or `{}`. @param {unknown} value @param {string} path */
function checkJson(value, path) {
  return stringify(value, (key, part) => {
    const isLost =
      typeof part === "number"
        ? !Number.isFinite(part)
        : ["function", "symbol", "bigint"].includes(typeof part) || [Map, Set, RegExp, Promise].some((kind) => part instanceof kind);
    if (isLost) throw refuse(part, key === "" ? path : `a part of ${path}`, "JSON cannot hold");
    return part;
  });
}

/** @param {unknown} value @returns {string} */
function show(value) {
  if (value instanceof Error) {
    const line = /\bprogram:(\d+)/.exec(value.stack ?? "")?.[1];
    return line ? `${value} (line ${line})` : String(value);
  }
  if (typeof value !== "object" || value instanceof Unit || value instanceof RegExp) return String(value);
  try {
    return stringify(value instanceof Map || value instanceof Set ? [...value] : value);
  } catch {
    return String(value);
  }
}
