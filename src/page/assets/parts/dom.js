// Builds elements. Text goes in as text, so a pasted name can never become markup.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {...(Node|string)} children
 */
export function create(tag, properties = {}, ...children) {
  const made = document.createElement(tag);
  Object.assign(made, properties);
  made.append(...children);
  return made;
}

/** @param {string} id */
export const element = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string|Node} label @param {() => unknown} onclick @param {Partial<HTMLButtonElement>} properties */
export const button = (label, onclick, properties = {}) =>
  create("button", { type: "button", onclick, ...properties }, label);

/** Text between backticks becomes code. @param {string} text */
export const prose = (text) => text.split("`").map((piece, index) => (index % 2 ? create("code", {}, piece) : piece));

/** @param {string[]} sentences */
export const bullets = (sentences) => create("ul", {}, ...sentences.map((text) => create("li", {}, ...prose(text))));

/** Part of a report. This is the only markup that comes from the engine, which has escaped every name. @param {string} html */
export const report = (html) => create("div", { className: "blocks", innerHTML: html });

/** @param {string} label @param {() => string|Promise<string>} text */
export function copyButton(label, text) {
  const made = button(label, async () => {
    const copying = Promise.resolve(text()).then((it) => navigator.clipboard.writeText(it));
    made.textContent = await copying.then(
      () => "Copied",
      () => "Not allowed here",
    );
    setTimeout(() => (made.textContent = label), 1500);
  });
  return made;
}
