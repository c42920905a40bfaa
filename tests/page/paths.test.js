// What a reader does, on each back end and in each browser.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { ROOT, hostSite, launch, paste, press, push, serve, settled, text, visit } from "./support.js";

const HOSTILE = readFileSync(join(ROOT, "tests/data/hostile-names.toml"), "utf8");
const ENDLESS = "#scenario=gomaxprocs-node&duration=700h";

/** @param {string} key */
const slider = (key) => `input[name="${key}"]`;
/** @param {import("puppeteer-core").Page} page @param {string} key */
const valueOf = (page, key) => text(page, `.slider[title="${key}"] .value`);
/** In clock ticks. @param {number} pid */
const cpuTime = (pid) => Number(readFileSync(`/proc/${pid}/stat`, "utf8").split(" ")[13]);

for (const [browserName, backend] of [
  ["chromium", "wasm"],
  ["chromium", "serve"],
  ["firefox", "wasm"],
]) {
  describe(`${browserName} over ${backend}`, () => {
    let browser, host;
    before(
      async () =>
        ([browser, host] = await Promise.all([launch(browserName), backend === "wasm" ? hostSite() : serve()])),
    );
    after(() => Promise.all([browser?.close(), host?.stop()]));
    const open = (path, use) => visit(browser, host.url + path, use);

    test("a lesson is played, and its goal reached, from the keyboard", () =>
      open("01-request.html", async (page) => {
        await push(page, ".live", "First 429");
        assert.match(await text(page, ".caption"), /report\.get is answered 429 \(queue-full\)/);
        const stopped = await text(page, ".live:not(.goal) .clock");
        await push(page, ".live", "Step ›");
        assert(parseFloat(await text(page, ".live:not(.goal) .clock")) > parseFloat(stopped));
        await push(page, ".live .slow", "report.get");
        assert.match(await text(page, ".detail"), /retry back-off.*answered 429.*the seats were held by report\.get/);

        assert.match(await text(page, ".goal .state"), /Not yet/);
        await press(page, `.goal ${slider("level.workload-low.queue_length_limit")}`, "End");
        assert.match(await text(page, ".goal .state"), /Goal reached/);
        await page.goto(`${host.url}index.html`);
        await settled(page);
        assert.match(await text(page, "td:has(.reached)"), /^1\. The path of a request ✓ done$/);
      }));

    test("a goal in YAML shows an error at its line, and is reached", () =>
      open("02-classify.html", async (page) => {
        const draft = await page.$eval("textarea", (area) => area.value);
        await paste(page, "textarea", draft.replace("9500", "soon"));
        await push(page, ".problems", "Go to line 6");
        assert.match(
          await page.$eval("textarea", (it) => it.value.slice(it.selectionStart, it.selectionEnd)),
          /matchingPrecedence: soon/,
        );
        await paste(page, "textarea", draft.replace("9500", "8000"));
        assert.match(await text(page, ".goal .state"), /Not yet/);
        await paste(page, "textarea", `${draft.replace("9500", "8000")}      clusterScope: true\n`);
        assert.match(await text(page, ".goal .state"), /Goal reached/);
      }));

    test("a link reproduces the playground, with its baseline and its pasted text", () =>
      open("playground.html#scenario=gomaxprocs-node", async (page) => {
        assert.match(await text(page, "#status .state"), /MISSED/);
        await push(page, "#actions", "Pin as baseline");
        await press(page, slider("workload.app.cpu.limit"), "End");
        assert.match(await text(page, "#status .state"), /MET/);
        assert.equal(await text(page, ".picture .name"), "Baseline\nNow");
        await push(page, "#input-tabs", "Scenario");
        await paste(
          page,
          "#toml-input textarea",
          (await page.$eval("#toml-input textarea", (it) => it.value)).replace("poisson = 100", "poisson = 7"),
        );
        await push(page, "#view-tabs", "Take it away");
        const shown = await text(page, "#summary, #view");
        assert.match(shown, /MISSED → met.*run scenario\.toml --set workload\.app\.cpu\.limit=none.*poisson = 7/s);
        await page.waitForFunction(() => location.hash.startsWith("#z="));
        await sleep(100);
        await visit(browser, await page.evaluate(() => location.href), async (other) =>
          assert.equal(await text(other, "#summary, #view"), shown),
        );
      }));

    test("a slow run hides the old result, is kept by a reload, and can be cancelled", () =>
      open("playground.html#scenario=gomaxprocs-node&tab=copy", async (page) => {
        await page.evaluate((hash) => (location.hash = hash), ENDLESS);
        await page.waitForFunction(() => document.querySelector("#status progress").hasAttribute("value"));
        assert.equal(await text(page, "#status .state"), "Running…");
        assert(await page.$eval("#command", (it) => it.closest("[inert]") !== null));
        await page.reload();
        await page.waitForSelector("#status .cancel", { visible: true });
        await page.waitForFunction(() => document.querySelector("#status progress").hasAttribute("value"));
        await push(page, "#status", "Cancel");
        assert.equal(await text(page, "#status .state"), "Cancelled");
        if (host.pid && process.platform === "linux") {
          await sleep(1000);
          const used = cpuTime(host.pid);
          await sleep(500);
          assert.equal(cpuTime(host.pid), used, "the server has stopped working");
        }
        await push(page, "#changes", "duration=700h");
        assert.match(await text(page, "#status .state"), /MISSED/);
      }));

    if (browserName === "firefox") return;

    test("pasted manifests get seats, a classification, lint and a fix", () =>
      open("playground.html#scenario=list-flood", async (page) => {
        assert.match(
          await text(page, ".scoreboard tbody tr:first-child"),
          /^flood\.listin workload-low, holds most seats/,
        );
        const [draft] = readFileSync(join(ROOT, "docs/lessons/14-flood.md"), "utf8").split("```yaml\n")[1].split("```");
        await push(page, "#input-tabs", "Manifests");
        await paste(page, "#manifests-input textarea", draft);
        for (const [tab, expected] of [
          ["Seats", /flood/],
          ["Classify", /Priority level flood, through FlowSchema flood/],
          ["Lint", /uncapped-level.*manifests\.yaml:/s],
          ["Report", /Where the time went/],
        ]) {
          await push(page, "#view-tabs", tab);
          assert.match(await text(page, "#view"), expected);
        }
        assert.match(await text(page, "#status .state"), /MISSED/);
        await push(page, "#view-tabs", "Find a fix");
        await push(page, "#view", "Try this fix here");
        assert.match(await text(page, "#status .state"), /MET/);
      }));

    test("the form for cpu advises, and its link and its errors work", () =>
      open("cpu.html#rate=100&cpu=2ms&p99=20ms", async (page) => {
        assert.match(await text(page, "#advice .verdict"), /^Use request .* within 20ms/);
        await paste(page, "[name=cpu]", "500m");
        await press(page, "[name=cpu]", "Enter");
        assert.match(await text(page, ".problems"), /minutes/);
        assert.match(page.url(), /cpu=500m/);
      }));

    test("each slider shows what was simulated", () =>
      open("playground.html#scenario=lessons/sharding", async (page) => {
        const [queues, hand, length] = ["queues", "hand_size", "queue_length_limit"].map(
          (key) => `level.global-default.${key}`,
        );
        await press(page, slider(queues), "Home");
        assert.equal(await valueOf(page, hand), "1");
        await press(page, slider(queues), "ArrowRight", "ArrowRight", "ArrowRight");
        assert.deepEqual([await valueOf(page, queues), await valueOf(page, hand)], ["8", "2"]);
        await press(page, slider(length), "Home");
        await press(page, slider("level.global-default.limit_response"), "End");
        assert.deepEqual([await valueOf(page, length), await text(page, "#problems")], ["not used", ""]);
      }));

    test("an unknown scenario and a damaged link are said to be so, and a damaged time is passed over", async () => {
      await open("playground.html#scenario=list-food", async (page) =>
        assert.match(await text(page, "#problems"), /no scenario.*did you mean `list-flood`/s),
      );
      await open("playground.html#scenario=lessons/request&from=soon", async (page) =>
        assert.deepEqual([await text(page, ".problem"), (await page.$$("#view canvas")).length], ["", 1]),
      );
      await open("playground.html#z=eJyrVg", async (page) => {
        assert.match(await text(page, "#problems"), /damaged/);
        await push(page, "aside", "Reset");
        assert.match(await text(page, "#status .state"), /MISSED/);
      });
    });

    test("pasted names stay text", () =>
      open("playground.html", async (page) => {
        await push(page, "#input-tabs", "Scenario");
        await paste(page, "#toml-input textarea", HOSTILE);
        assert.match(await text(page, "h1"), /<script>alert\('title'\)<\/script>/);
        for (const tab of ["Watch", "Lint", "Seats", "Take it away", "Report"]) {
          await push(page, "#view-tabs", tab);
          assert.equal((await page.$$("body script, body img")).length, 0, tab);
        }
        assert.match(await text(page, "#view"), /<img src=x>/);
        await push(page, "#view-tabs", "Classify");
        await paste(page, "[name='request.who']", "<img src=x>");
        await paste(page, "#manifests-input textarea", "kind: <img src=x>");
        assert.match(await text(page, "#problems"), /<img src=x>/);
        assert.equal((await page.$$("body script, body img")).length, 0);
      }));
  });
}
