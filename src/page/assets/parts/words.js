// Numbers as the reports write them.

/** @param {number} value */
export const number = (value) => value.toLocaleString("en-US", { maximumSignificantDigits: value < 1000 ? 3 : 15 });

/** @param {number} micros */
export function duration(micros) {
  if (micros >= 999_500) return `${number(micros / 1e6)}s`;
  return micros >= 999.5 ? `${number(micros / 1e3)}ms` : `${Math.round(micros)}µs`;
}

/** A time of the run, to the millisecond. @param {number} micros */
export const instant = (micros) => `${(micros / 1e6).toFixed(3)} s`;

/** @param {number} count @param {string} noun */
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** The largest few of some amounts, as "`a` 90%, `b` 10%". @param {Map<string, number>} amounts */
export function shares(amounts) {
  const total = [...amounts.values()].reduce((sum, amount) => sum + amount, 0);
  const largest = [...amounts].sort((a, b) => b[1] - a[1]).filter(([, amount]) => amount >= total / 200 && amount > 0);
  return largest
    .slice(0, 4)
    .map(([name, amount]) => `\`${name}\` ${Math.round((100 * amount) / total)}%`)
    .join(", ");
}

/** Long names without the words that all of them start and end with, so that what tells them apart has room. @param {string[]} names */
export function distinctive(names) {
  if (names.length < 2 || names.every((name) => name.length <= 24)) return names;
  const split = names.map((name) => name.split(/(?=[-.])/));
  /** @param {(words: string[], index: number) => string|undefined} at */
  const shared = (at) => split[0].findIndex((_, index) => split.some((it) => at(it, index) !== at(split[0], index)));
  const start = Math.max(0, shared((words, index) => words[index]) - 1);
  const end = Math.max(
    0,
    shared((words, index) => words.at(-1 - index)),
  );
  return split.map((words) => {
    const own = words.slice(start, Math.max(start + 1, words.length - end)).join("");
    return (start ? `…${own.slice(1)}` : own) + (end ? "…" : "");
  });
}
