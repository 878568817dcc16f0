// The settings page. A form with `data-key` changes keys under that one, and `data-was` has their values as the page
// found them. Without `data-was` it adds a table, which its field `name` names.

import { parse } from "./morph.js";

/**
 * Only what the person changed, so that nothing else in the file is touched.
 * @param {HTMLFormElement} form
 */
export function changesOf(form) {
  const untouched = /** @type {HTMLFormElement} */ (form.cloneNode(true));
  untouched.reset();
  const [key, before] = [JSON.parse(form.dataset.key ?? "[]"), values(untouched)];
  const changed = [...values(form)].filter(([name, value]) => JSON.stringify(value) !== JSON.stringify(before.get(name)));
  if (!form.dataset.was) {
    const { name, ...table } = Object.fromEntries(changed);
    return { changes: [{ key: [...key, name ?? ""], from: null, to: table }] };
  }
  const was = JSON.parse(form.dataset.was);
  const changes = changed.map(([name, to]) => {
    const path = name.split(".");
    return { key: [...key, ...path], from: path.reduce((outer, part) => outer[part], was), to };
  });
  return { changes };
}

/**
 * An empty field is null, which removes its key.
 * @param {HTMLFormElement} form
 */
function values(form) {
  /** @type {Map<string, unknown>} */
  const all = new Map();
  for (const field of form.querySelectorAll("[name]")) {
    const { name, type, value, checked, dataset } = /** @type {HTMLInputElement} */ (field);
    if ("list" in dataset) all.set(name, listIn(form, name));
    else if (type === "checkbox") all.set(name, checked);
    else if (value.trim() === "") all.set(name, null);
    else all.set(name, type === "number" ? Number(value) : type === "textarea" ? value : value.trim());
  }
  return all;
}

/**
 * The lines of a textarea, or the values of the ticked boxes.
 * @param {HTMLFormElement} form
 * @param {string} name
 */
export function listIn(form, name) {
  const lines = new FormData(form).getAll(name).flatMap((value) => String(value).split("\n"));
  return lines.map((line) => line.trim()).filter(Boolean);
}

export function listenToSettings() {
  const page = document.getElementById("settings");
  // A change that the person backed out of must not be saved along with a later one.
  page?.addEventListener("click", (event) => {
    const dialog = event.target instanceof HTMLElement && document.getElementById(event.target.dataset.opens ?? "");
    if (!dialog) return;
    for (const form of dialog.querySelectorAll("form")) form.reset();
    for (const error of dialog.querySelectorAll(".error")) error.textContent = "";
  });
  page?.addEventListener("sent", async (event) => {
    const dialog = event.target instanceof Element ? event.target.closest("dialog") : null;
    // Its forms hold the old values until the new ones have come.
    page.inert = true;
    const html = await fetch("/settings").then((response) => response.text()).catch(() => "");
    const fresh = parse(html).getElementById("settings");
    if (fresh) page.replaceChildren(...fresh.childNodes);
    page.inert = false;
    (document.getElementById(`open-${dialog?.id}`) ?? document.getElementById("main"))?.focus({ preventScroll: true });
  });
}
