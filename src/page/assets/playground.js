// The playground: inputs on one side, and the result on the other. All state is in the address.

/** @import {Ask, Problem, Run} from "./answers.js" */
/** @import {Context} from "./playground/views.js" */
import { ask, isServed } from "./engine/engine.js";
import { readAddress, writeAddress } from "./parts/address.js";
import { bullets, button, copyButton, create, element } from "./parts/dom.js";
import { Editor } from "./parts/editor.js";
import { Job } from "./parts/job.js";
import { scoreboard } from "./parts/scoreboard.js";
import { tabs } from "./parts/tabs.js";
import { Sliders } from "./playground/sliders.js";
import { baselineOf, nameOf, setupOf, withoutView } from "./playground/state.js";
import { VIEWS } from "./playground/views.js";

const chooser = /** @type {HTMLSelectElement} */ (element("scenario"));
let state = new URLSearchParams();
/** @type {{name: string, text: ?string}[]} */
let scenarios = [];
/** @type {?Run} */
let run = null;
/** @type {?{key: ?string, run: Run}} */
let baseline = null;
let mustReadAddress = true;

const runJob = new Job(simulate, [element("summary")]);
const viewJob = new Job(showView, [element("view")]);
const sliders = new Sliders((key, stop) => change((next) => next.set(key, stop)));
const editors = { toml: editor("toml", "Scenario"), manifests: editor("manifests", "Manifests") };
const inputTabs = tabs("Inputs", { sliders: "Sliders", toml: "Scenario", manifests: "Manifests" }, showInput);
const viewTabs = tabs(
  "Results",
  Object.fromEntries(Object.entries(VIEWS).map(([key, { name }]) => [key, name])),
  (key) => look("tab", key),
);

const original = () => scenarios.find(({ name }) => name === state.get("scenario"))?.text;
const viewKey = () => Object.keys(VIEWS).find((key) => key === state.get("tab")) ?? "watch";

/** @param {"toml"|"manifests"} key @param {string} label */
function editor(key, label) {
  const onType = () => {
    if (made.text === (key === "toml" ? original() : "")) state.delete(key);
    else state.set(key, made.text);
    sliders.clear();
    run = null;
    [runJob, viewJob].forEach((job) => job.cancel("Typing…"));
  };
  const made = new Editor(label, onType, () => change(() => {}));
  return made;
}

/** @param {string} key */
function showInput(key) {
  inputTabs.mark(key);
  ["sliders", "toml", "manifests"].forEach((each) => (element(`${each}-input`).hidden = each !== key));
  document.body.classList.toggle("editing", key !== "sliders");
}

/** @param {Problem} problem */
function locate({ file, line }) {
  const isScenario = file === "scenario.toml" || (file === state.get("scenario") && original());
  const key = file === "manifests.yaml" ? "manifests" : isScenario ? "toml" : null;
  return key && line ? () => (showInput(key), editors[key].select(line)) : null;
}

/** Changes what is simulated. @param {(state: URLSearchParams) => void} edit */
async function change(edit) {
  edit(state);
  if (!mustReadAddress) writeAddress(state);
  showState();
  run = null;
  viewJob.cancel("");
  if (await runJob.start()) look();
}

/** Changes only what is shown. @param {string} [key] @param {string} [value] */
function look(key, value = "") {
  if (key) state.set(key, value);
  if (key) writeAddress(state);
  viewTabs.mark(viewKey());
  if (runJob.line.dataset.state === "running") return;
  if (!key?.startsWith("request.")) {
    const focused = element("form").contains(document.activeElement) && document.activeElement?.getAttribute("name");
    element("form").replaceChildren(...(VIEWS[viewKey()].form?.(context(ask)) ?? []));
    if (focused) document.getElementsByName(focused).forEach((it) => element("form").contains(it) && it.focus());
  }
  if (key === "tab") element("view").replaceChildren();
  viewJob.start();
}

/** @param {Ask} ask @returns {Context} */
const context = (ask) => ({
  state,
  run,
  baseline: baseline?.run ?? null,
  ask,
  look,
  change,
  describe: (problem) => viewJob.describe(problem),
});

