// Takes files into the playground: into the pile, into one class, or into the classes that their folders name.

import { menu } from "../ui/dialogs.js";
import { attempt, tell, withdraw } from "../ui/notices.js";
import { pickClass } from "../ui/picker.js";
import { classAt } from "../ui/places.js";
import { loadExample, readFolders } from "./api.js";
import { choose, listenForFiles } from "./files.js";
import { randomKey } from "./state.js";

export class Intake {
  constructor(bench) {
    this.bench = bench;
    listenForFiles("[data-class], [data-zone], .sidebar", (found, zone) => {
      const { place, classes } = bench.screen;
      if (zone.matches(".sidebar, [data-zone=examples]")) this.toClasses(found);
      else this.take(found, zone.dataset.class ?? classAt(place, classes)?.name);
    });
  }

  /** `found` is the files, or a promise of them. Without a `label` they join the pile. */
  take(found, label) {
    return this.#read(found, false, ({ images }) => this.#add(images.map((image) => ({ ...image, label }))));
  }

  toClasses(found) {
    return this.#read(found, true, async ({ images, classes }) => {
      if (classes.length) return this.#add(images, classes);
      const label = await pickClass("Examples of which class?", this.bench.screen.classes, { mayAdd: true });
      if (label) await this.#add(images.map((image) => ({ ...image, label })));
    });
  }

  async offer() {
    const choices = [
      { words: "Images to label", run: () => this.take(choose()) },
      { words: "A folder to label", detail: "At any depth.", run: () => this.take(choose({ folder: true })) },
      { words: "Examples of one class", run: () => this.toClasses(choose()) },
      {
        words: "A folder of class folders",
        detail: "As examples.",
        run: () => this.toClasses(choose({ folder: true })),
      },
    ];
    (await menu("Add images", choices))?.run();
  }

  takeExample() {
    return attempt(async () => {
      const [support, target] = await loadExample();
      await this.#add([...support.map((image) => ({ ...image, label: image.path.split("/")[1] })), ...target]);
    });
  }

  async #read(found, asClasses, use) {
    await attempt(
      async () => {
        const listing = await readFolders(await found, asClasses);
        withdraw("intake");
        const notes = listing.notes.map((note) => `${note[0].toUpperCase()}${note.slice(1)}.`);
        if (!listing.images.length)
          throw new Error(["There are no images in that. Unpack a ZIP first.", ...notes].join("\n"));
        if (notes.length) tell(notes.join("\n"), "intake");
        await use(listing);
      },
      { topic: "intake" },
    );
  }

  #add(images, classes) {
    return this.bench.act({ do: "take", found: images.map((image) => ({ ...image, key: randomKey() })), classes });
  }
}
