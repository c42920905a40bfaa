// Draws on a canvas in CSS pixels, and remembers where each operation was drawn so that a click can find it.

import { ALARM, INK, lookOf } from "../parts/looks.js";

/**
 * @typedef {[number, number]} Point
 * @typedef {{x: number, y: number, width: number, height: number}} Box
 */

/** @type {Map<string, Path2D>} */
const paths = new Map();

export class Pen {
  /** @type {{at: Point, operation: number}[]} */
  #drawn = [];
  /** @type {?number} The operation that gets a ring. */
  chosen = null;

  /** @param {HTMLCanvasElement} canvas */
  constructor(canvas) {
    this.context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  }

  /** @param {number} width @param {number} height */
  clear(width, height) {
    const { canvas } = this.context;
    const [across, down] = [width, height].map((length) => Math.round(length * devicePixelRatio));
    if (canvas.width !== across || canvas.height !== down) Object.assign(canvas, { width: across, height: down });
    this.context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    this.context.clearRect(0, 0, width, height);
    this.#drawn = [];
  }

  /**
   * Text that is wider than `room` loses its middle. Returns the width that it takes.
   * @param {string} text @param {Point} at
   * @param {{colour?: string, size?: number, bold?: boolean, align?: CanvasTextAlign, room?: number}} style
   */
  text(text, [x, y], { colour = INK, size = 12, bold = false, align = "left", room = Infinity } = {}) {
    const font = `${bold ? 600 : 400} ${size}px system-ui, sans-serif`;
    Object.assign(this.context, { font, fillStyle: colour, textAlign: align, textBaseline: "middle" });
    const width = this.context.measureText(text).width;
    const kept = Math.max(1, Math.floor(((text.length * room) / width - 2) / 2));
    this.context.fillText(width > room ? `${text.slice(0, kept)}…${text.slice(-kept)}` : text, x, y);
    return Math.min(width, room);
  }

  /** @param {Box} box @param {{fill?: string, edge?: string, round?: number, dashed?: boolean, alpha?: number}} style */
  box({ x, y, width, height }, { fill, edge, round = 0, dashed = false, alpha = 1 }) {
    this.context.beginPath();
    if (round > 0) this.context.roundRect(x, y, width, height, round);
    else this.context.rect(x, y, width, height);
    this.#paint(fill, edge, 1, dashed, alpha);
  }

  /** @param {Point[]} points @param {{fill?: string, edge?: string, width?: number, dashed?: boolean, alpha?: number}} style */
  line(points, { fill, edge, width = 1, dashed = false, alpha = 1 }) {
    this.context.beginPath();
    points.forEach(([x, y]) => this.context.lineTo(x, y));
    this.#paint(fill, edge, width, dashed, alpha);
  }

  /** @param {string|undefined} fill @param {string|undefined} edge @param {number} width @param {boolean} dashed @param {number} alpha */
  #paint(fill, edge, width, dashed, alpha) {
    const { context } = this;
    context.globalAlpha = alpha;
    if (fill) Object.assign(context, { fillStyle: fill }).fill();
    if (dashed) context.setLineDash([2, 2]);
    if (edge) Object.assign(context, { strokeStyle: edge, lineWidth: width }).stroke();
    if (dashed) context.setLineDash([]);
    context.globalAlpha = 1;
  }

  /** The look of throttling. @param {Box} box */
  hatch(box) {
    const { x, y, width, height } = box;
    this.context.save();
    this.box(box, { fill: ALARM, alpha: 0.12 });
    this.context.clip();
    this.context.beginPath();
    for (let foot = x - height - ((x + y) % 6); foot < x + width; foot += 6) {
      this.context.moveTo(foot, y + height);
      this.context.lineTo(foot + height, y);
    }
    this.#paint(undefined, ALARM, 1, false, 0.7);
    this.context.restore();
  }

  /** The look of a 429. @param {Point} at @param {number} reach */
  cross([x, y], reach) {
    for (const lean of [reach, -reach])
      this.line(
        [
          [x - reach, y - lean],
          [x + reach, y + lean],
        ],
        { edge: ALARM, width: 2 },
      );
  }

  /**
   * @param {?number} task @param {Point} at @param {number} radius
   * @param {{operation?: ?number, hollow?: boolean, alpha?: number, squeeze?: number}} more
   */
  marker(task, at, radius, { operation = null, hollow = false, alpha = 1, squeeze = 1 } = {}) {
    const { context } = this;
    const { colour, shape } = lookOf(task);
    const path = paths.get(shape) ?? new Path2D(shape);
    paths.set(shape, path);
    const scale = devicePixelRatio;
    context.setTransform(scale * radius * squeeze, 0, 0, scale * radius, scale * at[0], scale * at[1]);
    context.globalAlpha = alpha;
    if (hollow) Object.assign(context, { strokeStyle: colour, lineWidth: 1.5 / radius }).stroke(path);
    else Object.assign(context, { fillStyle: colour }).fill(path);
    context.globalAlpha = 1;
    context.setTransform(scale, 0, 0, scale, 0, 0);
    if (operation !== null) this.#drawn.push({ at, operation });
  }

  /** Comes last, so that nothing covers it. */
  ringChosen() {
    const found = this.#drawn.find(({ operation }) => operation === this.chosen);
    if (!found) return;
    this.context.beginPath();
    this.context.arc(...found.at, 11, 0, 2 * Math.PI);
    this.#paint(undefined, INK, 2, false, 1);
  }

  /** The operation that is drawn nearest to a point, within a finger's reach. @param {Point} point */
  operationAt([x, y]) {
    const near = this.#drawn.map(({ at, operation }) => ({ operation, distance: Math.hypot(at[0] - x, at[1] - y) }));
    return near.filter(({ distance }) => distance < 16).sort((a, b) => a.distance - b.distance)[0]?.operation ?? null;
  }
}

/** The point at a share of the way along a path. @param {Point[]} path @param {number} share @returns {Point} */
export function along(path, share) {
  const legs = path.slice(1).map(([x, y], index) => Math.hypot(x - path[index][0], y - path[index][1]));
  let rest = share * legs.reduce((sum, leg) => sum + leg, 0);
  for (const [index, leg] of legs.entries()) {
    const [[x, y], [nextX, nextY]] = [path[index], path[index + 1]];
    if (rest < leg) return [x + ((nextX - x) * rest) / leg, y + ((nextY - y) * rest) / leg];
    rest -= leg;
  }
  return path[path.length - 1];
}
