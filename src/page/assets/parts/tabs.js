// A row of buttons, of which one is chosen.

import { button, create } from "./dom.js";

/**
 * @param {string} label
 * @param {Record<string, string>} names Labels by their keys.
 * @param {(key: string) => void} onChoose
 */
export function tabs(label, names, onChoose) {
  const buttons = Object.entries(names).map(([key, name]) => button(name, () => onChoose(key), { name: key }));
  return {
    element: create("div", { className: "tabs", role: "group", ariaLabel: label }, ...buttons),
    /** @param {string} key */
    mark: (key) => buttons.forEach((it) => (it.ariaPressed = String(it.name === key))),
  };
}
