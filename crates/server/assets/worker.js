// Shows pushes, and a page when the server cannot be reached. It keeps that page's style sheet, and nothing else.

const worker = /** @type {ServiceWorkerGlobalScope} */ (/** @type {unknown} */ (self));
const STYLE = "/assets/base.css";
const PAGE = `<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>No connection · abide</title>
<link rel="stylesheet" href="${STYLE}">
<main class="sign-in stack">
<h1>The server cannot be reached</h1>
<p>It may be restarting, or this device may be offline. Your jobs are safe, and this page keeps trying.</p>
<p><a class="button" href="">Try again</a></p>
</main>`;
const HEADERS = {
  "content-type": "text/html; charset=utf-8",
  "content-security-policy": "default-src 'none'; style-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
  refresh: "3",
};
/** What a proxy answers in the server's place. */
const PROXY_STATUSES = [502, 504];

worker.addEventListener("install", (event) => {
  event.waitUntil(caches.open("style").then((cache) => cache.add(STYLE)).then(() => worker.skipWaiting()));
});

worker.addEventListener("fetch", (event) => {
  const { request } = event;
  const path = new URL(request.url).pathname;
  // The server judges a sign-in by headers that a worker's own request would change.
  if (request.method !== "GET" || path.startsWith("/sign-in")) return;
  if (request.mode === "navigate") {
    event.respondWith(reach(request).then((page) => page ?? new Response(PAGE, { status: 503, headers: HEADERS })));
  } else if (path === STYLE) {
    event.respondWith(reach(request).then(async (style) => style ?? (await caches.match(STYLE)) ?? Response.error()));
  }
});

worker.addEventListener("push", (event) => {
  // One that a crash doubled has the same tag, and silently takes the first one's place.
  const { title, body, tag, path } = event.data?.json() ?? {};
  event.waitUntil(worker.registration.showNotification(title ?? "abide", { body, tag, data: path, icon: "/assets/icon-192.png" }));
});

worker.addEventListener("notificationclick", (event) => {
  event.notification.close();
  event.waitUntil(visit(new URL(event.notification.data ?? "/", worker.location.origin).href));
});

// A browser may replace a subscription at any time.
worker.addEventListener("pushsubscriptionchange", (event) => {
  const { oldSubscription, newSubscription } = event;
  const renew = async () => {
    const body = JSON.stringify(newSubscription ?? (await worker.registration.pushManager.subscribe(oldSubscription?.options)));
    await fetch("/api/v1/push", { method: "POST", headers: { "content-type": "application/json" }, body });
  };
  event.waitUntil(renew());
});

/** @param {string} url */
async function visit(url) {
  const tabs = await worker.clients.matchAll({ type: "window", includeUncontrolled: true });
  await (tabs.find((tab) => tab.url === url)?.focus() ?? worker.clients.openWindow(url));
}

/** @param {Request} request */
async function reach(request) {
  const response = await fetch(request).catch(() => undefined);
  return response && !PROXY_STATUSES.includes(response.status) ? response : undefined;
}
