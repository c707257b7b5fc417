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
  return {
    title: isFirst ? "What do you see?" : "Suggested",
    hint: isFirst
      ? "These span your images. Pick one, or several of a kind, and press L to name their class."
      : "The model learns most from these. Correct what is wrong, then accept the rest.",
    unproposed: isFirst ? "A first look" : "Something new?",
    empty,
  };
}

export function describeAudit({ estimate, updating, totals: { audit } }, app) {
  const draw = (words) => button(".primary", words, () => app.bench.act({ do: "audit" }));
  let empty = emptyState(
    icon("audit"),
    "Can you stop yet?",
    "Label 50 images drawn at random, without the model's hints. They tell how many of its labels are right.",
    draw("Start an audit"),
  );
  if (updating) {
    empty = emptyState(h("span.spinner"), "One moment", "An estimate needs the model's label for every image.");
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
    blind: true,
    empty,
  };
}

export function drawEstimate({ estimate, classes }) {
  if (!estimate && classes.length < 2) return null;
  const parts = estimate
    ? [
        h("b", {}, `${percent(estimate.accuracy)} right`),
        `${interval(estimate)}, from ${number(estimate.audited)} audited`,
      ]
    : [h("b", {}, "Can you stop yet?"), "A short audit tells how right the model is."];
  return h("a.estimate", { href: "#audit", "data-key": "estimate" }, parts);
}

export function drawActivity({ embedding, updating }) {
  if (!embedding) return updating && working("Labelling the rest");
  const { done, total } = embedding;
  const bar = h("progress", { value: done, max: total, "aria-label": "Images read" });
  return h("p.activity", {}, bar, `Reading ${number(done)} of ${number(total)}`);
}
