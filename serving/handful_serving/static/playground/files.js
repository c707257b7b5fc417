// Turns what is dropped, pasted or chosen into [{ path, file }]. The server tells which of them are images.

import { h } from "../ui/dom.js";

const fromFiles = (files) => [...files].map((file) => ({ path: file.webkitRelativePath || file.name, file }));

/** Open the browser's picker. The promise stays pending if the user cancels. */
export function choose({ folder = false } = {}) {
  document.getElementById("picker")?.remove();
  const picker = h("input", { id: "picker", type: "file", multiple: true, webkitdirectory: folder, hidden: true });
  document.body.appendChild(picker).click();
  return new Promise((resolve) => (picker.onchange = () => resolve(fromFiles(picker.files))));
}

/**
 * The browser's own copies of `images`, and the paths of those that cannot be read. A file that it is given only points
 * to the disk, and fails for good once that one is renamed, changed or deleted.
 */
export async function copyAll(images) {
  const [copies, lost] = [[], []];
  for (const image of images) {
    const bytes = await image.file.arrayBuffer().catch(() => null);
    if (bytes) copies.push({ ...image, file: new Blob([bytes], { type: image.file.type }) });
    else lost.push(image.path);
  }
  return { copies, lost };
}

async function fromDrop(transfer) {
  const entries = [...transfer.items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
  return entries.length ? (await Promise.all(entries.map(walk))).flat() : fromFiles(transfer.files);
}

async function walk(entry) {
  if (entry.isFile) {
    return [{ path: entry.fullPath.slice(1), file: await new Promise((...settle) => entry.file(...settle)) }];
  }
  const reader = entry.createReader();
  const found = [];
  // A folder is listed in batches, until an empty one.
  for (let batch; (batch = await new Promise((...settle) => reader.readEntries(...settle))).length;) {
    found.push(await Promise.all(batch.map(walk)));
  }
  return found.flat(2);
}

/** `receive(found, zone)` gets a promise of the files, and the nearest of `zones` around the drop or the focus. */
export function listenForFiles(zones, receive) {
  const zoneOf = (element) => element.closest?.(zones) ?? document.querySelector(".view");
  const highlight = (zone) => {
    document.querySelector(".dragged-over")?.classList.remove("dragged-over");
    zone?.classList.add("dragged-over");
  };
  document.ondragleave = () => highlight(null);
  document.ondragover = (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    highlight(zoneOf(event.target));
  };
  document.ondrop = (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    highlight(null);
    receive(fromDrop(event.dataTransfer), zoneOf(event.target));
  };
  document.onpaste = (event) => {
    if (!event.clipboardData.files.length) return;
    event.preventDefault();
    receive(fromFiles(event.clipboardData.files), zoneOf(document.activeElement));
  };
}
