// Reads a recording of one container's threads: what they do at each time, and how to say it.

/** @import {Cpu, Frame, Replay} from "../answers.js" */
/** @import {Moment} from "./player.js" */
import { counted, duration, shares } from "../parts/words.js";

/** @param {Frame} frame @param {string} state */
export const countOf = (frame, state) => frame.threads.filter((thread) => thread.state === state).length;

/** @param {Frame} frame */
export const isStalled = (frame) => frame.threads.length > 0 && countOf(frame, "throttled") === frame.threads.length;

export class CpuStory {
  /** @param {Replay} replay @param {Cpu} cpu */
  constructor(replay, cpu) {
    this.replay = replay;
    this.cpu = cpu;
    this.moments = this.#moments();
  }

  /** @param {number} now @returns {Frame} */
  frameAt(now) {
    const { frames } = this.cpu;
    return (
      frames.findLast(({ at }) => at <= now) ??
      frames[0] ?? { at: now, quota_left: null, threads: [], neighbours: [], runnable: 0, in_line: [] }
    );
  }

  /** @param {?number} operation */
  taskOf(operation) {
    return operation === null ? null : this.replay.operations[operation].task;
  }

  /** @returns {Moment[]} */
  #moments() {
    const { frames, refills, period, quota } = this.cpu;
    const burst =
      frames.find((frame, index) => frame.runnable > 0 && frames[index - 1]?.runnable === 0) ??
      frames.find((frame) => countOf(frame, "running") > 1);
    const crowded = frames.find((frame) => countOf(frame, "waiting") > 0);
    const stalls = refills.flatMap((refill) => {
      const spent = frames.find((frame) => frame.at >= refill - period && frame.at < refill && isStalled(frame));
      if (!spent) return [];
      const text = `The quota is spent after ${duration(spent.at - refill + period)} of this period. Every thread stands still for ${duration(refill - spent.at)}.`;
      return [
        { at: spent.at, label: "Quota spent", text },
        {
          at: refill,
          label: "Refill",
          text: `A new period brings ${duration(quota ?? 0)} of quota, and the threads run again.`,
        },
      ];
    });
    const firsts = [
      ...(burst ? [{ at: burst.at, label: "Busy", text: `The threads get busy. ${this.#tell(burst)}` }] : []),
      ...(crowded
        ? [
            {
              at: crowded.at,
              label: "No free core",
              text: "A thread is ready to run, but its core is taken. That is no throttling, and no counter of throttling shows it.",
            },
          ]
        : []),
    ];
    return [...firsts, ...stalls].sort((a, b) => a.at - b.at);
  }

  /** The frames that differ from the one before. */
  steps() {
    const { frames } = this.cpu;
    const looks = frames.map(({ threads, neighbours, runnable }) => JSON.stringify([threads, neighbours, runnable]));
    return [...frames.filter((_, index) => looks[index] !== looks[index - 1]), ...this.moments].map(({ at }) => at);
  }

  /** @param {number} now */
  eventAt(now) {
    return this.#tell(this.frameAt(now));
  }

  /** @param {Frame} frame */
  #tell(frame) {
    const [running, throttled, waiting] = ["running", "throttled", "waiting"].map((state) => countOf(frame, state));
    const parts = [throttled ? `${throttled} throttled` : "", waiting ? `${waiting} without a core` : ""].filter(
      Boolean,
    );
    return `Threads: ${[`${running} running`, ...parts].join(", ")}. In line for a thread: ${counted(frame.runnable, "goroutine")}.`;
  }

  /** The operations that a reader can pick. */
  cast() {
    return [...this.replay.operations.keys()];
  }

  /** The middle one of the frames that show an operation. @param {number} operation */
  worstTime(operation) {
    const showing = this.cpu.frames.filter(
      ({ threads, in_line }) => in_line.includes(operation) || threads.some((it) => it.operation === operation),
    );
    return showing[Math.floor(showing.length / 2)]?.at ?? this.replay.from;
  }

  /** Who had the cores, or if it was throttled, who spent the quota. @param {number} operation */
  explain(operation) {
    const { arrived, ended, causes } = this.replay.operations[operation];
    const wasThrottled = causes["CFS throttling"] > 0;
    const since = wasThrottled
      ? (this.cpu.refills.findLast((refill) => refill <= arrived) ?? this.replay.from)
      : arrived;
    /** @type {Map<string, number>} */
    const used = new Map();
    for (const { threads, neighbours } of this.cpu.frames.filter(({ at }) => at >= since && at <= ended)) {
      if (!wasThrottled) used.set("other containers", (used.get("other containers") ?? 0) + neighbours.length);
      for (const thread of threads.filter(({ state }) => state === "running")) {
        const name =
          this.replay.tasks[this.taskOf(thread.operation) ?? -1] ??
          (thread.has_goroutine ? "other goroutines" : "Go runtime");
        used.set(name, (used.get(name) ?? 0) + 1);
      }
    }
    const users = shares(used);
    return users ? [`${wasThrottled ? "The quota of its periods" : "Meanwhile the cores"} went to ${users}.`] : [];
  }
}
