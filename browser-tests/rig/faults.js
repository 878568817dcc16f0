// Scans a page, light and dark, on a desktop and on a phone. ABIDE_TEST_SCREENSHOTS names a folder for a picture of each.

import axe from "axe-core";

import { DESKTOP, PHONE } from "./chromium.js";

/** What is wrong with the page as it stands. */
export async function faults(page, name) {
  const found = [];
  await page.evaluate(axe.source);
  for (const size of [PHONE, DESKTOP]) {
    await page.setViewportSize(size);
    for (const colorScheme of ["dark", "light"]) {
      await page.emulateMedia({ colorScheme });
      const label = `${name}-${size.width}-${colorScheme}`;
      const folder = process.env.ABIDE_TEST_SCREENSHOTS;
      if (folder) await page.screenshot({ path: `${folder}/${label}.png`, fullPage: true });
      // The two schemes differ only in their colours.
      const runOnly = colorScheme === "dark" ? ["color-contrast", "link-in-text-block"] : undefined;
      const options = { runOnly, preload: false, resultTypes: ["violations"] };
      const { violations } = await page.evaluate((options) => globalThis.axe.run(options), options);
      for (const { id, nodes } of violations.filter(({ impact }) => ["serious", "critical"].includes(impact))) {
        found.push(`${label}: ${id} at ${nodes.map(({ target }) => target).join("; ")}: ${nodes[0].failureSummary}`);
      }
      const sideways = await page.evaluate(() =>
        [document.documentElement, ...document.querySelectorAll("dialog[open]")].some((own) => own.scrollWidth > own.clientWidth));
      if (sideways) found.push(`${label}: it scrolls sideways`);
    }
  }
  return found;
}
