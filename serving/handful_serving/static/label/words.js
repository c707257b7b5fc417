// Classes from their names, and search.

import { ask, askLines } from "../ui/dialogs.js";
import { count, h } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { tell } from "../ui/notices.js";
import { tidy } from "../ui/picker.js";
import { emptyState } from "../ui/shell.js";

const NEEDS_MODEL = "Words need the model accurate. Start handful label again with --model accurate: your labels stay.";

/** The button under the classes. */
export function namesButton(bench, { classes, reads_words: readsWords }) {
  if (classes.length && !readsWords) return null;
  const words = classes.length ? "Add classes by name" : "Start from names";
  const attributes = { type: "button", "data-key": "names", onclick: () => addNames(bench) };
  return h(classes.length ? "button.quiet" : "button", attributes, icon("model"), words);
}

/** If the server refuses the list, it is there again at the next try. */
let unsaved = "";

async function addNames(bench) {
  if (!bench.screen.readsWords) return tell(NEEDS_MODEL, "words");
  const hint = "One class a line, in plain words. The model sorts the images by them, and you correct it.";
  const lines = await askLines("Classes by name", hint, "Sort the images", { value: unsaved });
  if (!lines) return;
  unsaved = lines.join("\n");
  await bench.act({ do: "names", keys: lines.map(tidy) });
  if (lines.every((line) => bench.screen.classes.some(({ name }) => name === tidy(line)))) unsaved = "";
}

/** For a class's menu. */
export function wordChoices(bench, { name, words }) {
  async function describe() {
    const to = await ask(`Words for “${name}”`, "What its images show", "Save", { value: words ?? name });
    if (to) bench.act({ do: "describe", name, to });
  }
  const forget = () => bench.act({ do: "describe", name });
  return [
    bench.screen.readsWords && { words: "Describe in words", detail: words && `Now “${words}”.`, run: describe },
    words && { words: "Drop its words", detail: "The model then learns it from your labels alone.", run: forget },
  ];
}

/** `query` is { words } or { like }, the names of images. */
export function describeSearch({ groups, search_failure: failure, reads_words: readsWords, embedding }, query) {
  const { words, like } = query ?? {};
  let title = "Search";
  if (words) title = `Search: ${words}`;
  else if (like) title = `More like ${like.length > 1 ? count(like.length, "image") : like[0]}`;
  let reason = failure ?? "Type words in the search box, or point at an image and press M.";
  if (words && !readsWords) reason = `${NEEDS_MODEL} To find more like an image, point at it and press M.`;
  const among = embedding ? ", among the images that have been read so far" : "";
  return {
    place: "search",
    title,
    hint: `The best matches come first${among}. Label those that you were looking for.`,
    groups: groups.filter(({ total }) => total).map((group) => ({ title: "Best matches", ...group })),
    empty: emptyState(icon("search"), "Nothing to show", reason),
  };
}
