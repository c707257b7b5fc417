// The front end that `handful label` and the playground share. It holds no labels: it draws what its `app` describes,
// sends each action there, and asks again.
//
// app.screen({ place, screenful, shown, seen })  resolves to all that is on screen
// app.act(action)                                resolves, once the action is saved, to a few words about it
// app.picture(item, { large })                   an <img>
// app.reason(item)                               resolves to { nearest, map }: the most alike examples, and any heat map
// app.search({ words, like })                    goes to the matches. An app without it has no search box.
//
// By a group's key, `shown` is how many cards it shows, and `seen` the keys of those on screen, which keep their order.
// An item is { key, name, source: "person" | "model" | null, label, confidence, note, explanation, error }, and may have
//   version  which changes when its file does
//   unlike   the only class, if the model finds that the image is not of it
//   blind    if an audit hides what the model makes of it
// An action on items carries their `cards`: the version and blindness of each, as the person saw it.

import { digitOf, freeSlot } from "./bar.js";
import { hasFailed, isDrawn } from "./cards.js";
import { count, number } from "./dom.js";
import { Grid } from "./grid.js";
import { listenForKeys } from "./keys.js";
import { attempt, complain, CONNECTION, moveOn, notices, say, withdraw } from "./notices.js";
import { pickClass } from "./picker.js";
import { Shell } from "./shell.js";
import { editClass } from "./sidebar.js";
import { Viewer } from "./viewer.js";

export const CARDS_AT_A_TIME = 48;
const GLANCE_SECONDS = 0.4;

const cardsOf = (items) => Object.fromEntries(items.map(({ key, version, blind }) => [key, { version, blind }]));

export class Workbench {
  screen = null;
  #shown = {};
  #unsettled = []; // the actions that the screen does not show yet, oldest first
  #work = Promise.resolve();
  #waiting = 0;
  #glance = null; // the timer that runs while new proposals are too new to have been seen

