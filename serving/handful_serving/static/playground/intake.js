// Takes files into the playground: into the pile, into one class, or into the classes that their folders name.

import { menu } from "../ui/dialogs.js";
import { count } from "../ui/dom.js";
import { attempt, complain, LASTING, moveOn, tell, withdraw } from "../ui/notices.js";
import { pickClass } from "../ui/picker.js";
import { classAt } from "../ui/places.js";
import { askForKey, isCutOff, loadExample, nextKey, readFolders } from "./api.js";
import { choose, copyAll, listenForFiles } from "./files.js";
import { randomKey } from "./state.js";

const RETRY_SECONDS = 2;
const NAMES_LISTED = 3;

export class Intake {
  #waiting = new Set(); // the drops that the server has not answered about yet

  constructor(bench) {
    this.bench = bench;
    listenForFiles("[data-class], [data-zone], .sidebar", (found, zone) => {
      const { place, classes } = bench.screen;
      if (zone.matches(".sidebar, [data-zone=examples]")) this.toClasses(found);
      else this.take(found, zone.dataset.class ?? classAt(place, classes)?.name);
    });
    addEventListener("beforeunload", (event) => this.#waiting.size && event.preventDefault());
  }

  forgetWaiting() {
    this.#waiting.clear();
    withdraw("waiting");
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
    const read = async () => {
      const files = await found;
      moveOn();
      const listing = await this.#list(files, asClasses);
      if (!listing) return;
      const { copies, lost } = await copyAll(listing.images);
      const notes = listing.notes.map((note) => `${note[0].toUpperCase()}${note.slice(1)}.`);
      const named = `${lost.slice(0, NAMES_LISTED).join(", ")}${lost.length > NAMES_LISTED ? ", …" : ""}`;
      if (lost.length) notes.push(`Left out ${count(lost.length, "image")} that could not be opened: ${named}.`);
      if (!listing.images.length) notes.unshift("There are no images in that. Unpack a ZIP first.");
      if (!copies.length) throw new Error(notes.join("\n"));
      await use({ ...listing, images: copies });
      if (notes.length) tell(notes.join("\n"));
    };
    await attempt(read);
  }

  /** Only the server can tell which files are images, so they wait for it. Resolves to nothing if they are forgotten. */
  async #list(files, asClasses) {
    this.#waiting.add(files);
    try {
      while (this.#waiting.has(files)) {
        try {
          return await readFolders(files, asClasses);
        } catch (error) {
          if (!isCutOff(error)) throw error;
          await this.#pause(error);
        }
      }
    } finally {
      this.#waiting.delete(files);
      if (!this.#waiting.size) withdraw("waiting");
    }
  }

  #pause({ code, message }) {
    const words = `${message} ${count([...this.#waiting].flat().length, "file is", "files are")} waiting to be added.`;
    const needsKey = code === "no_key";
    const retry = () => askForKey().catch((error) => this.#pause(error));
    complain(words, { topic: "waiting", seconds: LASTING, retry: needsKey && retry });
    return needsKey ? nextKey() : new Promise((resolve) => setTimeout(resolve, 1000 * RETRY_SECONDS));
  }

  #add(images, classes) {
    return this.bench.act({ do: "take", found: images.map((image) => ({ ...image, key: randomKey() })), classes });
  }
}
