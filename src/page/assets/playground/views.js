// The playground's tabs. Each turns the state, and the run if there is one, into what the tab shows.

/** @import {Ask, Problem, Run, Setup, Watched} from "../answers.js" */
import { button, copyButton, create, prose, report } from "../parts/dom.js";
import { Player } from "../player/player.js";
import { baselineOf, nameOf, setupOf } from "./state.js";

/**
 * @typedef {{state: URLSearchParams, run: ?Run, baseline: ?Run, ask: Ask, describe: (problem: Problem) => Node,
 *            look: (key: string, value: string) => void, change: (edit: (state: URLSearchParams) => void) => void}} Context
 *   `look` changes what this tab shows, and `change` changes what is simulated.
 * @typedef {{name: string, form?: (context: Context) => Node[], show: (context: Context) => Promise<(Node|string)[]>}} View
 */

const player = new Player();
const NO_RUN = ["There is no result to show."];
const REQUEST_FIELDS = [
  ["who", "User, or service account as NAMESPACE/NAME", "monitoring/flood"],
  ["call", "Request", "list pods"],
  ["namespace", "Namespace", ""],
  ["query", "Query", ""],
  ["groups", "Further groups", ""],
];

/** @param {URLSearchParams} state @param {Run} run */
function sceneOf(state, { scenes }) {
  const scene = scenes.find(({ workload }) => (workload ?? "") === state.get("watch")) ?? scenes[0];
  const asked = parseFloat(state.get("from") ?? "");
  const from = Number.isFinite(asked) ? asked : scene?.from;
  return scene && { ...scene, from, to: from + scene.to - scene.from };
}

/** @param {string} label @param {HTMLElement} input */
const field = (label, input) => create("label", { className: "field" }, create("span", {}, label), input);

/** @param {string} heading @param {string} id @param {string} text @param {string} note */
const takeaway = (heading, id, text, note) => [
  create(
    "h2",
    {},
    heading,
    " ",
    copyButton("Copy", () => text),
  ),
  create("p", { id: `${id}-note` }, ...prose(note)),
  create("pre", { id, tabIndex: 0 }, text),
];

/** @param {Run} run */
function yamlNote({ yaml_alone: alone }) {
  if (!alone) return "For `kubectl apply`. With the scenario, it gives this page's result.";
  const verdict = alone.verdict
    ? `Without that, this YAML gives ${alone.verdict.toUpperCase()}.`
    : "Without that, the scenario does not run.";
  return `This is not all that you changed: it lacks ${alone.lacks.map((it) => `\`${it}\``).join(", ")}. ${verdict}`;
}

/** @param {Setup} setup */
function commandNote({ toml, manifests }) {
  const files = [
    toml ? "the Scenario tab as `scenario.toml`" : "",
    manifests?.trim() ? "the Manifests tab as `manifests.yaml`" : "",
  ].filter(Boolean);
  const first = files.length ? `First save ${files.join(", and ")}. ` : "";
  return `${first}It gives this page's result. Without \`--runs 1\`, it also shows how far that result can be trusted.`;
}

