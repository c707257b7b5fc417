// A screenful of suggestions, or of audited images. It keeps its cards, their order and the model's proposals until
// the person is through with it, so nothing moves under the cursor and Enter accepts exactly what was seen.

import { NONE } from "../ui/cards.js";
import { SUSPECTS } from "../ui/places.js";

const surestFirst = (a, b) => b.confidence - a.confidence;
const leastSureFirst = (a, b) => a.confidence - b.confidence;

export class Batch {
  #classes;

  /** `items` are the server's, with the model's proposals. */
  constructor(place, items, classes) {
    const proposed = Map.groupBy(items, ({ source, label }) => (source === "model" ? label : undefined));
    const group = (label, title, order = surestFirst) => ({ label, title, items: proposed.get(label)?.sort(order) });
    this.#classes = classes.map(({ name }) => name);
    this.place = place;
    /** The only class, if some of these are suspected not to be of it. */
    this.unlike = items.find((item) => item.unlike)?.unlike;
    const isOneClass = classes.filter(({ person, words }) => person || words).length === 1;
    const groups = isOneClass
      ? [group(null, SUSPECTS), ...this.#classes.map((name) => group(name, name, leastSureFirst))]
      : [...this.#classes.map((name) => group(name, name)), group(null, NONE)];
    this.groups = [...groups, { items: proposed.get(undefined) }].filter((each) => each.items);
  }

  get names() {
    return this.groups.flatMap(({ items }) => items.map(({ name }) => name));
  }

  /** False once a class that it proposes has been renamed, merged or removed. */
  fits(classes) {
    const named = [this.unlike, ...this.groups.map(({ label }) => label)].filter(Boolean);
    return named.every((label) => classes.some(({ name }) => name === label));
  }

  /** Its groups, with the labels that the person has given since. `now` are the server's items for its names. */
  show(now, classes, skipped, unproposedTitle) {
    const byName = new Map(now.map((item) => [item.name, item]));
    const hasNewClass = classes.some(({ name, person }) => person && !this.#classes.includes(name));
    const show = (item) => {
      const present = byName.get(item.name);
      if (present.source === "person" || present.error) return present;
      if (skipped.has(item.name)) return { ...present, standing: "Skipped" };
      if (present.version !== item.version) return { ...present, standing: "The file has changed" };
      // "None of these" was said of the classes that there were then.
      return item.source === "model" && !(item.label === null && hasNewClass) ? item : present;
    };
    return this.groups.map(({ label, title = unproposedTitle, items }) => ({
      label,
      title,
      items: items.filter(({ name }) => byName.has(name)).map(show),
    }));
  }
}
