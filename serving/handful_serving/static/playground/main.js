// The playground. Its state lives in this browser, and the model labels the pile again after each change.

import { confirm } from "../ui/dialogs.js";
import { count, h, single } from "../ui/dom.js";
import { toolButton } from "../ui/icons.js";
import { attempt, LASTING, say, withdraw } from "../ui/notices.js";
import { commonPlaces, describePlace, isCommonPlace } from "../ui/places.js";
import { working } from "../ui/shell.js";
import { Workbench } from "../ui/workbench.js";
import { isCutOff, listModels } from "./api.js";
import { downloadCsv } from "./csv.js";
import { choose } from "./files.js";
import { Intake } from "./intake.js";
import { askModel, megabytes, pickModel } from "./model.js";
import { picture } from "./pictures.js";
import { button, groupsAt, tally, welcome } from "./screens.js";
import { State } from "./state.js";
import { onChangeElsewhere } from "./storage.js";

const PAUSE_SECONDS = 0.4; // so that a run of keys makes one request

class Playground {
  state = new State();
  bench = new Workbench(this);
  intake = new Intake(this.bench);
  #download = 0; // the bytes that the server has to fetch before the model in use can answer
  #running = null;
  #onScreen = [];

  picture = ({ key, name }, { large } = {}) => picture(this.state.files.get(key), name, large);

  reason = async ({ key }) => {
    const { nearest = [], map } = this.state.answers.byKey.get(key) ?? {};
    const onScreen = (example) => this.#onScreen.filter((row) => row.key === example && row.source === "person");
    return { nearest: nearest.flatMap(onScreen), map };
  };

  classChoices = ({ name }) => [{ words: "Add examples", run: () => this.intake.take(choose(), name) }];

  async start() {
    await this.state.load();
    await this.bench.refresh();
    onChangeElsewhere(() => this.bench.refresh(() => this.state.load()));
    this.#run();
    this.bench.refresh();
  }

  async screen({ place: wanted, ...lists }) {
    const { present, steps, rows } = this.state;
    const { classes, totals, progress } = tally(rows, present.work.classes);
    const place = isCommonPlace(wanted, classes) ? wanted : "all";
    const discard = (items) => this.bench.act({ do: "discard", keys: items.map(({ key }) => key) });
    const saving = { disabled: !totals.all, onclick: () => attempt(() => this.#save(), { topic: "export" }) };
    this.#onScreen = rows;
    return {
      ...describePlace(place, classes, groupsAt(place, rows, classes, lists)),
      ...(place === "all" && this.#guidance(totals, classes)),
      subject: "playground",
      classes,
      progress,
      undo: steps.length > 1 && present,
      places: commonPlaces(totals, place),
      activity: this.#running && totals.all > 0 && working(this.#download ? `Downloading ${megabytes(this.#download)}` : "Labelling"),
      extras: [{ key: "D", words: "Remove", help: "Remove the image from the playground", run: discard }],
      tools: [
        toolButton("plus", "Add images", { onclick: () => this.intake.offer() }),
        toolButton("export", "Download CSV", saving),
      ],
      footer: this.#footer(totals),
      lead:
        totals.all > 0 &&
        progress.person === totals.all &&
        h("p.done", {}, `All done: you have labelled ${count(totals.all, "image")}.`),
    };
  }

  async act(action) {
    const words = await this.state.act(action);
    this.#run();
    return words;
  }

  #save() {
    const pile = this.#onScreen.filter(({ inPile }) => inPile);
    return downloadCsv(pile, this.state.files);
  }

  #guidance(totals, classes) {
    if (!totals.all) return { title: "Playground", hint: "", empty: welcome(this.intake, classes.length > 0) };
    return classes.some(({ person }) => person) || { hint: "Pick an image and press L to name its class." };
  }

  #footer(totals) {
    const choosing = { type: "button", "data-key": "model", onclick: single(() => this.#chooseModel()) };
    return [
      h("button.model-menu", choosing, h("span", {}, "Model"), h("b.words", {}, this.state.model || "Choose…")),
      h(
        "div.buttons",
        {},
        totals.all > 0 && button(".quiet", "Clear the pile", () => this.bench.act({ do: "clear" })),
        button(".quiet", "Start over", () => this.#startOver()),
        h("a", { href: "./" }, "API"),
      ),
    ];
  }

  async #startOver() {
    if (
      !(await confirm("Start over?", "This removes your classes and images from this browser, for good.", "Start over"))
    )
      return;
    this.#running?.abort();
    this.#running = null;
    this.intake.forgetWaiting();
    withdraw("model");
    this.bench.refresh(() => this.state.startOver());
  }

  async #chooseModel() {
    const catalogue = await attempt(() => listModels({ afresh: true }), { topic: "models" });
    if (!catalogue) return;
    const chosen = await pickModel(catalogue.models, this.state.model || catalogue.default);
    if (chosen) await this.state.set({ model: chosen.name });
    this.#run();
    await this.bench.refresh();
    this.bench.grid.focus();
  }

  async #run() {
    this.#running?.abort();
    const { signal } = (this.#running = new AbortController());
    const retry = () => this.bench.refresh(() => void this.#run());
    await attempt(() => this.#ask(signal), { topic: "model", seconds: LASTING, retry });
    if (signal.aborted) return;
    [this.#running, this.#download] = [null, 0];
    this.bench.refresh();
  }

  async #ask(signal) {
    const { state } = this;
    const { models, default: fallback } = await listModels();
    if (!models.some(({ name }) => name === state.model)) state.model = fallback;
    if (state.isAnswered) return withdraw("model");
    const served = models.find(({ name }) => name === state.model);
    this.#download = served.download_bytes;
    if (this.#download) this.bench.refresh();
    await new Promise((resolve) => setTimeout(resolve, 1000 * PAUSE_SECONDS));
    signal.throwIfAborted();
    const { present, files, model } = state;
    const byKey = await askModel(present.work, files, model, signal).catch(async (error) => {
      // What the model said of an earlier task is no answer to one that it refuses.
      if (!signal.aborted && !isCutOff(error)) await state.dropAnswers();
      throw error;
    });
    signal.throwIfAborted();
    withdraw("model");
    await state.set({ answers: { byKey, model, stamp: present.stamp } });
    const labelled = [...byKey.values()].filter(({ confidence }) => confidence != null).length;
    if (!labelled) return;
    served.download_bytes = 0;
    say(`The model labelled ${count(labelled, "image")}`);
  }
}

new Playground().start();
