// Classes that are described in words, in place of examples or beside them.

import { ask, confirm } from "../ui/dialogs.js";
import { tell, withdraw } from "../ui/notices.js";
import { tidy } from "../ui/picker.js";
import { listModels } from "./api.js";
import { megabytes } from "./model.js";
import { MOST_LETTERS } from "./work.js";

const WEAK_BELOW = 0.4; // of the way from even odds to certainty, as in handful/render/advice.py

/** Says so if the labels that rest on words alone are little better than guesses. */
export function judgeWords({ classes, pictures, trying }, answers) {
  const hasImages = (id) => pictures.some(({ classId }) => classId === id);
  const byWords = new Set(classes.filter(({ id, text }) => text && !hasImages(id)).map(({ id }) => id));
  const ways = classes.filter(({ id, text }) => text || hasImages(id)).length;
  const labels = [...answers.values()].filter(({ classId }) => byWords.has(classId));
  const mean = labels.reduce((sum, { confidence }) => sum + confidence, 0) / labels.length;
  if (!trying && (mean * ways - 1) / (ways - 1) < WEAK_BELOW) {
    tell(
      "The words say little about these images, so many labels will be wrong. Label one image of each class.",
      "words",
    );
  } else withdraw("words");
}

/** Resolves to an action that makes a class of each name. */
export async function askForNames() {
  const typed = await ask("Start from names", "Class names, with commas between them", "Add", {
    placeholder: "hat, shoes, t-shirt",
  });
  return (
    typed && {
      do: "name",
      names: typed
        .split(/[,，、]/)
        .map(tidy)
        .filter(Boolean),
    }
  );
}

/** Resolves to an action that gives the class its words. */
export async function askForWords({ name, text }) {
  const attributes = { value: text ?? name, maxlength: MOST_LETTERS };
  const typed = await ask(`Describe “${name}”`, "What its images show", "Use these words", attributes);
  return typed && { do: "describe", name, text: tidy(typed) };
}

/** Resolves to the name of a model that reads words: the one in use, or another that the person agrees to. */
export async function modelForWords(inUse) {
  const readers = (await listModels({ afresh: true })).models.filter(({ words }) => words);
  const model = readers.find(({ name }) => name === inUse) ?? readers[0];
  if (!model) throw new Error("None of this server's models reads words. Add examples instead.");
  const bytes = model.download_bytes + model.words_download_bytes;
  if (!bytes) return model.name;
  const words = `Words are read by the model ${model.name}. The server first downloads ${megabytes(bytes)}.`;
  if (await confirm(`Use ${model.name}?`, words, "Download")) return model.name;
}
