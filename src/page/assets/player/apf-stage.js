// Draws APF. Each priority level is a band, which requests cross from their clients, through the queues, to the seats.

/** @import {Limits} from "../answers.js" */
/** @import {ApfStory, Level, Visit} from "./apf-story.js" */
/** @import {Box, Pen, Point} from "./pen.js" */
import { ALARM, FAINT, INK, RULE, SHADE, lookOf } from "../parts/looks.js";
import { counted, distinctive, number } from "../parts/words.js";
import { isWasted } from "./apf-story.js";
import { along } from "./pen.js";

const HEAD = 22;
const BAND_HEAD = 44;
const CLIENT_HEIGHT = 48;
const MOST_CLIENTS = 5;
const MOST_LANES = 16;
const MOST_CELLS = 640;
/** More requests than this in flight at once would hide the rest, so only some are drawn on their way. */
const MOST_FLYING = 60;
const TRACK = 62;
const SAMPLES = 240;
const TAKEN = "#9db4c8";

export class ApfStage {
  /** @param {ApfStory} story @param {number} width */
  constructor(story, width) {
    this.story = story;
    this.width = width;
    let top = HEAD;
    this.bands = story.levels.map((level) => {
      const band = new Band(story, level, width, top);
      top += band.height + 8;
      return band;
    });
    const notes = [
      story.hiddenLevels > 0 ? `Not shown: ${counted(story.hiddenLevels, "calmer level")}.` : "",
      story.apf.instances > 1 ? `The first of ${story.apf.instances} apiservers.` : "",
      story.levels.length === 0 ? "No request reaches APF in this stretch." : "",
    ];
    this.note = notes.filter(Boolean).join(" ");
    this.chartTop = top + (this.note ? 18 : 0);
    this.height = this.chartTop + TRACK * this.bands.length;
  }

  /** @param {Pen} pen @param {number} now @param {number} flight How long a request is drawn on its way. */
  draw(pen, now, flight) {
    const [first] = this.bands;
    if (first) {
      pen.text(first.gate > 160 ? "Clients → FlowSchema" : "Clients", [0, 9], { colour: FAINT });
      pen.text("Queues", [first.gate + 8, 9], { colour: FAINT });
      pen.text("Seats", [first.seatsLeft, 9], { colour: FAINT });
    }
    pen.text(this.note, [0, this.chartTop - 14], { colour: FAINT, room: this.width });
    this.bands.forEach((band, index) => {
      band.draw(pen, now, flight);
      band.chart(pen, { x: 0, y: this.chartTop + TRACK * index, width: this.width, height: TRACK - 4 });
    });
  }
}

