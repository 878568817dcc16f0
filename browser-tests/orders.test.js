// Giving orders to jobs.

import assert from "node:assert/strict";
import { test } from "node:test";

import { awaits, until } from "./rig/abide.js";
import { PLAN, shell } from "./rig/model.js";
import {
  CAREFUL, PRICE, SERVER_DOWN, button, card, composer, confirm, conversation, gone, hasFocus, hasWorker, link, region, say, scene, sees,
  showsStatus,
} from "./rig/scene.js";

/** Each item's id and text. A running step's clock is left out. */
function items(page) {
  return conversation(page).evaluate((log) =>
    [...log.cloneNode(true).children].map((item) => {
      item.querySelector("[data-ticks]")?.remove();
      return `${item.id} ${item.textContent}`;
    }));
}

test("a job is started, steered, approved, declined, paused, resumed and stopped, across a kill", async (t) => {
  const { abide, context, page } = await scene(t, { settings: CAREFUL, logs: SERVER_DOWN });
  const steered = Promise.withResolvers();
  abide.model.script("scripted", [
    shell(`echo first >> effects; ${awaits("never")}`),
    () => steered.promise,
    shell("echo last >> effects"),
    () => new Promise(() => {}),
  ]);
  await button(page, "Start a job").click();
  await page.getByRole("textbox", { name: "Task" }).fill("Mend the build");
  await page.getByLabel("Folder").fill(abide.project);
  await page.getByRole("dialog").getByLabel("Agent").selectOption("careful");
  await button(page, "Start").click();
  await page.waitForURL(/\/jobs\//);
  const id = page.url().split("/").at(-1);

  await showsStatus(page, "Needs approval");
  assert.deepEqual(abide.effects, []);
  await button(page, "Approve").click();
  await until("the command runs", () => abide.effects.length);
  await say(composer(page), "Keep the old flag");
  await sees(page, "is thinking");

  // One message is sent while the server is down, and another while the page cannot hear of it.
  await abide.crash();
  await sees(page, "Reconnecting");
  await composer(page).fill("Sent into the dark");
  await composer(page).press("Enter");
  const isStream = (url) => url.searchParams.has("after");
  await context.route(isStream, (route) => route.abort("connectionrefused"));
  await abide.serve();
  await until("the message is taken", async () => (await composer(page).inputValue()) === "");
  await abide.cli("say", id, "Sent from elsewhere");
  steered.resolve(shell("echo declined >> effects"));
  await abide.reaches(id, "needs_approval");
  await context.unroute(isStream);
  await gone(page.getByText("Reconnecting"));
  await sees(conversation(page), "Queued");

  await page.getByLabel("Why you decline").fill("Not on a Friday");
  await button(page, "Decline").click();
  await sees(page.getByRole("group", { name: "needs approval" }), "echo last");
  for (const text of ["Keep the old flag", "Sent into the dark", "Sent from elsewhere", "Not on a Friday"]) {
    assert.equal(abide.model.told.scripted.split(text).length, 2, `the model is told once: ${text}`);
    assert.equal(await conversation(page).getByText(text).filter({ visible: true }).count(), 1, `the page shows once: ${text}`);
  }
  assert.equal(await conversation(page).getByText("Queued").count(), 0);
  await button(page, "Approve").click();
  await sees(page, "is thinking");

  await button(page, "Pause").click();
  await showsStatus(page, "Paused");
  await sees(conversation(page), PLAN);
  await button(page, "Continue").click();
  await showsStatus(page, /Running|Resuming/);
  await composer(page).fill("Half a thought");
  await page.keyboard.press("Escape");
  await showsStatus(page, "Paused");
  assert.equal(await composer(page).inputValue(), "Half a thought");
  await button(page, "Continue").click();
  await showsStatus(page, /Running|Resuming/);

  await confirm(page, page, "Stop");
  await showsStatus(page, "Stopped");
  await sees(conversation(page), /^.The job .*stopped/);
  assert.deepEqual(abide.effects, ["first", "last"]);

  // What the stream built is what the journal holds: no gap, no double, and in order.
  const followed = await items(page);
  await page.reload();
  assert.deepEqual(followed, await items(page));
  assert.equal(await composer(page).inputValue(), "Half a thought");
  await page.getByRole("img", { name: /Message: 4, .*Pause: 2, Restart: 1, End: 1/ }).waitFor();
  await page.locator(".timeline .mark-step").first().waitFor();
});

test("a review is taken once, and a second tab is told that its own is stale", async (t) => {
  const { abide, context, page } = await scene(t, { logs: new RegExp(`${SERVER_DOWN.source}|status of 409`) });
  const id = await abide.begin("Send the invoices", [shell(`echo once >> effects; ${awaits("never")}`), "All sent."]);
  await until("the command runs", () => abide.effects.length);
  await hasWorker(page);
  await abide.cutPower();
  await abide.serve();
  await link(region(page, "Needs you"), "Review and resume").click();
  await sees(page, "echo once >> effects");
  await sees(page, /Started/);
  const second = await context.newPage();
  await second.goto(`/jobs/${id}/review`);
  await second.getByLabel("Run it again", { exact: true }).check();

  await page.getByLabel("It completed").check();
  await page.getByLabel("Its result").fill("I saw them go out");
  await button(page, "Resume the job").click();
  await sees(conversation(page), "All sent.");
  assert.match(abide.model.told["scripted-1"], /I saw them go out/);

  await sees(second.getByRole("alert"), "This review is stale.");
  await button(second, "Resume the job").click();
  await sees(second.locator("form .error"), /\w/);
  await link(second, "Go to the job").click();
  await showsStatus(second, "Done");
  assert.deepEqual(abide.effects, ["once"]);
});

test("a chat is cancelled, forked, ended and dropped", async (t) => {
  const { abide, page } = await scene(t, { logs: /status of 404/ });
  const reply = (told) => (told.includes("Another way") ? "The fork's answer." : new Promise(() => {}));
  const id = await abide.begin("Think it over", [reply], { kind: "chat" });
  await page.goto(`/jobs/${id}`);
  await sees(page, "is thinking");
  await button(page, "Cancel turn").click();
  await page.keyboard.press("Escape");
  await gone(page.getByRole("dialog"));
  await confirm(page, page, "Cancel turn");
  await showsStatus(page, "Idle");
  assert.equal(await conversation(page).getByText("Paused").count(), 0, "Esc in a dialog only closes it");

  await button(page, "Fork").click();
  await page.getByLabel("Message for the new job").fill("Another way");
  await button(page.getByRole("dialog"), "Fork").click();
  await sees(conversation(page), "The fork's answer.");
  await link(page, id).click();
  await page.waitForURL(`/jobs/${id}`);
  await confirm(page, page, "End");
  await confirm(page, page, "Drop");
  await page.waitForURL("/");
  assert(!(await abide.api("/jobs")).jobs.some((job) => job.id === id));
});

test("an order that fails shows why, and keeps what was typed", async (t) => {
  const { abide, page } = await scene(t, { settings: "[signals]\nenabled = false", logs: /status of 4(03|09|22)/ });
  await abide.begin("Keep going", [shell(awaits("never"))]);
  await button(card(page, "Keep going"), "Pause").click();
  await sees(page.getByRole("alert"), /signals/i);
  await button(page, "Dismiss").click();
  await gone(page.getByRole("alert").getByText(/signals/i));

  await button(page, "Start a job").click();
  await page.getByRole("textbox", { name: "Task" }).fill("A long description");
  await page.getByLabel("Folder").fill(`${abide.project}/missing`);
  await button(page, "Start").click();
  await sees(page.getByRole("dialog").getByRole("alert"), `${abide.project}/missing`);
  assert.equal(await page.getByRole("textbox", { name: "Task" }).inputValue(), "A long description");
});

test("pausing everything gives its verdict, and the jobs go on at the next start", async (t) => {
  const { abide, page } = await scene(t, { logs: SERVER_DOWN });
  for (const task of ["One", "Two"]) await abide.begin(task, [() => (abide.read("go") ? "Finished." : new Promise(() => {}))]);
  await region(page, "Running now 2").waitFor();
  await confirm(page, page, "Pause everything");
  await sees(page, "Safe to restart. 2 jobs will go on");
  const paused = card(region(page, "Paused 2"), "One");
  await sees(paused, /Paused by .*with everything else/);
  await paused.getByText("Plan by the agent").click();
  await sees(paused, PLAN);

  await abide.crash();
  abide.write("go", "go");
  await abide.serve();
  await region(page, "Ended since your last visit 2").waitFor();
  await gone(page.getByText("Safe to restart"));
});

test("a job is started, approved, steered, paused, resumed and stopped by keyboard alone", async (t) => {
  const { abide, page } = await scene(t, { settings: CAREFUL });
  const { keyboard } = page;
  const reach = async (locator) => {
    await locator.waitFor();
    await until(`Tab reaches ${locator}`, async () => (await hasFocus(locator)) || (await keyboard.press("Tab")));
  };
  const press = (locator) => reach(locator).then(() => keyboard.press("Enter"));
  abide.model.script("scripted", [shell("echo approved >> effects"), () => new Promise(() => {})]);

  await press(link(page, "Skip to the content"));
  await press(button(page, "Start a job"));
  await keyboard.type("No mouse here");
  await keyboard.press("Tab");
  await keyboard.insertText(abide.project);
  await reach(page.getByRole("dialog").getByLabel("Agent"));
  await keyboard.type("careful");
  await press(button(page, "Start"));
  await page.waitForURL(/\/jobs\//);
  await press(button(page, "Approve"));
  await sees(page, "is thinking");
  assert.deepEqual(abide.effects, ["approved"]);
  await press(conversation(page).locator("summary"));
  await sees(conversation(page), "result");

  await reach(composer(page));
  await keyboard.type("Two");
  await keyboard.press("Shift+Enter");
  await keyboard.type("lines");
  await keyboard.press("Enter");
  await sees(conversation(page), /Two\s+lines/);
  await keyboard.press("Escape");
  await press(button(page, "Continue"));
  await showsStatus(page, "Running");
  await press(button(page, "Stop"));
  await press(button(page.getByRole("dialog"), "Stop"));
  await showsStatus(page, "Stopped");
});

test("a click takes no held call just after another was decided", async (t) => {
  const { abide, page } = await scene(t, { settings: CAREFUL });
  for (const name of ["A", "B"]) {
    await abide.reaches(await abide.begin(`Task ${name}`, [shell(`echo ${name} >> effects`), "Done."], { agent: "careful" }), "needs_approval");
  }
  await page.goto("/");
  // Read in the click's own task, so that no time can pass.
  const pointerEvents = await page.evaluate(() => {
    const [first, second] = document.querySelectorAll(".approval .primary");
    second.getAnimations().forEach((animation) => animation.finish());
    const before = getComputedStyle(second).pointerEvents;
    first.click();
    return [before, getComputedStyle(second).pointerEvents];
  });
  assert.deepEqual(pointerEvents, ["auto", "none"]);
  await until("the first runs", () => abide.effects.length);
  await button(page, "Approve").last().click();
  await until("the second runs", () => abide.effects.length === 2);
});

test("an order that is given before the page's modules have come is sent once they have", async (t) => {
  const { abide, page } = await scene(t, { settings: PRICE + "[credits]\nenabled = true\n" });
  const { promise: mayLoad, resolve: load } = Promise.withResolvers();
  await page.route("**/assets/app.js", (route) => mayLoad.then(() => route.continue()));
  await page.goto("/usage", { waitUntil: "commit" });
  await page.getByLabel("Amount").fill("5");
  await page.keyboard.press("Enter");
  await page.keyboard.press("Enter");
  load();
  await sees(page, "The balance is changed.");
  assert.match(await abide.cli("credits"), /Balance: 5\b/);
});

test("a page whose modules did not come says that it sends nothing", async (t) => {
  const { page } = await scene(t, { logs: /ERR_FAILED/ });
  await page.route("**/assets/app.js", (route) => route.abort());
  await page.goto("/inbox");
  await sees(page, "This page did not load whole");
});

test("the timeline follows a command that is still running", async (t) => {
  const { abide, page } = await scene(t);
  await page.goto(`/jobs/${await abide.begin("Build it", [shell(awaits("built")), "Built."])}`);
  const bar = page.locator(".timeline .mark-step");
  await until("its bar is the longer part", async () => parseFloat(await bar.getAttribute("width")) > 50);
});
