// `handful label`. The project is the only state: this keeps no more than the screenful in hand.

import { pictureKey } from "../ui/cards.js";
import { count } from "../ui/dom.js";
import { toolButton } from "../ui/icons.js";
import { announce, attempt, complain, CONNECTION, LASTING, tell, withdraw } from "../ui/notices.js";
import { commonPlaces, describePlace, isCommonPlace, suspectsHint } from "../ui/places.js";
import { Workbench } from "../ui/workbench.js";
import { get, picture, post, send } from "./api.js";
import { Batch } from "./batch.js";
import { describeAudit, describeSuggestions, drawActivity, drawEstimate, heldBack } from "./screens.js";
import { exportLabels, importLabels, publish, showHistory } from "./transfer.js";
import { describeSearch, namesButton, wordChoices } from "./words.js";

const POLL_SECONDS = 1;

class Labelling {
  skipped = new Set();
  #batch = null;
  #batchAtStep = new Map();
  #query;
  #pulse;
  #folder;
  #warned = { failure: null, missing: 0, replaced: 0 };
  #failedPictures = new Set();
  #importedNothing = false; // so that Undo, which seems to be for the import, takes back no earlier step
  bench = new Workbench(this);

  /** A picture may fail because its file has changed, so the first failure asks for the cards again. */
  picture = (item, options) => {
    const image = picture(item, options);
    image.addEventListener("failed", () => {
      if (!this.#failedPictures.has(pictureKey(item))) this.#pulse = null;
      this.#failedPictures.add(pictureKey(item));
    });
    return image;
  };

  reason = ({ name }) => get("reason", { name });

  export = () => exportLabels(this.bench, this.#folder);

  classChoices(shown) {
    return wordChoices(this.bench, shown);
  }

  search(query) {
    this.#query = query;
    if (location.hash === "#search") this.bench.refresh();
    else location.hash = "search";
  }

  async screen(asked) {
    const [keep, query] = [this.#batch?.names, this.#query];
    const view = await post("view", { ...asked, keep, query, skip: [...this.skipped] });
    const { classes, totals } = view;
    if (keep && !(view.place === this.#batch.place && view.items.length && this.#batch.fits(classes))) {
      this.#batch = null;
      if (view.items) return this.screen(asked);
    }
    this.#folder = view.folder;
    this.#pulse = view.pulse;
    this.#warn(view);
    const described = this.#describe(view, query);
    const like = { key: "M", words: "More like this", help: "Find more like this image", run: this.#findLike };
    const searchable = view.place !== "audit";
    return {
      ...described,
      extras: [...(described.extras ?? []), ...(searchable ? [like] : [])],
      searchable,
      query,
      readsWords: view.reads_words,
      moreClasses: namesButton(this.bench, view),
      ...(view.place === "doubtful" && totals.audit > 0 && { empty: heldBack() }),
      subject: view.subject,
      classes,
      undo: !this.#importedNothing && view.undo,
      auditing: totals.audit,
      embedding: view.embedding,
      places: [
        { id: "next", title: "Suggested", symbol: "model" },
        { id: "audit", title: "Audit", symbol: "audit", total: totals.audit },
        ...commonPlaces(totals, view.place),
        ...(query || view.place === "search" ? [{ id: "search", title: "Matches", symbol: "search" }] : []),
      ],
      progress: view.progress,
      activity: drawActivity(view),
      footer: drawEstimate(view),
      tools: [
        toolButton("history", "History", { onclick: () => showHistory(this.bench) }),
        toolButton("import", "Import", { onclick: () => importLabels(this.bench) }),
        toolButton("export", "Export", { onclick: this.export }),
        toolButton("publish", "Publish", { onclick: () => publish(this.bench) }),
      ],
    };
  }

  async act(action) {
    if (action.do === "undo" && !action.step && this.#importedNothing)
      return "The import changed nothing. History undoes earlier steps.";
    const isImport = action.do === "import" || action.do === "upload";
    const { step, words, left_out: leftOut } = await (action.file
      ? (await send("upload", { name: action.file.name }, action.file)).json()
      : post("act", action));
    // Undo brings back the screenful on which the step was taken.
    if (action.do === "undo") this.#batch = this.#batchAtStep.get(step) ?? this.#batch;
    else if (this.#batch) this.#batchAtStep.set(step, this.#batch);
    const isThrough = action.do === "accept" && !this.bench.grid.items.some(({ source }) => source === "model");
    if (isThrough || isImport || ["audit", "names", "describe"].includes(action.do)) this.#batch = null;
    this.#importedNothing = isImport && !step;
    if (isImport) tell(words, "import", { undo: step && (() => this.bench.act({ do: "undo", step })) });
    if (leftOut) announce(leftOut, "left out");
    return words;
  }

  unskip() {
    this.skipped.clear();
    this.bench.refresh();
  }

  /** Follow the embedding, the model, and what other tabs and scripts do. */
  async watch() {
    const ask = async () => {
      const pulse = await get("pulse").catch((error) => {
        this.#pulse = null; // pictures may have failed meanwhile
        throw error;
      });
      withdraw("connection");
      if (pulse !== this.#pulse) await this.bench.refresh();
    };
    if (!document.hidden) await attempt(ask, CONNECTION);
    setTimeout(() => this.watch(), 1000 * POLL_SECONDS);
  }

  #findLike = (items) => this.search({ like: items.map(({ name }) => name) });

  #describe(view, query) {
    if (view.place === "search") return describeSearch(view, query);
    return isCommonPlace(view.place, view.classes)
      ? describePlace(view.place, view.classes, view.groups)
      : this.#deal(view);
  }

  #deal(view) {
    const { place, items, classes } = view;
    if (items.length) this.#batch ??= new Batch(place, items, classes);
    const described = (place === "audit" ? describeAudit : describeSuggestions)(view, this);
    const skipped = place === "next" ? this.skipped : new Set();
    const skip = { key: "S", words: "Skip", help: "Skip this image for now", run: (some) => this.#skip(some) };
    return {
      ...described,
      ...(this.#batch?.unlike && { hint: suspectsHint(this.#batch.unlike) }),
      place,
      fitted: true,
      batch: this.#batch,
      groups: this.#batch?.show(items, classes, skipped, described.unproposed) ?? [],
      extras: place === "next" ? [skip] : [],
      next: (shown) => this.#offer(shown, view),
    };
  }

  /** What Enter does when there is nothing to accept. */
  #offer(shown, { place }) {
    if (!shown.length) return null;
    const isOpen = ({ name, source, error }) => !(source || error || (place === "next" && this.skipped.has(name)));
    const open = shown.filter(isOpen);
    const isUntouched = open.length === shown.length;
    if (open.length && (place === "audit" || isUntouched))
      return { words: "Label", run: () => this.bench.labelByName() };
    const run = () => {
      this.#batch = null;
      this.bench.refresh();
    };
    return { words: "Next screenful", run };
  }

  #skip(items) {
    for (const { name } of items) if (!this.skipped.delete(name)) this.skipped.add(name);
    this.bench.refresh();
  }

  #warn({ failure, replaced: names, totals: { missing, replaced } }) {
    const gone = `${count(missing, "labelled image is", "labelled images are")} no longer in the folder. The labels are kept.`;
    const displaced =
      `${count(replaced, "file that you had labelled now holds", "files that you had labelled now hold")} another` +
      ` picture, which does not get the label: ${names}. The old picture gets it back if it returns.`;
    if (!failure) withdraw("failure");
    else if (failure !== this.#warned.failure) complain(failure, { topic: "failure", seconds: LASTING });
    if (missing > this.#warned.missing) announce(gone, "missing");
    else if (missing < this.#warned.missing) withdraw("missing");
    if (replaced > this.#warned.replaced) announce(displaced, "replaced");
    else if (replaced < this.#warned.replaced) withdraw("replaced");
    this.#warned = { failure, missing, replaced };
  }
}

const app = new Labelling();
await app.bench.refresh();
app.watch();
