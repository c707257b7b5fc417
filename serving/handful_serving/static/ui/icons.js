import { h } from "./dom.js";

const SVG = "http://www.w3.org/2000/svg";

// Strokes on a 16 × 16 grid.
const PATHS = {
  audit: "M2.5 12a6 6 0 1 1 11 0M8 10l2.5-4",
  check: "M3 8.5l3.2 3.2L13 4.5",
  close: "M4 4l8 8M12 4l-8 8",
  doubt: "M8 2.2l6.3 11.1H1.7zM8 6.8v2.7M8 11.4v.1",
  export: "M8 2v8M5 7l3 3 3-3M2.5 11v2.5h11V11",
  folder: "M1.8 3.5h4.4l1.5 1.8h6.5v7.5H1.8z",
  grid: "M2.5 2.5h4.2v4.2H2.5zM9.3 2.5h4.2v4.2H9.3zM2.5 9.3h4.2v4.2H2.5zM9.3 9.3h4.2v4.2H9.3z",
  history: "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2zM8 4.8V8l2.2 1.5",
  image: "M2 3h12v10H2zM2 11l3.5-3.5 3 3 2-2L14 12M10.5 5.8v.1",
  import: "M8 10V2M5 5l3-3 3 3M2.5 11v2.5h11V11",
  keys: "M1.5 4h13v8.5h-13zM4.5 6.8v.1M8 6.8v.1M11.5 6.8v.1M5 10h6",
  large: "M9.5 2.5h4v4M13.5 2.5L9 7M6.5 13.5h-4v-4M2.5 13.5L7 9",
  left: "M10 3L5 8l5 5",
  menu: "M2.5 4h11M2.5 8h11M2.5 12h11",
  model: "M8 2l1.5 4.5L14 8l-4.5 1.5L8 14l-1.5-4.5L2 8l4.5-1.5z",
  more: "M3 8h.6M7.7 8h.6M12.4 8h.6",
  none: "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2zM3.8 12.2l8.4-8.4",
  plus: "M8 3v10M3 8h10",
  publish: "M8 13.5V7M5.5 9.3L8 6.8l2.5 2.5M4.6 11.5a3 3 0 0 1-.4-5.9 4 4 0 0 1 7.7.2 2.9 2.9 0 0 1-.5 5.7",
  right: "M6 3l5 5-5 5",
  search: "M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9zM10.3 10.3l3.2 3.2",
  undo: "M5.5 3l-3 3 3 3M2.5 6H10a3.5 3.5 0 0 1 0 7H7",
};

export function icon(name) {
  const svg = document.createElementNS(SVG, "svg");
  svg.setAttribute("viewBox", "0 0 16 16");
  svg.setAttribute("aria-hidden", "true");
  svg.classList.add("icon");
  svg.appendChild(document.createElementNS(SVG, "path")).setAttribute("d", PATHS[name]);
  return svg;
}

export const iconButton = (name, words, attributes) =>
  h("button.quiet.square", { type: "button", title: words, "aria-label": words, ...attributes }, icon(name));

/** On a narrow screen only its icon shows. */
export const toolButton = (name, words, attributes) =>
  h("button.tool", { type: "button", "data-key": words, ...attributes }, icon(name), h("span", {}, words));
