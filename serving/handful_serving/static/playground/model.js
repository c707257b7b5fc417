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

const pileOf = ({ pictures }) => pictures.filter(({ classId }) => classId === undefined);

export const hasExamples = ({ classes, pictures }) =>
  classes.some(({ id, text }) => text || pictures.some(({ classId }) => classId === id));

/** The person's labelled pictures, under names that differ. */
async function examplesOf({ classes, pictures }, model) {
  const examples = classes.flatMap(({ id }) => pictures.filter(({ classId }) => classId === id));
  // "None of these" is learned as one more class, which a model with a fixed number of them has no room for.
  const { ways } = (await listModels()).models.find(({ name }) => name === model).accepts;
  return namedApart([], ways ? examples : [...examples, ...pictures.filter(({ classId }) => classId === null)]);
}

/** `pictures` are lists by field. Originals are sent, for the command's own answer, until they grow too large. */
async function formOf(pictures, files, signal) {
  const { limits } = await listModels();
  const sent = Object.values(pictures).flat();
  if (sent.length > limits.images) {
    throw new Error(`This server takes ${limits.images} images at a time, and these are ${sent.length}.`);
  }
  const bytes = sent.reduce((sum, { key }) => sum + files.get(key).size, 0);
  const shrinks = bytes > Math.min(ORIGINALS_BYTES, limits.body_bytes / 2);
  const form = new FormData();
  for (const [field, members] of Object.entries(pictures)) {
    for (const { key, name } of members) {
      signal?.throwIfAborted();
      form.append(field, shrinks ? await smallCopy(files.get(key)) : files.get(key), name);
    }
  }
  return form;
}

/** `others` are the form's unlabelled pictures. */
async function taskForm({ classes }, examples, others, files, model, signal) {
  const form = await formOf({ support: examples, ...others }, files, signal);
  const labelOf = new Map(classes.map(({ id, name }) => [id, name]));
  for (const { classId } of examples) form.append("labels", labelOf.get(classId) ?? NONE_OF_THESE);
  for (const { name, text } of classes.filter(({ text }) => text)) {
    form.append("support", `text:${text}`);
    form.append("labels", name);
  }
  form.append("model", model);
  return form;
}

/** What there is to publish. A picture that could not be read is left out of the pile. */
export async function supportForm({ present: { work }, files, model, answers }, { withPile }) {
  const readable = pileOf(work).filter(({ key }) => !answers.byKey.get(key)?.error);
  return taskForm(work, await examplesOf(work, model), { pile: withPile ? readable : [] }, files, model);
}

/** Resolves to the answers by key: those of the published version that is being tried, or else of the model. */
export async function askModel(work, files, model, signal) {
  const { trying } = work;
  const target = pileOf(work);
  if (!target.length || !(trying || hasExamples(work))) return new Map();
  const examples = trying ? [] : await examplesOf(work, model);
  const form = await (trying
    ? formOf({ target }, files, signal)
    : taskForm(work, examples, { target }, files, model, signal));
  form.append("on_error", "skip");
  const route = trying ? `classifiers/${trying.classifier}@${trying.version}/predict` : "adapt_and_predict";
  return answersOf(await (await post(route, form, signal)).json(), work, examples, target);
}

function answersOf(reply, { classes }, examples, targets) {
  const idOf = new Map(classes.map(({ id, name }) => [name, id]));
  const exampleNamed = new Map(examples.map((example) => [example.name, example]));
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
