// `handful label`. The project is the only state: this keeps no more than the screenful in hand.

import { count } from "../ui/dom.js";
import { toolButton } from "../ui/icons.js";
import { attempt, complain, tell, withdraw } from "../ui/notices.js";
import { commonPlaces, describePlace, isCommonPlace } from "../ui/places.js";
import { Workbench } from "../ui/workbench.js";
import { get, picture, post, send } from "./api.js";
import { Batch } from "./batch.js";
import { describeAudit, describeSuggestions, drawActivity, drawEstimate } from "./screens.js";
import { exportLabels, importLabels, showHistory } from "./transfer.js";

const POLL_SECONDS = 1;

class Labelling {
  picture = picture;
  skipped = new Set();
  #batch = null;
  #batchAtStep = new Map();
  #pulse;
  #folder;
  #warned = { failure: null, missing: 0 };
  bench = new Workbench(this);

  reason = ({ name }) => get("reason", { name });

  export = () => exportLabels(this.bench, this.#folder);

  async screen(asked) {
    const keep = this.#batch?.names;
    const view = await post("view", { ...asked, keep, skip: [...this.skipped] });
    const { classes, totals } = view;
    if (keep && !(view.place === this.#batch.place && view.items.length && this.#batch.fits(classes))) {
      this.#batch = null;
      if (view.items) return this.screen(asked);
    }
    this.#folder = view.folder;
    this.#pulse = view.pulse;
    this.#warn(view);
    return {
      ...(isCommonPlace(view.place, classes) ? describePlace(view.place, classes, view.groups) : this.#deal(view)),
      subject: view.subject,
      classes,
      undo: view.undo,
      embedding: view.embedding,
      places: [
        { id: "next", title: "Suggested", symbol: "model" },
        { id: "audit", title: "Audit", symbol: "audit", total: totals.audit },
        ...commonPlaces(totals, view.place),
      ],
      progress: view.progress,
      activity: drawActivity(view),
      footer: drawEstimate(view),
      tools: [
        toolButton("history", "History", { onclick: () => showHistory(this.bench) }),
        toolButton("import", "Import", { onclick: () => importLabels(this.bench) }),
        toolButton("export", "Export", { onclick: this.export }),
      ],
    };
  }

  async act(action) {
    const { step, words } = await (action.file
      ? (await send("upload", { name: action.file.name }, action.file)).json()
      : post("act", action));
    // Undo brings back the screenful on which the step was taken.
    if (action.do === "undo") this.#batch = this.#batchAtStep.get(step) ?? this.#batch;
    else if (this.#batch) this.#batchAtStep.set(step, this.#batch);
    const isThrough = action.do === "accept" && !this.bench.grid.items.some(({ source }) => source === "model");
    if (isThrough || ["audit", "import", "upload"].includes(action.do)) this.#batch = null;
    if (["import", "upload"].includes(action.do)) tell(words, "import");
    return words;
  }

  unskip() {
    this.skipped.clear();
    this.bench.refresh();
  }

  /** Follow the embedding, the model, and what other tabs and scripts do. */
  async watch() {
    const ask = async () => {
      const pulse = await get("pulse");
      withdraw("connection");
      if (pulse !== this.#pulse) await this.bench.refresh();
    };
    if (!document.hidden) await attempt(ask, { topic: "connection" });
    setTimeout(() => this.watch(), 1000 * POLL_SECONDS);
  }

  #deal(view) {
    const { place, items, classes } = view;
    if (items.length) this.#batch ??= new Batch(place, items, classes);
    const described = (place === "audit" ? describeAudit : describeSuggestions)(view, this);
    const skip = { key: "S", words: "Skip", help: "Skip this image for now", run: (some) => this.#skip(some) };
    return {
      ...described,
      place,
      fitted: true,
      batch: this.#batch,
      groups: this.#batch?.show(items, place === "next" ? this.skipped : new Set(), described.unproposed) ?? [],
      extras: place === "next" ? [skip] : [],
      next: (shown) => this.#offer(shown, view),
    };
  }

  /** What Enter does when there is nothing to accept. */
  #offer(shown, { place }) {
    if (!shown.length) return null;
    const open = shown.filter(({ name, source }) => !source && !(place === "next" && this.skipped.has(name)));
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

  #warn({ failure, totals: { missing } }) {
    const gone = `${count(missing, "labelled image is", "labelled images are")} no longer in the folder. The labels are kept.`;
    if (failure && failure !== this.#warned.failure) complain(failure, { topic: "failure" });
    if (missing > this.#warned.missing) tell(gone, "missing");
    this.#warned = { failure, missing };
  }
}

const app = new Labelling();
await app.bench.refresh();
app.watch();
