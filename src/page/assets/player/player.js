// Plays one recording, or two side by side on one clock.

/** @import {Recording} from "./pane.js" */
import { button, create } from "../parts/dom.js";
import { instant } from "../parts/words.js";
import { Pane } from "./pane.js";

/** @typedef {{at: number, label: string, text: string}} Moment */

const SLOW_DOWNS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500];
/** Without a given slow-down, a recording plays for about this long. */
const PLAYS_FOR_MS = 30_000;
/** A request is seen on its way for this long. */
const FLIGHT_MS = 450;
const SCRUBBER_STEPS = 500;
const stillness = matchMedia("(prefers-reduced-motion: reduce)");

/** @param {number} slow */
const speedName = (slow) => (slow === 1 ? "real time" : slow > 1 ? `${slow}× slower` : `${1 / slow}× faster`);

export class Player {
  #pictures = create("div", { className: "panes" });
  #words = create("div", { className: "panes" });
  #play = button("", () => this.#setPlaying(!this.#isPlaying), { className: "play" });
  #scrubber = create("input", {
    type: "range",
    min: "0",
    max: String(SCRUBBER_STEPS),
    ariaLabel: "Simulated time",
    className: "scrubber",
  });
  #speed = create(
    "select",
    { ariaLabel: "Speed" },
    ...SLOW_DOWNS.map((slow) => new Option(speedName(slow), String(slow))),
  );
  #clock = create("span", { className: "clock" });
  /** @type {Pane[]} */
  #panes = [];
  /** @type {?number[]} */
  #steps = null;
  #from = NaN;
  #to = NaN;
  #now = 0;
  #isPlaying = !stillness.matches;
  #isInView = false;
  #frame = 0;

  constructor() {
    const steps = [
      button("‹ Step", () => this.#step(-1), { ariaLabel: "Step back" }),
      button("Step ›", () => this.#step(1), { ariaLabel: "Step forward" }),
    ];
    const transport = create("div", { className: "transport" }, this.#play, ...steps, this.#speed, this.#clock);
    this.element = create("div", { className: "player" }, this.#pictures, this.#scrubber, transport, this.#words);
    this.#scrubber.addEventListener("input", () =>
      this.#stopAt(this.#from + ((this.#to - this.#from) * this.#scrubber.valueAsNumber) / SCRUBBER_STEPS),
    );
    this.#scrubber.addEventListener("keydown", (event) => {
      if (event.key !== " ") return;
      event.preventDefault();
      this.#play.click();
    });
    new ResizeObserver(() => requestAnimationFrame(() => this.#draw())).observe(this.element);
    new IntersectionObserver((entries) => {
      this.#isInView = entries[entries.length - 1].isIntersecting;
      this.#setPlaying(this.#isPlaying);
    }).observe(this.#pictures);
    this.#setPlaying(this.#isPlaying);
  }

  /** The clock goes on if the stretch is the same as before. @param {Recording[]} recordings @param {number} [slow] */
  show(recordings, slow) {
    const [from, to] = [recordings[0].replay.from, Math.min(...recordings.map(({ replay }) => replay.to))];
    this.#panes = recordings.map((recording) => new Pane(recording, (time) => this.#stopAt(time)));
    this.#pictures.replaceChildren(...this.#panes.map((pane) => pane.picture));
    this.#words.replaceChildren(...this.#panes.map((pane) => pane.words));
    this.#steps = null;
    if (to - from !== this.#to - this.#from) {
      const fitting = SLOW_DOWNS.findLast((it) => ((to - from) / 1e3) * it <= PLAYS_FOR_MS) ?? SLOW_DOWNS[0];
      this.#speed.value = String(slow ?? fitting);
    }
    // A still picture shows something worth seeing.
    const telling = this.#panes[0].story.moments.slice(0, 2).at(-1)?.at ?? (from + to) / 2;
    if (from !== this.#from || this.#now > to) this.#now = this.#isPlaying ? from : telling;
    [this.#from, this.#to] = [from, to];
    this.#draw();
  }

  /** @param {boolean} isPlaying */
  #setPlaying(isPlaying) {
    this.#isPlaying = isPlaying;
    this.#play.textContent = isPlaying ? "Pause" : "Play";
    cancelAnimationFrame(this.#frame);
    if (isPlaying && this.#isInView) this.#frame = requestAnimationFrame((time) => this.#tick(time, time));
    else this.#draw();
  }

  /** @param {number} before @param {number} time */
  #tick(before, time) {
    if (this.#panes.length > 0) {
      this.#now += (Math.min(time - before, 100) * 1e3) / Number(this.#speed.value);
      if (this.#now > this.#to) this.#now = this.#from;
      this.#draw();
    }
    this.#frame = requestAnimationFrame((next) => this.#tick(time, next));
  }

  /** NaN stops it where it is. @param {number} time */
  #stopAt(time) {
    if (!Number.isNaN(time)) this.#now = Math.max(this.#from, Math.min(this.#to, time));
    this.#setPlaying(false);
  }

  /** To the next or the last thing that happens. @param {number} direction */
  #step(direction) {
    this.#steps ??= this.#panes.flatMap((pane) => pane.story.steps()).sort((a, b) => a - b);
    const found =
      direction > 0 ? this.#steps.find((at) => at > this.#now) : this.#steps.findLast((at) => at < this.#now);
    this.#stopAt(found ?? direction * Infinity);
  }

  #draw() {
    if (this.#panes.length === 0) return;
    const flight = stillness.matches ? 0 : (FLIGHT_MS * 1e3) / Number(this.#speed.value);
    this.#panes.forEach((pane) => pane.draw(this.#now, flight, this.#isPlaying));
    this.#scrubber.valueAsNumber = (SCRUBBER_STEPS * (this.#now - this.#from)) / (this.#to - this.#from);
    this.#scrubber.ariaValueText = this.#clock.textContent = instant(this.#now);
  }
}