class Band {
  /** @param {ApfStory} story @param {Level} level @param {number} width @param {number} top */
  constructor(story, level, width, top) {
    this.story = story;
    this.level = level;
    this.top = top;
    this.width = width;
    this.gate = Math.round(Math.min(190, width * 0.35));
    this.seatsLeft = Math.round(this.gate + (width - this.gate) * 0.53);
    this.clients = level.tasks
      .slice(0, level.tasks.length > MOST_CLIENTS ? MOST_CLIENTS - 1 : MOST_CLIENTS)
      .sort((a, b) => a - b);
    this.names = distinctive(this.clients.map((task) => story.replay.tasks[task]));
    this.rows = this.clients.length + Number(this.clients.length < level.tasks.length);
    this.kinds = story.apf.kinds.filter((kind) => kind.level === level.name);
    this.queues = Math.max(0, ...story.apf.adjustments.map(({ levels }) => levels?.[level.name]?.queues ?? 0));

    const longest = longestQueues(level.visits);
    const dealt = [
      ...new Set(
        level.tasks.flatMap((task) => this.kinds.filter((kind) => kind.task === task).flatMap((kind) => kind.hand)),
      ),
    ];
    const lanes =
      this.queues <= MOST_LANES
        ? [...Array(this.queues).keys()]
        : dealt.sort((a, b) => (longest.get(b) ?? 0) - (longest.get(a) ?? 0));
    this.lanes = lanes.slice(0, MOST_LANES).sort((a, b) => a - b);
    this.owners = this.lanes.map((queue) =>
      this.clients.filter((task) => this.kinds.some((kind) => kind.task === task && kind.hand.includes(queue))),
    );
    this.laneHeight = Math.max(
      12,
      Math.min(24, Math.floor(Math.max(140, this.rows * CLIENT_HEIGHT - BAND_HEAD - 10) / this.lanes.length)),
    );
    this.radius = Math.min(6, this.laneHeight / 2 - 2);
    this.busiest = commonest(
      level.visits.filter(({ request, left }) => left > request.arrived).map(({ kind }) => kind.task),
    );
    this.head = this.seatsLeft - 14;
    this.tail = this.gate + 30 + 9 * Math.min(3, Math.max(0, ...this.owners.map((tasks) => tasks.length)));
    this.pitch = Math.min(this.laneHeight - 2, (this.head - this.tail - 6) / Math.max(1, ...longest.values()));

    this.perCell = Math.ceil(level.seats / MOST_CELLS);
    this.cells = Math.ceil(level.seats / this.perCell);
    const room = width - this.seatsLeft - 8;
    const tall = Math.max(130, this.rows * CLIENT_HEIGHT - BAND_HEAD, this.lanes.length * this.laneHeight);
    this.cell = 30;
    while (this.cell > 6 && Math.ceil(this.cells / Math.floor(room / this.cell)) * this.cell > tall) this.cell--;
    this.columns = Math.max(1, Math.floor(room / this.cell));
    const inner = Math.max(this.lanes.length * this.laneHeight, Math.ceil(this.cells / this.columns) * this.cell, 30);
    this.lends = story.apf.adjustments.some(
      ({ levels }) => levels?.[level.name] && levels[level.name].limit !== levels[level.name].nominal,
    );
    this.hasFoot = this.lends || this.perCell > 1 || this.lanes.length < this.queues;
    this.height = Math.max(BAND_HEAD + inner + (this.hasFoot ? 26 : 10), this.rows * CLIENT_HEIGHT + 6);
    this.history = history(story, level);
  }

