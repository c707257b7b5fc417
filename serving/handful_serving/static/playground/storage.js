// Keeps the playground's state in this browser, so that Back, a reload and a second tab all find it.

const STORES = ["state", "files"];

const settled = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = request.oncomplete = () => resolve(request.result);
    request.onerror = request.onabort = () => reject(request.error ?? new Error("the browser refused"));
  });

let database;

async function stores(mode) {
  if (!database) {
    const opening = indexedDB.open(`handful ${location.pathname}`);
    opening.onupgradeneeded = () => STORES.forEach((name) => opening.result.createObjectStore(name));
    database = settled(opening);
  }
  const transaction = (await database).transaction(STORES, mode);
  return [...STORES.map((name) => transaction.objectStore(name)), transaction];
}

const otherTabs = new BroadcastChannel(location.pathname);

export function onChangeElsewhere(listener) {
  otherTabs.onmessage = listener;
  addEventListener("pageshow", (event) => event.persisted && listener());
}

/** Resolves to the parts of the state that were saved, and a Map of the files by key. */
export async function load() {
  const [state, files] = await stores("readonly");
  const requests = [state, files].flatMap((store) => [store.getAllKeys(), store.getAll()]);
  const [names, parts, keys, blobs] = await Promise.all(requests.map(settled));
  return {
    ...Object.fromEntries(names.map((name, index) => [name, parts[index]])),
    files: new Map(keys.map((key, index) => [key, blobs[index]])),
  };
}

/** Save some parts of the state at once. `files`, if it is given, is all the files that are to be kept. */
export async function save({ files, ...parts }) {
  const [state, kept, transaction] = await stores("readwrite");
  for (const [name, part] of Object.entries(parts)) state.put(part, name);
  if (files) {
    const keys = new Set(await settled(kept.getAllKeys()));
    for (const key of keys) if (!files.has(key)) kept.delete(key);
    for (const [key, file] of files) if (!keys.has(key)) kept.put(file, key);
  }
  await settled(transaction);
  otherTabs.postMessage("saved");
}
