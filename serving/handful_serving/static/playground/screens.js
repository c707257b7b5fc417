// The playground's rows, dealt into places, and its first screen.

import { h, single } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { classAt } from "../ui/places.js";
import { emptyState } from "../ui/shell.js";
import { CARDS_AT_A_TIME } from "../ui/workbench.js";
import { choose } from "./files.js";

export const button = (selector, words, action) =>
  h(`button${selector}`, { type: "button", "data-key": words, onclick: single(action) }, words);

/** The least sure come first, and of the suspects, the most suspect. */
const rank = ({ confidence, unlike }) => (unlike ? 1 - confidence : (confidence ?? 2));

export function tally(rows, classes) {
  const size = (test) => rows.filter(test).length;
  const bySource = (test) => ({
    person: size((row) => row.source === "person" && test(row)),
    model: size((row) => row.source === "model" && test(row)),
  });
  const total = size(({ inPile }) => inPile);
  return {
    classes: classes.map((shown) => ({ ...shown, ...bySource(({ label }) => label === shown.name) })),
    progress: { total, ...bySource(({ inPile }) => inPile) },
    totals: {
      all: total,
      none: size(({ label }) => label === null),
      doubtful: size(({ doubtful }) => doubtful),
      unreadable: size(({ error }) => error),
    },
  };
}

export function groupsAt(place, rows, classes, { shown, seen }) {
  const group = (key, fields, test) => {
    const order = new Map(seen[key]?.map((each, index) => [each, index]));
    const placeOf = (row) => order.get(row.key) ?? order.size;
    const members = rows.filter(test).sort((a, b) => placeOf(a) - placeOf(b) || rank(a) - rank(b));
    return { key, ...fields, total: members.length, items: members.slice(0, shown[key] ?? CARDS_AT_A_TIME) };
  };
  if (place === "doubtful") return [group(place, {}, ({ doubtful }) => doubtful)];
  if (place === "unreadable") return [group(place, {}, ({ error }) => error)];
  const unlike = rows.find((row) => row.unlike)?.unlike;
  const suspects = group(`${place}/suspects`, { label: null, unlike }, (row) => row.unlike);
  const others = (key, fields, test) => group(`${place}/${key}`, fields, (row) => !row.unlike && test(row));
  if (place === "all") {
    const byLabel = [...classes, { id: "none", name: null }, { id: "open" }].map(({ id, name }) =>
      others(id, { label: name }, (row) => row.inPile && row.label === name),
    );
    return [suspects, ...byLabel];
  }
  const label = classAt(place, classes)?.name ?? null;
  const bySource = ["model", "person"].map((source) =>
    others(source, { label, source }, (row) => row.source === source && row.label === label),
  );
  return label === null ? [suspects, ...bySource] : bySource;
}

/** What stands where the pile will be. */
export function welcome(intake, hasClasses, startFromNames) {
  const zone = (name, symbol, title, words, ...buttons) =>
    h(
      "div.zone",
      { "data-zone": name },
      icon(symbol),
      h("h3", {}, title),
      h("p", {}, words),
      h("div.buttons", {}, buttons),
    );
  const examples = zone(
    "examples",
    "folder",
    "Examples",
    hasClasses
      ? "Drop more class folders here."
      : "Drop a folder of class folders. Five images a class are a good start.",
    button("", "Choose class folders", () => intake.toClasses(choose({ folder: true }))),
    button("", "Type class names", startFromNames),
  );
  const pile = zone(
    "pile",
    "image",
    "Images to label",
    "Drop or paste images or folders. With no examples, name a few of these.",
    button("", "Choose images", () => intake.take(choose())),
    button("", "Choose a folder", () => intake.take(choose({ folder: true }))),
  );
  const element = hasClasses
    ? emptyState(null, "Now add the images to label", "They appear here, sorted into your classes.")
    : emptyState(
        null,
        "Label a pile of images from a few examples",
        "They go to this server only, and it keeps none unless you publish them.",
        button(".primary", "Load the example", () => intake.takeExample()),
      );
  element.append(h("div.zones", {}, examples, pile));
  return element;
}
