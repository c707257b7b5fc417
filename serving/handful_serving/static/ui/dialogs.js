import { h } from "./dom.js";
import { iconButton } from "./icons.js";

/** Show `content(finish)` in a modal dialog. Resolves to what `finish` is given, or undefined on a cancel. */
export function openDialog(title, content) {
  return new Promise((resolve) => {
    const finish = (answer) => {
      dialog.close();
      dialog.remove();
      resolve(answer);
    };
    const dialog = h(
      "dialog",
      { "aria-label": title, closedby: "any", onclose: () => finish() },
      h("h2", {}, title),
      content(finish),
      iconButton("close", "Close", { onclick: () => finish() }),
    );
    document.body.appendChild(dialog).showModal();
    document.activeElement.select?.();
  });
}

/** A form that stays in the page: `onSubmit()` is all that it does. */
export const form = (onSubmit, ...children) =>
  h("form", { onsubmit: (event) => (event.preventDefault(), onSubmit()) }, children);

export const field = (words, input) => h("label.field", {}, h("span", {}, words), input);

export const textInput = (attributes) =>
  h("input", { type: "text", autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...attributes });

/** Resolves to one line of text. */
export function ask(title, words, verb, attributes = {}) {
  const input = textInput({ required: true, pattern: ".*\\S.*", ...attributes });
  return openDialog(title, (finish) =>
    form(() => finish(input.value.trim()), field(words, input), h("div.buttons", {}, h("button.primary", {}, verb))),
  );
}

/** Resolves to the lines that are not blank. Enter starts a line, and Ctrl-Enter ends the list. */
export function askLines(title, words, verb, { value = "" } = {}) {
  const area = h("textarea", { required: true, rows: 7, autocapitalize: "off", spellcheck: "false" }, value);
  area.onkeydown = ({ key, ctrlKey, metaKey }) => {
    if (key === "Enter" && (ctrlKey || metaKey)) area.form.requestSubmit();
  };
  const lines = () => area.value.split("\n").filter((line) => line.trim());
  return openDialog(title, (finish) =>
    form(
      () => finish(lines().length ? lines() : undefined),
      field(words, area),
      h("div.buttons", {}, h("button.primary", {}, verb)),
    ),
  );
}

export const confirm = (title, words, verb) =>
  openDialog(title, (finish) => [
    h("p", {}, words),
    h(
      "div.buttons",
      {},
      h("button", { type: "button", onclick: () => finish(false) }, "Cancel"),
      h("button.primary", { type: "button", onclick: () => finish(true) }, verb),
    ),
  ]);

/** Resolves to the one of `choices`, each { words, detail }, that is pressed. A detail is a line, or several. */
export const menu = (title, choices, footer) =>
  openDialog(title, (finish) => [
    h(
      "div.choices",
      {},
      choices.map((choice) =>
        h(
          "button",
          { type: "button", onclick: () => finish(choice) },
          h("strong", {}, choice.words),
          [choice.detail].flat().map((line) => line && h("span", {}, line)),
        ),
      ),
    ),
    footer,
  ]);
