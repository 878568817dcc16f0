// Headless Chromium, signed in to an abide.

import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";

import { PATIENCE_MS } from "./abide.js";

export const DESKTOP = { width: 1280, height: 800 };
export const PHONE = { width: 390, height: 844 };

export function launch() {
  const executablePath = process.env.ABIDE_TEST_CHROMIUM ?? execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  // Playwright turns background networking off. With no proxy and no names, what is left cannot get out either.
  const args = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-gpu", "--disable-quic"];
  return chromium.launch({ executablePath, args, env: { PATH: process.env.PATH }, timeout: PATIENCE_MS });
}

/** A browser profile of its own. `options` are those of Playwright's `newContext`. */
export async function profile(browser, abide, options = {}) {
  const context = await browser.newContext({ baseURL: abide.url, viewport: DESKTOP, locale: "en-GB", ...options });
  context.setDefaultTimeout(PATIENCE_MS);
  return context;
}

/** Follows the link of `abide open`, and returns the tab, which shows the Live page. */
export async function signIn(context, abide) {
  const page = await context.newPage();
  await page.goto(await abide.cli("open", "--print"));
  await page.getByRole("heading", { name: "Live", exact: true }).waitFor();
  return page;
}
