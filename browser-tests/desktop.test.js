// A job's own display: a real Xvfb, with xev as the window, which reports what reaches it.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { awaits, until } from "./rig/abide.js";
import { PHONE } from "./rig/chromium.js";
import { faults } from "./rig/faults.js";
import { call, shell } from "./rig/model.js";
import { SERVER_DOWN, button, card, composer, conversation, gone, hasFocus, scene, sees, showsStatus, submit } from "./rig/scene.js";

const SETTINGS = `[agents.clerk]\nmodel = "local/scripted"\ndesktop = "own"\nask = "never"\n`;
const WINDOWS = `stdbuf -oL xev -geometry 800x600+0+0 > xev.log & ${awaits("second")}; xev -geometry 200x200+900+100 > /dev/null`;
const LOOK = [
  call("shell", { command: WINDOWS, background: true }),
  shell("until grep -qs Expose xev.log; do sleep 0.05; done"),
  call("desktop", { action: "screenshot" }),
];
const untilHandedBack = (told) => (told.includes("handed it back") ? "Logged in." : new Promise(() => {}));

const screen = (page) => page.getByRole("img", { name: "What the display shows now" });
const box = (page) => page.getByLabel("Type on the display");
const isWhite = (page, x, y) => screen(page).evaluate((canvas, [x, y]) => canvas.getContext("2d").getImageData(x, y, 1, 1).data[0] === 255, [x, y]);
const isDrawn = (image) => until("the image is drawn", () => image.evaluate((own) => own.naturalWidth === 1280));

/** Where the page shows this point of the display. */
async function at(page, x, y) {
  const shown = await screen(page).boundingBox();
  return [shown.x + (x * shown.width) / 1280, shown.y + (y * shown.height) / 800];
}

