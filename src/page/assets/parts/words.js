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
