// The playground. Its state lives in this browser, and the model labels the pile again after each change.

import { confirm, field } from "../ui/dialogs.js";
import { count, h } from "../ui/dom.js";
import { toolButton } from "../ui/icons.js";
import { attempt, say, withdraw } from "../ui/notices.js";
import { commonPlaces, describePlace, isCommonPlace } from "../ui/places.js";
import { working } from "../ui/shell.js";
import { Workbench } from "../ui/workbench.js";
import { listModels } from "./api.js";
import { downloadCsv } from "./csv.js";
import { choose } from "./files.js";
import { Intake } from "./intake.js";
import { askModel } from "./model.js";
import { picture } from "./pictures.js";
import { button, groupsAt, tally, welcome } from "./screens.js";
import { State } from "./state.js";
import { onChangeElsewhere } from "./storage.js";

const PAUSE_SECONDS = 0.4; // so that a run of keys makes one request

class Playground {
  state = new State();
  bench = new Workbench(this);
  intake = new Intake(this.bench);
  #models = [];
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
    this.#connect();
  }

  async screen({ place: wanted, ...lists }) {
    const { present, steps, rows } = this.state;
    const { classes, totals, progress } = tally(rows, present.work.classes);
    const place = isCommonPlace(wanted, classes) ? wanted : "all";
    const discard = (items) => this.bench.act({ do: "discard", keys: items.map(({ key }) => key) });
    const saving = { disabled: !totals.all, onclick: () => downloadCsv(this.#onScreen.filter(({ inPile }) => inPile)) };
    this.#onScreen = rows;
    return {
      ...describePlace(place, classes, groupsAt(place, rows, classes, lists)),
      ...(place === "all" && this.#guidance(totals, classes)),
      subject: "playground",
      classes,
      progress,
      undo: steps.length > 1 && present,
      places: commonPlaces(totals, place),
      activity: this.#running && totals.all > 0 && working("Labelling"),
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

  #guidance(totals, classes) {
    if (!totals.all) return { title: "Playground", hint: "", empty: welcome(this.intake, classes.length > 0) };
    return classes.some(({ person }) => person) || { hint: "Pick an image and press L to name its class." };
  }

  #footer(totals) {
    const onchange = async ({ target }) => {
      await this.state.set({ model: target.value });
      this.#run();
      this.bench.refresh();
    };
    const options = this.#models.map((name) => h("option", { selected: name === this.state.model }, name));
    return [
      options.length > 1 && field("Model", h("select", { "data-key": "model", onchange }, options)),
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
    this.bench.refresh(() => this.state.startOver());
  }

  async #connect() {
    const connect = async () => {
      const catalogue = await listModels();
      this.#models = catalogue.models.map(({ name }) => name);
      if (!this.#models.includes(this.state.model)) this.state.model = catalogue.default;
      if (!this.state.isAnswered) this.#run();
      this.bench.refresh();
    };
    await attempt(connect, { topic: "model", retry: () => this.#connect() });
  }

  async #run() {
    this.#running?.abort();
    const { signal } = (this.#running = new AbortController());
    const ask = async () => {
      await new Promise((resolve) => setTimeout(resolve, 1000 * PAUSE_SECONDS));
      const { present, files, model } = this.state;
      signal.throwIfAborted();
      const byKey = await askModel(present.work, files, model, signal);
      signal.throwIfAborted();
      withdraw("model");
      await this.state.set({ answers: { byKey, model, stamp: present.stamp } });
      const labelled = [...byKey.values()].filter(({ confidence }) => confidence != null).length;
      if (labelled) say(`The model labelled ${count(labelled, "image")}`);
    };
    await attempt(ask, { topic: "model", retry: () => this.bench.refresh(() => void this.#run()) });
    if (signal.aborted) return;
    this.#running = null;
    this.bench.refresh();
  }
}

new Playground().start();
