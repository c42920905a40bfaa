// Every page works on a phone, and for readers who need more than a mouse and good eyes.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import axe from "axe-core";
import { PHONE, PROGRAM, ROOT, SITE, hostSite, launch, push, text, visit } from "./support.js";

let browser, host;
before(async () => ([browser, host] = await Promise.all([launch(), hostSite()])));
after(() => Promise.all([browser?.close(), host?.stop()]));

/** In pixels on the screen. @param {import("puppeteer-core").Page} page */
const smallestPlotText = (page) =>
  page.$$eval(".plot text", (all) =>
    Math.min(
      99,
      ...all
        .filter((it) => it.checkVisibility() && it.getBoundingClientRect().width > 0)
        .map((it) => Number(it.getAttribute("font-size")) * it.getScreenCTM().a),
    ),
  );

test("the first page takes under 2 MB, engine included", (context) =>
  visit(browser, host.url, async () => {
    const bytes = [...host.sent.values()].reduce((sum, size) => sum + size, 0);
    context.diagnostic(`${bytes} bytes in ${host.sent.size} files`);
    assert(host.sent.has("/project/engine.wasm") && bytes < 2e6, String(bytes));
  }));

for (const name of readdirSync(SITE).filter((file) => file.endsWith(".html"))) {
  test(`${name} runs, fits a phone and breaks no rule of accessibility`, () =>
    visit(
      browser,
      host.url + name,
      async (page) => {
        assert.equal(await text(page, ".problems .problem"), "");
        assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), PHONE.width);
        assert((await smallestPlotText(page)) >= 12);
        await page.evaluate(axe.source);
        const { violations } = await page.evaluate(() =>
          window.axe.run({ runOnly: ["wcag2a", "wcag2aa", "wcag21aa"], resultTypes: ["violations"] }),
        );
        assert.deepEqual(
          violations.map(({ id, nodes }) => `${id}: ${nodes[0].html}`),
          [],
        );
      },
      { viewport: PHONE, still: true },
    ));
}

test("a figure plays by itself, unless the reader has asked for less motion", async () => {
  for (const still of [false, true]) {
    await visit(
      browser,
      host.url,
      async (page) => {
        const start = await text(page, ".clock");
        await sleep(500);
        assert.equal((await text(page, ".clock")) === start, still);
      },
      { still },
    );
  }
});

test("a throttled request says who spent the quota", () =>
  visit(
    browser,
    `${host.url}12-idle-pod.html`,
    async (page) => {
      await push(page, ".live .moments", "Quota spent");
      assert.match(await text(page, ".caption"), /The quota is spent after \d+.*ms of this period/);
      await push(page, ".live .slow", "app.serve");
      assert.match(await text(page, ".detail"), /CFS throttling.*went to app\.reconcile/);
    },
    { still: true },
  ));

test("a click on a request in the picture explains it", () =>
  visit(
    browser,
    host.url,
    async (page) => {
      const canvas = await page.$("canvas");
      const { width } = await canvas.boundingBox();
      // The first seat.
      await canvas.click({ offset: { x: width * 0.69, y: 80 } });
      assert.match(await text(page, ".detail"), /\.get arrived at .*held 1 seat/);
    },
    { still: true },
  ));

test("a report keeps names as text, and its plots can be read on a phone", async () => {
  const folder = mkdtempSync(join(tmpdir(), "report"));
  after(() => rmSync(folder, { recursive: true }));
  execFileSync(PROGRAM, ["run", "tests/data/hostile-names.toml", "--report", join(folder, "report.html")], {
    cwd: ROOT,
  });
  await visit(
    browser,
    `file://${folder}/report.html`,
    async (page) => {
      assert.match(await text(page, "main"), /<script>alert\('title'\)<\/script>.*<img src=x>/s);
      assert.equal((await page.$$("body script, body img")).length, 0);
      assert.equal(Math.round(await smallestPlotText(page)), 13);
    },
    { viewport: PHONE },
  );
});
