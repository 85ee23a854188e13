// Drives one Chromium tab for the tests in tests/tests/browser. Each line of input is
// `[verb, ...operands]`, and is answered by a line of `{value}` or `{error}`.

import { createInterface } from "node:readline";
import axe from "axe-core";
import { chromium } from "playwright-core";

const browser = await chromium.launch({ executablePath: process.argv[2] });
const context = await browser.newContext({
  viewport: { width: 1280, height: 800 },
  locale: "en-GB",
});
const page = await context.newPage();
page.setDefaultTimeout(20_000);

const faults = [];
const calls = [];
page.on("pageerror", (error) => faults.push(error.stack));
page.on("console", (message) => {
  // Chromium logs each refusal by the API, and the page shows those itself.
  const isRefusal =
    /status of (4|503)/.test(message.text()) && !/\.(js|css|svg)$/.test(message.location().url);
  // The hub breaks off the event stream of a session that has ended.
  const isCut = /CHUNKED/.test(message.text()) && /\/events/.test(message.location().url);
  if (["error", "warning"].includes(message.type()) && !isRefusal && !isCut)
    faults.push(message.text());
});
page.on("request", (request) => calls.push(request.url()));

/** The rules that the page breaks, each with the places where it does. */
async function violations() {
  if (!(await page.evaluate("'axe' in window"))) await page.evaluate(axe.source);
  const { violations } = await page.evaluate(
    "axe.run({ preload: false, resultTypes: ['violations'] })",
  );
  return violations.map(({ id, nodes }) => [
    id,
    nodes.slice(0, 3).map((it) => `${it.html} ${it.failureSummary}`),
  ]);
}

const verbs = {
  violations,
  back: () => page.goBack().then(() => null),
  reload: () => page.reload().then(() => null),
  /** Milliseconds from the start of a reload until the page is drawn. */
  async timeReload() {
    await page.addInitScript(`window.drawn ??= new Promise((done) => {
      const look = () => document.querySelector("[data-state=fresh]") &&
        requestAnimationFrame(() => setTimeout(() => done(performance.now())));
      new MutationObserver(look).observe(document, { subtree: true, attributeFilter: ["data-state"] });
    })`);
    await page.reload();
    return page.evaluate("window.drawn");
  },
  doubleClick: (selector) => page.locator(selector).dblclick({ delay: 60 }),
  hover: (selector) => page.locator(selector).hover(),
  box: (selector) => page.locator(selector).boundingBox(),
  /** Calls to these addresses are never answered. */
  stall: (pattern) => page.route(pattern, () => {}).then(() => null),
  /** Calls to these addresses are refused, if their body has `text`. */
  refuse: (pattern, text, problem) =>
    page
      .route(pattern, (route) =>
        route.request().postData().includes(text)
          ? route.fulfill({ status: 409, json: problem })
          : route.continue(),
      )
      .then(() => null),
  /** Calls to these addresses get this answer. */
  answer: (pattern, json) =>
    page.route(pattern, (route) => route.fulfill({ json })).then(() => null),
  async tabTo(selector) {
    for (let presses = 0; presses < 60; presses++) {
      if (await page.locator(selector).and(page.locator(":focus")).count()) return;
      await page.keyboard.press("Tab");
    }
    throw new Error("Tab does not reach it");
  },
  goto: (url) => page.goto(url).then(() => null),
  async gotoInSecondTab(url) {
    const second = await context.newPage();
    await second.goto(url);
    await second.locator("[data-state=fresh]").waitFor();
    await second.close();
  },
  click: (selector) => page.locator(selector).click(),
  fill: (selector, text) => page.locator(selector).fill(text),
  choose: (selector, label) => page.locator(selector).selectOption({ label }),
  press: (key) => page.keyboard.press(key),
  type: (text) => page.keyboard.type(text),
  see: (selector) => page.locator(selector).first().waitFor(),
  miss: (selector) => page.locator(selector).first().waitFor({ state: "detached" }),
  texts: (selector) => page.locator(selector).allTextContents(),
  evaluate: (expression) => page.evaluate(expression),
  resize: (width, height) => page.setViewportSize({ width, height }),
  scheme: (colorScheme) => page.emulateMedia({ colorScheme }),
  shoot: (path) => page.screenshot({ path }).then(() => null),
  faults: () => faults,
  calls: () => calls.splice(0),
};

for await (const line of createInterface({ input: process.stdin })) {
  const [verb, ...operands] = JSON.parse(line);
  try {
    console.log(JSON.stringify({ value: await verbs[verb](...operands) }));
  } catch (error) {
    const shown = await page.innerText("body").catch(() => "");
    console.log(JSON.stringify({ error: [error.message, ...faults, shown].join("\n") }));
  }
}
await browser.close();
