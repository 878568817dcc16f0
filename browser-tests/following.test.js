// Watching jobs as they work.

import assert from "node:assert/strict";
import { test } from "node:test";

import { awaits, until } from "./rig/abide.js";
import { call, shell } from "./rig/model.js";
import {
  CAREFUL, PICTURE, button, card, composer, conversation, gone, hasFocus, link, region, scene, sees, showsStatus,
} from "./rig/scene.js";

/** Types on where the caret was left, which shows that the text, the caret and the focus were all kept. */
async function typesAround(page, box, disturb) {
  await box.focus();
  await page.keyboard.type("half typed");
  for (let moves = 0; moves < "typed".length; moves++) await page.keyboard.press("ArrowLeft");
  await disturb();
  await page.keyboard.type("and more ");
  assert.equal(await box.inputValue(), "half and more typed");
}

test("text streams, output is live, and an edit and an image are shown", async (t) => {
  const { abide, page } = await scene(t);
  abide.write("notes.txt", "kept\nold line\n");
  abide.write("chart.png", PICTURE);
  await abide.commitProject();
  const rest = Promise.withResolvers();
  const id = await abide.begin("Show your work", [
    shell(`echo $((41000+1)); ${awaits("go")}; echo $((41000+2)); ${awaits("end")}`),
    call("read_file", { path: "notes.txt" }),
    call("edit_file", { path: "notes.txt", old: "kept\nold line", new: "kept\nnew line" }),
    call("read_file", { path: "chart.png" }),
    async function* () {
      yield "The **first** half";
      yield await rest.promise;
    },
  ]);
  await page.goto(`/jobs/${id}`);
  await sees(page, "41001");
  const steps = conversation(page).locator("details");
  await steps.first().locator("summary").click();

  await typesAround(page, composer(page), async () => {
    abide.write("go");
    await sees(page, "41002");
    abide.write("end");
    await sees(page, "The first half");
    await sees(page, "is writing");
    rest.resolve(", and the second.");
    await showsStatus(page, "Done");
    await gone(page.getByText("is writing"));
  });
  assert.equal(await page.getByText("The first half, and the second.").count(), 1);
  assert.equal(await conversation(page).locator(".prose strong").innerText(), "first");
  assert(await steps.first().getByText("41002").isVisible(), "the step is still open, and has its result");

  const image = conversation(page).getByRole("img", { name: "chart.png" });
  await image.scrollIntoViewIfNeeded();
  await until("the image loads", () => image.evaluate((own) => own.naturalWidth === 96));
  await steps.getByText("edit_file").click();
  const changed = async () => (await page.locator("del, ins").allInnerTexts()).map((line) => line.trim());
  assert.deepEqual(await changed(), ["-old line", "+new line"]);
  await link(page, "Changes").click();
  await page.getByRole("heading", { name: "Changes" }).waitFor();
  await sees(page, "notes.txt");
  assert.deepEqual(await changed(), ["-old line", "+new line"]);
});

test("typing, the focus and open folds survive other jobs' news and a card's move", async (t) => {
  const { abide, page } = await scene(t, { settings: CAREFUL });
  const id = await abide.begin("The mover", [shell("echo $((41000+1))"), shell(awaits("go")), "Moved."]);
  const held = await abide.begin("The held one", [shell("true")], { agent: "careful" });
  const mover = card(page, "The mover");
  await sees(card(region(page, "Running now"), "The mover"), "while [");
  await mover.getByText(/^Steps/).click();
  const step = mover.locator("summary", { hasText: "41000" });
  await step.click();
  await sees(mover, "41001");

  await abide.cli("pause", "--no-plan", id);
  await card(region(page, "Paused"), "The mover").waitFor();
  assert(await hasFocus(step));
  await typesAround(page, page.getByLabel("Why you decline"), async () => {
    abide.write("go");
    await abide.cli("resume", id);
    await card(region(page, "Ended"), "The mover").waitFor();
    await abide.begin("A newcomer", ["Hello."]);
    await showsStatus(card(page, "A newcomer"), "Done");
  });
  assert(await mover.getByText("41001").isVisible());
  await gone(mover.locator("summary", { hasText: "running" }));

  await button(page, "Start a job").click();
  await typesAround(page, page.getByRole("textbox", { name: "Task" }), async () => {
    await abide.cli("stop", held);
    await page.locator("#ended").getByText("The held one").waitFor();
  });
});

