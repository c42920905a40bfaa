// The engine as WebAssembly. One worker answers the questions in turn, and is thrown away to cancel one.

/** @import {Backend, Message} from "../answers.js" */

/** A cancelled question gets this long to end by itself, which is quicker than starting another worker. */
const GRACE_MS = 100;

/** @type {?Promise<WebAssembly.Module>} */
let compiled = null;
/** @type {?Worker} */
let worker = null;
/** @type {Promise<unknown>} */
let turn = Promise.resolve();

/** @type {Backend} */
export function askWorker(question, signal, onProgress) {
  const answer = turn.then(() => converse(question, signal, onProgress));
  turn = answer.catch(() => {});
  return answer;
}

/** Not every host sends the media type that streaming compilation insists on. */
async function compile() {
  const response = await fetch(new URL("../engine.wasm", import.meta.url));
  if (!response.ok) throw new Error(`The engine could not be loaded: HTTP status ${response.status}.`);
  return WebAssembly.compileStreaming(new Response(response.body, { headers: { "Content-Type": "application/wasm" } }));
}

/** @type {Backend} */
async function converse(question, signal, onProgress) {
  const module = await (compiled ??= compile()).catch((error) => {
    compiled = null;
    throw error;
  });
  signal.throwIfAborted();
  const own = (worker ??= new Worker(new URL("worker.js", import.meta.url), { type: "module" }));
  let timer = 0;
  return new Promise((resolve, reject) => {
    /** @param {unknown} why */
    const discard = (why) => {
      own.terminate();
      worker = null;
      reject(why);
    };
    const cancel = () => (timer = setTimeout(discard, GRACE_MS, signal.reason));
    const settle = () => {
      signal.removeEventListener("abort", cancel);
      clearTimeout(timer);
    };
    signal.addEventListener("abort", cancel);
    own.onerror = () => {
      settle();
      discard(new Error("The engine broke down, perhaps for want of memory. The `throttlesim` program can have more."));
    };
    own.onmessage = ({ data }) => {
      if (typeof data === "number") return onProgress(data);
      settle();
      resolve(/** @type {Message} */ (JSON.parse(data)));
    };
    own.postMessage({ module, question });
  });
}