/** @type {Record<string, View>} */
export const VIEWS = {
  watch: {
    name: "Watch",
    form({ state, run, look }) {
      const scene = run && sceneOf(state, run);
      if (!run || !scene) return [];
      const options = run.scenes.map(
        ({ workload }) =>
          new Option(
            workload ? `the threads of ${workload}` : "APF",
            workload ?? "",
            false,
            workload === scene.workload,
          ),
      );
      const what = create(
        "select",
        { name: "watch", onchange: () => (state.delete("from"), look("watch", what.value)) },
        ...options,
      );
      const from = create("input", {
        name: "from",
        type: "number",
        min: "0",
        step: "any",
        value: String(Math.round(scene.from * 1e3) / 1e3),
        onchange: () => look("from", from.value),
      });
      return [field("Watch", what), field("From second", from)];
    },
    async show({ state, run, baseline, ask }) {
      const [scene, pinned] = [run && sceneOf(state, run), baselineOf(state)];
      if (!scene)
        return run ? ["This scenario has neither API calls nor a CPU table, so there is nothing to watch."] : NO_RUN;
      const isComparable = pinned && baseline?.scenes.some(({ workload }) => workload === scene.workload);
      const setups = [
        ...(isComparable ? [{ label: "Baseline", setup: pinned }] : []),
        { label: isComparable ? "Now" : "", setup: setupOf(state) },
      ];
      const recordings = await Promise.all(
        setups.map(async ({ label, setup }) => {
          /** @type {Watched} */
          const { replay, standing } = await ask({ ask: "watch", setup, scene });
          return replay ? [{ label, replay, standing }] : [];
        }),
      );
      player.show(recordings.flat());
      return [player.element];
    },
  },
  report: {
    name: "Report",
    async show({ state, run, baseline }) {
      const pinned = baselineOf(state);
      const other =
        baseline && pinned
          ? create(
              "details",
              {},
              create("summary", {}, `The report of the baseline: ${nameOf(pinned)}`),
              report(baseline.html),
            )
          : "";
      return run ? [other, report(run.html)] : NO_RUN;
    },
  },
  lint: {
    name: "Lint",
    async show({ state, ask, describe }) {
      const { findings, checked } = await ask({ ask: "lint", setup: setupOf(state) });
      const summary = `Checked ${checked}: ${findings.length ? "see below" : "no findings"}. Lint reads the two texts, and not the sliders of levels.`;
      return [create("p", {}, summary), ...findings.map(describe)];
    },
  },
  seats: {
    name: "Seats",
    show: async ({ state, ask }) => [report((await ask({ ask: "seats", setup: setupOf(state) })).html)],
  },
  classify: {
    name: "Classify",
    form: ({ state, look }) =>
      REQUEST_FIELDS.map(([name, label, example]) => {
        const key = `request.${name}`;
        const input = create("input", {
          name: key,
          value: state.get(key) ?? example,
          spellcheck: false,
          oninput: () => look(key, input.value),
        });
        return field(label, input);
      }),
    async show({ state, ask }) {
      const request = Object.fromEntries(
        REQUEST_FIELDS.map(([name, , example]) => [name, state.get(`request.${name}`) ?? example]),
      );
      return [report((await ask({ ask: "classify", setup: setupOf(state), request })).html)];
    },
  },
  tune: {
    name: "Find a fix",
    async show({ state, ask, change }) {
      const { html, fix } = await ask({ ask: "tune", setup: setupOf(state) });
      const apply = () =>
        change((next) => {
          // The fix's objects hold whatever the sliders of levels had set.
          [...next.keys()].filter((key) => key.startsWith("level.")).forEach((key) => next.delete(key));
          next.set("manifests", fix.manifests);
          fix.set.forEach((/** @type {string} */ it) =>
            next.set(it.slice(0, it.indexOf("=")), it.slice(it.indexOf("=") + 1)),
          );
          next.set("tab", "watch");
        });
      const offer =
        fix &&
        create(
          "p",
          {},
          button("Try this fix here", apply, { id: "apply-fix" }),
          " It replaces the Manifests tab with all the changed APF objects.",
        );
      return [offer ?? "", report(html)];
    },
  },
  copy: {
    name: "Take it away",
    show: async ({ state, run }) =>
      !run
        ? NO_RUN
        : [
            ...takeaway("The same run", "command", run.command, commandNote(setupOf(state))),
            ...(run.yaml ? takeaway("The changed APF objects", "yaml", run.yaml, yamlNote(run)) : []),
            ...takeaway(
              "The whole scenario",
              "toml",
              run.toml,
              "It holds every change, so `throttlesim run` needs nothing else.",
            ),
            ...takeaway("The result as JSON", "json", run.json, "As `-o json` prints it."),
          ],
  },
};
