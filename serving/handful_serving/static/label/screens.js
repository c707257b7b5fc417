// The words around the cards of `handful label`: its two places that deal screenfuls, the estimate and the progress.

import { count, h, number, percent, single } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { emptyState, working } from "../ui/shell.js";

const button = (selector, words, onclick) =>
  h(`button${selector}`, { type: "button", onclick: single(onclick) }, words);

const interval = ({ low, high }) => `${Math.floor(100 * low)}–${Math.ceil(100 * high)}%`;

export function describeSuggestions(view, app) {
  const { classes, embedding, totals, progress } = view;
  const isFirst = !classes.length;
  const exporting = button(".primary", "Export", () => app.export());
  let empty;
  if (embedding)
    empty = emptyState(h("span.spinner"), "Reading your images", "The first suggestions come in a moment.");
  else if (!totals.all)
    empty = emptyState(icon("folder"), "No images", `Put some in ${view.folder}, and they appear here.`);
  else if (app.skipped.size && totals.open) {
    const again = button("", "Show the skipped images", () => app.unskip());
    empty = emptyState(
      icon("check"),
      "Only skipped images are left",
      "The model labels those for you.",
      again,
      exporting,
    );
  } else if (totals.open) {
    const rest = totals.audit
      ? "The rest are waiting in the audit."
      : "The rest are near copies of images that you have labelled.";
    empty = emptyState(icon("check"), "Nothing more to ask", rest, exporting);
  } else
    empty = emptyState(icon("check"), "All done", `You have labelled ${count(progress.person, "image")}.`, exporting);
  let hint = "The model learns most from these. Correct what is wrong, then accept the rest.";
  if (isFirst) hint = "These span your images. Pick one, or several of a kind, and press L to name their class.";
  else if (view.weak_words) hint = "The names say little about these images. Label an example of each class yourself.";
  return {
    title: isFirst ? "What do you see?" : "Suggested",
    hint,
    unproposed: isFirst ? "A first look" : "No label yet",
    empty,
  };
}

export function describeAudit({ estimate, updating, totals: { audit, open } }, app) {
  const draw = (words) => button(".primary", words, () => app.bench.act({ do: "audit" }));
  let empty = emptyState(
    icon("audit"),
    "Can you stop yet?",
    "Label 50 images drawn at random, without the model's hints. They tell how many of its labels are right.",
    draw("Start an audit"),
  );
  if (!open) {
    const exporting = button(".primary", "Export", () => app.export());
    empty = emptyState(icon("check"), "Nothing to audit", "No image is left for the model to label.", exporting);
  } else if (updating) {
    empty = emptyState(h("span.spinner"), "One moment", "An estimate needs the model's label for every image.");
  } else if (estimate && !estimate.firm) {
    empty = emptyState(
      icon("audit"),
      "Too early to tell",
      `From ${count(estimate.audited, "audited image")}, the share of the model's labels that are right could be` +
        ` anywhere in ${interval(estimate)}. A longer audit narrows that.`,
      draw("Audit 50 more"),
    );
  } else if (estimate) {
    empty = emptyState(
      h("p.figure", {}, percent(estimate.accuracy)),
      "of the model's labels are right",
      `The 95% interval is ${interval(estimate)}, from ${count(estimate.audited, "audited image")}. If that is enough` +
        " for you, export. More suggestions raise the figure, and a longer audit narrows it.",
      button("", "Audit 50 more", () => app.bench.act({ do: "audit" })),
      button(".primary", "Export", () => app.export()),
    );
  }
  return {
    title: "Audit",
    hint: audit ? `${number(audit)} to go. The model's labels are hidden, so that they cannot sway you.` : "",
    unproposed: "Drawn at random",
    empty,
  };
}

export const heldBack = () =>
  emptyState(icon("audit"), "After the audit", "The model's doubts are hidden until you have answered all of it.");

/** The figure gets a headline only from a finished audit that is large enough to tell. */
export function drawEstimate({ estimate, progress, totals: { audit } }) {
  const note = (headline, words) =>
    h("a.estimate", { href: "#audit", "data-key": "estimate" }, h("b", {}, headline), words);
  if (audit) return note("Finish the audit", `${count(audit, "image")} to go, and then the estimate.`);
  if (!progress.model) return null;
  if (!estimate) return note("Can you stop yet?", "A short audit tells how right the model is.");
  const range = `${interval(estimate)}, from ${number(estimate.audited)} audited`;
  return note(estimate.firm ? `${percent(estimate.accuracy)} right` : "Too early to tell", range);
}

export function drawActivity({ embedding, updating }) {
  if (!embedding) return updating && working("Labelling the rest");
  const { done, total } = embedding;
  const bar = h("progress", { value: done, max: total, "aria-label": "Images read" });
  return h("p.activity", {}, bar, `Reading ${number(done)} of ${number(total)}`);
}
