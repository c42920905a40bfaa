// The server simulates and draws. This sends it the state of the controls, and shows its answer.

/**
 * @typedef {{group: string, label: string, key: string, stops: string[], initial: string, at_most: ?string}} Control
 * @typedef {{title: ?string, about: ?string, verdict: string, html: string, clients: [string, string[]][],
 *            command: string, yaml: string, toml: string}} View
 * @typedef {{controls: Control[], view: ?View, problem: ?string}} Answer
 */

/** @param {string} id */
const element = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
const scenario = /** @type {HTMLSelectElement} */ (element("scenario"));
const showBaseline = /** @type {HTMLInputElement} */ (element("show-baseline"));

/** The scenario and each moved control. The address keeps them, so that a reload or a bookmark does too. */
let settings = new URLSearchParams(location.search);
/** @type {?View} */
let current = null;
/** @type {?View} */
let baseline = null;
let controlsAreStale = true;
let busy = false;

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {...(Node|string)} children
 */
function create(tag, properties, ...children) {
  const made = document.createElement(tag);
  Object.assign(made, properties);
  made.append(...children);
  return made;
}

/** @param {string} path */
async function ask(path) {
  const response = await fetch(path, { headers: { "X-Throttlesim": "page" } });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/** @param {unknown} error @returns {Answer} */
const unanswered = (error) => ({ controls: [], view: null, problem: `Is the server still running? ${error}` });

/** Asks one question at a time. Moves made meanwhile are sent together once it is answered. */
async function update() {
  if (busy) return;
  busy = true;
  element("result").classList.add("stale");
  const [query, asked] = [settings.toString(), settings];
  /** @type {Answer} */
  const answer = await ask(`run?${query}`).catch(unanswered);
  busy = false;
  // A new object means a reset or another scenario, which this answer is not about.
  if (asked === settings) show(answer);
  if (asked !== settings || query !== settings.toString()) await update();
  else history.replaceState(null, "", `?${query}`);
}

/** @param {Answer} answer */
function show({ controls, view, problem }) {
  if (controlsAreStale) showControls(controls);
  controlsAreStale &&= controls.length === 0;
  element("problem").hidden = problem === null;
  element("problem").textContent = problem;
  element("status").textContent = view?.verdict.toUpperCase() ?? "no result";
  element("status").className = view?.verdict === "met" ? "good" : "bad";
  element("pin").toggleAttribute("disabled", view === null);
  element("takeaway").hidden = view === null;
  if (view === null) return;
  current = view;
  element("title").textContent = view.title ?? scenario.value;
  element("about").textContent = view.about;
  element("command").textContent = view.command;
  element("yaml").textContent = view.yaml;
  element("changed-objects").hidden = view.yaml === "";
  element("toml").textContent = view.toml;
  element("result").classList.remove("stale");
  showBaseline.checked = false;
  showResult();
}

function showResult() {
  // The server has escaped every name in it.
  element("result").innerHTML = (baseline && showBaseline.checked ? baseline : current)?.html ?? "";
  element("comparison").hidden = baseline === null;
  if (baseline === null || current === null) return;
  element("baseline-name").textContent = baseline.command.replace("throttlesim run ", "").replaceAll("\\\n", "");
  const [before, now] = [new Map(baseline.clients), new Map(current.clients)];
  const rows = [...new Set([...now.keys(), ...before.keys()])].map((task) => {
    const cells = [0, 1, 2, 3].map((column) => change(before.get(task)?.[column], now.get(task)?.[column]));
    return create("tr", {}, create("td", {}, task), ...cells);
  });
  element("changes").replaceChildren(...rows);
}

function change(before = "-", now = "-") {
  return before === now ? create("td", {}, now) : create("td", { className: "changed" }, `${before} → ${now}`);
}

/** @param {Control[]} controls */
function showControls(controls) {
  const groups = [...new Set(controls.map((control) => control.group))].map((name, index) => {
    const members = controls.filter((control) => control.group === name);
    const open = index < 4 || members.some((control) => settings.has(control.key));
    return create("details", { open }, create("summary", {}, name), ...members.map((own) => slider(own, members)));
  });
  element("controls").replaceChildren(...groups);
  controls.forEach(reflect);
}

/** @param {Control} control @param {Control[]} group */
function slider(control, group) {
  const { label, key, stops } = control;
  const input = create("input", { type: "range", name: key, min: "0", max: String(stops.length - 1) });
  input.addEventListener("input", () => {
    move(control, stops[input.valueAsNumber]);
    for (const bounded of group) {
      const bound = group.find((other) => other.key === bounded.at_most);
      if (bound === undefined || Number(stopOf(bounded)) <= Number(stopOf(bound))) continue;
      move(bounded, bounded.stops.filter((stop) => Number(stop) <= Number(stopOf(bound))).at(-1));
    }
    update();
  });
  return create("label", { className: "control", id: key, title: key }, create("span", {}, label), create("span", {}), input);
}

/** @param {Control} control */
const stopOf = (control) => settings.get(control.key) ?? control.initial;

/** @param {Control} control */
function move(control, stop = control.initial) {
  if (stop === control.initial) settings.delete(control.key);
  else settings.set(control.key, stop);
  reflect(control);
}

/** @param {Control} control */
function reflect(control) {
  const [row, stop] = [element(control.key), stopOf(control)];
  const input = /** @type {HTMLInputElement} */ (row.lastChild);
  input.valueAsNumber = control.stops.indexOf(stop);
  input.ariaValueText = row.children[1].textContent = stop;
  row.classList.toggle("moved", stop !== control.initial);
}

function reset() {
  settings = new URLSearchParams({ scenario: scenario.value });
  controlsAreStale = true;
  element("controls").replaceChildren();
  update();
}

/** @param {?View} view */
function pin(view) {
  baseline = view;
  showResult();
}

scenario.addEventListener("change", reset);
showBaseline.addEventListener("change", showResult);
element("reset").addEventListener("click", reset);
element("pin").addEventListener("click", () => pin(current));
element("unpin").addEventListener("click", () => pin(null));
for (const button of document.querySelectorAll("button")) {
  const source = button.dataset.copy;
  if (source === undefined) continue;
  button.addEventListener("click", async () => {
    const copying = navigator.clipboard.writeText(element(source).textContent);
    button.textContent = await copying.then(() => "Copied", () => "Not allowed");
    setTimeout(() => (button.textContent = "Copy"), 1500);
  });
}

/** @type {string[]} */
const names = await ask("scenarios");
scenario.append(...names.map((name) => new Option(name, name, false, name === settings.get("scenario"))));
if (settings.get("scenario") === scenario.value) update();
else reset();
