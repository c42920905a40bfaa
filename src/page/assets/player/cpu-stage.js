// Draws a container: its quota, the goroutines in line, and the threads on the node's cores. Below is the whole stretch.

/** @import {Frame} from "../answers.js" */
/** @import {CpuStory} from "./cpu-story.js" */
/** @import {Box, Pen, Point} from "./pen.js" */
import { ALARM, FAINT, INK, RULE, SHADE, lookOf } from "../parts/looks.js";
import { duration, number } from "../parts/words.js";
import { isStalled } from "./cpu-story.js";

const QUOTA = "#55708a";
const NEIGHBOUR = "#c9cfd6";
const LINE_TOP = 52;
const CORES_TOP = 108;
const MOST_CORES = 64;

export class CpuStage {
  /** @param {CpuStory} story @param {number} width */
  constructor(story, width) {
    const { cpu } = story;
    this.story = story;
    this.width = width;
    const used = cpu.frames.reduce((most, { threads }) => Math.max(most, ...threads.map(({ core }) => core + 1)), 1);
    this.cores = Math.min(cpu.cores, Math.max(used, 8), MOST_CORES);
    this.columns = Math.min(this.cores, this.cores > 16 && width > 600 ? 16 : 8);
    this.coreWidth = Math.min(96, (width + 4) / this.columns);
    this.chartTop = CORES_TOP + 28 + Math.ceil(this.cores / this.columns) * 58;
    this.rowHeight = Math.max(2, Math.min(11, Math.floor(160 / this.cores)));
    this.height = this.chartTop + 18 + (cpu.quota === null ? 0 : 36) + this.cores * this.rowHeight;
    this.runs = this.#runs();
  }

