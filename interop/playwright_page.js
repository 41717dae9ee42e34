// Opens a page in Chromium through Playwright, clicks a button and saves a screenshot.
// Usage: playwright_page.js PEERS_DIR CHROMIUM SCREENSHOT
import { createRequire } from "node:module";

const [peers, executablePath, path] = process.argv.slice(2);
/** @type {typeof import("playwright-core")} */
const { chromium } = createRequire(`${peers}/`)("playwright-core");

const browser = await chromium.launch({ executablePath });
const page = await browser.newPage();
await page.setContent("<button onclick='this.textContent = `pressed`'>press</button>");
await page.click("button");
await page.waitForSelector("text=pressed");
await page.screenshot({ path });
await browser.close();
