// The page's state lives after the # of its address, which a browser sends to no server. A long one is compressed.

const PACKED = "z=";
const LONGEST_PLAIN = 400;
/** As much as the engine takes. */
const MOST_BYTES = 16 << 20;

/** @param {URLSearchParams} state */
export async function fragment(state) {
  const plain = state.toString().replaceAll("%2F", "/");
  if (plain.length <= LONGEST_PLAIN) return `#${plain}`;
  const packed = await new Response(
    new Blob([plain]).stream().pipeThrough(new CompressionStream("deflate")),
  ).arrayBuffer();
  return `#${PACKED}${btoa(Array.from(new Uint8Array(packed), (byte) => String.fromCharCode(byte)).join(""))}`;
}

/** Links of 0.1.0 have the state in their query. */
export async function readAddress() {
  const text = location.hash.slice(1) || location.search;
  if (!text.startsWith(PACKED)) return new URLSearchParams(text);
  let length = 0;
  const bounded = new TransformStream({
    transform: (piece, out) =>
      (length += piece.length) > MOST_BYTES ? out.error(new Error("too long")) : out.enqueue(piece),
  });
  try {
    const packed = Uint8Array.from(atob(decodeURIComponent(text.slice(PACKED.length))), (letter) =>
      letter.charCodeAt(0),
    );
    const plain = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate")).pipeThrough(bounded);
    return new URLSearchParams(await new Response(plain).text());
  } catch {
    throw new Error("This link is damaged, or was cut short. Ask for it again, or press Reset.");
  }
}

/** @type {Promise<unknown>} */
let writing = Promise.resolve();

/** Resolves to the whole address. @param {URLSearchParams} state */
export function writeAddress(state) {
  const next = fragment(state);
  const written = writing.then(async () => {
    history.replaceState(null, "", location.pathname + (await next));
    return location.href;
  });
  writing = written.catch(() => {});
  return written;
}
