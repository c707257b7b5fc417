// The playground's work, as a value that each action replaces. Undo keeps the old ones.
//
// work     { classes: [{ id, slot, name, text }], pictures: [{ key, path, name, inPile, classId }], nextId, trying }
// text     the words that describe a class, if it has any.
// trying   the published { classifier, version, classes } that labels the pile, in place of the person's examples.
// classId  the person's label: a class's id, null for "none of these", and undefined for no label.
// A picture that is not in the pile is an example only, and joins the pile when its label goes.

import { freeSlot } from "../ui/bar.js";
import { NONE } from "../ui/cards.js";
import { count } from "../ui/dom.js";

export const MOST_LETTERS = 500;
export const NO_WORK = { classes: [], pictures: [], nextId: 0 };

/** `newcomers`, under names that differ from each other's and from those of `pictures`. */
export function namedApart(pictures, newcomers) {
  const taken = new Set(pictures.map(({ name }) => name));
  return newcomers.map((picture) => {
    // A browser tells no folder for a loose file, and calls every pasted one image.png.
    let { name } = picture;
    for (let copy = 2; taken.has(name); copy++) name = picture.name.replace(/(\.[^./]*)?$/, ` (${copy})$1`);
    taken.add(name);
    return { ...picture, name };
  });
}

const pileOf = ({ pictures }) => pictures.filter(({ inPile }) => inPile);

