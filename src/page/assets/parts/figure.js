// A lesson's figure: a few controls, the run that they give, and perhaps a goal. docs/contributing.md has the keys.

/** @import {Ask, Scene, Settings, Standing, Watched} from "../answers.js" */
import { Player } from "../player/player.js";
import { fragment } from "./address.js";
import { bullets, button, create, report } from "./dom.js";
import { Editor } from "./editor.js";
import { Job } from "./job.js";
import { scoreboard } from "./scoreboard.js";
import { Slider } from "./slider.js";

/**
 * @typedef {{label: string, key: string, also?: string[], stops: string[], labels?: string[], start: string}} Control
 * @typedef {{scenario: string, set?: Settings, controls?: Control[], manifests?: string, scene?: Scene, slow?: number,
 *            beside?: {label: string, set?: Settings}, show?: string[], classify?: object, goal?: boolean}} Spec
 */

export class Figure {
  #player = new Player();
  #figures = create("div");
  #classified = create("details", {}, create("summary", {}, "Where this request goes, and why"));
  #link = create("a", {}, "Open in the playground");
  /** @type {Settings} */
  #settings = {};
  /** @type {?Watched} */
  #beside = null;

  /** @param {Spec} spec @param {(standing: Standing) => void} onResult */
  constructor(spec, onResult) {
    this.spec = spec;
    this.onResult = onResult;
    const result = create("div", {}, spec.scene ? this.#player.element : "", this.#figures);
    this.job = new Job((ask) => this.#run(ask), [result]);
    this.sliders = (spec.controls ?? []).map(
      (control) =>
        new Slider(control, (stop) => {
          this.#set(control, stop);
          this.job.start();
        }),
    );
    this.editor = new Editor(
      "Manifests",
      () => this.job.cancel("Typing…"),
      () => this.job.start(),
    );
    this.job.locate = ({ file, line }) => (file === "manifests.yaml" && line ? () => this.editor.select(line) : null);
    const controls = create("div", { className: "controls" }, ...this.sliders.map((slider) => slider.element));
    const foot = create(
      "p",
      { className: "foot" },
      button("Reset", () => this.reset()),
      this.#link,
    );
    this.parts = [controls, spec.manifests ? this.editor.element : "", this.job.line, this.job.problems, result, foot];
  }

  reset() {
    this.editor.text = this.spec.manifests ?? "";
    this.#settings = { ...this.spec.set };
    this.spec.controls?.forEach((control, index) => {
      this.#set(control, control.start);
      this.sliders[index].show(control.start);
    });
    return this.job.start();
  }

  /** @param {Control} control @param {string} stop */
  #set({ key, also = [] }, stop) {
    [key, ...also].forEach((each) => (this.#settings[each] = stop));
  }

  /** @param {Ask} ask */
  async #run(ask) {
    const { scenario, scene, beside, show, classify, goal, controls = [] } = this.spec;
    const setup = { scenario, manifests: this.editor.text, settings: { ...this.#settings } };
    const state = { scenario, ...setup.settings, ...(setup.manifests ? { manifests: setup.manifests } : {}) };
    fragment(new URLSearchParams(state)).then((it) => (this.#link.href = `playground.html${it}`));
    if (beside)
      this.#beside ??= await ask({
        ask: "watch",
        setup: { scenario, settings: { ...this.spec.set, ...beside.set } },
        scene,
      });
    /** @type {Watched} */
    const watched = await ask({ ask: "watch", setup, scene, show });
    const explained = classify ? (await ask({ ask: "classify", setup, request: classify })).html : "";
    const { standing } = watched;

    this.sliders.forEach((slider, index) => slider.show(watched.settings[controls[index].key]));
    const named = [
      { label: beside?.label ?? "", ...this.#beside },
      { label: beside ? "With your settings" : "", ...watched },
    ];
    const recordings = named.flatMap(({ label, replay, standing }) =>
      replay && standing ? [{ label, replay, standing }] : [],
    );
    if (recordings.length > 0) this.#player.show(recordings, this.spec.slow);
    const clients = [...standing.clients].sort((a, b) => a.task - b.task);
    const notes = goal ? [...standing.unused_input, ...standing.misses.slice(0, 3)] : [];
    this.#classified.replaceChildren(this.#classified.children[0], report(explained));
    this.#figures.replaceChildren(
      scoreboard(clients, this.#beside?.standing),
      notes.length ? bullets(notes) : "",
      report(watched.html),
      classify ? this.#classified : "",
    );
    this.onResult(standing);

    const isMet = standing.verdict === "met";
    const [good, bad] = goal ? ["✓ Goal reached", "✗ Not yet"] : ["✓ Objectives met", "✗ Objectives missed"];
    const whose = beside && !goal ? " with your settings" : "";
    return { text: (isMet ? good : bad) + whose, tone: isMet ? "good" : "bad" };
  }
}
