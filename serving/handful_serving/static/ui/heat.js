// A heat map, to lay over its picture. The scale is that of `handful predict --maps`: above 1 is suspect.

import { h } from "./dom.js";

const CLEAR_BELOW = 0.9;
const RED_FROM = 1.4;
const LONGEST_SIDE = 1024;

const share = (value, from, to) => Math.min(1, Math.max(0, (value - from) / (to - from)));

function colour(heat) {
  const [warm, hot] = [share(heat, CLEAR_BELOW, 1), share(heat, 1, RED_FROM)];
  return [255, 220 - 20 * warm - 200 * hot, 0, 110 * warm + 50 * hot];
}

/** A canvas of the picture's shape, so that both fit their box alike. The picture may still be loading. */
export function drawHeat(map, picture) {
  const cells = new OffscreenCanvas(map[0].length, map.length);
  const pixels = new ImageData(Uint8ClampedArray.from(map.flat().flatMap(colour)), cells.width);
  cells.getContext("2d").putImageData(pixels, 0, 0);
  const canvas = h("canvas.heat", { role: "img", "aria-label": "Where it differs from the good examples" });
  const paint = () => {
    const scale = LONGEST_SIDE / Math.max(picture.naturalWidth, picture.naturalHeight);
    canvas.width = Math.ceil(picture.naturalWidth * scale);
    canvas.height = Math.ceil(picture.naturalHeight * scale);
    canvas.getContext("2d").drawImage(cells, 0, 0, canvas.width, canvas.height);
  };
  if (picture.naturalWidth) paint();
  else picture.addEventListener("load", paint);
  return canvas;
}
