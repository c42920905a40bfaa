// A text with numbered lines, which errors can point at.

import { create } from "./dom.js";

/** Typing pauses for this long before the text is run. */
const PAUSE_MS = 300;

export class Editor {
  #area = create("textarea", { wrap: "off", autocapitalize: "off" });
  #numbers = create("pre", { ariaHidden: "true" });
  element = create("div", { className: "editor" }, this.#numbers, this.#area);

  /**
   * @param {string} label
   * @param {() => void} onType Called at once, since the result no longer belongs to the text.
   * @param {() => void} onPause
   */
  constructor(label, onType, onPause) {
    let timer = 0;
    Object.assign(this.#area, { ariaLabel: label, spellcheck: false });
    this.#area.addEventListener("scroll", () => (this.#numbers.scrollTop = this.#area.scrollTop));
    this.#area.addEventListener("input", () => {
      this.#number();
      onType();
      clearTimeout(timer);
      timer = setTimeout(onPause, PAUSE_MS);
    });
  }

  get text() {
    return this.#area.value;
  }

  set text(text) {
    if (text !== this.text) this.#area.value = text;
    this.#number();
  }

  #number() {
    const count = this.text.split("\n").length;
    this.#area.rows = Math.min(Math.max(count + 1, 8), 34);
    this.#numbers.textContent = Array.from({ length: count + 2 }, (_, index) => (index < count ? index + 1 : " ")).join(
      "\n",
    );
  }

  /** Selects a line, counted from 1. @param {number} line */
  select(line) {
    const lines = this.text.split("\n");
    const start = lines.slice(0, line - 1).reduce((sum, text) => sum + text.length + 1, 0);
    this.#area.focus();
    this.#area.setSelectionRange(start, start + (lines[line - 1]?.length ?? 0));
    this.#area.scrollTop = (line - 3) * parseFloat(getComputedStyle(this.#area).lineHeight);
  }
}
