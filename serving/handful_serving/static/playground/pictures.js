// Small copies of large photos: a page of full-size ones would fill a phone's memory.

import { markFailed } from "../ui/cards.js";
import { h } from "../ui/dom.js";
import { drawOnServer, isCutOff } from "./api.js";

const SMALL_FILE_BYTES = 100_000;
const SMALL_SIDE = 448;

const copies = new WeakMap();
let lastCopy = Promise.resolve();

/** A small JPEG of the file, or the file itself if it is small or this browser cannot decode it. */
export function smallCopy(file) {
  if (file.size <= SMALL_FILE_BYTES) return Promise.resolve(file);
  if (!copies.has(file)) {
    lastCopy = lastCopy.then(() => shrink(file)).catch(() => file); // one decoded photo in memory at a time
    copies.set(file, lastCopy);
  }
  return copies.get(file);
}

async function shrink(file) {
  const bitmap = await createImageBitmap(file);
  const scale = Math.min(1, SMALL_SIDE / Math.min(bitmap.width, bitmap.height));
  const canvas = new OffscreenCanvas(Math.round(bitmap.width * scale), Math.round(bitmap.height * scale));
  const context = canvas.getContext("2d");
  context.fillStyle = "white";
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.imageSmoothingQuality = "high";
  context.drawImage(bitmap, 0, 0, canvas.width, canvas.height);
  bitmap.close();
  return canvas.convertToBlob({ type: "image/jpeg", quality: 0.9 });
}

const drawings = new WeakMap();
let lastDrawing = Promise.resolve();

/** The server's JPEG of a file that this browser cannot draw, such as a TIFF. One is asked for at a time. */
function drawing(file) {
  const giveUp = (error) => void (isCutOff(error) && drawings.delete(file)); // to be asked for again
  if (!drawings.has(file)) drawings.set(file, (lastDrawing = lastDrawing.then(() => drawOnServer(file)).catch(giveUp)));
  return drawings.get(file);
}

async function show(image, file) {
  image.src = URL.createObjectURL(file);
  const isDrawn = await new Promise(
    (resolve) => (image.onload = image.onerror = ({ type }) => resolve(type === "load")),
  );
  URL.revokeObjectURL(image.src);
  return isDrawn;
}

export function picture(file, name, large) {
  const image = h("img", { alt: large ? name : "", draggable: "false" });
  (async () => {
    if (await show(image, large ? file : await smallCopy(file))) return;
    const drawn = await drawing(file);
    if (!drawn || !(await show(image, drawn))) markFailed(image);
  })();
  return image;
}
