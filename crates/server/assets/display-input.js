// Passes a person's mouse, fingers and keyboard on to a display that they have taken over.

/** @typedef {{action: string, x?: number, y?: number, to_x?: number, to_y?: number, seconds?: number, button?: string, count?: number, direction?: string, text?: string, keys?: string}} Step */

/** Clicks within this time go as one step, since the line's delay could part a double click. */
const DOUBLE_CLICK_MS = 250;
/** Only where the pointer comes to rest is passed on, which is enough for menus and tips. */
const HOVER_MS = 150;
const HOLD_MS = 450;
/** A hand moves this far during a click. */
const SLIP_PX = { mouse: 4, touch: 10 };
const NOTCH_PX = { wheel: 100, touch: 24 };
const MAX_NOTCHES = 100;
/** A few seconds of typing, and well within what the API takes. */
const MAX_CHARS = 500;
const BUTTONS = ["left", "middle", "right"];
const NAMED_KEY = /^(Enter|Tab|Escape|Backspace|Delete|Insert|Home|End|Page(Up|Down)|Arrow\w+|F\d+)$/;

/** Sends one step at a time, so that they arrive in order. None is sent twice. */
class Line {
  /** @type {Step[]} */
  #waiting = [];
  /** @type {Step | undefined} */
  #delayed;
  #timer = 0;
  /** @type {Promise<void> | undefined} */
  #sending;
  #fold;

  /** @param {HTMLElement} fold */
  constructor(fold) {
    this.#fold = fold;
  }

  get isOpen() {
    return this.#fold.matches(".usable");
  }

  /** The step that is held back in case another replaces it. */
  get delayed() {
    return this.#delayed;
  }

