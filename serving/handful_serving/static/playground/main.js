// The playground. Its state lives in this browser, and the model labels the pile again after each change.

import { confirm } from "../ui/dialogs.js";
import { count, h, single } from "../ui/dom.js";
import { toolButton } from "../ui/icons.js";
import { attempt, complain, LASTING, say, withdraw } from "../ui/notices.js";
import { commonPlaces, describePlace, isCommonPlace } from "../ui/places.js";
import { working } from "../ui/shell.js";
import { Workbench } from "../ui/workbench.js";
import { askForKey, isCutOff, listModels, wantsOtherKey } from "./api.js";
import { downloadCsv } from "./csv.js";
import { choose } from "./files.js";
import { Intake } from "./intake.js";
import { askModel, hasExamples, megabytes, pickModel } from "./model.js";
import { askForNames, askForWords, judgeWords, modelForWords } from "./names.js";
import { picture } from "./pictures.js";
import { askWhereToPublish, pickPublished, publish } from "./published.js";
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
  #isPublishing = false;
  #onScreen = [];

  picture = ({ key, name }, { large } = {}) => picture(this.state.files.get(key), name, large);

  reason = async ({ key }) => {
    const { nearest = [], map } = this.state.answers.byKey.get(key) ?? {};
    const onScreen = (example) => this.#onScreen.filter((row) => row.key === example && row.source === "person");
    return { nearest: nearest.flatMap(onScreen), map };
  };

  classChoices = ({ name, text }) => [
    { words: "Add examples", run: () => this.intake.take(choose(), name) },
    { words: "Describe in words", detail: text, run: () => this.#useWords(askForWords({ name, text })) },
    text && { words: "Take its words off", run: () => this.bench.act({ do: "describe", name }) },
  ];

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
      activity: this.#activity(totals),
      extras: [{ key: "D", words: "Remove", help: "Remove the image from the playground", run: discard }],
      tools: [
        toolButton("plus", "Add images", { onclick: () => this.intake.offer() }),
        toolButton("export", "Download CSV", saving),
        toolButton("import", "Publish", {
          disabled: this.#isPublishing || !hasExamples(present.work),
          onclick: single(() => this.#publish()),
        }),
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
    const { work } = this.state.present;
    const startFromNames = () => this.#useWords(askForNames());
    if (!totals.all) {
      return { title: "Playground", hint: "", empty: welcome(this.intake, classes.length > 0, startFromNames) };
    }
    if (work.trying) return { hint: `Labelled by ${this.state.answerer}. Correct some, and publish them.` };
    return hasExamples(work) || { hint: "Pick an image and press L to name its class, or type class names." };
  }

  #activity(totals) {
    if (this.#isPublishing) return working("Publishing");
    const words = this.#download ? `Downloading ${megabytes(this.#download)}` : "Labelling";
    return this.#running && totals.all > 0 && working(words);
  }

  #footer(totals) {
    const choosing = { type: "button", "data-key": "model", onclick: single(() => this.#chooseModel()) };
    return [
      h("button.model-menu", choosing, h("span", {}, "Model"), h("b.words", {}, this.state.answerer || "Choose…")),
      h(
        "div.buttons",
        {},
        button(".quiet", "Class names", () => this.#useWords(askForNames())),
        button(".quiet", "Published", () => this.#tryPublished()),
      ),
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
    if (chosen && this.state.present.work.trying) await this.bench.act({ do: "stopTrying" });
    this.#run();
    await this.bench.refresh();
    this.bench.grid.focus();
  }

  /** `asked` resolves to the action, or to nothing if the person thinks better of it. */
  async #useWords(asked) {
    const action = await asked;
    const model = action && (await attempt(() => modelForWords(this.state.model), { topic: "models" }));
    if (model) await this.state.set({ model });
    if (model) await this.bench.act(action);
    this.bench.grid.focus();
  }

  async #tryPublished() {
    const chosen = await attempt(pickPublished, { topic: "published" });
    if (chosen) await this.bench.act({ do: "try", ...chosen });
    this.bench.grid.focus();
  }

  async #publish(place) {
    place ??= await attempt(() => askWhereToPublish(this.state.present.work), { topic: "publish" });
    if (!place) return this.bench.grid.focus();
    await this.bench.refresh(() => (this.#isPublishing = true));
    try {
      await publish(place, this.state);
    } catch (error) {
      const withOtherKey = () => attempt(() => askForKey().then(() => this.#publish(place)));
      const retry = wantsOtherKey(error) && withOtherKey;
      complain(`Not published: ${error.message}`, { topic: "publish", seconds: LASTING, retry });
    }
    await this.bench.refresh(() => (this.#isPublishing = false));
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
    const { trying, classes } = state.present.work;
    const hasWords = classes.some(({ text }) => text);
    this.#download = trying ? 0 : served.download_bytes + (hasWords ? served.words_download_bytes : 0);
    if (this.#download) this.bench.refresh();
    await new Promise((resolve) => setTimeout(resolve, 1000 * PAUSE_SECONDS));
    signal.throwIfAborted();
    const { present, files, model, answerer } = state;
    const byKey = await askModel(present.work, files, model, signal).catch(async (error) => {
      // What the model said of an earlier task is no answer to one that it refuses.
      if (!signal.aborted && !isCutOff(error)) await state.dropAnswers();
      throw error;
    });
    signal.throwIfAborted();
    withdraw("model");
    await state.set({ answers: { byKey, model: answerer, stamp: present.stamp } });
    judgeWords(present.work, byKey);
    const labelled = [...byKey.values()].filter(({ confidence }) => confidence != null).length;
    if (!labelled) return;
    if (!trying) served.download_bytes = 0;
    if (!trying && hasWords) served.words_download_bytes = 0;
    say(`The model labelled ${count(labelled, "image")}`);
  }
}

new Playground().start();