  /** @param {number} task */
  #rowOf(task) {
    const row = this.clients.indexOf(task);
    return row < 0 ? this.clients.length : row;
  }

  /** @param {number} row */
  #rowTop(row) {
    return this.top + (this.height - this.rows * CLIENT_HEIGHT) / 2 + row * CLIENT_HEIGHT;
  }

  /** @param {?number} queue */
  #laneMiddle(queue) {
    const lane = this.lanes.indexOf(queue ?? -1);
    return this.top + BAND_HEAD + (lane < 0 ? 14 : (lane + 0.5) * this.laneHeight);
  }

  /** @param {number} chair @returns {Box} */
  #seat(chair) {
    const index = Math.floor(chair / this.perCell);
    const [x, y] = [
      this.seatsLeft + (index % this.columns) * this.cell,
      this.top + BAND_HEAD + Math.floor(index / this.columns) * this.cell,
    ];
    const side = this.cell - (this.cell > 12 ? 3 : 1);
    return { x: x + 0.5, y: y + 0.5, width: side, height: side };
  }

  /** @param {Pen} pen @param {number} now @param {number} flight */
  draw(pen, now, flight) {
    const limits = this.story.limitsAt(this.level.name, now);
    const near = this.level.visits.filter(
      ({ request, back }) => request.arrived - flight <= now && now < Math.max(request.freed + flight, back),
    );
    const waiting = near.filter(({ request, left }) => request.queue !== null && request.arrived <= now && now < left);
    const seated = near.filter(({ request, left }) => left <= now && now < request.freed);
    const inUse = seated.reduce((sum, { request }) => sum + request.seats, 0);
    const frame = { x: this.gate + 0.5, y: this.top + 0.5, width: this.width - this.gate - 1, height: this.height - 1 };
    pen.box(frame, { fill: SHADE, edge: RULE, round: 8 });
    pen.text(this.level.name, [this.gate + 8, this.top + 14], { bold: true, size: 13, room: frame.width - 16 });
    const seats = !limits
      ? "server down"
      : limits.limit === null
        ? `${number(inUse)}, no limit`
        : `${number(inUse)} of ${number(limits.limit)}${this.width - this.seatsLeft > 130 ? " taken" : ""}`;
    pen.text(seats, [this.seatsLeft, this.top + 32], { colour: limits ? INK : ALARM });
    pen.text(this.queues > 0 ? `${number(waiting.length)} waiting` : "no queues", [this.gate + 8, this.top + 32]);
    this.#drawClients(
      pen,
      near.filter(({ request, back }) => request.refused && request.ended <= now && now < back),
    );
    this.#drawLanes(pen, limits);
    this.#drawSeats(pen, limits, seated);
    this.#drawWaiting(pen, waiting, now, flight);
    this.#drawFlying(pen, near, waiting, now, flight);
    for (const { chairs } of near.filter(
      ({ request }) => isWasted(request) && request.ended <= now && now <= request.ended + flight / 2,
    )) {
      pen.cross(middle(this.#seat(chairs[0])), this.cell / 2.5);
    }
  }

  /** @param {Pen} pen @param {Visit[]} sleeping */
  #drawClients(pen, sleeping) {
    const room = this.gate - 22;
    for (let row = 0; row < this.rows; row++) {
      const [task, y] = [this.clients[row] ?? null, this.#rowTop(row)];
      const name = task === null ? `${this.level.tasks.length - row} others` : this.names[row];
      const schemas = new Set(this.kinds.filter((kind) => kind.task === task).map((kind) => kind.schema));
      pen.marker(task, [6, y + 9], 5.5);
      pen.text(name, [16, y + 9], { bold: true, room });
      pen.text(task === null ? "" : `→ ${[...schemas].join(", ")}`, [0, y + 24], {
        colour: FAINT,
        size: 11,
        room: room + 18,
      });
      const own = sleeping.filter((visit) => this.#rowOf(visit.kind.task) === row);
      if (own.length === 0) continue;
      pen.text(`${number(own.length)} to retry`, [0, y + 39], { colour: ALARM, size: 11, bold: true });
      const shown = own
        .sort((a, b) => Number(b.operation === pen.chosen) - Number(a.operation === pen.chosen))
        .slice(0, (this.gate - 88) / 10);
      shown.forEach(({ kind, operation }, place) =>
        pen.marker(kind.task, [88 + 10 * place, y + 39], 3.5, { operation, hollow: true }),
      );
    }
  }

  /** A lane shows its number, who was dealt it, and its length if that is short. @param {Pen} pen @param {?Limits} limits */
  #drawLanes(pen, limits) {
    const length = Math.min(this.head - this.tail, this.pitch * (limits?.queue_length ?? Infinity) + 6);
    this.lanes.forEach((queue, lane) => {
      const [y, height] = [this.#laneMiddle(queue), this.laneHeight - 3];
      pen.box(
        { x: this.head - length, y: y - height / 2, width: length, height },
        { fill: "#fff", edge: RULE, round: 3 },
      );
      pen.text(String(queue), [this.gate + 24, y], { colour: FAINT, size: 10, align: "right" });
      this.owners[lane]
        .slice(0, 3)
        .forEach((task, place) => pen.marker(task, [this.gate + 31 + 9 * place, y], 3, { hollow: true }));
    });
    if (this.lanes.length < this.queues) {
      pen.text(`${this.lanes.length} of ${this.queues} queues`, [this.gate + 8, this.top + this.height - 12], {
        colour: FAINT,
        size: 11,
      });
    }
  }

  /** A seat that is lent out is grey, and a borrowed one has a dark edge. @param {Pen} pen @param {?Limits} limits @param {Visit[]} seated */
  #drawSeats(pen, limits, seated) {
    const [limit, nominal] = [limits ? (limits.limit ?? 0) : 0, limits?.nominal ?? 0];
    const round = this.cell > 12 ? 4 : 0;
    for (let chair = 0; chair < Math.max(limit, nominal); chair += this.perCell) {
      const usable = { fill: "#fff", edge: chair < nominal ? RULE : "#8c959f" };
      pen.box(this.#seat(chair), { ...(chair < limit ? usable : { fill: "#e2e6eb" }), round });
    }
    for (const { kind, chairs, operation } of seated) {
      const { colour } = lookOf(kind.task);
      for (const [index, chair] of chairs.filter((chair) => chair % this.perCell === 0).entries()) {
        const seat = this.#seat(chair);
        pen.box(seat, { fill: colour, alpha: 0.3, round });
        // A wide request has a tail through its further seats.
        const tail = { x: seat.x - 0.5, y: seat.y + seat.height * 0.38, width: this.cell, height: seat.height / 4 };
        if (index > 0) pen.box(tail, { fill: colour });
        else pen.marker(kind.task, middle(seat), seat.width * (chairs.length > 1 ? 0.5 : 0.38), { operation });
      }
    }
    const notes = [
      this.perCell > 1 ? `□ = ${this.perCell} seats` : "",
      limits?.limit === null || limit === nominal
        ? ""
        : limit < nominal
          ? `${number(nominal - limit)} lent out`
          : `${number(limit - nominal)} borrowed`,
    ];
    pen.text(notes.filter(Boolean).join(", "), [this.seatsLeft, this.top + this.height - 12], {
      colour: FAINT,
      size: 11,
    });
  }

  /** @param {?number} queue @param {number} ahead @returns {Point} */
  #place(queue, ahead) {
    return [this.head - 3 - this.pitch * ahead - Math.max(this.radius, this.pitch / 2), this.#laneMiddle(queue)];
  }

  /** In a crowd, the busiest client's requests are thin bars, so that the others show. @param {Pen} pen @param {Visit[]} waiting @param {number} now @param {number} flight */
  #drawWaiting(pen, waiting, now, flight) {
    /** @type {Map<?number, number>} */
    const lengths = new Map();
    const placed = waiting
      .filter(({ request }) => this.lanes.includes(request.queue ?? -1))
      .map((visit) => {
        const {
          request: { queue, arrived },
          left,
          chairs,
        } = visit;
        const ahead = lengths.get(queue) ?? 0;
        lengths.set(queue, ahead + 1);
        const share = chairs.length ? 1 - (left - now) / Math.min(flight / 2, left - arrived) : 0;
        const place = this.#place(queue, ahead);
        const isBar = this.pitch < 1.6 * this.radius && visit.kind.task === this.busiest && share <= 0;
        return { ...visit, isBar, at: share > 0 ? along([place, middle(this.#seat(chairs[0]))], share) : place };
      });
    for (const { kind, operation, at, isBar } of placed.sort((a, b) => Number(b.isBar) - Number(a.isBar))) {
      pen.marker(kind.task, at, this.radius, {
        operation,
        squeeze: isBar ? Math.max(0.6, this.pitch * 0.7) / (2 * this.radius) : 1,
      });
    }
  }

  /**
   * A request sets out early enough to arrive at its recorded time, so the counts are always those of the run.
   * @param {Pen} pen @param {Visit[]} near @param {Visit[]} waiting @param {number} now @param {number} flight
   */
  #drawFlying(pen, near, waiting, now, flight) {
    const { radius } = this;
    /** @param {number} queue */
    const end = (queue) => this.#place(queue, waiting.filter(({ request }) => request.queue === queue).length);
    const flying = near.filter(
      ({ request }) =>
        now < request.arrived || (request.refused && request.ended <= now && now < request.ended + flight),
    );
    const thinning = 2 ** Math.ceil(Math.log2(Math.max(1, flying.length / MOST_FLYING)));
    for (const { request, kind, operation, left, chairs } of flying.filter(
      (visit) => visit.operation % thinning === 0,
    )) {
      const y = this.#laneMiddle(request.queue ?? kind.hand[0] ?? null);
      /** @type {Point[]} */
      const [home, gate] = [
        [this.gate - 42, this.#rowTop(this.#rowOf(kind.task)) + 9],
        [this.gate + (request.queue === null && !chairs.length ? 0 : 20), y],
      ];
      if (now >= request.arrived) {
        const at = along([gate, [home[0] - 10, home[1] + 30]], (now - request.ended) / flight);
        pen.marker(kind.task, at, radius, { operation, hollow: true });
        pen.cross(at, radius);
        continue;
      }
      /** @type {Point[]} */
      const rest =
        left === request.arrived && chairs.length
          ? [[this.head, y], middle(this.#seat(chairs[0]))]
          : request.queue === null
            ? []
            : [end(request.queue)];
      pen.marker(kind.task, along([home, gate, ...rest], 1 - (request.arrived - now) / flight), radius * 0.8, {
        operation,
        alpha: 0.55,
      });
    }
  }

  /** The whole stretch: seats under their limit, and above them the waiting requests and the 429s. @param {Pen} pen @param {Box} box */
  chart(pen, { x, y, width, height }) {
    const { seats, wasted, waiting, limits, refusals } = this.history;
    const [floor, shelf] = [y + height, y + height / 2 + 6];
    const most = Math.max(...waiting);
    /** @param {number[]} values @param {number} base @param {number} unit @returns {Point[]} */
    const curve = (values, base, unit) =>
      values.map((value, index) => [x + (width * index) / (SAMPLES - 1), base - value * unit]);
    const perSeat = (floor - shelf - 2) / this.level.seats;
    pen.line([[x, floor], ...curve(seats, floor, perSeat), [x + width, floor]], { fill: TAKEN });
    pen.line([[x, floor], ...curve(wasted, floor, perSeat), [x + width, floor]], { fill: ALARM });
    pen.line(curve(limits, floor, perSeat), { edge: INK });
    pen.line([[x, shelf], ...curve(waiting, shelf, (shelf - y - 16) / Math.max(most, 4)), [x + width, shelf]], {
      fill: FAINT,
    });
    refusals.forEach(
      (count, index) => count > 0 && index % 2 === 0 && pen.cross([x + (width * index) / (SAMPLES - 1), y + 18], 2),
    );
    this.#key(pen, [x, y + 7], width);
  }

  /** What the chart's colours mean, as far as there is room. @param {Pen} pen @param {Point} at @param {number} width */
  #key(pen, [x, y], width) {
    const { wasted, waiting, refusals } = this.history;
    const [style, most] = [{ colour: FAINT, size: 11 }, Math.max(...waiting)];
    const entries = [
      { text: "seats taken", fill: TAKEN, isShown: true },
      { text: `waiting, up to ${number(most)}`, fill: FAINT, isShown: most > 0 },
      { text: "429", fill: null, isShown: refusals.some(Boolean) },
      { text: "wasted", fill: ALARM, isShown: wasted.some(Boolean) },
    ];
    const name = this.story.levels.length > 1 ? `${this.level.name}:` : width > 500 ? "Over time:" : "";
    let left = name ? x + pen.text(name, [x, y], { ...style, room: width / 3 }) + 8 : x;
    for (const { text, fill } of entries.filter(({ isShown }) => isShown)) {
      if (left > x + width - 40) break;
      if (fill) pen.box({ x: left, y: y - 4, width: 8, height: 8 }, { fill });
      else pen.cross([left + 4, y], 3);
      left += 20 + pen.text(text, [left + 11, y], { ...style, room: x + width - left - 11 });
    }
  }
}

/** @param {Box} box @returns {Point} */
const middle = ({ x, y, width, height }) => [x + width / 2, y + height / 2];

/** @param {number[]} values */
function commonest(values) {
  /** @type {Map<number, number>} */
  const counts = new Map();
  values.forEach((value) => counts.set(value, (counts.get(value) ?? 0) + 1));
  return [...counts].sort((a, b) => b[1] - a[1])[0]?.[0];
}

/** The most requests that ever wait in each queue. @param {Visit[]} visits In order of arrival. */
function longestQueues(visits) {
  /** @type {Map<number, number[]>} */
  const lines = new Map();
  /** @type {Map<number, number>} */
  const longest = new Map();
  for (const {
    request: { queue, arrived },
    left,
  } of visits) {
    if (queue === null || left === arrived) continue;
    const line = [...(lines.get(queue) ?? []).filter((leaves) => leaves > arrived), left];
    lines.set(queue, line);
    longest.set(queue, Math.max(longest.get(queue) ?? 0, line.length));
  }
  return longest;
}

/** @param {ApfStory} story @param {Level} level */
function history(story, { name, visits }) {
  const { from, to } = story.replay;
  const step = (to - from) / (SAMPLES - 1);
  const [seats, wasted, waiting, refusals] = [0, 1, 2, 3].map(() => Array(SAMPLES).fill(0));
  /** @param {number[]} samples @param {number} start @param {number} end @param {number} amount */
  const add = (samples, start, end, amount) => {
    for (
      let index = Math.max(0, Math.ceil((start - from) / step));
      index < SAMPLES && from + index * step < end;
      index++
    )
      samples[index] += amount;
  };
  for (const { request, left } of visits) {
    add(seats, left, request.freed, request.seats);
    if (isWasted(request)) add(wasted, left, request.freed, request.seats);
    add(waiting, request.arrived, left, Number(request.queue !== null));
    add(refusals, request.ended - step, request.ended + step, Number(request.refused));
  }
  return {
    seats,
    wasted,
    waiting,
    refusals,
    limits: seats.map((_, index) => story.limitsAt(name, from + index * step)?.limit ?? 0),
  };
}
