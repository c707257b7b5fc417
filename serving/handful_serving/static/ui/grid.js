// The cards, with a cursor and a selection. Both follow their images when the cards are drawn again.

import { classOf, drawCard, hasFailed, isDrawn, pictureKey, watchPictures } from "./cards.js";
import { h, number, single, tint } from "./dom.js";

const MOST_IN_A_SCREENFUL = 60;
const SEEN_SHARE = 0.6;

export class Grid {
  element = h("div.stage");
  items = [];
  #looks = "";
  #cards = [];
  #pictures = new Map();
  #shown = new WeakSet(); // the pictures that have been in sight, drawn
  #selected = new Set();
  #cursor = 0;
  #isPlaced = false; // by the person, so that it follows its image

  /** `hooks`: picture(item) makes an image; onMove() follows the cursor, selection and scroll; onOpen(); onMore(); and
   * onLike(item) looks for more like it. */
  constructor(hooks) {
    this.hooks = hooks;
    this.element.onclick = (event) => this.#click(event);
    this.element.ondblclick = (event) => event.target.closest(".card") && hooks.onOpen();
    this.element.onscroll = hooks.onMove;
    watchPictures(this.element, hooks.onMove);
    new ResizeObserver(() => (this.#fit(), hooks.onMove())).observe(this.element);
  }

  get current() {
    return this.items[this.#cursor];
  }

  get selection() {
    return this.items.filter((item) => this.#selected.has(pictureKey(item)));
  }

  /** What a key or a button acts on. */
  get targets() {
    return this.#selected.size ? this.selection : this.items.slice(this.#cursor, this.#cursor + 1);
  }

  get inSight() {
    const stage = this.element.getBoundingClientRect();
    return this.items.filter((_, index) => {
      const { top, bottom, height } = this.#cards[index].getBoundingClientRect();
      return Math.min(bottom, stage.bottom) - Math.max(top, stage.top) > SEEN_SHARE * height;
    });
  }

  /** How many cards fit without scrolling. */
  get screenful() {
    const { columns, rows } = this.#fit();
    return Math.min(columns * rows, MOST_IN_A_SCREENFUL);
  }

  pictureOf(item) {
    return this.#pictures.get(pictureKey(item));
  }

  hasShown(item) {
    return this.#shown.has(this.pictureOf(item));
  }

  /** Note which pictures the person can see now. Returns the items that they could not see before. */
  look() {
    const waiting = this.inSight.filter((item) => this.pictureOf(item) && !this.hasShown(item));
    const fresh = waiting.filter((item) => isDrawn(this.pictureOf(item)));
    for (const item of fresh) this.#shown.add(this.pictureOf(item));
    this.element.ariaBusy = waiting.some((item) => !this.hasShown(item) && !hasFailed(this.pictureOf(item)));
    return fresh;
  }

  draw({ groups, classes, fitted, lead, empty, searchable = false }) {
    this.element.classList.toggle("searchable", searchable);
    // Cards that are drawn again for nothing would lose a click that has begun on them.
    const colours = classes.map(({ slot, name }) => [slot, name]);
    const looks = JSON.stringify([groups, colours, lead?.outerHTML, empty.outerHTML]);
    const pictures = new Map([...this.#pictures].filter(([, picture]) => !hasFailed(picture))); // the rest try again
    if (looks === this.#looks && pictures.size === this.#pictures.size) return this.#mark();
    this.#looks = looks;
    const hadFocus = this.element.contains(document.activeElement);
    const before = this.#isPlaced && this.current?.key;
    this.items = groups.flatMap(({ items }) => items);
    this.#pictures = new Map(
      this.items
        .filter(({ error }) => !error)
        .map((item) => [pictureKey(item), pictures.get(pictureKey(item)) ?? this.hooks.picture(item)]),
    );
    this.#selected = new Set(this.selection.map(pictureKey));
    const sections = groups.map((group) => this.#drawGroup(group, classes));
    this.#cards = sections.flatMap((section) => [...section.querySelectorAll(".card")]);
    const cards = h(fitted ? "div.groups.fitted" : "div.groups", {}, sections);
    this.element.replaceChildren(...[lead, this.items.length ? cards : empty].filter(Boolean));
    const kept = this.items.findIndex(({ key }) => key === before);
    this.#cursor = kept >= 0 ? kept : Math.max(0, Math.min(this.#cursor, this.items.length - 1));
    this.#mark();
    if (hadFocus || document.activeElement === document.body) this.focus();
  }

  focus() {
    this.#cards[this.#cursor]?.focus({ preventScroll: true });
  }

  /** Bring the cursor into sight. Returns whether it was there already. */
  reveal() {
    const wasInSight = this.inSight.includes(this.current);
    this.moveTo(this.#cursor);
    return wasInSight;
  }

  scrollTo(item) {
    this.#cards[this.items.indexOf(item)].scrollIntoView({ block: "start" });
  }

  restart() {
    this.#selected.clear();
    this.element.scrollTop = 0;
    this.moveTo(0);
    this.#isPlaced = false;
  }

  moveTo(index, { extend = false } = {}) {
    if (!this.items[index]) return;
    const [from, to] = [Math.min(index, this.#cursor), Math.max(index, this.#cursor)];
    if (extend) for (const item of this.items.slice(from, to + 1)) this.#selected.add(pictureKey(item));
    this.#cursor = index;
    this.#isPlaced = true;
    this.#mark();
    this.#cards[index].scrollIntoView({ block: "nearest" });
    this.focus();
  }

  step(by, options) {
    this.moveTo(this.#cursor + by, options);
  }

  /** To the nearest card of the row above (-1) or below (1). */
  stepRow(by, options) {
    const box = (index) => this.#cards[index].getBoundingClientRect();
    const row = [];
    for (let index = this.#cursor + by; this.#cards[index]; index += by) {
      if (row.length && box(index).top !== box(row[0]).top) break;
      if (box(index).top !== box(this.#cursor).top) row.push(index);
    }
    const distance = (index) => Math.abs(box(index).left - box(this.#cursor).left);
    this.moveTo(row.sort((a, b) => distance(a) - distance(b))[0], options);
  }

  /** Drop the selection, and go on to the first card after the cursor that is not among `done`. */
  advance(done) {
    const keys = new Set(done.map(({ key }) => key));
    this.select([]);
    this.moveTo(this.items.findIndex(({ key }, index) => index >= this.#cursor && !keys.has(key)));
  }

  select(items) {
    this.#selected = new Set(items.map(pictureKey));
    this.#mark();
  }

  toggle() {
    const key = this.current && pictureKey(this.current);
    if (key && !this.#selected.delete(key)) this.#selected.add(key);
    this.#mark();
  }

  #drawGroup(group, classes) {
    const { title, label, items, total = items.length } = group;
    const left = total - items.length;
    const onMore = single(() => this.hooks.onMore(group));
    const section = h(
      "section.group",
      {},
      h("h2", {}, h("span.dot"), h("span.words", {}, title), h("span.count", {}, number(total))),
      h(
        "ul.cards",
        { role: "listbox", "aria-multiselectable": "true", "aria-label": title },
        items.map((item) => drawCard(item, this.pictureOf(item), classes)),
      ),
      left > 0 && h("button.more", { type: "button", onclick: onMore }, `Show more (${number(left)} left)`),
    );
    // In a screenful the groups run on in one grid, and each one's first card carries the heading.
    section.querySelector(".card")?.setAttribute("data-heading", `${title} · ${number(total)}`);
    return tint(section, classOf(label, classes));
  }

  #click(event) {
    const index = this.#cards.indexOf(event.target.closest(".card"));
    if (index < 0) return;
    if (event.target.closest(".like")) return this.hooks.onLike(this.items[index]);
    const opens = event.target.closest(".zoom");
    const toggles = event.ctrlKey || event.metaKey || event.pointerType === "touch" || event.target.closest(".tick");
    if (!opens && !toggles && !event.shiftKey) this.#selected.clear();
    this.moveTo(index, { extend: event.shiftKey });
    if (opens) this.hooks.onOpen();
    else if (toggles) this.toggle();
  }

  #mark() {
    this.#cards.forEach((card, index) => {
      card.tabIndex = index === this.#cursor ? 0 : -1;
      card.ariaSelected = this.#selected.has(pictureKey(this.items[index]));
    });
    this.hooks.onMove();
  }

  #fit() {
    const style = getComputedStyle(this.element);
    const pixels = (name) => parseFloat(style.getPropertyValue(name));
    const width = this.element.clientWidth - 2 * pixels("padding-left");
    const height = this.element.clientHeight - 2 * pixels("padding-top");
    const columns = Math.max(1, Math.floor(width / pixels("--card-width")));
    const rows = Math.max(1, Math.floor(height / pixels("--card-height")));
    this.element.style.setProperty("--columns", columns);
    this.element.style.setProperty("--row-height", `${Math.floor(height / rows)}px`);
    return { columns, rows };
  }
}
