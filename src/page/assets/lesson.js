// Brings a lesson's figures to life, and remembers on this device which goals were reached.

/** @import {Standing} from "./answers.js" */
import { create } from "./parts/dom.js";
import { Figure } from "./parts/figure.js";
import { badge } from "./parts/looks.js";

/** @param {string} path */
const keyOf = (path) => `throttlesim goal ${path.split("/").pop()}`;

/** A browser may refuse storage, and the course works without it. @template T @param {(storage: Storage) => T} use */
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

/** A task's name in the prose wears its look in the figure. @param {Standing} standing */
function dressNames({ clients }) {
  for (const code of document.querySelectorAll(".lesson > :is(p, ul, ol) code:not(:has(svg))")) {
    const meant = clients.filter(({ name }) => name === code.textContent || name.startsWith(`${code.textContent}.`));
    if (meant.length === 1) code.prepend(badge(meant[0].task));
  }
}

for (const pre of document.querySelectorAll("pre")) pre.tabIndex = 0;
for (const link of document.querySelectorAll("td a")) {
  const reached = withStorage((storage) => storage.getItem(keyOf(link.getAttribute("href") ?? "")));
  if (reached) link.after(create("span", { className: "reached" }, " ✓ done"));
}
for (const place of document.querySelectorAll(".live")) {
  const spec = JSON.parse(place.textContent ?? "");
  const figure = new Figure(spec, (standing) => {
    dressNames(standing);
    if (spec.goal && standing.verdict === "met")
      withStorage((storage) => storage.setItem(keyOf(location.pathname), "reached"));
  });
  place.classList.toggle("goal", Boolean(spec.goal));
  place.replaceChildren(...figure.parts);
  figure.reset();
}
