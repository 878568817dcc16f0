// The dialogue with the server: a request a line, and its answer under the same id.
/* exported makeWire */

/**
 * @typedef {object} Native
 * @property {(waitMs: number) => string | undefined} receive
 * @property {(line: string) => void} send
 * @property {(text: string) => void} print
 * @property {(status: number) => void} exit
 * @property {(source: string) => any} evaluate
 * @property {(cpuMs: number | undefined) => void} limit
 * @property {() => boolean} wasFull Whether the memory may have reached its cap.
 */
/** @typedef {Record<string, any>} Fields */
/** @typedef {ReturnType<typeof makeWire>} Wire */

// Taken before a program can replace them.
const { parse, stringify } = JSON;

/** @param {Native} native @param {{beforeRequest: () => void, onFact: (name: string, value: unknown) => void}} hooks */
function makeWire(native, hooks) {
  // Each request is journaled.
  const MAX_REQUEST_CHARS = 4 << 20;
  let lastId = 0;
  /** @type {Map<number, (answer: Fields) => void>} */
  const awaited = new Map();
  /** @type {Fields[]} Heard while the program was blocked on another answer. */
  const backlog = [];

  /** @param {number} waitMs @returns {Fields | undefined} */
  function receive(waitMs) {
    const line = native.receive(waitMs);
    const message = line === undefined ? undefined : parse(line);
    if (message?.fact === undefined) return message;
    hooks.onFact(message.fact, message.value);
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
  function exchange(request) {
    const id = send(request);
    for (;;) {
      const message = receive(Infinity);
      if (message?.id !== id) {
        if (message) backlog.push(message);
      } else if (message.error === undefined) return message.value;
      else throw new Error(message.error);
    }
  }

  /** An exchange on the program's behalf. @param {Fields} request */
  function ask(request) {
    hooks.beforeRequest();
    return exchange(request);
  }

  /** @param {Fields} request @param {(answer: Fields) => void} take */
  function askLater(request, take) {
    hooks.beforeRequest();
    awaited.set(send(request), take);
  }

  /** @param {Fields} answer */
  function deliver(answer) {
    awaited.get(answer.id)?.(answer);
    awaited.delete(answer.id);
  }

  return { backlog, receive, send, exchange, ask, askLater, deliver };
}
