// Hosts the site, starts `throttlesim serve`, and drives browsers. SITE names the folder that examples/site.rs built.

/** @import {Browser, Page} from "puppeteer-core" */
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { basename, extname, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { gzipSync } from "node:zlib";
import puppeteer from "puppeteer-core";

export const ROOT = join(import.meta.dirname, "../..");
export const PROGRAM = process.env.THROTTLESIM ?? join(ROOT, "target/debug/throttlesim");
export const SITE = resolve(
  process.env.SITE ?? assert.fail("set SITE to the folder of `cargo run --example site FOLDER`"),
);
export const PHONE = { width: 360, height: 740 };
const TYPES = {
  ".html": "text/html",
  ".js": "text/javascript",
  ".css": "text/css",
  ".wasm": "application/octet-stream",
};

/** @typedef {{url: string, stop: () => unknown, pid?: number, sent?: Map<string, number>}} Host */

/** A plain web host that compresses, with the site in a subfolder as on GitHub Pages. @returns {Promise<Host>} */
export async function hostSite() {
  const [sent, packed] = [new Map(), new Map()];
  const server = createServer(({ method, url }, response) => {
    const file = join(
      SITE,
      new URL(url, "http://host").pathname.replace(/^\/project/, "").replace(/\/$/, "/index.html"),
    );
    if (method !== "GET" || !url.startsWith("/project/") || !existsSync(file)) return response.writeHead(404).end();
    if (!packed.has(file)) packed.set(file, gzipSync(readFileSync(file)));
    sent.set(url, packed.get(file).length);
    const headers = {
      "Content-Type": TYPES[extname(file)],
      "Content-Encoding": "gzip",
      "Cache-Control": "max-age=600",
    };
    response.writeHead(200, headers).end(packed.get(file));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${server.address().port}/project/`,
    sent,
    stop: () => server.close().closeAllConnections(),
  };
}

/** @param {...string} args @returns {Promise<Host>} */
export async function serve(...args) {
  const child = spawn(PROGRAM, ["serve", ...args, "--port", "0"], { cwd: ROOT, stdio: ["ignore", "pipe", "ignore"] });
  const [url] = await once(createInterface(child.stdout), "line");
  return { url, pid: child.pid, stop: () => child.kill() };
}

/** @param {string} variable @param {string} names */
const program = (variable, names) =>
  process.env[variable] ??
  execFileSync("sh", ["-c", `for name in ${names}; do command -v $name && break; done`])
    .toString()
    .trim();

/** CHROMIUM and FIREFOX name browsers that are not on the PATH. @param {"chromium"|"firefox"} name */
export function launch(name = "chromium") {
  if (name === "firefox")
    return puppeteer.launch({ browser: "firefox", executablePath: program("FIREFOX", "firefox-esr firefox") });
  const args = [
    "--disable-gpu",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
  ];
  // Chromium has no sandbox for root, as in a container, and refuses to start unless told so.
  if (process.getuid?.() === 0) args.push("--no-sandbox");
  return puppeteer.launch({ executablePath: program("CHROMIUM", "chromium chromium-browser google-chrome"), args });
}

/**
 * Runs `use` on a new page, and fails if that page has logged an error or asked another host for anything.
 * @param {Browser} browser @param {string} url @param {(page: Page) => Promise<unknown>} use
 * @param {{viewport?: {width: number, height: number}, still?: boolean}} options
 */
export async function visit(browser, url, use, { viewport = { width: 1280, height: 900 }, still = false } = {}) {
  const page = await browser.newPage();
  const faults = [];
  page.on("console", (message) => ["error", "warn"].includes(message.type()) && faults.push(message.text()));
  page.on("pageerror", (error) => faults.push(String(error)));
  page.on(
    "request",
    (it) => it.url().startsWith("data:") || new URL(it.url()).origin === new URL(url).origin || faults.push(it.url()),
  );
  try {
    await page.setViewport(viewport);
    if (still) await page.emulateMediaFeatures([{ name: "prefers-reduced-motion", value: "reduce" }]);
    await page.goto(url);
    await settled(page);
    await use(page);
  } finally {
    await page.close();
  }
  assert.deepEqual(faults, [], basename(url));
}

/** Waits until no job is running, or about to. @param {Page} page */
export async function settled(page) {
  const isQuiet = () =>
    [...document.querySelectorAll(".job")].every(
      (job) => job.dataset.state !== "running" && !job.textContent.includes("Typing"),
    );
  await page.waitForFunction(isQuiet, { polling: 20, timeout: 120_000 });
}

/** @param {Page} page @param {string} selector */
export const text = (page, selector) => page.$$eval(selector, (all) => all.map((it) => it.textContent).join("\n"));

/** @param {Page} page @param {string} selector @param {...string} keys */
export async function press(page, selector, ...keys) {
  await page.focus(selector);
  for (const key of keys) await page.keyboard.press(key);
  await settled(page);
}

/** Presses, from the keyboard, the button with this text. @param {Page} page @param {string} within @param {string} label */
export async function push(page, within, label) {
  const focus = (all, label) =>
    all.some((it) => it.textContent.includes(label) && (it.focus(), document.activeElement === it));
  assert(await page.$$eval(`${within} button`, focus, label), `no button "${label}" can be reached in ${within}`);
  await page.keyboard.press("Enter");
  await settled(page);
}

/** Replaces an editor's text, as pasting does. @param {Page} page @param {string} selector @param {string} pasted */
export async function paste(page, selector, pasted) {
  await page.$eval(
    selector,
    (area, pasted) => Object.assign(area, { value: pasted }).dispatchEvent(new Event("input")),
    pasted,
  );
  await settled(page);
}
