// The large view of the image under the cursor, with the examples that it is most like.

import { drawTag, whose } from "./cards.js";
import { h, redraw } from "./dom.js";
import { iconButton } from "./icons.js";
import { attempt } from "./notices.js";

export class Viewer {
  #picture = h("div.large");
  #facts = h("div.facts");
  #reason = h("div.reason");
  #shown = null;

  /** `hooks`: picture(item, { large }), nearest(item), onStep(by) and onClose(). */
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
        this.#reason,
      ),
    );
    this.#facts.ariaLive = "polite";
  }

  get isOpen() {
    return !this.element.hidden;
  }

  set isOpen(open) {
    this.element.hidden = !open;
    this.#shown = null;
  }

  draw(item, { classes, blind }) {
    const remarks = [item.source && `${whose(item)}.`, item.explanation, item.error];
    const lines = remarks.map((words) => words && h("p.hint", {}, words));
    redraw(this.#facts, h("h2", {}, item.name), drawTag(item, classes), lines);
    if (item.key === this.#shown) return;
    this.#shown = item.key;
    this.#picture.replaceChildren(item.error ? "" : this.hooks.picture(item, { large: true }));
    this.#reason.replaceChildren();
    if (!blind && !item.error) attempt(() => this.#drawReason(item, classes), { topic: "connection" });
  }

  async #drawReason(item, classes) {
    const examples = await this.hooks.nearest(item);
    if (item.key !== this.#shown || !examples.length) return;
    const drawExample = (example) =>
      h("li", { title: example.name }, h("div.frame", {}, this.hooks.picture(example)), drawTag(example, classes));
    this.#reason.replaceChildren(h("h3", {}, "Most like these examples"), h("ul", {}, examples.map(drawExample)));
  }
}
