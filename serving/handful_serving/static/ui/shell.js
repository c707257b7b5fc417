// The page's fixed parts. The cards come first in it, so they are one Tab away.

import { Bar } from "./bar.js";
import { form } from "./dialogs.js";
import { h, redraw } from "./dom.js";
import { icon, iconButton, toolButton } from "./icons.js";
import { showKeys } from "./keys.js";
import { notices } from "./notices.js";
import { addClass, drawClasses, drawPlaces, drawProgress } from "./sidebar.js";

const NARROW = matchMedia("(max-width: 52rem)");

export class Shell {
  bar = new Bar();
  #sought = h("input", { type: "search", placeholder: "Search by words", "aria-label": "Search by words" });
  #heading = h("div.heading");
  #tools = h("div.tools");
  #subject = h("span.words");
  #places = h("ul.places");
  #classes = h("ul.classes");
  #footer = h("div.footer");
  #progress = h("div.progress");

  constructor(bench) {
    this.bench = bench;
    const sidebar = h(
      "nav.sidebar",
      { id: "sidebar", "aria-label": "Places and classes" },
      h("p.brand", {}, h("img", { src: "static/icon.svg", alt: "" }), h("b", {}, "handful"), this.#subject),
      bench.app.search && this.#searchBox(),
      this.#places,
      h("h2", {}, "Classes", iconButton("plus", "Add a class", { onclick: () => addClass(bench) })),
      this.#classes,
      this.#footer,
    );
    sidebar.onclick = (event) => {
      if (!event.target.closest("a")) return;
      if (sidebar.popover) sidebar.hidePopover();
      bench.grid.focus();
    };
    const opener = iconButton("menu", "Places and classes", { popovertarget: "sidebar" });
    this.main = h(
      "main",
      {},
      h("div.view", {}, bench.grid.element, bench.viewer.element, notices.problems),
      this.bar.element,
      h("div.top", {}, opener, this.#heading, this.#tools),
    );
    NARROW.onchange = () => {
      sidebar.popover = NARROW.matches ? "auto" : null;
      (NARROW.matches ? this.main : sidebar).append(this.#progress); // always in sight
    };
    NARROW.onchange();
    // A click leaves the focus on the cards. Otherwise Enter would press that button again, instead of accepting.
    for (const part of [this.main, sidebar]) {
      part.addEventListener("mousedown", (event) => event.target.closest("button") && event.preventDefault());
    }
    document.body.replaceChildren(this.main, sidebar);
  }

  draw(screen) {
    const { bench } = this;
    const { subject, place, title, hint, places, classes, undo, progress } = screen;
    const undoing = { disabled: !undo, title: undo && `Undo: ${undo.words} (Z)`, onclick: () => bench.undo() };
    const keys = iconButton("keys", "Keys", { "data-key": "keys", onclick: () => showKeys(bench.screen) });
    document.title = `${subject} · handful`;
    this.#subject.textContent = subject;
    redraw(this.#heading, h("h1", {}, title), h("p.hint", {}, hint));
    redraw(this.#tools, toolButton("undo", "Undo", undoing), screen.tools, keys);
    redraw(this.#places, drawPlaces(places, place));
    redraw(
      this.#classes,
      drawClasses(classes, place, (id) => bench.editClass(id)),
      screen.moreClasses && h("li.more-classes", {}, screen.moreClasses),
    );
    redraw(this.#footer, screen.footer);
    redraw(this.#progress, progress.total > 0 && drawProgress(progress), screen.activity);
  }

  focusSearch() {
    const sidebar = this.#sought.closest("nav");
    if (sidebar?.popover) sidebar.showPopover();
    this.#sought.focus();
    this.#sought.select();
  }

  #searchBox() {
    const leave = () => {
      const sidebar = this.#sought.closest("nav");
      if (sidebar.popover) sidebar.hidePopover();
      this.#sought.blur();
      this.bench.grid.focus();
    };
    const search = () => {
      const words = this.#sought.value.trim();
      if (!words) return;
      leave();
      this.bench.app.search({ words });
    };
    this.#sought.onkeydown = ({ key }) => {
      if (key === "Escape") leave();
    };
    return h("search.search", {}, form(search, icon("search"), this.#sought));
  }

  /** To the next (1) or previous (-1) place or class of the sidebar. */
  stepPlace(by) {
    const links = [this.#places, this.#classes].flatMap((list) => [...list.querySelectorAll("a")]);
    const here = links.findIndex(({ hash }) => hash === location.hash);
    const link = links.at((Math.max(here, 0) + by) % links.length);
    link.scrollIntoView({ block: "nearest" });
    location.hash = link.hash;
  }
}

/** What stands in place of the cards when there are none. */
export const emptyState = (symbol, title, words, ...buttons) =>
  h(
    "div.empty",
    {},
    symbol,
    h("h2", {}, title),
    h("p", {}, words),
    buttons.length > 0 && h("div.buttons", {}, buttons),
  );

export const working = (words) => h("p.activity", {}, h("span.spinner"), words);
