// The form for `throttlesim cpu`. The address holds its fields.

/** @import {Ask} from "./answers.js" */
import { fragment, readAddress, writeAddress } from "./parts/address.js";
import { copyButton, create, element, report } from "./parts/dom.js";
import { Job } from "./parts/job.js";

const form = /** @type {HTMLFormElement} */ (element("form"));
const inputs = [...form.querySelectorAll("input")];
const job = new Job(advise, [element("advice")]);
let mustReadAddress = true;

/** @param {Ask} ask */
async function advise(ask) {
  if (mustReadAddress) {
    mustReadAddress = false;
    const linked = await readAddress();
    if (linked.size > 0) inputs.forEach((input) => (input.value = linked.get(input.name) ?? ""));
  }
  const fields = Object.fromEntries(inputs.filter(({ value }) => value.trim()).map(({ name, value }) => [name, value]));
  await writeAddress(new URLSearchParams(fields));
  const { html, command, toml } = await ask({ ask: "cpu", fields });
  const href = `playground.html${await fragment(new URLSearchParams({ toml }))}`;
  element("advice").replaceChildren(
    report(html),
    create(
      "h2",
      {},
      "The same answer ",
      copyButton("Copy", () => command),
    ),
    create("pre", { id: "command", tabIndex: 0 }, command),
    create("p", {}, create("a", { href }, "Watch the advised setting in the playground")),
  );
  return { text: "" };
}

element("status").append(job.line, job.problems);
form.addEventListener("input", () => job.cancel("The advice is for other figures"));
form.addEventListener("submit", (event) => {
  event.preventDefault();
  job.start();
});
addEventListener("hashchange", () => {
  mustReadAddress = true;
  job.start();
});
job.start();
