// Web Push, from the switch to the notification. Only the browser maker's push service is a stand-in.

import assert from "node:assert/strict";
import crypto from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { test } from "node:test";

import { until } from "./rig/abide.js";
import { shell } from "./rig/model.js";
import { CAREFUL, scene, sees } from "./rig/scene.js";

const ALLOWED = `[http]\nallow_private = ["127.0.0.1"]\n`;

/** Takes pushes, and reads them as a browser does, with Node's cryptography. */
async function pushService(t) {
  const [keys, auth, requests] = [crypto.createECDH("prime256v1"), crypto.randomBytes(16), []];
  const own = keys.generateKeys();
  const server = createServer(async (request, response) => {
    requests.push({ headers: request.headers, body: await buffer(request) });
    response.writeHead(201).end();
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  t.after(() => server.close());
  const origin = `http://127.0.0.1:${server.address().port}`;
  const hkdf = (material, salt, info, length) => Buffer.from(crypto.hkdfSync("sha256", material, salt, info, length));
  return {
    subscription: { endpoint: `${origin}/1`, expirationTime: null, keys: { p256dh: own.toString("base64url"), auth: auth.toString("base64url") } },
    async next(applicationServerKey) {
      const { headers, body } = await until("a push arrives", () => requests.shift());
      const [, head, claims, signature, key] = headers.authorization.match(/^vapid t=(.+)\.(.+)\.(.+), k=(.+)$/);
      assert.equal(key, applicationServerKey);
      const signer = await crypto.subtle.importKey("raw", Buffer.from(key, "base64url"), { name: "ECDSA", namedCurve: "P-256" }, false, ["verify"]);
      assert(await crypto.subtle.verify({ name: "ECDSA", hash: "SHA-256" }, signer, Buffer.from(signature, "base64url"), Buffer.from(`${head}.${claims}`)));
      const { aud, exp } = JSON.parse(Buffer.from(claims, "base64url"));
      assert(aud === origin && exp > Date.now() / 1000 && exp < Date.now() / 1000 + 86400);

      const [salt, sender, record] = [body.subarray(0, 16), body.subarray(21, 86), body.subarray(86)];
      const material = hkdf(keys.computeSecret(sender), auth, Buffer.concat([Buffer.from("WebPush: info\0"), own, sender]), 32);
      const derive = (what, length) => hkdf(material, salt, `Content-Encoding: ${what}\0`, length);
      const cipher = crypto.createDecipheriv("aes-128-gcm", derive("aes128gcm", 16), derive("nonce", 12)).setAuthTag(record.subarray(-16));
      const plain = Buffer.concat([cipher.update(record.subarray(0, -16)), cipher.final()]);
      assert.equal(plain.at(-1), 2);
      return plain.subarray(0, -1).toString();
    },
  };
}

/** Chromium would ask its maker's service for a subscription. */
function subscribeWith(context, subscription) {
  return context.addInitScript(`if (isSecureContext) {
    const subscription = { ...${JSON.stringify(subscription)}, unsubscribe: async () => localStorage.removeItem("key") };
    PushManager.prototype.getSubscription = async () => (localStorage.getItem("key") ? subscription : null);
    PushManager.prototype.subscribe = async (options) => (localStorage.setItem("key", options.applicationServerKey), subscription);
  }`);
}

const toggle = (page) => page.getByRole("switch", { name: "Notify me on this device", disabled: false });
const endpoint = (page) => page.evaluate(async () => (await (await fetch("/api/v1/push")).json()).endpoint);

test("a job that needs a person is pushed, shown, and opened by a click", async (t) => {
  const service = await pushService(t);
  const { abide, context, page } = await scene(t, { settings: CAREFUL + ALLOWED, permissions: ["notifications"] });
  await subscribeWith(context, service.subscription);
  await page.goto("/inbox");
  await toggle(page).check();
  await until("it is subscribed", () => endpoint(page));
  // Signing in again replaces the session. A page that was still open would find its stream ended, and ask why with the old cookie.
  await page.goto("about:blank");
  await page.goto(await abide.cli("open", "--print"));
  await page.goto("/inbox");
  assert(await toggle(page).isChecked());

  const id = await abide.begin("Publish <it>", [shell("echo published"), "Published."], { agent: "careful" });
  const data = await service.next(await page.evaluate(() => localStorage.getItem("key")));
  const devTools = await context.newCDPSession(page);
  const registered = new Promise((found) => {
    devTools.on("ServiceWorker.workerRegistrationUpdated", ({ registrations }) => registrations[0] && found(registrations[0]));
  });
  await devTools.send("ServiceWorker.enable");
  const [worker] = context.serviceWorkers();
  // Listing notifications while one is being shown can make Chromium forget it.
  await worker.evaluate(() => {
    const show = self.registration.showNotification.bind(self.registration);
    self.shown = new Promise((shown) => (self.registration.showNotification = (...given) => show(...given).then(shown)));
  });
  await devTools.send("ServiceWorker.deliverPushMessage", { origin: abide.url, registrationId: (await registered).registrationId, data });
  const { title, body, opened } = await worker.evaluate(async () => {
    await self.shown;
    const [notification] = await self.registration.getNotifications();
    // Only a real click may open a window.
    const opened = new Promise((open) => (self.clients.openWindow = async (url) => open(url)));
    self.dispatchEvent(Object.assign(new self.NotificationEvent("notificationclick", { notification }), { waitUntil() {} }));
    return { title: notification.title, body: notification.body, opened: await opened };
  });
  assert.deepEqual([title, opened], ["A job needs a person", `${abide.url}/jobs/${id}`]);
  assert.match(body, /Publish <it>.*\necho published$/);

  await toggle(page).uncheck();
  await until("it is unsubscribed", async () => !(await endpoint(page)));
});

test("the switch says why an endpoint is refused, and stays off", async (t) => {
  const service = await pushService(t);
  const { context, page } = await scene(t, { permissions: ["notifications"], logs: /status of 422/ });
  await subscribeWith(context, service.subscription);
  await page.goto("/inbox");
  await toggle(page).click();
  await sees(page, "http.allow_private");
  await page.getByRole("switch", { checked: false }).waitFor();
});
