// All that the playground knows, in one place: the work, the steps that led to it, the files and the model's answers.

import { complain, LASTING, withdraw } from "../ui/notices.js";
import { rowsOf } from "./rows.js";
import * as storage from "./storage.js";
import { ACTIONS, NO_WORK, upgraded } from "./work.js";

const STEPS_KEPT = 100;
const START = { work: NO_WORK, stamp: "start" };

export const randomKey = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);

export class State {
  /** Each is { work, words, stamp }, and the last is the present. */
  steps = [START];
  files = new Map();
  /** `stamp` names the step that they answer, and `model` the `answerer` that gave them. */
  answers = { byKey: new Map() };
  model = "";

  get present() {
    return this.steps.at(-1);
  }

  get rows() {
    const { byKey, model } = this.answers;
    return rowsOf(this.present.work, model === (this.answerer || model) ? byKey : new Map());
  }

  /** The published version that is being tried, or else the model. */
  get answerer() {
    const { trying } = this.present.work;
    return trying ? `${trying.classifier}@${trying.version}` : this.model;
  }

  get isAnswered() {
    return this.answers.stamp === this.present.stamp && this.answers.model === this.answerer;
  }

  async load() {
    Object.assign(this, await storage.load().catch(() => ({}))); // the first save tells if nothing can be kept
    this.steps = this.steps.map((step) => ({ ...step, work: upgraded(step.work) }));
  }

  /** Resolves to a few words about the step. */
  async act(action) {
    let { words } = this.present;
    if (action.do === "undo") {
      if (this.steps.length === 1) return "There is nothing to undo";
      // No id is given twice, since the model's answers may still name a class that has been undone.
      const [earlier, { nextId }] = [this.steps.at(-2), this.present.work];
      this.steps = [...this.steps.slice(0, -2), { ...earlier, work: { ...earlier.work, nextId } }];
      words = `Undone: ${words}`;
    } else {
      let work;
      [work, words] = ACTIONS[action.do](this.present.work, action);
      this.steps = [...this.steps.slice(-STEPS_KEPT), { work, words, stamp: randomKey() }];
      for (const { key, file } of action.found ?? []) this.files.set(key, file);
    }
    await this.#saveSteps();
    return words;
  }

  async startOver() {
    this.steps = [START];
    await this.#saveSteps();
    await this.dropAnswers();
  }

  dropAnswers() {
    return this.set({ answers: { byKey: new Map() } });
  }

  /** Change and save some fields. If they cannot be saved the work goes on, in memory. */
  async set(parts) {
    Object.assign(this, parts);
    try {
      await storage.save(parts);
      if (parts.steps) withdraw("storage");
    } catch (error) {
      const words = `This browser cannot keep your work (${error.message || error.name}). Download the CSV before you leave.`;
      complain(words, { topic: "storage", seconds: LASTING });
    }
  }

  #saveSteps() {
    const files = new Map();
    for (const { work } of this.steps) for (const { key } of work.pictures) files.set(key, this.files.get(key));
    return this.set({ steps: this.steps, files });
  }
}