  constructor(app) {
    this.app = app;
    const picture = (...what) => app.picture(...what);
    this.grid = new Grid({
      picture,
      onMove: () => this.#drawMoved(),
      onOpen: () => this.showLarge(true),
      onLike: ({ name }) => app.search({ like: [name] }),
      onMore: (group) => this.#showMore(group),
    });
    this.viewer = new Viewer({
      picture,
      reason: (item) => app.reason(item),
      onStep: (by) => this.grid.step(by),
      onPicture: () => this.#drawMoved(),
      onClose: () => this.showLarge(false),
    });
    this.shell = new Shell(this);
    listenForKeys(this);
    addEventListener("hashchange", () => (moveOn(), this.refresh()));
    addEventListener("click", ({ target }) => notices.problems.contains(target) || moveOn(), { capture: true });
    addEventListener("beforeunload", (event) => this.#unsettled.some(({ saved }) => !saved) && event.preventDefault());
  }

  /** Ask the app for the screen again, once the actions before this have been saved and `change()` has run. */
  refresh(change = () => {}) {
    return this.#inTurn(change);
  }

  /** Actions are saved one at a time, in order. Their cards show as saving meanwhile, so typing need not wait. */
  act(action) {
    const entry = { action, saved: false };
    this.#unsettled.push(entry);
    if (action.labels) this.#draw();
    return this.#inTurn(async () => {
      try {
        say((await this.app.act(action)) ?? "");
        entry.saved = true;
      } catch (error) {
        this.#unsettled.splice(this.#unsettled.indexOf(entry), 1);
        this.#draw();
        complain(`Not saved: ${error.message}`, { retry: error.code !== "bad_task" && (() => this.act(action)) });
      }
    });
  }

  label(label, targets = this.#takeSeen()) {
    if (!targets.length) return;
    this.grid.advance(targets);
    const labels = targets.map(({ key }) => [key, label]);
    this.act({ do: "label", labels, cards: cardsOf(targets), adds: this.#isNew(label) });
  }

  labelAs(digit) {
    const chosen = this.#classes.find((shown) => digitOf(shown) === digit);
    if (chosen) this.label(chosen.name);
    else say(`There is no class ${digit}. Press L to name one.`);
  }

  async labelByName() {
    const targets = this.#takeSeen();
    if (!targets.length) return;
    const title = `Label ${targets.length > 1 ? count(targets.length, "image") : "this image"} as`;
    const name = await pickClass(title, this.#classes, { mayAdd: true });
    // The cards may have been drawn again meanwhile. The action still tells what the person saw.
    if (name) this.label(name, targets);
    this.#focus();
  }

  unlabel() {
    const own = this.#take().filter(({ source }) => source === "person");
    if (own.length) this.act({ do: "unlabel", keys: own.map(({ key }) => key), cards: cardsOf(own) });
  }

  undo() {
    this.act({ do: "undo" });
  }

  editClass(id) {
    const shown = this.screen.classes.find((each) => each.id === id);
    editClass(this, shown, this.app.classChoices?.(shown));
  }

  runExtra(key) {
    const targets = this.#take();
    if (!targets.length) return;
    this.grid.advance(targets);
    this.screen.extras.find((extra) => extra.key === key).run(targets);
  }

  /** What Enter does: accept the model's labels that the person can see, or else what the app offers. */
  get primary() {
    const proposed = this.#proposed;
    if (!proposed.length) return this.screen.next?.(this.grid.items);
    const run = () => {
      if (!this.#areSeen(proposed)) return;
      this.grid.advance(proposed);
      this.act({ do: "accept", labels: proposed.map(({ key, label }) => [key, label]), cards: cardsOf(proposed) });
    };
    return { words: `Accept ${number(proposed.length)}`, run };
  }

  /** False while the cards change or load, so that a second press of Enter cannot accept what has not been seen. */
  get isSteady() {
    if (this.viewer.isOpen) return this.#proposed.every((item) => this.#isSeen(item));
    const isLoading = !this.grid.selection.length && this.#proposed.some((item) => !this.#isSeen(item));
    return !(isLoading || this.#glance || this.#unsettled.some(({ action }) => action.do !== "label"));
  }

  runPrimary() {
    if (this.isSteady) this.primary?.run();
    else this.#areSeen(this.#proposed); // which says what Enter waits for
  }

  showLarge(open) {
    if (open) this.grid.reveal(); // which ties the cursor to its image, so that the view stays on it
    this.viewer.isOpen = this.grid.element.inert = open && Boolean(this.grid.current);
    this.#drawMoved();
    this.#focus();
  }

  /** With those that are still being saved. */
  get #classes() {
    const added = this.#unsettled.filter(({ action }) => action.adds).map(({ action }) => action.labels[0][1]);
    const classes = [...this.screen.classes];
    for (const name of new Set(added)) if (this.#isNew(name)) classes.push({ name, slot: freeSlot(classes) });
    return classes;
  }

  get #proposed() {
    const isPart = this.viewer.isOpen || this.grid.selection.length > 0;
    return (isPart ? this.#inHand : this.grid.inSight).filter((item) => item.source === "model" && this.#canShow(item));
  }

  get #inHand() {
    return this.viewer.isOpen ? [this.grid.current] : this.grid.targets;
  }

  /** The images in hand, for an action. A cursor that has scrolled away is first brought back, and nothing is done. */
  #take() {
    return this.viewer.isOpen || this.grid.selection.length || this.grid.reveal() ? this.#inHand : [];
  }

  /** The same, for a label, which only a picture that has been shown can get. */
  #takeSeen() {
    const inHand = this.#take();
    const targets = inHand.filter((item) => this.#canShow(item));
    if (inHand.length && !targets.length) say("An image without a picture cannot be labelled");
    return this.#areSeen(targets) ? targets : [];
  }

  #canShow(item) {
    const picture = this.viewer.isOpen ? this.viewer.picture : this.grid.pictureOf(item);
    return Boolean(picture) && !hasFailed(picture);
  }

  #isSeen(item) {
    return this.viewer.isOpen ? isDrawn(this.viewer.picture) : this.grid.hasShown(item);
  }

  /** If they are not, this says so, and brings the first of the others into sight. */
  #areSeen(items) {
    const unseen = items.filter((item) => !this.#isSeen(item));
    if (!unseen.length) return true;
    say(`Not labelled: ${count(unseen.length, "picture has", "pictures have")} not been shown yet`);
    if (!this.grid.inSight.includes(unseen[0])) this.grid.scrollTo(unseen[0]);
    return false;
  }

  #isNew(label) {
    return label !== null && !this.screen.classes.some(({ name }) => name === label);
  }

  #focus() {
    if (this.viewer.isOpen) this.viewer.element.focus();
    else this.grid.focus();
  }

  async #showMore({ key, items }) {
    this.#shown[key] = items.length + CARDS_AT_A_TIME;
    await this.refresh();
    this.grid.moveTo(this.grid.items.findIndex((item) => item.key === items.at(-1).key) + 1);
  }

  #inTurn(job) {
    this.#waiting++;
    this.shell.main.ariaBusy = true;
    return (this.#work = this.#work.then(async () => {
      await job();
      if (this.#waiting === 1) await attempt(() => this.#fetchScreen(), CONNECTION);
      this.shell.main.ariaBusy = --this.#waiting > 0;
    }));
  }

  async #fetchScreen() {
    const [before, place] = [this.screen, location.hash.slice(1)];
    const lists = before?.groups.filter(({ key }) => key) ?? [];
    const seen = Object.fromEntries(lists.map(({ key, items }) => [key, items.map((item) => item.key)]));
    const screen = await this.app.screen({ place, screenful: this.grid.screenful, shown: this.#shown, seen });
    const proposed = this.#proposalsInSight;
    withdraw("connection");
    this.screen = screen;
    this.#unsettled = this.#unsettled.filter(({ saved }) => !saved);
    this.shell.draw(screen);
    this.#draw();
    const isElsewhere = screen.place !== before?.place || screen.query !== before?.query;
    if (isElsewhere) this.showLarge(false);
    if (isElsewhere || screen.batch !== before?.batch) this.grid.restart();
    if (this.#proposalsInSight.some((proposal) => !proposed.includes(proposal))) this.#allowAGlance();
    this.#drawMoved();
  }

  get #proposalsInSight() {
    return this.grid.inSight.filter(({ source }) => source === "model").map(({ key, label }) => `${key}\0${label}`);
  }

  #allowAGlance() {
    clearTimeout(this.#glance);
    this.#glance = setTimeout(() => {
      this.#glance = null;
      this.#drawMoved();
    }, 1000 * GLANCE_SECONDS);
  }

  #draw() {
    const saving = new Map(this.#unsettled.flatMap(({ action }) => action.labels ?? []));
    const asShown = (item) =>
      saving.has(item.key) ? { ...item, source: "person", label: saving.get(item.key), saving: true } : item;
    const groups = this.screen.groups.map((group) => ({ ...group, items: group.items.map(asShown) }));
    this.grid.draw({ ...this.screen, groups });
  }

  #drawMoved() {
    if (!this.screen) return;
    if (this.viewer.isOpen && !this.grid.current) return this.showLarge(false);
    if (this.viewer.isOpen) this.viewer.draw(this.grid.current, this.screen);
    else if (this.grid.look().some(({ source }) => source === "model")) this.#allowAGlance();
    this.shell.bar.draw(this);
  }
}
