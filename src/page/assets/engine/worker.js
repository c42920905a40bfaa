// Posts numbers while it works, which are its progress, and then the answer's text.

import { start } from "./module.js";

const BETWEEN_REPORTS_MS = 100;

/** @type {?(question: string) => string} */
let answer = null;
let reported = 0;

/** @param {number} done */
function report(done) {
  if (performance.now() - reported < BETWEEN_REPORTS_MS) return;
  reported = performance.now();
  postMessage(done);
}

addEventListener("message", ({ data: { module, question } }) => {
  reported = performance.now();
  postMessage((answer ??= start(module, report))(question));
});