/** A name is given once. It is the path from the folder that holds the whole pile, as the command gives it. */
function namedForPile(pile, found) {
  const top = found[0]?.path.match(/^[^/]*\//)?.[0];
  const start = top && [...pile, ...found].every(({ path }) => path.startsWith(top)) ? top.length : 0;
  return namedApart(
    pile,
    found.map((picture) => ({ ...picture, name: picture.path.slice(start) })),
  );
}

/** Work that was stored before pictures had names and classes had slots gets those that it showed. */
export function upgraded(work) {
  if (work.pictures.every(({ name }) => name) && work.classes.every((each) => "slot" in each) && "nextId" in work)
    return work;
  const names = new Map(namedForPile([], pileOf(work)).map(({ key, name }) => [key, name]));
  return {
    nextId: work.nextId ?? 0,
    classes: work.classes.map((each, slot) => ({ slot, ...each })),
    pictures: work.pictures.map((each) => ({ name: names.get(each.key) ?? each.path, ...each })),
  };
}

const refusal = (words) => Object.assign(new Error(words), { code: "bad_task" });

function idOf({ classes }, name) {
  const found = classes.find((each) => each.name === name);
  if (!found) throw refusal(`There is no class “${name}” any more.`);
  return found.id;
}

function checkIsFree({ classes }, name) {
  if (classes.some((each) => each.name === name))
    throw refusal(`There is a class “${name}” already. You can merge into it.`);
}

function checkIsOwn({ trying }, name) {
  if (trying?.classes.includes(name))
    throw refusal(
      `“${name}” is a class of ${trying.classifier}. Choose a model first, to go back to your own examples.`,
    );
}

/** `texts` has the new words of some classes, by name. The model then answers, and no published classifier. */
function described(work, texts) {
  const classes = work.classes.map((each) => (texts.has(each.name) ? { ...each, text: texts.get(each.name) } : each));
  const owners = new Map();
  for (const { name, text } of classes.filter(({ text }) => text)) {
    const other = owners.get(text.toLowerCase());
    if (other) throw refusal(`“${other}” and “${name}” would have the same words. Give each its own.`);
    if (text.length > MOST_LETTERS)
      throw refusal(`A name has ${text.length} letters, and the limit is ${MOST_LETTERS}.`);
    owners.set(text.toLowerCase(), name);
  }
  return { ...work, classes, trying: undefined };
}

function withClasses(work, names) {
  let { classes, nextId } = work;
  for (const name of new Set(names)) {
    if (name !== null && !classes.some((each) => each.name === name))
      classes = [...classes, { id: nextId++, slot: freeSlot(classes), name }];
  }
  return { ...work, classes, nextId };
}

const withoutClass = (work, id) => ({ ...work, classes: work.classes.filter((each) => each.id !== id) });

/** `classIds` has the new label of some pictures, by key. */
function relabelled(work, classIds) {
  const pictures = work.pictures.map((each) =>
    classIds.has(each.key) ? { ...each, classId: classIds.get(each.key) } : each,
  );
  const loose = pictures.filter(({ inPile, classId }) => !inPile && classId === undefined);
  const joined = new Map(namedApart(pileOf(work), loose).map((each) => [each.key, { ...each, inPile: true }]));
  return { ...work, pictures: pictures.map((each) => joined.get(each.key) ?? each) };
}

function moved(work, from, to) {
  checkIsOwn(work, work.classes.find(({ id }) => id === from).name);
  const members = work.pictures.filter(({ classId }) => classId === from);
  return withoutClass(relabelled(work, new Map(members.map(({ key }) => [key, to]))), from);
}

function label(before, { labels, adds }) {
  const work = adds ? withClasses(before, [labels[0][1]]) : before;
  const classIds = new Map(labels.map(([key, name]) => [key, name === null ? null : idOf(work, name)]));
  const names = new Set(labels.map(([, name]) => name ?? NONE));
  return [
    relabelled(work, classIds),
    `Labelled ${count(labels.length, "image")}${names.size > 1 ? "" : ` as ${[...names]}`}`,
  ];
}

const withoutPictures = (work, isGone) => ({ ...work, pictures: work.pictures.filter((picture) => !isGone(picture)) });

/** Each gives the new work, and a few words about the step. */
export const ACTIONS = {
  label,
  accept: label,
  unlabel: (work, { keys }) => [
    relabelled(work, new Map(keys.map((key) => [key, undefined]))),
    `Took the label off ${count(keys.length, "image")}`,
  ],
  add(work, { name }) {
    checkIsFree(work, name);
    return [withClasses(work, [name]), `Added the class ${name}`];
  },
  rename(work, { name, to }) {
    checkIsFree(work, to);
    checkIsOwn(work, name);
    const id = idOf(work, name);
    const renamed = (each) => ({ ...each, name: to, text: each.text === name ? to : each.text });
    const classes = work.classes.map((each) => (each.id === id ? renamed(each) : each));
    return [{ ...work, classes }, `Renamed ${name} to ${to}`];
  },
  name(work, { names }) {
    if (!names.length) throw refusal("There is no name in that.");
    const texts = new Map(names.map((name) => [name, name]));
    return [described(withClasses(work, names), texts), `Named ${count(texts.size, "class", "classes")}`];
  },
  describe: (work, { name, text }) => [
    described(work, new Map([[name, text]])),
    text ? `Described ${name} as “${text}”` : `Took the words off ${name}`,
  ],
  try: (work, { classifier, version, classes }) => [
    { ...withClasses(work, classes), trying: { classifier, version, classes } },
    `Trying ${classifier}@${version}`,
  ],
  stopTrying: (work) => [{ ...work, trying: undefined }, "Went back to your own examples"],
  merge: (work, { name, to }) => [moved(work, idOf(work, name), idOf(work, to)), `Merged ${name} into ${to}`],
  remove: (work, { name }) => [moved(work, idOf(work, name), undefined), `Removed the class ${name}`],
  /** `found` are { key, path, label }. Those with a label are examples, and the others join the pile. */
  take(before, { found, classes = [] }) {
    const work = withClasses(before, [...classes, ...found.map((each) => each.label ?? null)]);
    const examples = found
      .filter((each) => each.label != null)
      .map(({ key, path, label: name }) => ({ key, path, name: path, inPile: false, classId: idOf(work, name) }));
    const open = found.filter((each) => each.label == null).map(({ key, path }) => ({ key, path, inPile: true }));
    const pictures = [...work.pictures, ...examples, ...namedForPile(pileOf(work), open)];
    return [{ ...work, pictures }, `Added ${count(found.length, "image")}`];
  },
  discard: (work, { keys }) => [
    withoutPictures(work, ({ key }) => keys.includes(key)),
    `Removed ${count(keys.length, "image")}`,
  ],
  /** What the person has labelled stays, as examples. */
  clear(work) {
    const examples = withoutPictures(work, ({ classId }) => classId === undefined).pictures;
    return [{ ...work, pictures: examples.map((picture) => ({ ...picture, inPile: false })) }, "Cleared the pile"];
  },
};
