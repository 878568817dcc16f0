// Compares opening a 6,000-step job's page with opening a 60-step one's. Run it with scripts/benchmark-page.

import assert from "node:assert/strict";
import { cpus } from "node:os";

import { Abide } from "./rig/abide.js";
import { launch, profile, signIn } from "./rig/chromium.js";
import { call } from "./rig/model.js";

const SIZES = [60, 6000];
/** Each request carries the whole history, so a job of fewer replies is much quicker to build. */
const CALLS_A_REPLY = 20;
const ROUNDS = 21;
const BUILD_PATIENCE_MS = 30 * 60_000;

async function build(abide, steps) {
  const reply = (round) => Array.from({ length: CALLS_A_REPLY }, (_, index) =>
    call("read_file", { path: "lines.txt", offset: round * CALLS_A_REPLY + index + 1, limit: 2 })).flat();
  const id = await abide.begin("Read every line", [...Array.from({ length: steps / CALLS_A_REPLY }, (_, round) => reply(round)), "All read."]);
  assert.equal((await abide.reaches(id, "done", BUILD_PATIENCE_MS)).steps, steps);
  return id;
}

/** By the browser's own clock, from the start of the navigation. */
async function open(page, id) {
  await page.goto("about:blank");
  await page.goto(`/jobs/${id}`);
  assert(await page.getByText("All read.").isVisible());
  const figures = await page.evaluate(async () => {
    const [visit] = performance.getEntriesByType("navigation");
    const paint = await new Promise((found) =>
      new PerformanceObserver((list) => list.getEntriesByName("first-contentful-paint").forEach(found)).observe({ type: "paint", buffered: true }));
    return {
      "response, ms": visit.responseEnd - visit.requestStart,
      "size, bytes": visit.decodedBodySize,
      "first paint, ms": paint.startTime,
      "loaded, ms": visit.loadEventEnd,
    };
  });
  // The stream reads the whole journal to draw the charts, after the page is usable.
  await page.getByText("Tokens over time").waitFor();
  return { ...figures, "charts drawn, ms": await page.evaluate(() => performance.now()) };
}

const [abide, browser] = [new Abide(), await launch()];
try {
  await abide.start(`sandbox = "off"\ncontext_window = 10000000\n\n[limits]\nsteps = ${2 * Math.max(...SIZES)}`);
  abide.write("lines.txt", Array.from({ length: Math.max(...SIZES) + 2 }, (_, line) => `This is line ${line}.\n`).join(""));
  const jobs = [];
  for (const steps of SIZES) jobs.push({ id: await build(abide, steps), samples: [] });
  const page = await signIn(await profile(browser, abide), abide);
  for (const { id } of jobs) await open(page, id);
  // In turns, so that the machine's other work falls on both alike.
  for (let round = 0; round < ROUNDS; round++) {
    for (const { id, samples } of round % 2 ? jobs : jobs.toReversed()) samples.push(await open(page, id));
  }
  // A server that has just started has to load the job first.
  for (const job of jobs) {
    await page.goto("about:blank");
    await abide.crash();
    await abide.serve();
    job.cold = (await open(page, job.id))["response, ms"];
  }

  const row = ([short, long]) => ({ [`${SIZES[0]} steps`]: +short.toFixed(1), [`${SIZES[1]} steps`]: +long.toFixed(1), ratio: +(long / short).toFixed(2) });
  const median = (samples, name) => samples.map((sample) => sample[name]).sort((a, b) => a - b)[(ROUNDS - 1) / 2];
  const rows = Object.keys(jobs[0].samples[0]).map((name) => [name, row(jobs.map(({ samples }) => median(samples, name)))]);
  console.log(`Medians of ${ROUNDS}, with a scripted model, Chromium ${browser.version()} and ${cpus().length} × ${cpus()[0].model}`);
  console.table(Object.fromEntries([...rows, ["response after a restart (once), ms", row(jobs.map(({ cold }) => cold))]]));
} finally {
  await browser.close();
  await abide.close();
}
