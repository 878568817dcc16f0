// Talking to a team in a room.

import assert from "node:assert/strict";
import { test } from "node:test";

import { awaits, until } from "./rig/abide.js";
import { call, shell } from "./rig/model.js";
import { ROOM, card, composer, confirm, gone, link, region, say, scene, sees, showsStatus } from "./rig/scene.js";

test("live steps fold to a count, which is gone after the next message or a reload", async (t) => {
  const { abide, page } = await scene(t, { settings: ROOM });
  abide.write("notes.md", "notes");
  abide.model.script("scripted", [call("read_file", { path: "notes.md" }), shell(awaits("go")), "The answer."]);
  await link(page, "Rooms").click();
  await link(page, "team").click();
  await page.waitForURL("/rooms/team");
  await say(composer(page), "What do the notes say?");
  await sees(page.getByRole("listitem"), "notes.md");
  await sees(page.getByRole("listitem"), "while [");
  abide.write("go");
  await sees(page, "The answer.");
  const [first, second] = [0, 1].map((index) => page.getByRole("article").nth(index));
  const count = /^\d+ steps$/;
  await sees(first, count);
  assert.equal(await page.getByRole("listitem").count(), 0);
  await first.getByText(count).click();
  await sees(page.getByRole("listitem"), "notes.md");

  await say(composer(page), "And again?");
  await sees(second, count);
  await gone(first.getByText(count));
  await sees(second, "The answer.");
  await page.reload();
  assert.equal(await page.getByText("The answer.").count(), 2);
  assert.equal(await page.getByText(count).count(), 0);

  await confirm(page, page, "Clear");
  await sees(page, "No messages yet.");
});

test("a run's card stands above its jobs' cards, and a reply directs them", async (t) => {
  const { abide, page } = await scene(t, { settings: ROOM });
  const jobs = ["Check the docs", "Check the code"].map((task) => ({ agent: "worker", task }));
  abide.model.script("scripted", [call("start_jobs", { jobs }), (told) => (told.includes("have ended") ? "The review." : "Started.")]);
  abide.model.script("scripted-worker", [shell(`echo began >> effects; ${awaits("go")}`), "A report."]);
  await page.goto("/rooms/team");
  await say(composer(page), "Audit it");
  await sees(region(page, "The run"), "0 of 2 jobs ended");
  await until("both jobs work", () => abide.effects.length === 2);
  for (const { task } of jobs) {
    await showsStatus(card(page, task), "Running");
    const isAbove = (run, other) => run.getBoundingClientRect().bottom <= other.getBoundingClientRect().top;
    assert(await region(page, "The run").evaluate(isAbove, await card(page, task).elementHandle()));
  }

  await page.getByText("Direct this run").click();
  const direction = page.getByRole("textbox", { name: /Direct the jobs|Reply in this thread/ });
  await say(direction, "Leave the tests alone");
  await sees(page, "Passed on to");
  await page.keyboard.type("Half a");
  abide.write("go");
  await sees(page, "The review.");
  await gone(region(page, "The run"));
  await page.keyboard.type(" thought");
  assert.equal(await direction.inputValue(), "Half a thought");
  assert.match(abide.model.told["scripted-worker"], /Leave the tests alone/);
});
