// The places to go, the classes, and how far the work has come.

import { digitOf } from "./bar.js";
import { ask, menu } from "./dialogs.js";
import { h, number, percent, tint } from "./dom.js";
import { icon, iconButton } from "./icons.js";
import { pickClass, tidy } from "./picker.js";

export const classPlace = ({ id }) => `class-${id}`;

const link = (id, here, ...children) =>
  h("a", { href: `#${id}`, "data-key": id, "aria-current": id === here && "page" }, children);

export const drawPlaces = (places, here) =>
  places.map(({ id, title, symbol, total }) =>
    h(
      "li",
      {},
      link(id, here, icon(symbol), h("span.words", {}, title), total > 0 && h("span.count", {}, number(total))),
    ),
  );

export function drawClasses(classes, here, onEdit) {
  if (!classes.length) return h("li.hint", {}, "None yet. Name an image, and its class appears here.");
  return classes.map((shown) => {
    const { name, person, model } = shown;
    const counts = `${number(person)} labelled by you, ${number(model)} by the model`;
    const row = h(
      "li",
      { "data-class": name },
      link(
        classPlace(shown),
        here,
        h("span.badge", {}, digitOf(shown)),
        h("span.words", { title: name }, name),
        h(
          "span.count",
          { title: counts, role: "img", "aria-label": counts },
          h("b", {}, number(person)),
          model > 0 && ` + ${number(model)}`,
        ),
      ),
      iconButton("more", `Edit ${name}`, { "data-key": `edit-${shown.id}`, onclick: () => onEdit(shown.id) }),
    );
    return tint(row, shown);
  });
}

/** One bar for the whole pile: the person's part solid, and the model's hatched. */
export function drawProgress({ total, person, model }) {
  const part = (source, share) => {
    const element = h(`span.${source}`);
    element.style.width = `${(100 * share) / (total || 1)}%`;
    return element;
  };
  const key = (source, share, words) => h("li", {}, h(`span.swatch.${source}`), h("b", {}, number(share)), ` ${words}`);
  return [
    h("div.meter", { title: `${percent(person / (total || 1))} by you` }, part("person", person), part("model", model)),
    h("ul.legend", {}, key("person", person, "by you"), key("model", model, "by the model")),
  ];
}

export async function addClass(bench) {
  const name = await ask("Add a class", "Name", "Add");
  if (name) bench.act({ do: "add", name: tidy(name) });
}

/** `extras` are further choices, each { words, detail, run }. */
export async function editClass(bench, { name }, extras = []) {
  const { classes } = bench.screen;
  async function rename() {
    const to = await ask(`Rename “${name}”`, "Name", "Rename", { value: name });
    if (to && tidy(to) !== name) bench.act({ do: "rename", name, to: tidy(to) });
  }
  async function merge() {
    const to = await pickClass(`Merge “${name}” into`, classes, { except: name });
    if (to) bench.act({ do: "merge", name, to });
  }
  const choices = [
    ...extras,
    { words: "Rename", run: rename },
    classes.length > 1 && { words: "Merge", detail: "Move its images to another class.", run: merge },
    { words: "Remove", detail: "Its images go back to the pile.", run: () => bench.act({ do: "remove", name }) },
  ];
  (await menu(name, choices.filter(Boolean)))?.run();
}
