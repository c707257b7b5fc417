// The places that both pages have. An app gives the groups of cards, each { key, label, source, total, items }.
// With one class, the group of the images that the model finds not to be of it has `unlike`, that class's name.

import { NONE } from "./cards.js";
import { icon } from "./icons.js";
import { emptyState } from "./shell.js";
import { classPlace } from "./sidebar.js";

const SOURCES = { person: "Labelled by you", model: "Labelled by the model, least sure first" };

export const SUSPECTS = "Suspects";

const PLACES = {
  all: {
    title: "All images",
    symbol: "grid",
    hint: "Each class shows its least sure images first, so mistakes gather at the front.",
  },
  none: {
    title: NONE,
    symbol: "none",
    hint: "These have no class in an export. Correct what is wrong, or press L to name a new class.",
    nothing: "Every image so far belongs to a class.",
  },
  doubtful: {
    title: "Second look",
    symbol: "doubt",
    hint: "Your other labels disagree with these. Label them again, or leave them if they are right.",
    nothing: "None of your labels looks wrong.",
  },
  unreadable: {
    title: "Could not be read",
    symbol: "image",
    hint: "These files have no label from the model.",
    nothing: "Every file could be read.",
  },
};

/** The entries of the sidebar. `totals` has a number for each place, and the last two show only when in use. */
export const commonPlaces = (totals, here) =>
  Object.entries(PLACES)
    .map(([id, { title, symbol }]) => ({ id, title, symbol, total: totals[id] }))
    .filter(({ id, total }) => total || ["all", "none", here].includes(id));

export const classAt = (place, classes) => classes.find((shown) => classPlace(shown) === place);

export const isCommonPlace = (place, classes) => Object.hasOwn(PLACES, place) || Boolean(classAt(place, classes));

export const suspectsHint = (only) =>
  `The least likely to be “${only}” come first. Accepting a suspect labels it ${NONE}.`;

export function describePlace(place, classes, groups) {
  const { title, symbol, hint, nothing } = PLACES[place] ?? {
    title: classAt(place, classes).name,
    symbol: "image",
    hint: "Correct what is wrong, then accept the rest.",
    nothing: "Give an image this class, and the model looks for more like it.",
  };
  const titleOf = ({ source, label, unlike }) =>
    unlike ? SUSPECTS : (SOURCES[source] ?? label ?? (label === null ? NONE : place === "all" ? "No label yet" : title));
  const unlike = groups.find((group) => group.unlike && group.total)?.unlike;
  return {
    place,
    title,
    hint: unlike ? suspectsHint(unlike) : hint,
    groups: groups.filter(({ total }) => total).map((group) => ({ title: titleOf(group), ...group })),
    empty: emptyState(icon(symbol), "Nothing here", nothing),
  };
}
