import { download } from "../ui/dom.js";
import { checkOf } from "./check.js";

const COLUMNS = {
  name: "name",
  label: "label",
  source: "source",
  confidence: "confidence",
  unknown: "unknown",
  label_before_critic: "before",
  error: "error",
  check: "check",
};

// A spreadsheet would run a cell that starts like a formula.
const asText = (text) => `"${text.replace(/^(?!-\d+$)(?=\s*[=+\-@])/, "'").replaceAll('"', '""')}"`;

const cell = (value) => (typeof value === "string" ? asText(value) : (value?.toFixed(4) ?? ""));

/** `files` has the file of each of the `pile`'s rows, by key. */
export async function downloadCsv(pile, files) {
  const rows = [];
  for (const row of pile) rows.push({ ...row, check: row.source && (await checkOf(row, files.get(row.key))) });
  const lines = [Object.keys(COLUMNS), ...rows.map((row) => Object.values(COLUMNS).map((field) => cell(row[field])))];
  const text = lines.map((line) => `${line.join(",")}\r\n`).join("");
  // Excel reads UTF-8 only after a byte order mark.
  download(new Blob(["\ufeff", text], { type: "text/csv" }), "labels.csv");
}
