import { openDialog } from "./dialogs.js";
import { h } from "./dom.js";
import { moveOn } from "./notices.js";

const HELP = [
  ["Enter", "Accept the model's labels on screen, or the selected ones"],
  ["1 – 9", "Label as that class"],
  ["L", "Label by name, or as a new class"],
  ["0", "None of these"],
  ["U", "Take your label off"],
  ["Z", "Undo"],
  ["Space", "Large view, with the nearest examples"],
  ["← ↑ ↓ →", "Move. With Shift, select"],
  ["X", "Select this image"],
  ["A", "Select all on screen"],
  ["N, P", "The next or previous place or class"],
  ["Esc", "Close the large view, or drop the selection"],
];

export function showKeys({ extras = [], searchable }) {
  const rows = [...HELP, ...extras.map(({ key, help }) => [key, help])];
  if (searchable) rows.push(["/", "Search by words"]);
  openDialog("Keys", () =>
    h(
      "dl.keys",
      {},
      rows.map(([key, does]) => [h("dt", {}, h("kbd", {}, key)), h("dd", {}, does)]),
    ),
  );
}

/** The digit or capital letter that was meant, also on a layout that has another sign on that key. */
function keyOf({ key, code, shiftKey }) {
  if (/^[a-z\d]$/i.test(key)) return key.toUpperCase();
  const [, digit, letter] = code.match(/^(?:Digit(\d)|Key(\w))$/) ?? [];
  return (!shiftKey && (digit ?? (/^\p{L}$/u.test(key) && letter))) || key;
}

function actionFor(bench, event) {
  const { grid, viewer } = bench;
  const key = keyOf(event);
  const selectAll = () => viewer.isOpen || grid.select(grid.inSight);
  if (event.ctrlKey || event.metaKey) return !event.shiftKey && { Z: () => bench.undo(), A: selectAll }[key];
  const extend = { extend: event.shiftKey && !viewer.isOpen };
  const moves = {
    ArrowLeft: () => grid.step(-1, extend),
    ArrowRight: () => grid.step(1, extend),
    ArrowUp: () => grid.stepRow(-1, extend),
    ArrowDown: () => grid.stepRow(1, extend),
    Home: () => grid.moveTo(0, extend),
    End: () => grid.moveTo(grid.items.length - 1, extend),
  };
  if (moves[key]) return moves[key];
  if (event.repeat) return undefined; // a key that is held down would label images unseen
  if (/^[1-9]$/.test(key)) return () => bench.labelAs(key);
  if (bench.screen.extras?.some((extra) => extra.key === key)) return () => bench.runExtra(key);
  const isControl = event.target.closest("button, a");
  return {
    0: () => bench.label(null),
    L: () => bench.labelByName(),
    U: () => bench.unlabel(),
    Z: () => bench.undo(),
    X: () => viewer.isOpen || grid.toggle(),
    A: selectAll,
    N: () => bench.shell.stepPlace(1),
    P: () => bench.shell.stepPlace(-1),
    "/": bench.app.search && (() => bench.shell.focusSearch()),
    "?": () => showKeys(bench.screen),
    Escape: () => (viewer.isOpen ? bench.showLarge(false) : grid.select([])),
    Enter: !isControl && (() => bench.runPrimary()),
    " ": !isControl && (() => bench.showLarge(!viewer.isOpen)),
  }[key];
}

export function listenForKeys(bench) {
  document.addEventListener("keydown", (event) => {
    const isTaken = event.altKey || event.defaultPrevented || event.target.closest("input");
    if (isTaken || !bench.screen || document.querySelector("dialog[open], :popover-open")) return;
    const action = actionFor(bench, event);
    if (!action) return;
    event.preventDefault();
    moveOn();
    action();
  });
}
