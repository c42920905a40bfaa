// The site's engine is the program's engine.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { PROGRAM, SITE } from "./support.js";

// Node takes a .js file outside this package for CommonJS, and a data: URL for a module.
const { start } = await import(
  `data:text/javascript,${encodeURIComponent(readFileSync(join(SITE, "engine/module.js"), "utf8"))}`
);
const answer = start(new WebAssembly.Module(readFileSync(join(SITE, "engine.wasm"))), () => {});

/** @param {object} question */
const ask = (question) => JSON.parse(answer(JSON.stringify(question))).answer;
/** @param {...string} args */
const printed = (...args) => execFileSync(PROGRAM, [...args, "-o", "json"], { encoding: "utf8", maxBuffer: 1 << 28 });

const names = JSON.parse(printed("examples")).map(({ name }) => name);

test("the site has every built-in scenario", () => {
  assert(names.length > 30);
  assert.deepEqual(
    ask({ ask: "scenarios" }).map(({ name }) => name),
    names,
  );
});

for (const scenario of names) {
  test(`${scenario} gives the same JSON in WebAssembly`, () => {
    const { json, command } = ask({ ask: "run", setup: { scenario } });
    assert.equal(json, printed(...command.split(" ").slice(1)));
  });
}
