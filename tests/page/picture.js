// Films the first figure of the lesson on throttling, for the README: `npm run picture`.

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import gifenc from "gifenc";
import { ROOT, hostSite, launch, visit } from "./support.js";

const { GIFEncoder, applyPalette, quantize } = gifenc;
/** Positions of the scrubber. A reader who sees only the first frame sees a stall. */
const POSITIONS = Array.from({ length: 125 }, (_, frame) => (180 + 4 * frame) % 500);
const UNCHANGED = 63;

/** Runs in the page. It sets the two panes side by side, and returns their pixels. */
function film(figure, position) {
  Object.assign(figure.querySelector(".scrubber"), { value: position }).dispatchEvent(new Event("input"));
  const panes = [...figure.querySelectorAll("canvas")];
  const [width, height] = [2 * panes[0].width + 48, panes[0].height + 44];
  const context = new OffscreenCanvas(width, height).getContext("2d");
  Object.assign(context, { fillStyle: "#fff", font: "600 15px system-ui" }).fillRect(0, 0, width, height);
  panes.forEach((pane, index) => {
    const left = 12 + index * (pane.width + 24);
    Object.assign(context, { fillStyle: "#1f2328" }).fillText(`CPU limit 2, GOMAXPROCS ${[8, 2][index]}`, left, 24);
    context.drawImage(pane, left, 32);
  });
  return { width, height, pixels: new Uint8Array(context.getImageData(0, 0, width, height).data.buffer).toBase64() };
}

const [browser, host] = await Promise.all([launch(), hostSite()]);
await visit(browser, `${host.url}12-idle-pod.html`, async (page) => {
  const gif = GIFEncoder();
  let palette, before;
  for (const position of POSITIONS) {
    const { width, height, pixels } = await page.$eval(".live", film, position);
    const colours = new Uint8Array(Buffer.from(pixels, "base64"));
    palette ??= quantize(colours, UNCHANGED);
    const indexes = applyPalette(colours, palette);
    const changes = indexes.map((index, at) => (index === before?.[at] ? UNCHANGED : index));
    const table = before ? undefined : [...palette, ...Array(UNCHANGED + 1 - palette.length).fill([0, 0, 0])];
    gif.writeFrame(changes, width, height, {
      palette: table,
      delay: 100,
      transparent: true,
      transparentIndex: UNCHANGED,
      dispose: 1,
    });
    before = indexes;
  }
  gif.finish();
  writeFileSync(join(ROOT, "plots/throttling.gif"), gif.bytes());
});
await Promise.all([browser.close(), host.stop()]);