  /**
   * @param {Step} step
   * @param {number} delayMs
   */
  send(step, delayMs = 0) {
    if (!this.isOpen) return;
    if (this.#delayed?.action === "move") this.#delayed = undefined;
    void this.flush();
    this.#delayed = step;
    if (delayMs) this.#timer = setTimeout(() => this.flush(), delayMs);
    else void this.flush();
  }

  /** Returns what to wait for, if anything is still to arrive. */
  flush() {
    clearTimeout(this.#timer);
    const [step, last] = [this.#delayed, this.#waiting.at(-1)];
    this.#delayed = undefined;
    if (!step) return this.#sending;
    const [text, count] = [`${last?.text}${step.text}`, Number(last?.count) + Number(step.count)];
    if (last?.action === "move") this.#waiting.splice(-1, 1, step);
    else if (last?.text && step.text && text.length <= MAX_CHARS) last.text = text;
    else if (last?.direction && last.direction === step.direction && last.x === step.x && last.y === step.y && count <= MAX_NOTCHES) last.count = count;
    else this.#waiting.push(step);
    return (this.#sending ??= this.#work().finally(() => (this.#sending = undefined)));
  }

  async #work() {
    for (let step; (step = this.#waiting.shift()); ) {
      const request = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(step) };
      const response = await fetch(`${this.#fold.dataset.address}/input`, request).catch(() => undefined);
      const place = /** @type {Element} */ (this.#fold.querySelector(".error"));
      if (response?.ok) {
        if (step.action !== "move") place.textContent = "";
        continue;
      }
      const why = (await response?.json().catch(() => undefined))?.detail ?? "the server cannot be reached";
      // After a click that was lost, a password would go to the wrong place.
      const dropped = this.#waiting.splice(0).length > 0 ? " What you did after it was not sent." : "";
      place.textContent = `Your input may not have arrived: ${why.replace(/\.$/, "")}.${dropped}`;
    }
  }
}

/** @param {HTMLElement} fold */
export function passInputOn(fold) {
  const [canvas, box, form] = [fold.querySelector("canvas"), fold.querySelector("textarea"), fold.querySelector("form")];
  if (!canvas || !box || !form) return;
  const line = new Line(fold);
  const sendText = () => {
    const characters = [...box.value.replace(/[^\P{Cc}\n\t]/gu, "")];
    box.value = "";
    while (characters.length > 0) line.send({ action: "type", text: characters.splice(0, MAX_CHARS).join("") });
  };
  // A phone's keyboard holds a word back until it is whole, and that word comes first.
  const press = (/** @type {string} */ keys) => {
    sendText();
    line.send({ action: "key", keys });
  };
  listenToKeyboard(box, sendText, press);
  listenToPointer(canvas, line, (isMouse) => {
    sendText();
    if (isMouse) box.focus({ preventScroll: true });
  });
  for (const key of fold.querySelectorAll("[data-press]")) {
    key.addEventListener("click", () => press(key.getAttribute("data-press") ?? ""));
  }
  // The box keeps the focus, so that a phone's keyboard stays.
  for (const part of [canvas, ...fold.querySelectorAll("[data-press]")]) {
    part.addEventListener("mousedown", (event) => line.isOpen && event.preventDefault());
  }
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    press(form.querySelector("input")?.value ?? "");
  });
  // The server refuses input after the hand-back, so that waits for the last of it.
  const holdHandBack = (/** @type {Event} */ event) => {
    const order = event.target;
    if (!(order instanceof HTMLFormElement) || !order.id.startsWith("hand-back-")) return;
    sendText();
    const sending = line.flush();
    if (!sending) return;
    event.preventDefault();
    event.stopPropagation();
    void sending.then(() => order.isConnected && order.requestSubmit());
  };
  document.addEventListener("submit", holdHandBack, true);
}

/**
 * Text comes through the box, whatever made it: a key, an input method or a paste. Only other keys go by name.
 * @param {HTMLTextAreaElement} box
 * @param {() => void} sendText
 * @param {(keys: string) => void} press
 */
function listenToKeyboard(box, sendText, press) {
  box.addEventListener("input", (event) => /** @type {InputEvent} */ (event).isComposing || sendText());
  box.addEventListener("compositionend", sendText);
  // A phone's keyboard may not name its keys.
  box.addEventListener("beforeinput", ({ inputType }) => inputType === "deleteContentBackward" && !box.value && press("Backspace"));
  box.addEventListener("keydown", (event) => {
    const { key, shiftKey, altKey, isComposing } = event;
    const control = event.ctrlKey || event.metaKey;
    const pastes = (control && key.toLowerCase() === "v") || (shiftKey && key === "Insert");
    // AltGr, and Option on a Mac, make characters.
    const isShortcut = !event.getModifierState("AltGraph") && (control || (altKey && !navigator.platform.startsWith("Mac")));
    if (isComposing || pastes || !(NAMED_KEY.test(key) || (isShortcut && [...key].length === 1))) return;
    event.preventDefault();
    if (shiftKey && key === "Escape") return box.closest(".controls")?.querySelector("button")?.focus();
    press([control && "ctrl", altKey && "alt", shiftKey && "shift", key === " " ? "space" : key].filter(Boolean).join("+"));
  });
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Line} line
 * @param {(isMouse: boolean) => void} begin
 */
function listenToPointer(canvas, line, begin) {
  const pointOf = (/** @type {MouseEvent} */ { clientX, clientY }) => {
    const { left, top, width, height } = canvas.getBoundingClientRect();
    const along = (/** @type {number} */ share, /** @type {number} */ size) => Math.max(0, Math.min(size - 1, Math.floor(share * size)));
    return { x: along((clientX - left) / width, canvas.width), y: along((clientY - top) / height, canvas.height) };
  };
  const isNear = (/** @type {PointerEvent} */ one, /** @type {PointerEvent} */ other) =>
    Math.hypot(one.clientX - other.clientX, one.clientY - other.clientY) <= SLIP_PX[one.pointerType === "mouse" ? "mouse" : "touch"];

  let owed = 0;
  /** In notches, which add up until one is whole. */
  const scroll = (/** @type {MouseEvent} */ at, /** @type {number} */ right, /** @type {number} */ down) => {
    const isSideways = Math.abs(right) > Math.abs(down);
    owed += isSideways ? right : down;
    const whole = Math.trunc(owed);
    owed -= whole;
    const direction = isSideways ? (whole > 0 ? "right" : "left") : whole > 0 ? "down" : "up";
    if (whole) line.send({ action: "scroll", ...pointOf(at), direction, count: Math.min(Math.abs(whole), MAX_NOTCHES) });
  };

  /** @type {{first: PointerEvent, last: PointerEvent, does?: "drag" | "scroll"} | undefined} */
  let gesture;
  /** @type {PointerEvent | undefined} */
  let clicked;
  canvas.addEventListener("pointerdown", (event) => {
    // A second finger makes it a pinch, which is the browser's.
    gesture = line.isOpen && event.isPrimary && BUTTONS[event.button] ? { first: event, last: event } : undefined;
    if (!gesture) return;
    canvas.setPointerCapture(event.pointerId);
    begin(event.pointerType === "mouse");
  });
  canvas.addEventListener("pointercancel", () => (gesture = undefined));
  canvas.addEventListener("pointermove", (event) => {
    if (!gesture) {
      if (event.pointerType === "mouse" && line.delayed?.action !== "click") line.send({ action: "move", ...pointOf(event) }, HOVER_MS);
      return;
    }
    const { first, last } = gesture;
    if (!gesture.does && isNear(first, event)) return;
    gesture.does ??= event.pointerType === "touch" && event.timeStamp - first.timeStamp < HOLD_MS ? "scroll" : "drag";
    gesture.last = event;
    if (gesture.does === "scroll") scroll(first, (last.clientX - event.clientX) / NOTCH_PX.touch, (last.clientY - event.clientY) / NOTCH_PX.touch);
  });
  canvas.addEventListener("pointerup", (event) => {
    if (!gesture) return;
    const { first, does } = gesture;
    gesture = undefined;
    if (does === "drag") {
      const { x, y } = pointOf(event);
      line.send({ action: "drag", ...pointOf(first), to_x: x, to_y: y, button: BUTTONS[first.button], seconds: 0.2 });
    } else if (!does) {
      const isHeld = event.pointerType === "touch" && event.timeStamp - first.timeStamp >= HOLD_MS;
      const [button, earlier] = [isHeld ? "right" : BUTTONS[first.button], line.delayed];
      const isRepeat = earlier?.button === button && clicked && isNear(clicked, event);
      if (isRepeat && earlier?.count && earlier.count < 3) earlier.count += 1;
      else line.send({ action: "click", ...pointOf(first), button, count: 1 }, DOUBLE_CLICK_MS);
      clicked = event;
    }
  });
  canvas.addEventListener("contextmenu", (event) => line.isOpen && event.preventDefault());
  const turn = (/** @type {WheelEvent} */ event) => {
    // With Ctrl it is the browser's zoom.
    if (!line.isOpen || event.ctrlKey) return;
    event.preventDefault();
    const notch = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? NOTCH_PX.wheel : 3;
    scroll(event, event.deltaX / notch, event.deltaY / notch);
  };
  canvas.addEventListener("wheel", turn, { passive: false });
}