test("a long job opens at its end, and earlier steps come on request, each once", async (t) => {
  const { abide, page } = await scene(t);
  const numbers = Array.from({ length: 270 }, (_, number) => number);
  numbers.forEach((number) => abide.write(`part-${number}`, "text"));
  const reads = (from) => numbers.slice(from, from + 30).flatMap((number) => call("read_file", { path: `part-${number}` }));
  const id = await abide.begin("Read it all", [...numbers.filter((number) => number % 30 === 0).map(reads), "All read."]);
  await abide.reaches(id, "done");
  await page.goto(`/jobs/${id}`);
  await until("the end is in view", () => page.getByText("All read.").evaluate((own) => own.getBoundingClientRect().bottom < innerHeight));
  const shown = () => conversation(page).locator("summary code").allInnerTexts();
  assert((await shown()).length < numbers.length);

  while (!(await conversation(page).getByText("Read it all").count())) {
    const before = await conversation(page).locator("[id]").count();
    await page.getByText("Show earlier steps").filter({ visible: true }).click();
    await until("earlier steps come", async () => (await conversation(page).locator("[id]").count()) > before);
  }
  assert.deepEqual(await shown(), numbers.map((number) => `part-${number}`));
  assert.equal(await conversation(page).locator("summary", { hasText: "done" }).count(), numbers.length);
});

test("search and filters narrow the list as they are typed, and outlast a reload", async (t) => {
  const { abide, page } = await scene(t);
  await abide.reaches(await abide.begin("Paint the fence", ["Painted."]), "done");
  await abide.begin("Mend the fence", [shell(awaits("never"))]);
  await abide.begin("Feed the cat", [shell(awaits("never"))]);
  const lists = (...tasks) =>
    until(`the list is ${tasks}`, async () => (await page.getByRole("heading", { level: 3 }).allInnerTexts()).sort().join() === tasks.join());
  await lists("Feed the cat", "Mend the fence", "Paint the fence");
  await page.getByRole("searchbox").pressSequentially("fence");
  await lists("Mend the fence", "Paint the fence");
  assert(await hasFocus(page.getByRole("searchbox")));
  await page.getByRole("combobox", { name: "Status" }).selectOption("Ended");
  await lists("Paint the fence");
  await page.reload();
  await lists("Paint the fence");
  await page.getByRole("searchbox").fill("100% & more");
  await sees(page, "No job fits.");
});

test("markup from a person, a model or a tool stays text, and no remote image is requested", async (t) => {
  const { abide, page } = await scene(t, { settings: CAREFUL });
  // The scripted model's server is another origin, and records every stray request.
  const tag = `<img class="planted" src="${abide.model.url}/a.png" onerror="console.error(1)">`;
  const markup = `${tag}\n\n<script class="planted">console.error(2)</script></textarea></pre>\n\n`
    + `![remote](${abide.model.url}/b.png) [run](javascript:console.error(3))\n\n| a |\n|--:|\n| b |`;
  abide.write("page.html", markup);
  const isText = async () => {
    await sees(page, '<img class="planted"');
    assert.equal(await page.locator("main").locator(".planted, img, script, [href^=javascript]").count(), 0);
  };
  const id = await abide.begin(markup, [shell(`cat page.html # ${tag}`), markup], { agent: "careful" });
  await showsStatus(page, "Needs approval");
  await isText();
  await page.goto(`/jobs/${id}`);
  await isText();
  await button(page, "Approve").click();
  await showsStatus(page, "Done");
  await conversation(page).locator("summary").click();
  await isText();
  // Only the model's is Markdown. The person's stays as it was typed.
  assert.equal(await link(page, "Image: remote").count(), 1);
  await sees(conversation(page), "![remote](");
  await page.reload();
  await isText();
});
