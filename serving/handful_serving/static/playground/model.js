// Choosing a model, and asking it. The person's labels are the support, and the rest of the pile is the target.

import { menu } from "../ui/dialogs.js";
import { number } from "../ui/dom.js";
import { listModels, post } from "./api.js";
import { smallCopy } from "./pictures.js";
import { namedApart } from "./work.js";

const ORIGINALS_BYTES = 64 * 2 ** 20;
const NONE_OF_THESE = "_none_of_these";

export const megabytes = (bytes) => `${number(Math.ceil(bytes / 1e6))} MB`;

/** Resolves to the one of the server's `models` that the person picks. */
export function pickModel(models, inUse) {
  const choice = (model) => {
    const download = model.download_bytes ? `The server first downloads ${megabytes(model.download_bytes)}.` : "";
    return {
      model,
      words: model.name === inUse ? `${model.name} (in use)` : model.name,
      detail: [model.description.replaceAll("`", ""), download || "Nothing to download."],
    };
  };
  return menu("Choose a model", models.map(choice)).then((chosen) => chosen?.model);
}

/** Resolves to the answers by key. Originals are sent, for the command's own answer, until they grow too large. */
export async function askModel({ classes, pictures }, files, model, signal) {
  const examples = classes.flatMap(({ id }) => pictures.filter(({ classId }) => classId === id));
  const targets = pictures.filter(({ classId }) => classId === undefined);
  if (!examples.length || !targets.length) return new Map();

  const { limits, models } = await listModels();
  // "None of these" is learned as one more class, which a model with a fixed number of them has no room for.
  const { ways } = models.find(({ name }) => name === model).accepts;
  if (!ways) examples.push(...pictures.filter(({ classId }) => classId === null));
  const sent = [...examples, ...targets];
  if (sent.length > limits.images) {
    throw new Error(`This server takes ${limits.images} images at a time, and these are ${sent.length}.`);
  }
  const bytes = sent.reduce((sum, { key }) => sum + files.get(key).size, 0);
  const shrinks = bytes > Math.min(ORIGINALS_BYTES, limits.body_bytes / 2);
  const names = new Map([...namedApart([], examples), ...targets].map(({ key, name }) => [key, name]));
  const form = new FormData();
  for (const { key, classId } of sent) {
    signal.throwIfAborted();
    const file = shrinks ? await smallCopy(files.get(key)) : files.get(key);
    form.append(classId === undefined ? "target" : "support", file, names.get(key));
  }
  const labelOf = new Map(classes.map(({ id, name }) => [id, name]));
  for (const { classId } of examples) form.append("labels", labelOf.get(classId) ?? NONE_OF_THESE);
  form.append("model", model);
  form.append("on_error", "skip");
  const reply = await (await post("adapt_and_predict", form, signal)).json();

  const idOf = new Map(classes.map(({ id, name }) => [name, id]));
  const exampleNamed = new Map(examples.map((example) => [names.get(example.key), example]));
  const known = (named) => (named ?? []).map((name) => exampleNamed.get(name)).filter(Boolean);
  const answer = ({ label, label_before_critic: before, confidence, unknown, nearest, map, error }) => ({
    classId: idOf.get(label),
    beforeId: idOf.get(before),
    nearest: known(nearest).map(({ key }) => key),
    isOnly: reply.classes.length === 1,
    confidence,
    unknown,
    map,
    error,
  });
  return new Map([
    ...reply.predictions.map((row, index) => [targets[index].key, answer(row)]),
    ...known(reply.doubtful_support).map(({ key, classId }) => [key, { classId, doubtful: true }]),
  ]);
}
