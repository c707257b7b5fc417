// Users' text enters the page only as text nodes, values and attributes, so it stays text.

// In this order, the classes that have a digit are the easiest to tell apart.
const HUES = [185, 315, 65, 255, 20, 140, 288, 100, 350, 225, 42, 162];

/** `h("button.quiet", { onclick, title }, "Undo")`. An attribute or child that is false or missing is left out. */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (value === false || value == null) continue;
    if (name.startsWith("on")) element[name] = value;
    else element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(Infinity).filter(Boolean);

/** Fill a container afresh, and leave the focus on the control with the same `data-key`. */
export function redraw(container, ...children) {
  const fresh = h("div", {}, children);
  if (fresh.innerHTML === container.innerHTML) return; // or a click that has begun would be lost
  const key = container.contains(document.activeElement) && document.activeElement.dataset.key;
  container.replaceChildren(...fresh.childNodes);
  if (key) container.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
}

/** Give an element the colour of a class. Without one it stays grey. */
export function tint(element, shown) {
  if (shown?.slot === undefined) return element;
  element.classList.add("tinted");
  element.style.setProperty("--hue", HUES[shown.slot % HUES.length]);
  return element;
}

/** A click handler for which a double click is one click. */
export const single = (action) => (event) => event.detail > 1 || action();

export const kbd = (key) => h("kbd", { "aria-hidden": "true" }, key);

export const number = (value) => value.toLocaleString("en");

export const count = (value, one, many = `${one}s`) => `${number(value)} ${value === 1 ? one : many}`;

export const percent = (share) => `${Math.round(100 * share)}%`;

export function download(blob, name) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000); // a browser may first ask where to save it
}
