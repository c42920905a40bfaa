// Reads a recording of APF: what is where at each time, and how to say it. It decides only which seat to draw a request in.

/** @import {Apf, Kind, Limits, Replay, Request} from "../answers.js" */
/** @import {Moment} from "./player.js" */
import { counted, duration, instant, number, shares } from "../parts/words.js";

/**
 * @typedef {{request: Request, kind: Kind, operation: number, left: number, chairs: number[], back: number, attempt: number}} Visit
 *   A request, with when it `left` its queue, its seats, when its client is `back` from a 429, and how many came before.
 * @typedef {{name: string, visits: Visit[], tasks: number[], seats: number}} Level
 */

const MOST_LEVELS = 3;
/** The longest Retry-After that a server sends. */
const LONGEST_BACK_OFF = 32e6;

/** Whether it had seats, and its client got nothing for them. @param {Request} request */
export const isWasted = ({ seats, ending }) => seats > 0 && ending !== "served" && ending !== "unfinished";

export class ApfStory {
  /** @param {Replay} replay @param {Apf} apf @param {number[]} ranking The tasks that matter most come first. */
  constructor(replay, apf, ranking) {
    this.replay = replay;
    this.apf = apf;
    this.visits = this.#visits();
    const names = ranking.flatMap((task) => apf.kinds.filter((kind) => kind.task === task).map((kind) => kind.level));
    const all = [...new Set(names)];
    /** @type {Level[]} */
    this.levels = all.slice(0, MOST_LEVELS).map((name) => this.#level(name, ranking));
    this.levels.sort((a, b) => Math.min(...a.tasks) - Math.min(...b.tasks) || a.name.localeCompare(b.name));
    this.hiddenLevels = all.length - this.levels.length;
    this.shown = this.levels.flatMap((level) => level.visits);
    this.moments = this.#moments();
  }

  #visits() {
    const { operations } = this.replay;
    /** @type {Map<number, Visit>} */
    const latest = new Map();
    return this.apf.requests.map((request) => {
      const { arrived, dispatched, ended, refused } = request;
      const [kind, left] = [this.apf.kinds[request.kind], dispatched ?? ended];
      // A request that has outlived its operation, or that a branch of one sent, stands for itself.
      const own = () => ({ "APF queue": left - arrived, "in the server": ended - left });
      const operation =
        request.operation ??
        operations.push({ task: kind.task, arrived, ended, succeeded: request.ending === "served", causes: own() }) - 1;
      const before = latest.get(operation);
      if (before) before.back = Math.min(before.back, arrived);
      const back = refused ? Math.min(operations[operation].ended, ended + LONGEST_BACK_OFF) : ended;
      /** @type {Visit} */
      const visit = {
        request,
        kind,
        operation,
        left,
        chairs: [],
        back,
        attempt: before?.request.refused ? before.attempt + 1 : 0,
      };
      latest.set(operation, visit);
      return visit;
    });
  }

