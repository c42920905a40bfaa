// Each task has one look everywhere: a colour that colour-blind readers can tell apart, and a shape for those who cannot.

export const INK = "#1f2328";
export const FAINT = "#59636e";
export const RULE = "#c4ccd4";
export const SHADE = "#f3f5f8";
/** Only for a 429 and for throttling, which are also crossed or hatched. */
export const ALARM = "#c44e00";

const COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#443388", "#56b4e9"];
/** Within one unit of the origin. */
const SHAPES = [
  "M-.9 0a.9 .9 0 1 0 1.8 0a.9 .9 0 1 0-1.8 0",
  "M-.8-.8h1.6v1.6h-1.6z",
  "M0-1L1 .85H-1z",
  "M0-1L1 0 0 1-1 0z",
  "M0 1L1-.85H-1z",
];

/** Work that belongs to no task is grey. @param {?number} task */
export const lookOf = (task) =>
  task === null
    ? { colour: "#8c959f", shape: SHAPES[0] }
    : { colour: COLOURS[task % COLOURS.length], shape: SHAPES[task % SHAPES.length] };

/** A task's look, to stand before its name. @param {number} task */
export function badge(task) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("viewBox", "-1 -1 2 2");
  svg.setAttribute("class", "badge");
  svg.setAttribute("aria-hidden", "true");
  path.setAttribute("d", lookOf(task).shape);
  path.setAttribute("fill", lookOf(task).colour);
  svg.append(path);
  return svg;
}
