// Starting a workflow, following its graph, and giving the run orders.

import assert from "node:assert/strict";
import { test } from "node:test";

import { awaits, until } from "./rig/abide.js";
import { PHONE } from "./rig/chromium.js";
import { PLAN } from "./rig/model.js";
import { SERVER_DOWN, button, card, confirm, link, region, scene, sees, showsStatus } from "./rig/scene.js";

const POST = `
steps = [
  { id = "draft", agent = "default", prompt = "Write about {{ input.topic }}" },
  { id = "gate", needs = [], wait_signal = "go" },
  { id = "title", needs = ["draft", "gate"], ask = "A title for {{ input.topic }}?" },
  { id = "publish", shell = 'seq 200; echo "$TEXT" >> effects', env = { TEXT = "{{ steps.title.output }} {{ steps.gate.output }}" } },
]`;

/** A step in the graph, by what a screen reader says of it. */
const node = (page, name) => link(region(page, "Graph"), name);
const top = (page) => page.locator("main header");

test("a run is started, paused at a step, signalled and answered, and its graph follows", async (t) => {
  const { abide, page } = await scene(t, { logs: /status of 422/, viewport: PHONE });
  abide.define("post", POST);
  abide.model.script("scripted", [(told) => (told.includes(PLAN) ? "Owls <b>hoot</b>." : new Promise(() => {}))]);

  const tabs = page.getByRole("navigation");
  assert(await tabs.evaluate((own) => own.scrollWidth <= own.clientWidth), "the tabs fit a phone");
  await link(tabs, "Runs").click();
  await page.getByText("Start a run").click();
  await page.getByLabel("Folder").fill(abide.project);
  await button(page, "Start").click();
  await sees(page, "needs the input `topic`");
  await page.getByLabel("topic").fill("<i>owls</i>");
  await button(page, "Start").click();

  await node(page, "draft: Running").waitFor();
  const run = page.url().split("/").at(-1);
  const names = ["draft: Running", "gate: Waiting", "title: Pending, after draft, gate", "publish: Pending, after title"];
  const [draft, gate, title, publish] = await Promise.all(names.map((name) => node(page, name).boundingBox()));
  // A running step has a thicker outline.
  assert(Math.abs(draft.y - gate.y) <= 1 && draft.x + draft.width < gate.x && gate.y < title.y && title.y < publish.y);
  assert.equal(await page.locator(".lines path").count(), 3);

  await until("the model has the task", () => abide.model.told.scripted);
  await card(page, "draft").getByRole("link", { name: /^Job / }).click();
  await button(page, "Pause").click();
  await showsStatus(page, "Paused");
  await link(page, `step draft of run ${run}`).click();
  await node(page, "draft: Paused").waitFor();
  await sees(top(page), "At step draft");
  await page.getByLabel("Payload").fill("tonight");
  await button(top(page), "Resume").click();
  await node(page, "draft: Done").waitFor();
  await sees(card(page, "draft"), "Owls <b>hoot</b>.");

  await button(page, "Send").click();
  await node(page, "title: Needs approval, after draft, gate").waitFor();
  await link(tabs, "Inbox 1 need you").click();
  const waiting = card(page, "Workflow post");
  await sees(waiting, "A title for <i>owls</i>?");
  await waiting.getByLabel("Your answer").fill("Hoots");
  await button(waiting, "Answer").click();
  await abide.reaches(run, "done");

  await page.goto(`/jobs/${run}`);
  await node(page, "publish: Done, after title").click();
  await page.waitForURL(`${abide.url}/runs/${run}#step-4`);
  await page.getByText("The whole output").click();
  await sees(card(page, "publish"), /199\s+200/);
  assert.deepEqual(abide.effects, ["Hoots", "tonight"]);
});

test("a run is paused with everything, reviewed, declined and cancelled", async (t) => {
  const { abide, page } = await scene(t, { logs: SERVER_DOWN });
  const command = `echo once >> effects; ${awaits("never")}`;
  abide.define("ship", `steps = [{ id = "upload", shell = "${command}" }, { id = "ok", ask = "Keep {{ steps.upload.output }}?", may_fail = true }, { id = "nap", sleep = "1h" }, { id = "last", shell = "true" }]`);
  const { id: run } = await abide.api("/workflows/ship/runs", { dir: abide.project });
  await until("the command runs", () => abide.effects.length);

  await confirm(page, page, "Pause everything");
  await sees(page, "a command cannot pause");
  await link(page, `step upload of run ${run}`).click();
  await button(page, "Resume").click();
  await showsStatus(page, "Running");
  await abide.cutPower();
  await abide.serve();

  await node(page, "upload: Needs review").waitFor();
  await link(page, "Review and resume").click();
  await page.getByLabel("It completed").check();
  await page.getByLabel("Its output").fill("v2");
  await button(page, "Resume the run").click();
  await sees(page.getByRole("group", { name: "A question" }), "Keep v2?");
  await page.getByLabel("Why you decline").fill("too early");
  await button(page, "Decline").click();
  await sees(card(page, "ok"), "too early");

  await button(page, "Pause").click();
  await showsStatus(page, "Paused");
  await confirm(page, page, "Cancel");
  await node(page, "last: Not run, after nap").waitFor();
  await showsStatus(page, "Stopped");
  assert.deepEqual(abide.effects, ["once"]);
});
