// The scenario's sliders. They keep their order and their stops while the scenario stays, so that none moves under the hand.

/** @import {Control, Settings} from "../answers.js" */
import { create } from "../parts/dom.js";
import { Slider } from "../parts/slider.js";

const OPEN_GROUPS = 4;

export class Sliders {
  element = create("div");
  /** @type {Map<string, HTMLElement>} */
  #groups = new Map();
  /** @type {Map<string, Slider>} */
  #sliders = new Map();

  /** @param {(key: string, stop: string) => void} onMove */
  constructor(onMove) {
    this.onMove = onMove;
  }

  clear() {
    this.#groups.clear();
    this.#sliders.clear();
    this.element.replaceChildren();
  }

  /** @param {Control[]} controls @param {Settings} settings */
  show(controls, settings) {
    for (const control of controls.filter(({ key }) => !this.#sliders.has(key))) {
      const slider = new Slider(control, (stop) => this.onMove(control.key, stop));
      const group = this.#group(control.group);
      this.#sliders.set(control.key, slider);
      group.append(slider.element);
      if (control.key in settings) group.setAttribute("open", "");
    }
    const values = new Map(controls.map(({ key, value }) => [key, value]));
    for (const [key, slider] of this.#sliders) {
      slider.show(values.get(key));
      slider.element.classList.toggle("moved", key in settings);
    }
  }

  /** @param {string} name */
  #group(name) {
    const group =
      this.#groups.get(name) ??
      create("details", { open: this.#groups.size < OPEN_GROUPS }, create("summary", {}, name));
    if (!this.#groups.has(name)) this.element.append(group);
    this.#groups.set(name, group);
    return group;
  }
}
