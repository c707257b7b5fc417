// One image and its label. The person's label is a filled tag with a tick, and the model's is a dashed outline.

import { h, percent, tint } from "./dom.js";
import { icon } from "./icons.js";

export const NONE = "None of these";

export const classOf = (label, classes) => classes.find(({ name }) => name === label);

export function drawTag({ source, label, confidence, saving, standing = "No label" }, classes) {
  if (!source) return h("span.tag", {}, h("span.words", {}, standing));
  const tag = h(
    `span.tag.${source}`,
    { "aria-busy": saving && "true" },
    source === "person" && icon("check"),
    h("span.words", {}, label ?? NONE),
    source === "model" && confidence != null && h("span.confidence", {}, percent(confidence)),
  );
  return tint(tag, classOf(label, classes));
}

export function whose({ source, label, confidence, standing = "No label" }) {
  if (source === "person") return `You said ${label ?? NONE}`;
  if (source !== "model") return standing;
  return `The model says ${label ?? NONE}${confidence == null ? "" : `, ${percent(confidence)} sure`}`;
}

export function drawCard(item, picture, classes) {
  const words = [item.name, whose(item), item.error, item.note].filter(Boolean).join(". ");
  return h(
    "li.card",
    { role: "option", "aria-label": words, title: words, "data-name": item.name, "data-source": item.source },
    h(
      "div.frame",
      {},
      item.error ? h("p.error", {}, item.error) : picture,
      item.note && h("span.note", {}, item.note),
      h("span.corner.tick", {}, icon("check")),
      h("span.corner.zoom", {}, icon("large")),
    ),
    drawTag(item, classes),
    h("span.words.name", {}, h("bdi", {}, item.name)),
  );
}
