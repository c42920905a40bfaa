// A control with a few stops.

import { create } from "./dom.js";

export class Slider {
  #input = create("input", { type: "range", min: "0" });
  #shown = create("span", { className: "value", ariaHidden: "true" });

  /**
   * @param {{label: string, key: string, stops: string[], labels?: string[]}} control
   * @param {(stop: string) => void} onMove
   */
  constructor({ label, key, stops, labels = [] }, onMove) {
    this.stops = [...stops];
    this.labels = new Map(labels.map((text, index) => [stops[index], text]));
    this.element = create(
      "label",
      { className: "slider", title: key },
      create("span", {}, label),
      this.#shown,
      this.#input,
    );
    this.#input.name = key;
    this.#input.addEventListener("input", () => {
      const stop = this.stops[this.#input.valueAsNumber];
      this.show(stop);
      onMove(stop);
    });
  }

  /** A value between the stops becomes one. Without a value, the control has no effect at present. @param {string} [value] */
  show(value) {
    this.#input.disabled = value === undefined;
    this.#input.ariaValueText = this.#shown.textContent =
      value === undefined ? "not used" : (this.labels.get(value) ?? value);
    if (value === undefined) return;
    if (!this.stops.includes(value)) {
      const after = this.stops.findIndex((stop) => !(Number(stop) < Number(value)));
      this.stops.splice(after < 0 ? this.stops.length : after, 0, value);
    }
    this.#input.max = String(this.stops.length - 1);
    this.#input.valueAsNumber = this.stops.indexOf(value);
  }
}
