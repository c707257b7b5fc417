// The large view of the image under the cursor, with the examples that it is most like, and its heat map.

import { drawTag, pictureKey, watchPictures, whose } from "./cards.js";
import { h, redraw } from "./dom.js";
import { drawHeat } from "./heat.js";
import { iconButton } from "./icons.js";
import { attempt } from "./notices.js";

export class Viewer {
  #picture = h("div.large");
  #facts = h("div.facts");
  #reason = h("div.reason");
  #heatSwitch = h(
    "label.option",
    { hidden: true },
    h("input", {
      type: "checkbox",
      checked: true,
      onchange: ({ target }) => {
        this.#picture.classList.toggle("plain", !target.checked);
        this.element.focus(); // or the keys would go to the box
      },
    }),
    "Show the heat map",
  );
  #shown = null;

  /** `hooks`: picture(item, { large }), reason(item), onStep(by), onPicture() and onClose(). */
  constructor(hooks) {
    this.hooks = hooks;
    this.element = h(
      "section.viewer",
      { hidden: true, tabindex: -1, "aria-label": "Large view" },
      this.#picture,
      h(
        "div.about",
        {},
        h(
          "div.buttons",
          {},
          iconButton("left", "Previous image", { onclick: () => hooks.onStep(-1) }),
          iconButton("right", "Next image", { onclick: () => hooks.onStep(1) }),
          iconButton("close", "Close the large view", { onclick: hooks.onClose }),
        ),
        this.#facts,
        this.#heatSwitch,
        this.#reason,
      ),
    );
    this.#facts.ariaLive = "polite";
    watchPictures(this.#picture, hooks.onPicture);
  }

  get picture() {
    return this.#picture.querySelector("img");
  }

  get isOpen() {
    return !this.element.hidden;
  }

  set isOpen(open) {
    this.element.hidden = !open;
    this.#shown = null;
  }

  draw(item, { classes }) {
    const remarks = [item.source && `${whose(item)}.`, item.explanation, item.error];
    const lines = remarks.map((words) => words && h("p.hint", {}, words));
    redraw(this.#facts, h("h2", {}, item.name), drawTag(item, classes), lines);
    const shown = `${Boolean(item.blind)} ${pictureKey(item)}`;
    if (shown === this.#shown) return;
    this.#shown = shown;
    this.#picture.replaceChildren(item.error ? "" : this.hooks.picture(item, { large: true }));
    this.#reason.replaceChildren();
    this.#heatSwitch.hidden = true;
    if (!item.blind && !item.error) attempt(() => this.#drawReason(item, classes, shown), { topic: "connection" });
  }

  async #drawReason(item, classes, shown) {
    const { nearest: examples, map } = await this.hooks.reason(item);
    if (shown !== this.#shown) return;
    if (map && item.source !== "person") {
      this.#picture.replaceChildren(this.picture, drawHeat(map, this.picture));
      this.#heatSwitch.hidden = false;
    }
    if (!examples.length) return;
    const drawExample = (example) =>
      h("li", { title: example.name }, h("div.frame", {}, this.hooks.picture(example)), drawTag(example, classes));
    this.#reason.replaceChildren(h("h3", {}, "Most like these examples"), h("ul", {}, examples.map(drawExample)));
  }
}