/** Each press and release of a button, with its place to the nearest ten, and each key but Shift and Ctrl. */
function events(abide) {
  const named = { 0xff0d: "⏎", 0xff09: "⇥", 0xff08: "⌫", 0xff51: "←", 0xff1b: "⎋", 0xffe1: "", 0xffe3: "" };
  const pattern = /(ButtonPress|ButtonRelease|KeyPress) event.*\n.*root:\((\d+),(\d+)\),\n\s*state (\w+), (?:button (\d+)|keycode \d+ \(keysym (\w+))/g;
  const each = [...abide.read("xev.log").matchAll(pattern)].map(([, type, x, y, state, number, keysym]) => {
    if (number) return `${type === "ButtonPress" ? "+" : "-"}${number}@${Math.round(x / 10) * 10},${Math.round(y / 10) * 10} `;
    return (state & 4 ? "^" : "") + (named[Number(keysym)] ?? String.fromCodePoint(keysym & 0xffffff));
  });
  return each.join("");
}

async function receives(abide, expected) {
  await until(`the window gets ${expected}`, () => events(abide).length >= expected.length);
  assert.equal(events(abide), expected);
}

const click = (number, place, count = 1) => `+${number}@${place} -${number}@${place} `.repeat(count);

test("a display is shown live, and a person takes it over, uses it in order and hands it back", async (t) => {
  const { abide, context, page } = await scene(t, { settings: SETTINGS, logs: /status of 4(09|22)/, reducedMotion: "reduce" });
  await context.grantPermissions(["clipboard-read", "clipboard-write"]);
  const begin = () => until("the test lets it begin", () => abide.effects.length).then(() => LOOK[0]);
  const job = await abide.begin("Log in", [begin, ...LOOK.slice(1), untilHandedBack], { agent: "clerk" });
  await page.goto(`/jobs/${job}`);
  await sees(page, "It is not running.");
  abide.write("effects", "begin");
  await isDrawn(conversation(page).getByRole("img", { name: /screenshot/ }));
  await until("the window is shown", () => isWhite(page, 400, 300));
  await page.waitForResponse((response) => response.status() === 304 && response.url().endsWith("/screen"));
  assert.equal(await isWhite(page, 1050, 250), false);
  abide.write("second");
  await until("the second window is shown", () => isWhite(page, 1050, 250));
  assert.deepEqual(await faults(page, "display"), []);
  await screen(page).click();
  assert.equal(await box(page).isVisible(), false);

  await button(page, "Take over").click();
  await box(page).waitFor();
  assert.equal((await button(page, "Continue").count()) + (await composer(page).count()), 0);
  // Each request is slower than the next, so any two that were on their way together would change places.
  let delayMs = 300;
  await page.route("**/desktop/input", (route) => sleep((delayMs = Math.max(0, delayMs - 30))).then(() => route.continue()));
  await page.mouse.dblclick(...(await at(page, 300, 200)));
  await page.keyboard.type("Ada");
  await page.keyboard.press("Tab");
  await page.keyboard.insertText("pä日😀");
  await page.evaluate(() => navigator.clipboard.writeText("se\u0007cret\r\n"));
  for (const key of ["Control+v", "Backspace", "Control+a", "ArrowLeft", "Escape"]) await page.keyboard.press(key);
  await page.mouse.click(...(await at(page, 500, 400)), { button: "right" });
  await page.mouse.wheel(0, 200);
  await page.mouse.down();
  await page.mouse.move(...(await at(page, 700, 100)), { steps: 3 });
  await page.mouse.up();
  const expected = `${click(1, "300,200", 2)}Ada⇥pä日😀secret⏎⌫^a←⎋${click(3, "500,400")}${click(5, "500,400", 2)}+1@500,400 -1@700,100 `;
  await receives(abide, expected);
  await page.keyboard.press("Shift+Escape");
  assert(await hasFocus(button(page, "Press Enter")));
  await page.getByLabel("Other keys").fill("ctrl+nokey");
  await button(page, "Press").click();
  await sees(page.getByRole("alert"), "no key `nokey`");
  assert.deepEqual(await faults(page, "taken-over"), []);

  // A second tab's looks are the clock.
  const other = await context.newPage();
  const looks = new Map([[page, 0], [other, 0]]);
  for (const tab of looks.keys()) tab.on("request", (request) => request.url().includes("/desktop") && looks.set(tab, looks.get(tab) + 1));
  const hide = (hidden) => page.evaluate((value) => {
    Object.defineProperty(document, "hidden", { value, configurable: true });
    document.dispatchEvent(new Event("visibilitychange"));
  }, hidden);
  await hide(true);
  await other.goto(`/jobs/${job}`);
  const before = looks.get(page);
  await until("the other tab has looked often", () => looks.get(other) >= 6);
  assert.equal(looks.get(page), before);
  await other.close();
  await hide(false);
  await until("it looks again", () => looks.get(page) > before);

  delayMs = 600;
  await box(page).pressSequentially("last");
  await box(page).press("Enter");
  await button(page, "Hand back").click();
  await showsStatus(page, "Done");
  assert.equal(events(abide), `${expected}last⏎`);
  await gone(page.getByText("Its display"));
  assert.doesNotMatch(JSON.stringify(await abide.api(`/jobs/${job}/events`)) + abide.log + (await page.evaluate(() => JSON.stringify(sessionStorage))), /pä日/);
});

test("a phone taps, swipes, drags and types with an input method, and hands back from the card", async (t) => {
  const { abide, context, page } = await scene(t, { settings: SETTINGS, viewport: PHONE, hasTouch: true, isMobile: true });
  const job = await abide.begin("Log in", [...LOOK, untilHandedBack], { agent: "clerk" });
  await page.goto(`/jobs/${job}`);
  await isDrawn(conversation(page).getByRole("img", { name: /screenshot/ }));
  await screen(page).waitFor();
  await button(page, "Take over").tap();
  await sees(page, "Tap to click");
  const device = await context.newCDPSession(page);
  const slide = async (from, to, heldS) => {
    const began = Date.now() / 1000;
    const touch = async (type, point, afterS) => {
      const [x, y] = point ? await at(page, ...point) : [];
      await device.send("Input.dispatchTouchEvent", { type, touchPoints: point ? [{ x, y }] : [], timestamp: began + afterS });
    };
    await touch("touchStart", from, 0);
    if (to) await touch("touchMove", to, heldS);
    await touch("touchEnd", undefined, heldS + 0.01);
  };
  await slide([300, 200], undefined, 0.05);
  await box(page).tap();
  for (const text of ["n", "に"]) await device.send("Input.imeSetComposition", { text, selectionStart: 1, selectionEnd: 1 });
  await device.send("Input.insertText", { text: "日本" });
  await device.send("Input.imeSetComposition", { text: "word", selectionStart: 4, selectionEnd: 4 });
  await button(page, "Press Tab").tap();
  await slide([400, 500], [400, 300], 0.05);
  await slide([100, 200], [600, 400], 0.6);
  await receives(abide, `${click(1, "300,200")}日本word⇥${click(5, "400,500", 2)}+1@100,200 -1@600,400 `);

  await page.goto("/");
  await sees(card(page, "Log in"), "took the display over");
  assert.equal(await button(page, "Resume").count(), 0);
  await button(card(page, "Log in"), "Hand back").tap();
  await abide.reaches(job, "done");
});

test("a browser and the person's display are taken over and handed back, and take no input from the page", async (t) => {
  const xvfb = spawn("Xvfb", ["-displayfd", "1", "-nolisten", "tcp", "-noreset"], { stdio: ["ignore", "pipe", "ignore"] });
  t.after(() => xvfb.kill());
  const display = `:${Number(String(await once(xvfb.stdout, "data")))}`;
  const agents = ["browser", "person"].map((name) => `[agents.${name}]\ndesktop = "${name}"\n`).join("");
  // The browser would start at its first step, and there is none.
  const settings = `${agents}[desktop]\ndisplay = "${display}"\nbrowser_command = ["false"]`;
  // The page looks at the display until it hears that the job has ended, and a look after that end is refused.
  const { abide, page } = await scene(t, { settings, logs: /status of 409/ });
  for (const agent of ["browser", "person"]) {
    await page.goto(`/jobs/${await abide.begin("Shop", [untilHandedBack], { agent })}`);
    await button(page, "Take over").click();
    await showsStatus(page, "Paused");
    assert.equal(await page.locator("#display[open], #display textarea").count(), 0);
    if (agent === "person") {
      await page.getByText("Your display").click();
      await screen(page).waitFor();
    }
    await button(page, "Hand back").click();
    await showsStatus(page, "Done");
  }
});

test("the review of a step that a power cut met shows the last screenshot", async (t) => {
  const { abide, page } = await scene(t, { settings: SETTINGS, logs: SERVER_DOWN });
  const drag = call("desktop", { action: "drag", x: 100, y: 100, to_x: 500, to_y: 500, seconds: 30 });
  const job = await abide.begin("Move the file", [...LOOK, drag], { agent: "clerk" });
  await until("the drag has begun", () => events(abide));
  await abide.cutPower();
  await abide.serve();
  await abide.reaches(job, "needs_review");
  await page.goto(`/jobs/${job}/review`);
  await isDrawn(page.getByRole("img", { name: "The last screenshot before it" }));
});

test("the desktop's settings and rules are changed, with the file's comments kept", async (t) => {
  const rule = `# No banking.\n[[desktop.rules]]\nwindow = "Bank"\npermission = "never"\n`;
  const { abide, page } = await scene(t, { settings: rule, logs: /status of 422/ });
  const dialog = page.getByRole("dialog");
  await page.goto("/settings");
  await button(page, "Change the agent default").click();
  await dialog.getByLabel("Desktop").selectOption("Your display");
  await dialog.getByLabel("Reflect").check();
  await submit(dialog, "Save");
  await sees(page, "reflects");
  await button(page, "Change the use of your display").click();
  await dialog.getByLabel("Permission").selectOption("When you are idle");
  await dialog.getByLabel("idle after").fill("5m");
  await dialog.getByLabel("holds agents").fill("3s");
  await submit(dialog, "Save");
  await sees(page, /^5m$/);
  await button(page, "Add a rule").click();
  await button(dialog, "Add").click();
  await sees(dialog.getByRole("alert"), "must name an app");
  await dialog.getByRole("textbox", { name: "App" }).fill("firefox");
  await dialog.getByRole("combobox", { name: "Action" }).selectOption("Type");
  await submit(dialog, "Add");
  await sees(page, /^App firefox/);
  assert(abide.settings.includes(rule), abide.settings);
  await button(page, "Remove rule 1").click();
  await submit(dialog, "Remove");
  await gone(page.getByText("Bank"));
  const { agents, desktop } = await abide.api("/settings");
  assert.deepEqual([agents.default.desktop, agents.default.reflect], ["person", true]);
  assert.deepEqual(desktop, { permission: "when-idle", idle: "5m", hold: "3s", rules: [{ app: "firefox", action: "type", permission: "ask" }] });
});
