// What every test begins with: a server, and a tab that is signed in to it.

import assert from "node:assert/strict";
import { after, before } from "node:test";

import { Abide, until } from "./abide.js";
import { launch, profile, signIn } from "./chromium.js";

/** Chromium logs each request that a dead server did not answer, or answered only in part. */
export const SERVER_DOWN =
  /net::ERR_(CONNECTION_\w+|SOCKET_NOT_CONNECTED|EMPTY_RESPONSE|INCOMPLETE_CHUNKED_ENCODING|CONTENT_LENGTH_MISMATCH)|status of 503/;
export const CAREFUL = `[agents.careful]\nmodel = "local/scripted"\nask = "always"\n`;
export const PRICE = `[models."local/scripted"]\nprice = { input = 3, output = 15 }\n`;
export const ROOM = `
[agents.worker]
model = "local/scripted-worker"

[rooms.team]
agents = ["default", "worker"]
dir = "PROJECT"
`;
/** A 96 by 64 PNG of one colour. */
export const PICTURE = Buffer.from(
  "iVBORw0KGgoAAAANSUhEUgAAAGAAAABAAQMAAADf+uBNAAAAA1BMVEVPVdMEqt1YAAAAEElEQVR42mNgGAWjYBSQCwADQAAB8oOzpwAAAABJRU5ErkJggg==",
  "base64",
);

let browser;
before(async () => (browser = await launch()));
after(() => browser.close());

/**
 * The test fails if any tab logs an error that `logs` does not match, which includes breaking the content security policy,
 * or makes a request to another origin.
 */
export async function scene(t, { settings, logs, ...options } = {}) {
  const [abide, faults] = [new Abide(), []];
  let context = undefined;
  t.after(async () => {
    if (!t.passed) {
      for (const page of context?.pages() ?? []) t.diagnostic(`${page.url()}\n${await page.locator("body").ariaSnapshot()}`);
      t.diagnostic([...faults, abide.log].join("\n"));
    }
    await context?.close();
    await abide.close();
    assert.deepEqual([...faults, ...abide.model.strays], []);
  });
  await abide.start(settings);
  context = await profile(browser, abide, options);
  context.on("weberror", (thrown) => faults.push(thrown.error().stack));
  context.on("console", (message) => {
    if (message.type() === "error" && !logs?.test(message.text())) faults.push(`${message.text()} (${message.location().url})`);
  });
  context.on("request", (request) => {
    if (new URL(request.url()).origin !== abide.url) faults.push(`a request for ${request.url()}`);
  });
  return { abide, context, page: await signIn(context, abide) };
}

export const button = (within, name) => within.getByRole("button", { name, exact: true });
export const link = (within, name) => within.getByRole("link", { name, exact: true });
export const region = (page, name) => page.getByRole("region", { name });
export const card = (within, task) => within.getByRole("article", { name: task });
export const conversation = (page) => page.getByRole("log", { name: "Conversation" });
export const composer = (page) => page.getByRole("textbox", { name: /^(Send a message|Message )/ });

/** Waits until the text is visible. */
export const sees = (within, text) => within.getByText(text).filter({ visible: true }).first().waitFor();
export const gone = (locator) => locator.first().waitFor({ state: "detached" });

/** Waits until a job's page or card shows the status. */
export function showsStatus(within, name) {
  return within.getByRole("status").getByText(name, { exact: true }).waitFor();
}

export async function say(box, text) {
  await box.fill(text);
  await box.press("Enter");
  await until("the box is emptied", async () => (await box.inputValue()) === "");
}

/** Presses a button that asks first, and agrees. */
export async function confirm(page, within, name) {
  await button(within, name).click();
  await button(page.getByRole("dialog"), name).click();
}

/** Sends the open dialog's form, and waits until it is taken. */
export async function submit(dialog, name) {
  await button(dialog, name).click();
  await gone(dialog);
}

/** The service worker is fetched after the page has loaded, and a kill meanwhile logs an error that is not `SERVER_DOWN`. */
export const hasWorker = (page) => page.evaluate(async () => void (await navigator.serviceWorker.ready));

export const hasFocus = (locator) => locator.evaluate((element) => element === document.activeElement);
