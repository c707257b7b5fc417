// The one table of the playground, worked out from the work and the model's answers. The screen and the CSV both
// show these rows and nothing else, so they cannot differ.

const UNKNOWN_ABOVE = 0.5;

/** Each picture's name, by key: its path from the folder that holds them all, as the command gives it. */
export function namesOf(pictures) {
  const top = pictures[0]?.path.match(/^[^/]*\//)?.[0];
  const start = top && pictures.every(({ path }) => path.startsWith(top)) ? top.length : 0;
  const [names, copies] = [new Map(), new Map()];
  for (const { key, path } of pictures) {
    // A browser tells no folder for a loose file, and calls every pasted one image.png.
    let name = path.slice(start);
    while (copies.has(name)) {
      copies.set(name, copies.get(name) + 1);
      name = name.replace(/(\.[^./]*)?$/, ` (${copies.get(name)})$1`);
    }
    copies.set(name, 1);
    names.set(key, name);
  }
  return names;
}

/** `answers` has the model's { classId, beforeId, confidence, unknown, error } or { doubtful } by key. */
export function rowsOf({ classes, pictures }, answers) {
  const labelOf = new Map(classes.map(({ id, name }) => [id, name]));
  const pileNames = namesOf(pictures.filter(({ inPile }) => inPile));
  return pictures.map(({ key, path, inPile, classId }) => {
    const row = { key, name: pileNames.get(key) ?? path, inPile, source: null };
    const answer = answers.get(key) ?? {};
    if (classId === undefined) return { ...row, ...modelPart(answer, labelOf) };
    const doubt = answer.doubtful && answer.classId === classId && { doubtful: true, note: "looks wrong" };
    return { ...row, source: "person", label: labelOf.get(classId) ?? null, ...doubt };
  });
}

function modelPart({ classId, beforeId, confidence, unknown, error }, labelOf) {
  if (confidence == null || !labelOf.has(classId)) return { error };
  const [label, before] = [labelOf.get(classId), labelOf.get(beforeId)];
  if (unknown > UNKNOWN_ABOVE) {
    return {
      source: "model",
      label: null,
      confidence: unknown,
      unknown,
      explanation: `The nearest class is ${label}.`,
    };
  }
  const change = before !== undefined &&
    before !== label && {
      note: `was ${before}`,
      explanation: `The examples alone gave ${before}. The critic saw the whole pile, and changed that.`,
    };
  return { source: "model", label, confidence, unknown, before, ...change };
}
