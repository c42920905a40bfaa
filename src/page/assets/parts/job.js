// Work for the engine, and the line that says how it stands. Only the latest work counts, and until it is done the old
// result is faded and cannot be used.

/** @import {Ask, Problem} from "../answers.js" */
import { Refusal, ask } from "../engine/engine.js";
import { button, create } from "./dom.js";

/** @typedef {{text: string, tone?: string}} Ending */

export class Job {
  #label = create("span", { className: "state", role: "status" });
  #bar = create("progress", { ariaLabel: "Progress" });
  #cancel = button("Cancel", () => this.cancel(), { className: "cancel" });
  #again = button("Run again", () => this.again(), { className: "again" });
  #controller = new AbortController();
  line = create("div", { className: "job" }, this.#label, this.#bar, this.#cancel, this.#again);
  problems = create("div", { className: "problems" });
  /** @type {(problem: Problem) => ?(() => void)} Gives a way to the problem's line, if the page has an editor for it. */
  locate = () => null;
  /** @type {() => unknown} */
  again = () => this.start();

  /**
   * @param {(ask: Ask) => Promise<Ending>} work
   * @param {HTMLElement[]} results
   */
  constructor(work, results) {
    this.work = work;
    this.results = results;
    results.forEach((result) => result.classList.add("result"));
  }

  /** Resolves to whether it ran to its end, well or not. */
  async start() {
    this.#controller.abort();
    const { signal } = (this.#controller = new AbortController());
    this.#bar.removeAttribute("value");
    this.#show("running", { text: "Running…" });
    try {
      const ending = await this.work((question) => ask(question, signal, (done) => (this.#bar.value = done)));
      signal.throwIfAborted();
      this.#show("done", ending);
    } catch (error) {
      if (signal.aborted) return false;
      const text = error instanceof Error ? error.message : String(error);
      const problems =
        error instanceof Refusal ? error.problems : [{ severity: "error", text, file: null, line: null }];
      this.#show("failed", { text: text.split("\n")[0], tone: "bad" }, problems);
    }
    return true;
  }

  cancel(text = "Cancelled") {
    const hadFocus = document.activeElement === this.#cancel;
    this.#controller.abort();
    this.#show("cancelled", { text, tone: "doubtful" });
    if (hadFocus) this.#again.focus();
  }

  /** @param {string} state @param {Ending} ending @param {Problem[]} problems */
  #show(state, { text, tone = "" }, problems = []) {
    this.line.dataset.state = state;
    this.#label.textContent = text;
    this.#label.className = `state ${tone}`;
    if (state !== "running") this.problems.replaceChildren(...problems.map((problem) => this.describe(problem)));
    this.results.forEach((result) => (result.inert = state !== "done"));
  }

  /** @param {Problem} problem */
  describe(problem) {
    const go = this.locate(problem);
    const tone = { error: "bad", warning: "doubtful" }[problem.severity] ?? "";
    const text = create("pre", { tabIndex: 0 }, problem.text);
    return create("div", { className: `problem ${tone}` }, text, go ? button(`Go to line ${problem.line}`, go) : "");
  }
}
