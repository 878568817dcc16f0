// Follows the page's stream. Each event is markup for the parts that changed, and its id is where to go on from.

import { showTimes } from "./clock.js";
import { refreshFolds } from "./folds.js";
import { morph, parse } from "./morph.js";

const RETRY_MS = 700;
/** Within this of the end, the person is taken to be following the conversation. */
const NEAR_END_PX = 120;

/** @type {EventSource | undefined} */
let source;
let retry = 0;
let cursor = "";

export function keepLive() {
  if (!document.body.dataset.stream) return;
  // A browser allows only six connections to one server, so a tab that nobody sees gives its own up.
  document.addEventListener("visibilitychange", connect);
  addEventListener("pageshow", (event) => event.persisted && connect());
  document.addEventListener("input", filter);
  document.addEventListener("load", followImage, true);
  connect();
}

function connect() {
  source?.close();
  clearTimeout(retry);
  if (document.hidden) return;
  const url = new URL(document.body.dataset.stream ?? "", location.href);
  if (cursor) url.searchParams.set("after", cursor);
  source = new EventSource(url);
  source.onopen = () => showConnection("");
  source.onmessage = (event) => {
    cursor = event.lastEventId || cursor;
    patch(JSON.parse(event.data));
  };
  source.onerror = async () => {
    source?.close();
    const status = await fetch("/api/v1/me").then((response) => response.status, () => 0);
    // The server is there, so the page's job or room may be what has gone. A visit says so.
    const own = status === 200 && (await fetch(location.href, { method: "HEAD" }).catch(() => undefined));
    if (own && own.status === 404) return location.reload();
    const down = "Reconnecting… Your jobs are safe. If the server has stopped, any abide command starts it.";
    showConnection(status === 401 ? "You are signed out. Run abide open to sign in again." : down);
    clearTimeout(retry);
    retry = setTimeout(connect, status === 0 ? RETRY_MS : RETRY_MS * 4);
  };
}

/** @param {string} text */
function showConnection(text) {
  const banner = document.getElementById("connection");
  if (banner && banner.textContent !== text) banner.textContent = text;
}

/** @param {string} html */
function patch(html) {
  const following = isFollowed(document.documentElement);
  const scrolledBack = [...document.querySelectorAll(".output.live")].filter((output) => !isFollowed(output));
  for (const fresh of [...parse(html).children]) {
    const old = document.getElementById(fresh.id);
    if (old) morph(old, fresh);
    else document.getElementById(fresh.getAttribute("data-into") ?? "")?.append(fresh);
  }
  showTimes();
  refreshFolds();
  for (const output of document.querySelectorAll(".output.live")) {
    if (!scrolledBack.includes(output)) output.scrollTop = output.scrollHeight;
  }
  if (following) scrollToEnd();
  document.dispatchEvent(new Event("patched"));
}

/** @param {Element} box */
export const isFollowed = (box) => box.scrollHeight - box.scrollTop - box.clientHeight < NEAR_END_PX;

/**
 * An image takes its room only once it has come, which must not end the following.
 * @param {Event} event
 */
function followImage({ target }) {
  const { scrollHeight, scrollTop, clientHeight } = document.documentElement;
  const isMedia = target instanceof HTMLImageElement && target.matches(".media");
  if (isMedia && scrollHeight - target.height - scrollTop - clientHeight < NEAR_END_PX) scrollToEnd();
}

export function scrollToEnd() {
  if ("follows" in document.body.dataset) scrollTo(0, document.documentElement.scrollHeight);
}

/**
 * Typing in the filter narrows the stream, and the address follows.
 * @param {Event} event
 */
function filter(event) {
  const form = event.target instanceof Element && event.target.closest("form[role=search]");
  if (!(form instanceof HTMLFormElement)) return;
  const [stream, page] = [new URL(document.body.dataset.stream ?? "", location.href), new URL(location.href)];
  for (const url of [stream, page]) {
    url.searchParams.delete("before");
    for (const [name, value] of new FormData(form)) {
      if (value) url.searchParams.set(name, String(value));
      else url.searchParams.delete(name);
    }
  }
  document.body.dataset.stream = stream.href;
  history.replaceState(null, "", page);
  clearTimeout(retry);
  retry = setTimeout(connect, 150);
}
