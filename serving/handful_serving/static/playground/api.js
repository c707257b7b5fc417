// The playground's calls to the server, which keeps only what is published.

import { ask } from "../ui/dialogs.js";
import { call } from "../ui/http.js";

const SNIFFED_BYTES = { each: 2 ** 18, all: 2 ** 22, least: 512 };

let key = "";
let asking = null;
let catalogue = null;
const waitingForKey = [];

/** Asks for the API key if the server wants one, and tries again. */
async function callWithKey(path, options = {}) {
  const used = key;
  try {
    return await call(path, { ...options, headers: used ? { Authorization: `Bearer ${used}` } : {} });
  } catch (error) {
    if (error.code !== "unauthorized") throw error;
    if (key === used) await askForKey();
    return callWithKey(path, options);
  }
}

export const askForKey = () => (asking ??= readKey().finally(() => (asking = null)));

/** Resolves when the person next gives a key. */
export const nextKey = () => new Promise((resolve) => waitingForKey.push(resolve));

async function readKey() {
  const title = key ? "The server refused that key" : "This server needs a key";
  const typed = await ask(title, "API key", "Use this key", { type: "password" });
  if (!typed) throw Object.assign(new Error("This server needs an API key."), { code: "no_key" });
  key = String.fromCharCode(...new TextEncoder().encode(typed)); // a header takes bytes
  for (const resolve of waitingForKey.splice(0)) resolve();
}

/** Whether the request failed before the server could consider it. */
export const isCutOff = ({ code }) => code === "unreachable" || code === "no_key";

export const send = (method, path, body, signal) => callWithKey(path, { method, body, signal });

export const post = (path, body, signal) => send("POST", path, body, signal);

export const getJson = async (path) => (await callWithKey(path)).json();

/** Whether another key might be allowed what was refused. */
export const wantsOtherKey = ({ code }) => code === "forbidden" && Boolean(key);

/** What a model would still download changes, so it can be asked for `afresh`. */
export async function listModels({ afresh = false } = {}) {
  if (afresh || !catalogue) catalogue = await getJson("models");
  return catalogue;
}

export const drawOnServer = async (file) => (await post("playground/thumbnail", file)).blob();

/** The example's support and target, each as [{ path, file }]. */
export async function loadExample() {
  const listing = await (await call("playground/example")).json();
  const fetchOne = async (path) => {
    const response = await call(`playground/example/${path.split("/").map(encodeURIComponent).join("/")}`);
    return { path, file: await response.blob() };
  };
  const load = (folder) => Promise.all(listing[folder].map((name) => fetchOne(`${folder}/${name}`)));
  return Promise.all([load("support"), load("target")]);
}

/**
 * Which of `found` are images, and in which class if `asClasses`, by the command's own rule. The server gets their
 * paths, and then the first bytes of those whose names do not tell. Resolves to { images, classes, notes }.
 */
export async function readFolders(found, asClasses) {
  const request = { paths: found.map(({ path }) => path), as_classes: asClasses, starts: {} };
  const list = async () => (await post("playground/listing", JSON.stringify(request))).json();
  let listing = await list();
  while (listing.unclear.length) {
    const { each, all, least } = SNIFFED_BYTES;
    const size = Math.max(least, Math.min(each, Math.floor(all / listing.unclear.length)));
    for (const index of listing.unclear) request.starts[index] = await base64(found[index].file.slice(0, size));
    listing = await list();
  }
  return { ...listing, images: listing.images.map(([index, label]) => ({ ...found[index], label })) };
}

/** A file that can no longer be read counts as empty. */
async function base64(blob) {
  const bytes = new Uint8Array(await blob.arrayBuffer().catch(() => 0));
  return btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
}