/** @param {Ask} ask */
async function showView(ask) {
  const parts = await VIEWS[viewKey()].show(context(ask));
  if (parts[0] !== element("view").firstChild) element("view").replaceChildren(...parts);
  return { text: "" };
}

/** Shows the inputs, and each change with a way to undo it. */
function showState() {
  const setup = setupOf(state);
  chooser.value = setup.scenario;
  editors.toml.text = setup.toml ?? original() ?? "";
  editors.manifests.text = setup.manifests ?? "";
  element("own-file").hidden = original() !== null;
  editors.toml.element.hidden = original() === null;
  const texts = [
    ["toml", "edited scenario"],
    ["manifests", "manifests"],
  ].filter(([key]) => state.get(key));
  const pinned = baselineOf(state);
  const changes = [
    ...texts,
    ...Object.entries(setup.settings).map((pair) => [pair[0], pair.join("=")]),
    ...(pinned ? [["baseline", `baseline: ${nameOf(pinned)}`]] : []),
  ];
  /** @param {string} key */
  const undo = (key) =>
    change((next) => {
      next.delete(key);
      if (key === "toml" || key === "manifests") sliders.clear();
    });
  element("changes").replaceChildren(
    ...changes.map(([key, text]) => button(`${text} ✕`, () => undo(key), { ariaLabel: `Remove ${text}` })),
  );
}

/** @param {Ask} ask */
async function simulate(ask) {
  if (scenarios.length === 0) {
    scenarios = await ask({ ask: "scenarios" });
    chooser.append(...scenarios.map(({ name }) => new Option(name)));
  }
  if (mustReadAddress) {
    state = await readAddress();
    mustReadAddress = false;
    if (!state.has("scenario")) state.set("scenario", scenarios[0].name);
    sliders.clear();
    showState();
  }
  const [setup, pinned, key] = [setupOf(state), baselineOf(state), state.get("baseline")];
  if (baseline?.key !== key) baseline = pinned && { key, run: await ask({ ask: "run", setup: pinned }) };
  const { title, about, standing, doubts, controls } = (run = /** @type {Run} */ (await ask({ ask: "run", setup })));
  sliders.show(controls, setup.settings);
  element("title").textContent = title ?? setup.scenario;
  element("about").textContent = about;
  const notes = [
    ...standing.unused_input,
    ...doubts,
    ...(standing.why.length ? standing.why : standing.misses).slice(0, 2),
  ];
  element("standing").replaceChildren(scoreboard(standing.clients, baseline?.run.standing), bullets(notes));
  const [text, tone] = standing.verdict === "met" ? ["✓ MET", "good"] : ["✗ MISSED", "bad"];
  return doubts.length > 0 ? { text: `${text}, in doubt`, tone: "doubtful" } : { text, tone };
}

/** A baseline stays, so that two scenarios can be compared. */
function reset() {
  const kept = [...state].filter(([key]) => key === "baseline" || key === "tab");
  state = new URLSearchParams([["scenario", chooser.value || scenarios[0]?.name], ...kept]);
  mustReadAddress = false;
  sliders.clear();
  change(() => {});
}

runJob.locate = viewJob.locate = locate;
runJob.again = () => change(() => {});
element("status").append(runJob.line);
element("actions").append(
  button("Pin as baseline", () => change((next) => next.set("baseline", withoutView(next).toString())), { id: "pin" }),
  copyButton("Copy link", () => writeAddress(state)),
);
element("problems").append(runJob.problems);
element("input-tabs").append(inputTabs.element);
element("sliders-input").append(sliders.element);
element("toml-input").append(editors.toml.element);
element("manifests-input").append(editors.manifests.element);
element("view-tabs").append(viewTabs.element);
element("view").before(create("div", { id: "view-status" }, viewJob.line, viewJob.problems));
element("reset").addEventListener("click", reset);
chooser.addEventListener("change", reset);
addEventListener("hashchange", () => change(() => (mustReadAddress = true)));
// The user may have been away editing the file.
addEventListener(
  "focus",
  () => isServed && original() === null && runJob.line.dataset.state !== "running" && change(() => {}),
);
showInput("sliders");
change(() => {});
