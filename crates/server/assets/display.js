// Draws a job's display, for as long as someone can see it.

import { passInputOn } from "./display-input.js";
import { isFollowed, scrollToEnd } from "./live.js";

/** Each look has the server capture and hash the whole screen. */
const WATCHING_MS = 500;
const USING_MS = 120;
const WAITING_MS = 1000;

/** @type {HTMLElement | undefined} */
let watched;
let wasUsable = false;
/** @type {WeakSet<Element>} */
const connected = new WeakSet();

export function listenToDisplay() {
  for (const type of ["patched", "visibilitychange", "toggle"]) document.addEventListener(type, refresh, true);
  refresh();
}

function refresh() {
  const fold = document.getElementById("display");
  if (!(fold instanceof HTMLDetailsElement)) return;
  const isUsable = fold.matches(".usable");
  if (!connected.has(fold) && fold.querySelector(".controls")) passInputOn(fold);
  connected.add(fold);
  if (isUsable && !wasUsable) {
    fold.open = true;
    bringIntoView(fold);
  }
  wasUsable = isUsable;
  if (watched !== fold) void watch(fold);
}

/** @param {HTMLElement} fold */
function bringIntoView(fold) {
  scrollToEnd();
  const covered = (document.querySelector(".top")?.clientHeight ?? 0) - fold.getBoundingClientRect().top;
  if (covered > 0) scrollBy(0, -covered);
}

/** @param {HTMLDetailsElement} fold */
async function watch(fold) {
  const [address, canvas, note] = [fold.dataset.address ?? "", fold.querySelector("canvas"), fold.querySelector("[role=status]")];
  if (!canvas || !note) return;
  watched = fold;
  for (let tag = ""; fold.isConnected && fold.open && !document.hidden; ) {
    const began = Date.now();
    let trouble;
    try {
      trouble = tag ? "" : await whyNoPicture(address);
      if (!trouble) tag = await draw(canvas, address, tag);
    } catch (error) {
      trouble = error instanceof Refusal ? error.message : "The server cannot be reached.";
    }
    if (trouble) tag = "";
    if (note.textContent !== trouble) note.textContent = trouble;
    // An old picture must not pass for the present one, least of all under a click.
    if (canvas.hidden !== Boolean(trouble)) {
      const following = isFollowed(document.documentElement);
      canvas.hidden = Boolean(trouble);
      if (following) bringIntoView(fold);
    }
    // A slow server or line gets as much rest as it took time.
    const rest = Math.max(trouble ? WAITING_MS : fold.matches(".usable") ? USING_MS : WATCHING_MS, Date.now() - began);
    await new Promise((wake) => setTimeout(wake, Math.min(rest, WAITING_MS * 2)));
  }
  if (watched === fold) watched = undefined;
}

class Refusal extends Error {}

/**
 * @param {string} address
 * @param {Record<string, string>} headers
 */
async function get(address, headers = {}) {
  const response = await fetch(address, { headers });
  if (response.status >= 400) throw new Refusal(`The display cannot be shown: ${(await response.json()).detail}.`);
  return response;
}

/**
 * @param {string} address
 * @returns {Promise<string>}
 */
async function whyNoPicture(address) {
  const { display, problem } = await (await get(address)).json();
  if (problem) return `The display cannot be shown: ${problem}.`;
  return display ? "" : "It is not running. It starts with the agent's next command or desktop step.";
}

/**
 * Returns the tag of the picture that the canvas now has.
 * @param {HTMLCanvasElement} canvas
 * @param {string} address
 * @param {string} tag
 */
async function draw(canvas, address, tag) {
  const response = await get(`${address}/screen`, tag ? { "if-none-match": tag } : {});
  if (response.status === 304) return tag;
  const picture = await createImageBitmap(await response.blob());
  [canvas.width, canvas.height] = [picture.width, picture.height];
  canvas.getContext("2d")?.drawImage(picture, 0, 0);
  picture.close();
  return response.headers.get("etag") ?? "";
}
