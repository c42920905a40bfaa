// Asks the engine, wherever it runs. Nothing in these scripts simulates.

/** @import {Problem} from "../answers.js" */
import { askServer } from "./server.js";
import { askWorker } from "./wasm.js";

export const isServed = document.documentElement.dataset.backend === "server";

/** The engine has found fault with the input. */
export class Refusal extends Error {
  /** @param {Problem[]} problems */
  constructor(problems) {
    super(problems[0].text);
    this.problems = problems;
  }
}

/**
 * @param {object} question
 * @param {AbortSignal} signal
 * @param {(done: number) => void} onProgress
 */
export async function ask(question, signal = new AbortController().signal, onProgress = () => {}) {
  const { answer, problems } = await (isServed ? askServer : askWorker)(JSON.stringify(question), signal, onProgress);
  signal.throwIfAborted();
  if (problems) throw new Refusal(problems);
  if (answer === undefined) throw new Error("The engine stopped without an answer.");
  return answer;
}
