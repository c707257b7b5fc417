// The playground's work, as a value that each action replaces. Undo keeps the old ones.
//
// work     { classes: [{ id, name }], pictures: [{ key, path, inPile, classId }] }
// classId  the person's label: a class's id, null for "none of these", and undefined for no label.
// A picture that is not in the pile was brought as an example, and goes when its label does.

import { NONE } from "../ui/cards.js";
import { count } from "../ui/dom.js";

export const NO_WORK = { classes: [], pictures: [] };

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

function withClasses(work, names) {
  const first = work.nextId ?? 0;
  const fresh = [...new Set(names)].filter((name) => name !== null && !work.classes.some((each) => each.name === name));
  const classes = [...work.classes, ...fresh.map((name, index) => ({ id: first + index, name }))];
  return { ...work, classes, nextId: first + fresh.length };
}

const withoutClass = (work, id) => ({ ...work, classes: work.classes.filter((each) => each.id !== id) });

/** `classIds` has the new label of some pictures, by key. */
function relabelled(work, classIds) {
  const pictures = work.pictures
    .map((picture) => (classIds.has(picture.key) ? { ...picture, classId: classIds.get(picture.key) } : picture))
    .filter(({ inPile, classId }) => inPile || classId !== undefined);
  return { ...work, pictures };
}

function moved(work, from, to) {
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
    const id = idOf(work, name);
    const classes = work.classes.map((each) => (each.id === id ? { id, name: to } : each));
    return [{ ...work, classes }, `Renamed ${name} to ${to}`];
  },
  merge: (work, { name, to }) => [moved(work, idOf(work, name), idOf(work, to)), `Merged ${name} into ${to}`],
  remove: (work, { name }) => [moved(work, idOf(work, name), undefined), `Removed the class ${name}`],
  /** `found` are { key, path, label }. Those with a label are examples, and the others join the pile. */
  take(before, { found, classes = [] }) {
    const work = withClasses(before, [...classes, ...found.map((each) => each.label ?? null)]);
    const pictures = found.map(({ key, path, label: name }) =>
      name == null ? { key, path, inPile: true } : { key, path, inPile: false, classId: idOf(work, name) },
    );
    return [{ ...work, pictures: [...work.pictures, ...pictures] }, `Added ${count(found.length, "image")}`];
  },
  discard: (work, { keys }) => [
    withoutPictures(work, ({ key }) => keys.includes(key)),
    `Removed ${count(keys.length, "image")}`,
  ],
  /** What the person has labelled stays, as examples. */
  clear(work) {
    const examples = withoutPictures(work, ({ classId }) => classId == null).pictures;
    return [{ ...work, pictures: examples.map((picture) => ({ ...picture, inPile: false })) }, "Cleared the pile"];
  },
};
