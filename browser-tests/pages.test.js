// Every page, light and dark, on a desktop and on a phone.

import assert from "node:assert/strict";
import { test } from "node:test";

import { awaits, until } from "./rig/abide.js";
import { faults } from "./rig/faults.js";
import { call, shell } from "./rig/model.js";
import { CAREFUL, PICTURE, PRICE, ROOM, SERVER_DOWN, button, hasWorker, scene, sees } from "./rig/scene.js";

const WIDE = "crates/server/src/pages/parts/".repeat(4).replaceAll("/", "_");
const ANSWER = `## Findings

The **cause** is in \`${WIDE}\`; see [the manual](https://example.invalid/manual).

| Test | Before | After | Runs | Owner | Where it fails |
|---|---|---|---|---|---|
| parsing | 1,200 ms | 80 ms | 1,000 | infrastructure | ${WIDE} |

\`\`\`sh
cargo test ${WIDE}
\`\`\`

> A quotation

- One
- Two`;

const RULE = `[[desktop.rules]]\napp = "firefox"\nwindow = "${WIDE}"\npermission = "never"\n`;

const RELEASE = `
description = "Builds, tests and publishes a version"
steps = [
  { id = "build", shell = "seq 200" },
  { id = "lint", needs = ["build"], shell = "echo ${WIDE}; exit 1", may_fail = true },
  { id = "test-on-every-platform", needs = ["build"], shell = "${awaits("never")}" },
  { id = "translate", needs = ["build"], if = "input.languages is defined", sleep = "1h" },
  { id = "sign-off", needs = ["lint"], ask = "Publish {{ input.version }}?" },
  { id = "window", needs = ["translate"], wait_signal = "go" },
  { id = "publish", needs = ["sign-off", "test-on-every-platform", "window"], shell = "true" },
]`;

async function openFolds(page) {
  await page.locator("main details").evaluateAll((folds) => folds.forEach((fold) => (fold.open = true)));
  await until("the folds load", async () => !(await page.locator("details[data-load] > [data-keep]:empty").count()));
}

test("no page has a serious fault of accessibility, or scrolls sideways", async (t) => {
  const logs = new RegExp(`${SERVER_DOWN.source}|status of 40[14]`);
  const { abide, context, page } = await scene(t, { settings: CAREFUL + ROOM + PRICE + RULE, logs, reducedMotion: "reduce" });
  const scan = (name) => t.test(name, async () => assert.deepEqual(await faults(page, name), []));
  const visit = async (name, path, text) => {
    await page.goto(path);
    await sees(page.getByRole("main"), text);
    await openFolds(page);
    await scan(name);
  };

  abide.write("notes.txt", "kept\nold line\n");
  abide.write("chart.png", PICTURE);
  await abide.commitProject();
  const lost = await abide.begin("Send the invoices", [shell(`echo once >> effects; ${awaits("never")}`)]);
  await until("the command runs", () => abide.effects.length);
  await hasWorker(page);
  await abide.cutPower();
  await abide.serve();

  const edit = call("edit_file", { path: "notes.txt", old: "old line", new: WIDE });
  const reads = ["notes.txt", "chart.png"].flatMap((path) => call("read_file", { path }));
  abide.model.script("scripted", [[...reads, ...edit, ...shell("seq 80; exit 1")], ANSWER]);
  const done = (await abide.api("/jobs", { task: `Find out why ${WIDE} is slow`, dir: abide.project })).id;
  await abide.reaches(done, "done");
  const held = await abide.begin("Publish the release", [shell(`git push origin ${WIDE}`)], { agent: "careful" });
  const running = await abide.begin("Run the whole suite", [shell(`seq 40; ${awaits("never")}`)]);
  const paused = await abide.begin("Rename the module", [() => new Promise(() => {})]);
  await abide.cli("pause", paused, "--reason", "Lunch");
  await abide.reaches(paused, "paused");
  const jobs = ["Check the docs", "Check the code"].map((task) => ({ agent: "worker", task }));
  abide.model.script("scripted", [call("start_jobs", { jobs }), "Started."]);
  abide.model.script("scripted-worker", [(told) => (told.includes("Check the docs") ? ANSWER : shell(awaits("never")))]);
  const { reply: lead } = await abide.api("/rooms/team/messages", { text: "Audit the project" });
  await abide.reaches(lead, "waiting");

  abide.define("broken", '[[steps]]\nid = "a"\nneeds = ["b"]\nsleep = "1s"\n');
  abide.define("release", RELEASE);
  const { id: run } = await abide.api("/workflows/release/runs", { input: { version: WIDE }, dir: abide.project });
  await until("its branches have come to rest", async () => {
    const { steps } = await abide.api(`/runs/${run}`);
    return steps.map(({ status }) => status).join(" ") === "done failed running skipped needs_approval waiting pending";
  });

  await visit("live", "/", "Needs approval");
  await button(page, "Start a job").click();
  await scan("start");
  await visit("job-done", `/jobs/${done}`, "Steps");
  await sees(page, "Tokens over time");
  await button(page, "Fork").click();
  await scan("fork");
  await visit("job-running", `/jobs/${running}`, "output of");
  await button(page, "Stop").click();
  await scan("confirm");
  await visit("job-held", `/jobs/${held}`, "needs approval because");
  await visit("job-lead", `/jobs/${lead}`, "Its jobs");
  await visit("changes", `/jobs/${done}/changes`, "notes.txt");
  await visit("review", `/jobs/${lost}/review`, "Run it again");
  await visit("rooms", "/rooms", "team");
  await visit("room", "/rooms/team", "of 2 jobs ended");
  await visit("runs", "/runs", "unknown step");
  await visit("run", `/runs/${run}`, "Send a signal");
  await visit("inbox", "/inbox", "Publish the release");
  await visit("usage", "/usage", "Usage");
  await visit("settings", "/settings", "Settings");
  for (const name of ["Change the agent careful", "Change the room team", "Add a rule"]) {
    await button(page, name).click();
    await scan(`settings-${name.match(/agent|room|rule/)[0]}`);
    await page.keyboard.press("Escape");
  }
  await visit("missing", "/jobs/nothing", "nothing");
  await context.clearCookies();
  await page.goto("/");
  await sees(page, "abide open");
  await scan("signed-out");
});
