// Classes that are described in words, in place of examples or beside them.

import { ask, confirm } from "../ui/dialogs.js";
import { tidy } from "../ui/picker.js";
import { listModels } from "./api.js";
import { megabytes } from "./model.js";
import { MOST_LETTERS } from "./work.js";

/** Resolves to an action that makes a class of each name. */
export async function askForNames() {
  const typed = await ask("Start from names", "Class names, with commas between them", "Add", {
    placeholder: "hat, shoes, t-shirt",
  });
  return typed && { do: "name", names: typed.split(/[,，、]/).map(tidy).filter(Boolean) };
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
