// The inbox, usage and settings, and signing out.

import assert from "node:assert/strict";
import { test } from "node:test";

import { shell } from "./rig/model.js";
import { CAREFUL, PRICE, SERVER_DOWN, button, card, confirm, hasWorker, link, region, scene, sees, submit } from "./rig/scene.js";

test("the inbox counts and shows what needs me, and then what ended", async (t) => {
  const { abide, page } = await scene(t, { settings: CAREFUL });
  await abide.begin("Publish it", [shell("echo published >> effects"), "Published."], { agent: "careful" });
  await page.getByRole("link", { name: /^Inbox 1/ }).click();
  await page.waitForURL("/inbox");
  await button(card(region(page, "Needs you"), "Publish it"), "Approve").click();
  await sees(region(page, "Ended"), "Published.");
  await link(page, "Inbox").waitFor();
  assert.deepEqual(abide.effects, ["published"]);
});

test("usage shows what was spent, and credits are topped up", async (t) => {
  const { abide, page } = await scene(t, { settings: `${PRICE}\n[credits]\nenabled = true` });
  abide.model.script("scripted", ["Hello."]);
  await abide.cli("credits", "add", "1");
  await abide.cli("run", "Say hello");
  await link(page, "Usage").click();
  // 1,200 tokens in at 3 a million, and 80 out at 15.
  await sees(page.getByRole("row", { name: "Say hello" }), "0.0048");
  await sees(region(page, "Credits"), "-0.0048");
  await page.getByLabel("Amount").fill("50");
  await page.getByLabel("Note").fill("For May");
  await button(page, "Top up").click();
  await sees(page.getByRole("row", { name: "For May" }), "+50.00");
});

test("settings are saved with the file's comments, and a wrong or stale one is refused", async (t) => {
  const { abide, page } = await scene(t, { settings: `# Asks about everything.\n${CAREFUL}`, logs: /status of 4(09|22)/ });
  const dialog = page.getByRole("dialog");
  await link(page, "Settings").click();
  await button(page, "Change when careful asks").click();
  await dialog.getByLabel("Asks").selectOption("Before any change");
  await submit(dialog, "Save");
  await sees(region(page, "Asking before acting"), "Before any change");
  assert.match(abide.settings, /# Asks about everything.\n\[agents.careful\]\n.*\nask = "changes"/);

  await button(page, "Add a room").click();
  await dialog.getByLabel("Name").fill("docs");
  await dialog.getByLabel("Folder").fill(abide.project);
  await dialog.getByRole("checkbox", { name: "careful" }).check();
  await submit(dialog, "Add");
  await link(page, "docs").waitFor();
  assert.match(await abide.cli("room", "list"), /careful \(lead\)/);

  await button(region(page, "Signals"), /Change/).click();
  const before = abide.settings;
  await dialog.getByLabel("Time to write a plan").fill("soon");
  await button(dialog, "Save").click();
  await sees(dialog.getByRole("alert"), "soon");
  assert.equal(abide.settings, before);
  await abide.cli("config", "set", "signals.wind_down", "45s");
  await dialog.getByLabel("Time to write a plan").fill("30s");
  await button(dialog, "Save").click();
  await sees(dialog.getByRole("alert"), /changed/);
  assert.match(abide.settings, /wind_down = "45s"/);
});

test("a page that is opened while the server is down says so, and comes back by itself", async (t) => {
  const { abide, page } = await scene(t, { logs: SERVER_DOWN });
  await hasWorker(page);
  await abide.crash();
  await page.goto("/inbox");
  await sees(page, "The server cannot be reached");
  await abide.serve();
  await page.getByRole("heading", { name: "Inbox" }).waitFor();
});

test("signing out reaches the other tabs, and no script can read the cookie", async (t) => {
  const { context, page } = await scene(t, { logs: /status of 401/ });
  assert.equal(await page.evaluate(() => document.cookie), "");
  const other = await context.newPage();
  await other.goto("/inbox");
  await confirm(page, page, "Sign out");
  await sees(page, "Sign in to abide");
  await sees(other, "You are signed out.");
});
