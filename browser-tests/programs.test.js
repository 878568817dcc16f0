// Programs, facts and rules on a job's page, and reflection's notes in the inbox.

import assert from "node:assert/strict";
import { test } from "node:test";

import { faults } from "./rig/faults.js";
import { PLAN, call } from "./rig/model.js";
import { button, confirm, conversation, gone, link, region, scene, sees } from "./rig/scene.js";

const CODE = `facts.phase = "<b>built</b>";
rules.set({name: "fatal", when: () => facts.phase.includes("built"), children: [{name: "retry", on: "failed", raise: "again"}]});
for (const path of ["notes.txt"]) {
  print(await tools.read_file({path}));
}
${"// One more line.\n".repeat(30)}return "the end";`;

test("a program is read whole before it runs, and its calls, facts and rules are shown", async (t) => {
  const { abide, page } = await scene(t, { settings: `ask = "changes"\n[limits]\nprogram_foreground = "10m"`, reducedMotion: "reduce" });
  abide.write("notes.txt", "kept");
  const script = [call("program", { code: CODE }), call("read_file", { path: "own.txt" }), () => new Promise(() => {})];
  await page.goto(`/jobs/${await abide.begin("Build it", script)}`);
  const code = page.getByRole("group", { name: "needs approval" }).locator("pre");
  assert.equal(await code.innerText(), CODE);
  assert(await code.evaluate((box) => box.scrollHeight <= box.clientHeight), "some of it is out of sight");
  await button(page, "Approve").click();
  const step = (path) => conversation(page).locator("summary", { has: page.getByText(path, { exact: true }) });
  assert.match(await step("notes.txt").innerText(), /by a program/);
  assert.doesNotMatch(await step("own.txt").innerText(), /program/);
  await sees(region(page, "Facts"), '"<b>built</b>"');
  await sees(region(page, "Rules"), "while fatal holds, on failed, raise again");
  await sees(region(page, "Rules"), /^Holds$/);
  assert.deepEqual(await faults(page, "program"), []);
});

test("a proposed note is accepted, rejected and removed in the inbox", async (t) => {
  const { abide, page } = await scene(t, { settings: "reflect = true", reducedMotion: "reduce" });
  const note = (task) => page.getByRole("article", { name: "A note of default" }).filter({ hasText: task });
  await page.goto("/inbox");
  await abide.begin("The first job", ["Done."]);
  await sees(region(page, "Proposed notes"), PLAN);
  await page.getByRole("link", { name: /^Inbox 1/ }).waitFor();
  assert.equal(await page.getByText("None of your requests needs you").count(), 0);
  assert.deepEqual(await faults(page, "notes"), []);
  await button(note("The first job"), "Reject").click();
  await gone(region(page, "Proposed notes"));
  await abide.begin("The second job", ["Done."]);
  await button(note("The second job"), "Accept").click();
  await page.getByText("Accepted notes").click();
  await link(page, "Inbox").waitFor();
  assert.deepEqual((await abide.api("/notes")).notes.map(({ task }) => task), ["The second job"]);
  await confirm(page, note("The second job"), "Remove");
  await gone(page.getByText("Accepted notes"));
  assert.deepEqual((await abide.api("/notes")).notes, []);
});
