// The one table of the playground, worked out from the work and the model's answers. The screen and the CSV both
// show these rows and nothing else, so they cannot differ.

const UNKNOWN_ABOVE = 0.5;

/** `answers` has the model's { classId, beforeId, confidence, unknown, isOnly, error } or { doubtful } by key. */
export function rowsOf({ classes, pictures }, answers) {
  const labelOf = new Map(classes.map(({ id, name }) => [id, name]));
  return pictures.map(({ key, name, inPile, classId }) => {
    const row = { key, name, inPile, source: null };
    const answer = answers.get(key) ?? {};
    if (classId === undefined) return { ...row, ...decide(answer, labelOf) };
    const doubt = answer.doubtful && answer.classId === classId && { doubtful: true, note: "looks wrong" };
    return { ...row, source: "person", label: labelOf.get(classId) ?? null, ...doubt };
  });
}

/** The model's label, by the rule of a project's rows. `confidence` is the probability of the answer that is given. */
function decide({ classId, beforeId, confidence, unknown, isOnly, error }, labelOf) {
  if (confidence == null || !labelOf.has(classId)) return { error };
  const [label, before] = [labelOf.get(classId), labelOf.get(beforeId)];
  if (unknown > UNKNOWN_ABOVE) {
    const nearest = isOnly ? { unlike: label } : { explanation: `The nearest class is ${label}.` };
    return { source: "model", label: null, confidence: unknown, unknown, ...nearest };
  }
  if (isOnly) return { source: "model", label, confidence: 1 - (unknown ?? 0), unknown, before };
  const change = before !== undefined &&
    before !== label && {
      note: `was ${before}`,
      explanation: `The examples alone gave ${before}. The critic saw the whole pile, and changed that.`,
    };
  return { source: "model", label, confidence, unknown, before, ...change };
}