  /** The stretches in which a core did one thing. A throttled one has no fill. */
  #runs() {
    const { frames } = this.story.cpu;
    /** @type {{core: number, from: number, to: number, fill: ?string}[]} */
    const runs = [];
    /** @type {typeof runs} */
    const open = [];
    frames.forEach(({ at, threads, neighbours }, index) => {
      const to = frames[index + 1]?.at ?? this.story.replay.to;
      const own = threads
        .filter(({ state }) => state !== "waiting")
        .map(({ core, state, operation }) => ({
          core,
          fill: state === "throttled" ? null : lookOf(this.story.taskOf(operation)).colour,
        }));
      for (const { core, fill } of [...neighbours.map((core) => ({ core, fill: NEIGHBOUR })), ...own].filter(
        ({ core }) => core < this.cores,
      )) {
        const last = open[core];
        if (last && last.to >= at && last.fill === fill) last.to = to;
        else runs.push((open[core] = { core, from: at, to, fill }));
      }
    });
    return runs;
  }

  /** @param {Pen} pen @param {number} now */
  draw(pen, now) {
    const frame = this.story.frameAt(now);
    const { cores, gomaxprocs } = this.story.cpu;
    this.#drawQuota(pen, frame, now);
    this.#drawLine(pen, frame);
    const which = this.cores < cores ? `${this.cores} of the ${cores} cores` : `${cores} cores`;
    pen.text(`Threads (GOMAXPROCS ${gomaxprocs}) on ${which}`, [0, CORES_TOP + 8], { colour: FAINT });
    for (let core = 0; core < this.cores; core++) this.#drawCore(pen, core, frame);
    this.#chart(pen);
  }

  /** @param {Pen} pen @param {Frame} frame @param {number} now */
  #drawQuota(pen, frame, now) {
    const { quota, refills } = this.story.cpu;
    const tank = { x: 0.5, y: 20.5, width: this.width - 1, height: 20 };
    if (quota === null) {
      pen.text("No CPU limit", [0, 9], { colour: FAINT });
      pen.box(tank, { edge: RULE, round: 4, dashed: true });
      return pen.text("no quota to run out of", [this.width / 2, 31], { colour: FAINT, align: "center" });
    }
    const [left, refill] = [frame.quota_left ?? quota, refills.find((at) => at > now)];
    pen.text(`Quota: ${Math.round(left / 1e3)} of ${duration(quota)} left`, [0, 9], { bold: true });
    if (refill)
      pen.text(`refill in ${Math.ceil((refill - now) / 1e3)}ms`, [this.width, 9], { colour: FAINT, align: "right" });
    pen.box(tank, { fill: "#fff", edge: RULE, round: 4 });
    if (!isStalled(frame))
      return pen.box({ ...tank, width: tank.width * Math.min(1, left / quota) }, { fill: QUOTA, round: 4 });
    pen.hatch(tank);
    pen.box({ x: this.width / 2 - 50, y: 22, width: 100, height: 17 }, { fill: "#fff", round: 4 });
    pen.text("THROTTLED", [this.width / 2, 31], { colour: ALARM, bold: true, align: "center" });
  }

  /** @param {Pen} pen @param {Frame} frame */
  #drawLine(pen, { runnable, in_line }) {
    pen.text(`Goroutines that wait for a thread: ${number(runnable)}`, [0, LINE_TOP + 8], { colour: FAINT });
    pen.box({ x: 0.5, y: LINE_TOP + 19.5, width: this.width - 1, height: 24 }, { fill: "#fff", edge: RULE, round: 4 });
    const pitch = Math.min(17, (this.width - 24) / Math.max(1, in_line.length));
    in_line.forEach((operation, place) =>
      pen.marker(this.story.taskOf(operation), [13 + pitch * place, LINE_TOP + 31.5], 7, { operation }),
    );
  }

  /** @param {Pen} pen @param {number} core @param {Frame} frame */
  #drawCore(pen, core, frame) {
    const [threads, isTaken] = [
      frame.threads.filter((thread) => thread.core === core),
      frame.neighbours.includes(core),
    ];
    const [x, y] = [
      (core % this.columns) * this.coreWidth + 0.5,
      CORES_TOP + 19.5 + Math.floor(core / this.columns) * 58,
    ];
    const box = { x, y, width: this.coreWidth - 5, height: 54 };
    const [centre, wide] = [x + box.width / 2, box.width > 58];
    const thread = threads.find(({ state }) => state !== "waiting") ?? threads[0];
    pen.box(box, { fill: isTaken ? NEIGHBOUR : SHADE, edge: RULE, round: 6 });
    if (!thread)
      return pen.text(isTaken ? (wide ? "neighbour" : "other") : "idle", [centre, y + 27], {
        colour: isTaken ? INK : FAINT,
        size: 11,
        align: "center",
      });
    if (thread.state === "throttled") pen.hatch(box);
    pen.box(
      { x: x + 4, y: y + 5, width: box.width - 8, height: 44 },
      { fill: "#fff", edge: thread.state === "running" ? INK : RULE, round: 6, dashed: thread.state === "waiting" },
    );
    pen.marker(this.story.taskOf(thread.operation), [centre, y + 21], 9, {
      operation: thread.operation,
      hollow: thread.state !== "running",
    });
    const word = {
      running: wide ? "running" : "run",
      throttled: wide ? "stalled" : "stall",
      waiting: wide ? "waiting" : "wait",
    }[thread.state];
    pen.text(threads.length > 1 ? `+${threads.length - 1}` : `${word}`, [centre, y + 40], {
      colour: thread.state === "throttled" ? ALARM : FAINT,
      size: 10,
      align: "center",
    });
  }

  /** @param {Pen} pen */
  #chart(pen) {
    const {
      cpu: { quota, refills, frames },
      replay: { from, to },
    } = this.story;
    /** @param {number} time */
    const across = (time) => (this.width * (time - from)) / (to - from);
    const rowsTop = this.height - this.cores * this.rowHeight;
    const hasNeighbours = frames.some(({ neighbours }) => neighbours.length > 0);
    const key = hasNeighbours ? "Grey: a neighbour" : quota === null ? "" : "Hatched: throttled";
    const legend = `Over time: ${quota === null ? "" : "the quota, and "}each core. ${key}`;
    pen.text(legend, [0, this.chartTop + 7], { colour: FAINT, size: 11, room: this.width });
    if (quota !== null) {
      const floor = rowsTop - 4;
      /** @type {Point[]} */
      const curve = frames.map(({ at, quota_left }) => [
        across(at),
        floor - 30 * Math.min(1, (quota_left ?? quota) / quota),
      ]);
      pen.line([[0, floor], ...curve, [this.width, floor]], { fill: QUOTA });
    }
    /** @param {number} core @returns {Box} */
    const row = (core) => ({ x: 0, y: rowsTop + core * this.rowHeight, width: this.width, height: this.rowHeight - 1 });
    for (let core = 0; core < this.cores; core++) pen.box(row(core), { fill: SHADE });
    for (const run of this.runs) {
      const box = { ...row(run.core), x: across(run.from), width: across(run.to) - across(run.from) };
      if (run.fill === null) pen.hatch(box);
      else pen.box(box, { fill: run.fill });
    }
    refills.forEach((at) =>
      pen.line(
        [
          [across(at), this.chartTop + 16],
          [across(at), this.height],
        ],
        { edge: FAINT, dashed: true },
      ),
    );
  }
}
