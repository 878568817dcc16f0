// A fold with `data-load` gets its content when it is opened, and again whenever that address changes.

import { showTimes } from "./clock.js";
import { morph, parse } from "./morph.js";

/** @type {WeakMap<Element, string>} */
const loaded = new WeakMap();

export function listenToFolds() {
  document.addEventListener("toggle", refreshFolds, true);
}

export function refreshFolds() {
  for (const fold of document.querySelectorAll("details[open][data-load]")) void load(fold);
}

/** @param {Element} fold */
async function load(fold) {
  const url = fold.getAttribute("data-load") ?? "";
  const holder = fold.querySelector(":scope > [data-keep]");
  if (!holder || loaded.get(fold) === url) return;
  loaded.set(fold, url);
  const response = await fetch(url).catch(() => undefined);
  const fresh = response?.ok && parse(await response.text()).firstElementChild;
  if (loaded.get(fold) !== url) return;
  if (!fresh) {
    loaded.delete(fold);
    holder.textContent = "This could not be loaded. Close it and open it to try again.";
  } else if (holder.firstElementChild) {
    morph(holder.firstElementChild, fresh);
  } else {
    holder.replaceChildren(fresh);
  }
  showTimes();
}
