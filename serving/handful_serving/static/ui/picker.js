// Choosing a class by typing its name. Nothing is chosen before Enter or a click.

import { openDialog, textInput } from "./dialogs.js";
import { h, tint } from "./dom.js";
import { icon } from "./icons.js";

const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

/** A class name as the server would keep it, so that names which look alike are one class. */
export const tidy = (name) => name.normalize("NFC").replace(/\s+/g, " ").trim();

/** Resolves to the name of one of `classes` other than `except`, or to a new name if `mayAdd`. */
export function pickClass(title, classes, { mayAdd = false, except } = {}) {
  return openDialog(title, (finish) => {
    const list = h("ul.options", { id: "options", role: "listbox", "aria-label": "Classes" });
    const input = textInput({
      role: "combobox",
      "aria-label": "Class",
      "aria-controls": "options",
      "aria-expanded": "true",
      placeholder: classes.length ? `Type a name${mayAdd ? ", known or new" : ""}` : "Type a name, such as “cat”",
    });
    let options, active;

    function activate(index) {
      active = (index + options.length) % options.length;
      [...list.children].forEach((row, each) => (row.ariaSelected = each === active));
      input.setAttribute("aria-activedescendant", list.children[active]?.id ?? "");
      list.children[active]?.scrollIntoView({ block: "nearest" });
    }

    input.oninput = () => {
      const typed = tidy(input.value);
      options = matching(classes, typed, mayAdd).filter(({ name }) => name !== except);
      list.replaceChildren(...options.map((option, index) => drawOption(option, index, finish)));
      activate(0);
    };
    input.onkeydown = (event) => {
      const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
      if (event.isComposing || !(step || event.key === "Enter")) return;
      event.preventDefault();
      if (step) activate(active + step);
      else if (options.length) finish(options[active].name);
    };
    input.oninput();
    return [input, list];
  });
}

/** The best match first. Typing "shirt" beside a class "t-shirt", or "1" beside "12", most likely names a new class. */
function matching(classes, typed, mayAdd) {
  const wanted = plain(typed);
  const where = (test) => classes.filter(({ name }) => test(plain(name)));
  const exact = classes.filter(({ name }) => name === typed);
  const fresh = mayAdd && typed && !exact.length ? [{ name: typed, isNew: true }] : [];
  const begun = /\d$/.test(typed) ? [] : where((name) => name.startsWith(wanted));
  const ranked = [exact, where((name) => name === wanted), begun, fresh, where((name) => name.includes(wanted))];
  return [...new Set(ranked.flat())];
}

function drawOption(option, index, finish) {
  const attributes = { id: `option-${index}`, role: "option", onclick: () => finish(option.name) };
  if (option.isNew) return h("li", attributes, icon("plus"), h("span.words", {}, `New class “${option.name}”`));
  return tint(h("li", attributes, h("span.dot"), h("span.words", {}, option.name)), option);
}
