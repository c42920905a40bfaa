// Prints how long each figure takes from the move of a slider to the frame that shows its result: `npm run speed`.

import { readdirSync } from "node:fs";
import { SITE, hostSite, launch, visit } from "./support.js";

/** Runs in the page. It moves each slider to each of its stops, and repeats the text of each editor. */
async function timeMoves(figure) {
  figure.scrollIntoView();
  const job = figure.querySelector(".job");
  const times = [];
  const time = async (move) => {
    const start = performance.now();
    const ended = new Promise((resolve) =>
      new MutationObserver(() => job.dataset.state === "done" && resolve()).observe(job, { attributes: true }),
    );
    move();
    await ended;
    await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    times.push(performance.now() - start);
  };
  for (const input of figure.querySelectorAll(".slider input")) {
    const first = input.value;
    for (const stop of [...Array(Number(input.max) + 1).keys(), first])
      await time(() => Object.assign(input, { value: stop }).dispatchEvent(new Event("input")));
  }
  while (times.length < 3) await time(() => figure.querySelector(".foot button").click());
  return times;
}

/** @param {number[]} times */
function summary(times) {
  const sorted = times.toSorted((a, b) => a - b);
  return `${times.length} moves, median ${sorted[times.length >> 1].toFixed(0)} ms, slowest ${sorted.at(-1).toFixed(0)} ms`;
}

const [browser, host] = await Promise.all([launch(), hostSite()]);
const all = [];
for (const name of readdirSync(SITE).filter(
  (file) => /^\d.*html$/.test(file) && file.includes(process.argv[2] ?? ""),
)) {
  await visit(browser, host.url + name, async (page) => {
    for (const figure of await page.$$(".live")) {
      const times = await figure.evaluate(timeMoves);
      all.push(...times);
      console.log(`${name}: ${summary(times)}`);
    }
  });
}
console.log(`All: ${summary(all)}`);
await Promise.all([browser.close(), host.stop()]);
