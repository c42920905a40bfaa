// The other side of .wasm/engine.rs.

/**
 * Returns a function from a question to its answer, both as JSON.
 * @param {WebAssembly.Module} module
 * @param {(done: number) => void} progress
 * @returns {(question: string) => string}
 */
export function start(module, progress) {
  // The plotting library declares imports for drawing on a web page, which the engine never calls.
  const unused = new Proxy(
    {},
    {
      get: (_, name) => () => {
        throw new Error(`${String(name)} was called`);
      },
    },
  );
  const others = WebAssembly.Module.imports(module).map((it) => [it.module, unused]);
  const instance = new WebAssembly.Instance(module, { ...Object.fromEntries(others), page: { progress } });
  const { memory, buffer, answer } = /** @type {any} */ (instance.exports);
  /** The memory may grow during the call, and its address comes back as a signed number. @param {number} length */
  const view = (length) => {
    const address = buffer(length) >>> 0;
    return new Uint8Array(memory.buffer, address, length);
  };
  return (question) => {
    const bytes = new TextEncoder().encode(question);
    view(bytes.length).set(bytes);
    return new TextDecoder().decode(view(answer() >>> 0));
  };
}
