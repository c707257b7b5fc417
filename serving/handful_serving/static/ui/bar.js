// The bar under the cards: a button for each thing that a key does to the images in hand.

import { NONE } from "./cards.js";
import { h, kbd, number, redraw, single, tint } from "./dom.js";
import { icon } from "./icons.js";
import { notices } from "./notices.js";

const CLASSES_WITH_A_DIGIT = 9;

/** A class's `slot` gives its digit and its colour. It keeps it while others come and go. */
export const digitOf = ({ slot }) => slot < CLASSES_WITH_A_DIGIT && String(slot + 1);

export function freeSlot(classes) {
  const taken = new Set(classes.map(({ slot }) => slot));
  let slot = 0;
  while (taken.has(slot)) slot++;
  return slot;
}

const button = (selector, key, attributes, ...children) =>
  h(`button${selector}`, { type: "button", "data-key": key, ...attributes }, children);

const chip = (selector, key, words, action) =>
  button(`.chip${selector}`, key, { onclick: single(action), title: words }, kbd(key), h("span.words", {}, words));

export class Bar {
  #classes = h("div.label-as", { role: "group", "aria-label": "Label as" });
  #commands = h("div.chips");
  #primary = h("div");
  element = h("div.bar", {}, this.#classes, h("div.commands", {}, this.#commands, notices.said, this.#primary));

  draw(bench) {
    const { grid, screen, primary } = bench;
    const classes = screen.classes.filter(digitOf).sort((a, b) => a.slot - b.slot);
    const classChip = (shown) =>
      tint(
        chip("", digitOf(shown), shown.name, () => bench.label(shown.name)),
        shown,
      );
    const selected = grid.selection.length;
    const dropping = { onclick: () => grid.select([]), title: "Drop the selection (Esc)" };
    const isOwn = grid.targets.some(({ source }) => source === "person");
    const running = { onclick: single(() => bench.runPrimary()), "aria-disabled": String(!bench.isSteady) };

    this.element.classList.toggle("idle", !grid.current);
    redraw(
      this.#classes,
      classes.length > 0 && h("div.chips", {}, classes.map(classChip)),
      chip(".quiet", "L", screen.classes.length ? "Other…" : "Name a class…", () => bench.labelByName()),
    );
    redraw(
      this.#commands,
      selected > 0 &&
        button(".chip.selected", "Esc", dropping, number(selected), h("span", {}, "selected"), icon("close")),
      chip(".quiet", "0", NONE, () => bench.label(null)),
      screen.extras?.map(({ key, words }) => chip(".quiet", key, words, () => bench.runExtra(key))),
      isOwn && chip(".quiet", "U", "Unlabel", () => bench.unlabel()),
    );
    redraw(this.#primary, primary && button(".primary", "Enter", running, primary.words, kbd("Enter")));
  }
}
