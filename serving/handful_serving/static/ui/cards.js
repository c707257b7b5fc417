// One image and its label. The person's label is a filled tag with a tick, and the model's is a dashed outline.

import { h, percent, tint } from "./dom.js";
import { icon } from "./icons.js";

export const NONE = "None of these";

export const classOf = (label, classes) => classes.find(({ name }) => name === label);

/** Tells an item's picture from any other, also from an earlier one in the same file. */
export const pictureKey = ({ key, version = "" }) => `${version}\0${key}`;

export const isDrawn = (picture) => picture.complete && picture.naturalWidth > 0;

export const hasFailed = (picture) => picture.classList.contains("failed");

export function markFailed(picture) {
  picture.alt = "No picture";
  picture.classList.add("failed");
  picture.dispatchEvent(new Event("failed"));
}

/** Call `listener` whenever a picture inside `element` has been drawn, or has failed. */
export function watchPictures(element, listener) {
  for (const type of ["load", "failed"]) element.addEventListener(type, listener, { capture: true });
}

/** With one class, every card has the probability of that class, so that the figures can be compared. */
const figureOf = ({ confidence, unlike }) => percent(unlike ? 1 - confidence : confidence);

export function drawTag(item, classes) {
  const { source, label, confidence, saving, standing = "No label" } = item;
  if (!source) return h("span.tag", {}, h("span.words", {}, standing));
  const tag = h(
    `span.tag.${source}`,
    { "aria-busy": saving && "true" },
    source === "person" && icon("check"),
    h("span.words", {}, label ?? NONE),
    source === "model" && confidence != null && h("span.confidence", {}, figureOf(item)),
  );
  return tint(tag, classOf(label, classes));
}

export function whose(item) {
  const { source, label, confidence, unlike, standing = "No label" } = item;
  if (source === "person") return `You said ${label ?? NONE}`;
  if (source !== "model") return standing;
  const figure = confidence == null ? "" : `, ${figureOf(item)} ${unlike ? `likely to be ${unlike}` : "sure"}`;
  return `The model says ${label ?? NONE}${figure}`;
}

export function drawCard(item, picture, classes) {
  const note = item.source === "model" && item.unlike ? `only ${figureOf(item)} ${item.unlike}` : item.note;
  const words = [item.name, whose(item), item.error, item.note].filter(Boolean).join(". ");
  return h(
    "li.card",
    { role: "option", "aria-label": words, title: words, "data-name": item.name, "data-source": item.source },
    h(
      "div.frame",
      {},
      item.error ? h("p.error", {}, item.error) : picture,
      note && h("span.note", {}, note),
      h("span.corner.tick", {}, icon("check")),
      h("span.corner.zoom", {}, icon("large")),
      h("span.corner.like", { title: "More like this" }, icon("search")),
    ),
    drawTag(item, classes),
    h("span.words.name", {}, h("bdi", {}, item.name)),
  );
}
