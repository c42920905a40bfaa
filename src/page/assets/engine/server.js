// The engine of `throttlesim serve`. It answers in lines of JSON, and stops when the page hangs up.

/** @import {Backend} from "../answers.js" */

/** @type {Backend} */
export async function askServer(question, signal, onProgress) {
  const request = { method: "POST", headers: { "X-Throttlesim": "page" }, body: question, signal };
  const response = await fetch("ask", request).catch(() => {
    throw new Error("The server does not answer. Is `throttlesim serve` still running?");
  });
  if (!response.ok || response.body === null) throw new Error(await response.text());
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let [unfinished, last] = ["", {}];
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    const lines = piece.value.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop() ?? "";
    for (const message of lines.map((line) => JSON.parse(line))) {
      if (message.progress === undefined) last = message;
      else onProgress(message.progress);
    }
  }
  return last;
}
