// One recording on the screen: its picture, a caption, and what a chosen request waited for.

/** @import {Replay, Standing} from "../answers.js" */
import { bullets, button, create, prose } from "../parts/dom.js";
import { INK, badge } from "../parts/looks.js";
import { duration, instant } from "../parts/words.js";
import { ApfStage } from "./apf-stage.js";
import { ApfStory } from "./apf-story.js";
import { CpuStage } from "./cpu-stage.js";
import { CpuStory } from "./cpu-story.js";
import { Pen } from "./pen.js";

/** @typedef {{label: string, replay: Replay, standing: Standing}} Recording */

const MOST_MOMENTS = 4;
const MOST_SLOW = 3;

export class Pane {
  #canvas = create("canvas", { role: "img" });
  #pen = new Pen(this.#canvas);
  #caption = create("p", { className: "caption" });
  #detail = create("div", { className: "detail", role: "status" });
  /** @type {?(ApfStage|CpuStage)} */
  #stage = null;
  #said = "";

  /** @param {Recording} recording @param {(time: number) => void} stopAt */
  constructor({ label, replay, standing }, stopAt) {
    const ranking = standing.clients.map((client) => client.task);
    this.replay = replay;
    this.story = replay.cpu
      ? new CpuStory(replay, replay.cpu)
      : new ApfStory(replay, /** @type {any} */ (replay.apf), ranking);
    this.#canvas.ariaLabel = replay.cpu
      ? "A container's quota, goroutines and threads. The caption below tells what happens."
      : "Requests on their way through queues to seats. The caption below tells what happens.";
    this.#canvas.addEventListener("click", ({ offsetX, offsetY }) => {
      const { from, to } = replay;
      if (offsetY > (this.#stage?.chartTop ?? Infinity))
        return stopAt(from + ((to - from) * offsetX) / this.#canvas.clientWidth);
      const operation = this.#pen.operationAt([offsetX, offsetY]);
      this.#choose(operation);
      if (operation !== null) stopAt(NaN);
    });
    const moments = this.story.moments.filter(
      ({ label }, index, all) => all.findIndex((it) => it.label === label) === index,
    );
    const jumps = moments.slice(0, MOST_MOMENTS).map(({ at, label }) => button(label, () => stopAt(at)));
    const slow = this.#slowest(ranking).map((index) => {
      const { task, arrived, ended } = replay.operations[index];
      return button(create("span", {}, badge(task), `${replay.tasks[task]} ${duration(ended - arrived)}`), () => {
        this.#choose(index);
        stopAt(this.story.worstTime(index));
      });
    });
    /** @param {string} name @param {string} heading @param {HTMLElement[]} buttons */
    const row = (name, heading, buttons) =>
      buttons.length ? create("p", { className: `chips ${name}` }, create("span", {}, heading), ...buttons) : "";
    this.picture = create(
      "div",
      { className: "picture" },
      label ? create("p", { className: "name" }, label) : "",
      this.#canvas,
    );
    this.words = create(
      "div",
      { className: "words" },
      label ? create("p", { className: "name" }, label) : "",
      this.#caption,
      row("moments", "Jump to", jumps),
      row("slow", "Slowest", slow),
      this.#detail,
    );
  }

  /** The slowest operation of each of the tasks that matter most. @param {number[]} ranking */
  #slowest(ranking) {
    const { operations } = this.replay;
    /** @param {number} index */
    const latency = (index) => operations[index].ended - operations[index].arrived;
    /** @type {Map<number, number>} */
    const slowest = new Map();
    for (const index of this.story.cast()) {
      const rival = slowest.get(operations[index].task);
      if (rival === undefined || latency(index) > latency(rival)) slowest.set(operations[index].task, index);
    }
    return ranking.flatMap((task) => slowest.get(task) ?? []).slice(0, MOST_SLOW);
  }

  /** @param {?number} index */
  #choose(index) {
    this.#pen.chosen = index;
    if (index === null) return this.#detail.replaceChildren();
    const { task, arrived, ended, succeeded, causes } = this.replay.operations[index];
    const outcome = `arrived at ${instant(arrived)}, and ${succeeded ? "took" : "failed after"} ${duration(ended - arrived)}:`;
    const bars = Object.entries(causes)
      .filter(([, time]) => time > 0)
      .sort((a, b) => b[1] - a[1])
      .map(([cause, time]) => {
        const bar = create("span", { className: "bar" });
        bar.style.width = `${(100 * time) / (ended - arrived)}%`;
        return create("li", {}, create("span", {}, cause), create("span", {}, duration(time)), create("span", {}, bar));
      });
    const heading = create("p", {}, badge(task), create("b", {}, this.replay.tasks[task]), ` ${outcome}`);
    this.#detail.replaceChildren(
      heading,
      create("ul", { className: "causes" }, ...bars),
      bullets(this.story.explain(index)),
    );
  }

  /** @param {number} now @param {number} flight @param {boolean} isPlaying */
  draw(now, flight, isPlaying) {
    const [pen, story, width] = [this.#pen, this.story, this.picture.clientWidth];
    if (width === 0) return;
    const stage =
      this.#stage?.width === width
        ? this.#stage
        : story instanceof CpuStory
          ? new CpuStage(story, width)
          : new ApfStage(story, width);
    this.#stage = stage;
    pen.clear(width, stage.height);
    stage.draw(pen, now, flight);
    pen.ringChosen();
    const x = Math.max(
      1,
      Math.min(width - 1, (width * (now - this.replay.from)) / (this.replay.to - this.replay.from)),
    );
    pen.line(
      [
        [x, stage.chartTop + 14],
        [x, stage.height],
      ],
      { edge: INK, width: 2 },
    );
    const moment = story.moments.findLast(({ at }) => at <= now);
    const latest = moment ? `${instant(moment.at)}: ${moment.text}` : "Click a request to see what it waits for.";
    this.#say(isPlaying || moment?.at === now ? latest : (story.eventAt(now) ?? latest), isPlaying);
  }

  /** A screen reader hears only the captions that its user steps to. @param {string} text @param {boolean} isPlaying */
  #say(text, isPlaying) {
    this.#caption.ariaLive = isPlaying ? "off" : "polite";
    if (text !== this.#said) this.#caption.replaceChildren(...prose((this.#said = text)));
  }
}
