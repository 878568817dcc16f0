// Sends a form with `data-send="METHOD PATH"` to the API as JSON.
//
// Its body is `data-body` with its fields laid over it. A name with dots makes nested objects, or lists where a part is a
// number. `data-confirm` asks first. Afterwards the form is reset, `data-done` is announced, and `data-go` is visited,
// with `{field}` filled in from the answer. Fields with `data-list` make a list of texts.

import { changesOf, listIn } from "./settings.js";

/** A restart takes moments, and the idempotency key makes it safe to send an order again. */
const PATIENCE_MS = 20000;
const TOAST_MS = 4000;
/** After a decision another held call may move under the pointer, and a second click must not decide that one too. */
const SETTLE_MS = 800;

let settling = 0;
/**
 * The composers in which Enter was pressed again while a message was on its way.
 * @type {WeakSet<HTMLFormElement>}
 */
const queued = new WeakSet();

/**
 * The key of an order that may have arrived, so that trying again by hand cannot double it.
 * @type {WeakMap<HTMLFormElement, {body: string, key: string}>}
 */
const unanswered = new WeakMap();

export function listenToForms() {
  document.addEventListener("submit", (event) => {
    const form = event.target;
    if (!(form instanceof HTMLFormElement) || !form.dataset.send) return;
    event.preventDefault();
    if (!form.ariaBusy) void submit(form, event.submitter);
    else if (form.matches(".composer")) queued.add(form);
  });
  document.addEventListener("click", (event) => {
    const button = event.target instanceof Element && event.target.closest("[data-opens], [data-closes]");
    if (!(button instanceof HTMLElement)) return;
    const dialog = button.dataset.opens ? document.getElementById(button.dataset.opens) : button.closest("dialog");
    if (dialog instanceof HTMLDialogElement) dialog[button.dataset.opens ? "showModal" : "close"]();
  });
}

/**
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} button
 */
async function submit(form, button) {
  // The page is live, and the order must be the one that the person saw.
  const { send = "", confirm: question, done, go } = form.dataset;
  const [body, label] = [JSON.stringify(fields(form, button)), button?.textContent ?? "Go on"];
  if (question && !(await confirmed(question, label))) return;
  const earlier = unanswered.get(form);
  const key = earlier?.body === body ? earlier.key : crypto.getRandomValues(new Uint32Array(4)).join("-");
  unanswered.set(form, { body, key });
  form.ariaBusy = "true";
  showError(form, "");
  const decides = form.closest(".approval");
  if (decides) settle(PATIENCE_MS);
  const { status, answer } = await deliver(send, body, key);
  if (decides) settle(SETTLE_MS);
  const hasNext = queued.delete(form);
  form.ariaBusy = null;
  if (status !== 0 && status !== 503) unanswered.delete(form);
  if (status < 200 || status >= 300) {
    const unreachable = "The server cannot be reached, so this may not have arrived. It is safe to try again.";
    return showError(form, status === 0 ? unreachable : (answer.detail ?? `The server answered ${status}.`));
  }
  form.dispatchEvent(new CustomEvent("sent", { bubbles: true, detail: JSON.parse(body) }));
  if (!form.matches(".composer, [data-stays]")) form.reset();
  if (hasNext && form.querySelector("textarea")?.value.trim()) form.requestSubmit();
  form.closest("dialog")?.close();
  const kept = Array.isArray(answer.kept) ? answer.kept.join(" ") : "";
  if (kept) await confirmed(kept, "OK");
  if (done) toast(done, false);
  if (go) location.assign(go.replace(/\{(\w+)\}/g, (_, field) => encodeURIComponent(answer[field])));
}

/**
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} button
 */
function fields(form, button) {
  if (form.dataset.key) return changesOf(form);
  const body = JSON.parse(form.dataset.body ?? "{}");
  for (const field of form.elements) {
    const { name, type, value, checked, dataset } = /** @type {HTMLInputElement} */ (field);
    if (!name || field.matches(":disabled") || (type === "submit" && field !== button) || (type === "radio" && !checked)) continue;
    if (value === "" && !("sendsEmpty" in dataset)) continue;
    const path = name.split(".");
    const last = path.pop() ?? "";
    const holder = path.reduce((outer, part, at) => (outer[part] ??= /^\d+$/.test(path[at + 1] ?? last) ? [] : {}), body);
    holder[last] = "list" in dataset ? listIn(form, name) : type === "checkbox" ? checked : type === "number" ? Number(value) : value;
  }
  return body;
}

/**
 * A status of 0 means that no answer came.
 * @param {string} send
 * @param {string} body
 * @param {string} key
 * @returns {Promise<{status: number, answer: Record<string, any>}>}
 */
async function deliver(send, body, key) {
  const [method, path = ""] = send.split(" ");
  const headers = { "content-type": "application/json", "idempotency-key": key };
  for (const began = Date.now(); ; await new Promise((wake) => setTimeout(wake, 500))) {
    const response = await fetch(path, { method, headers, body: method === "DELETE" ? null : body }).catch(() => undefined);
    const status = response?.status ?? 0;
    // Only a POST has a key, and a repeated DELETE could remove what came since.
    if ((status !== 0 && status !== 503) || method !== "POST" || Date.now() - began > PATIENCE_MS) {
      return { status, answer: (await response?.json().catch(() => undefined)) ?? {} };
    }
  }
}

/**
 * @param {string} question
 * @param {string} label
 * @returns {Promise<boolean>}
 */
function confirmed(question, label) {
  const dialog = /** @type {HTMLDialogElement} */ (document.getElementById("confirm"));
  const [text, yes] = [dialog.querySelector("p"), dialog.querySelector("[value=yes]")];
  if (text && yes) [text.textContent, yes.textContent] = [question, label];
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((answer) => dialog.addEventListener("close", () => answer(dialog.returnValue === "yes"), { once: true }));
}

/**
 * In the form if it has a place for it. Otherwise it floats, since a live page may take the form away.
 * @param {HTMLFormElement} form
 * @param {string} text
 */
function showError(form, text) {
  const place = form.isConnected && form.querySelector(".error");
  const sentence = text.charAt(0).toUpperCase() + text.slice(1);
  if (place) place.textContent = sentence;
  else if (text) toast(sentence, true);
}

/**
 * An error stays until it is dismissed.
 * @param {string} text
 * @param {boolean} isError
 */
function toast(text, isError) {
  const note = document.createElement("div");
  note.className = isError ? "toast bad" : "toast";
  note.role = isError ? "alert" : "status";
  note.append(Object.assign(document.createElement("span"), { textContent: text }));
  if (isError) note.append(Object.assign(document.createElement("button"), { textContent: "Dismiss", onclick: () => note.remove() }));
  else setTimeout(() => note.remove(), TOAST_MS);
  document.getElementById("toasts")?.append(note);
}

/** @param {number} ms */
function settle(ms) {
  document.body.classList.add("settling");
  clearTimeout(settling);
  settling = setTimeout(() => document.body.classList.remove("settling"), ms);
}
