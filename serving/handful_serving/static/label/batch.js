// A screenful of suggestions, or of audited images. It keeps its cards, their order and the model's proposals until
// the person is through with it, so nothing moves under the cursor and Enter accepts exactly what was seen.

export class Batch {
  /** `items` are the server's, with the model's proposals. */
  constructor(place, items, classes) {
    const labels = [...classes.map(({ name }) => name), null];
    const proposed = Map.groupBy(items, ({ source, label }) => (source === "model" ? label : null));
    const surestFirst = (a, b) => b.confidence - a.confidence;
    this.place = place;
    this.groups = labels
      .filter((label) => proposed.has(label))
      .map((label) => ({ label, items: label === null ? proposed.get(label) : proposed.get(label).sort(surestFirst) }));
  }

  get names() {
    return this.groups.flatMap(({ items }) => items.map(({ name }) => name));
  }

  /** False once a class that it proposes has been renamed, merged or removed. */
  fits(classes) {
    return this.groups.every(({ label }) => label === null || classes.some(({ name }) => name === label));
  }

  /** Its groups, with the labels that the person has given since. `now` are the server's items for its names. */
  show(now, skipped, unproposedTitle) {
    const byName = new Map(now.map((item) => [item.name, item]));
    const show = (item) => {
      if (byName.get(item.name).source === "person") return byName.get(item.name);
      if (skipped.has(item.name)) return { ...item, source: null, standing: "Skipped" };
      return item.source === "model" ? item : { ...item, source: null };
    };
    return this.groups.map(({ label, items }) => ({
      label,
      title: label ?? unproposedTitle,
      items: items.filter(({ name }) => byName.has(name)).map(show),
    }));
  }
}