  /** @param {string} name @param {number[]} ranking @returns {Level} */
  #level(name, ranking) {
    const visits = this.visits.filter((visit) => visit.kind.level === name);
    const limits = this.apf.adjustments.map(({ levels }) =>
      Math.max(levels?.[name]?.limit ?? 0, levels?.[name]?.nominal ?? 0),
    );
    /** @type {number[]} */
    const freeAt = [];
    for (const { request, left, chairs } of visits
      .filter((visit) => visit.request.seats > 0)
      .sort((a, b) => a.left - b.left)) {
      // A wide request sits in one block if it can.
      let start = 0;
      for (let chair = 0; request.seats > 1 && chair < start + request.seats; chair++) {
        if (freeAt[chair] > left) chair = (start += request.seats) - 1;
      }
      if (start + request.seats > (this.limitsAt(name, left)?.limit ?? 0)) start = 0;
      for (let chair = start; chairs.length < request.seats; chair++) {
        if (freeAt[chair] > left) continue;
        freeAt[chair] = request.freed;
        chairs.push(chair);
      }
    }
    const senders = new Set(visits.map((visit) => visit.kind.task));
    return {
      name,
      visits,
      tasks: ranking.filter((task) => senders.has(task)),
      seats: Math.max(1, freeAt.length, ...limits),
    };
  }

  /** Null while the apiserver is down, or the level does not exist. @param {string} name @param {number} now @returns {?Limits} */
  limitsAt(name, now) {
    return this.apf.adjustments.findLast(({ at }) => at <= now)?.levels?.[name] ?? null;
  }

  /** @returns {Moment[]} */
  #moments() {
    const { from, to } = this.replay;
    /** @param {string} label @param {(visit: Visit) => ?number} when @returns {Moment[]} */
    const first = (label, when) => {
      const at = this.shown.reduce((earliest, visit) => Math.min(earliest, when(visit) ?? Infinity), Infinity);
      const visit = this.shown.find((it) => when(it) === at);
      return visit && at >= from && at <= to ? [{ at, label, text: this.#tell(visit, at) }] : [];
    };
    const adjustments = this.apf.adjustments.slice(1).flatMap(({ at, levels }, index) => {
      const before = this.apf.adjustments[index].levels;
      if (!levels || !before)
        return [
          { at, label: levels ? "Restart" : "Down", text: `The apiserver ${levels ? "starts again" : "has stopped"}.` },
        ];
      const moved = this.levels.map((it) => it.name).filter((name) => levels[name]?.limit !== before[name]?.limit);
      const texts = moved.map(
        (name) =>
          `the limit of \`${name}\` goes from ${number(before[name]?.limit ?? 0)} to ${counted(levels[name]?.limit ?? 0, "seat")}`,
      );
      return moved.length
        ? [{ at, label: "Limit moves", text: `The server shares out its seats afresh: ${texts.join(", and ")}.` }]
        : [];
    });
    const events = [
      ...first("First wait", ({ request, left }) =>
        request.queue !== null && left > request.arrived ? request.arrived : null,
      ),
      ...first("First 429", ({ request }) => (request.refused ? request.ended : null)),
      ...first("First waste", ({ request }) => (isWasted(request) ? request.ended : null)),
      ...first("First retry", ({ request, attempt }) => (attempt > 0 ? request.arrived : null)),
    ];
    return [...events, ...adjustments].sort((a, b) => a.at - b.at);
  }

  /** Every time at which something is seen to happen. */
  steps() {
    return [
      ...this.shown.flatMap(({ request, left }) => [request.arrived, left, request.ended]),
      ...this.moments.map(({ at }) => at),
    ];
  }

  /** What happens at exactly this time. @param {number} now */
  eventAt(now) {
    const visit =
      this.shown.findLast(({ request, left }) => left === now || request.arrived === now) ??
      this.shown.find(({ request }) => request.ended === now);
    return visit ? this.#tell(visit, now) : null;
  }

  /** @param {Visit} visit @param {number} now */
  #tell({ request, kind, left, attempt }, now) {
    const who = `\`${this.replay.tasks[kind.task]}\``;
    const seats = counted(request.seats, "seat");
    const waits = request.queue !== null && left > request.arrived;
    if (now === request.arrived) {
      const sent =
        attempt > 0 ? `${who} has slept off its 429, and sends its request again.` : `${who} sends a request.`;
      const sorted = `${sent} FlowSchema \`${kind.schema}\` sends it to \`${kind.level}\``;
      if (waits) return `${sorted}, which has no room, so it waits in queue ${request.queue}.`;
      return request.seats > 0 ? `${sorted}, where it takes ${seats} at once.` : `${sorted}, which has no room for it.`;
    }
    if (now === request.dispatched)
      return `Seats have come free. After ${duration(left - request.arrived)} in queue ${request.queue}, a request of ${who} takes ${seats}.`;
    if (request.refused) return `A request of ${who} is answered 429 (${request.ending}).`;
    const waste = isWasted(request) ? ` Its ${duration(now - left)} in ${seats} were for nothing.` : "";
    return `A request of ${who} ends after ${duration(now - request.arrived)}: ${request.ending}.${waste}`;
  }

  /** The operations that a reader can pick. */
  cast() {
    return [...new Set(this.shown.map((visit) => visit.operation))];
  }

  /** The middle of an operation's longest wait. @param {number} operation */
  worstTime(operation) {
    const { from, to } = this.replay;
    const stays = this.visits
      .filter((visit) => visit.operation === operation)
      .flatMap(({ request, left, back }) => [
        [request.arrived, left],
        [left, request.ended],
        [request.ended, back],
      ]);
    const [start, end] = stays
      .map(([a, b]) => [Math.max(a, from), Math.min(b, to)])
      .sort((a, b) => b[1] - b[0] - (a[1] - a[0]))[0];
    return (start + end) / 2;
  }

  /** Its requests, and who had the seats while they waited. @param {number} operation */
  explain(operation) {
    const own = this.visits.filter((visit) => visit.operation === operation);
    const lines = own.map(({ request, kind, left }) => {
      const hand = kind.hand.length ? ` (its hand: ${kind.hand.join(", ")})` : "";
      const waited =
        request.queue !== null && left > request.arrived
          ? `waited ${duration(left - request.arrived)} in queue ${request.queue}${hand}, `
          : "";
      const ran =
        request.seats > 0 ? `held ${counted(request.seats, "seat")} for ${duration(request.freed - left)}, ` : "";
      const ending = request.refused ? `answered 429 (${request.ending})` : request.ending;
      return `At ${instant(request.arrived)}, \`${kind.call}\` went to \`${kind.level}\`: ${waited}${ran}${ending}.`;
    });
    /** @type {Map<string, number>} */
    const held = new Map();
    for (const waiter of own.filter(({ request, left }) => request.refused || left > request.arrived)) {
      const [start, end] = [
        Math.max(waiter.request.arrived, this.replay.from),
        Math.min(waiter.left + 1, this.replay.to),
      ];
      for (const { request, kind, left } of this.visits.filter(
        (visit) => visit.kind.level === waiter.kind.level && visit !== waiter,
      )) {
        const name = this.replay.tasks[kind.task];
        held.set(
          name,
          (held.get(name) ?? 0) + request.seats * Math.max(0, Math.min(end, request.freed) - Math.max(start, left)),
        );
      }
    }
    const holders = shares(held);
    return holders ? [...lines, `While it waited, the seats were held by ${holders}.`] : lines;
  }
}
