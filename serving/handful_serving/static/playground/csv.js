import { download } from "../ui/dom.js";

const COLUMNS = {
  name: "name",
  label: "label",
  source: "source",
  confidence: "confidence",
  unknown: "unknown",
  label_before_critic: "before",
  error: "error",
};

// A spreadsheet would run a cell that starts like a formula.
const asText = (text) => `"${text.replace(/^(?!-\d+$)(?=\s*[=+\-@])/, "'").replaceAll('"', '""')}"`;

const cell = (value) => (typeof value === "string" ? asText(value) : (value?.toFixed(4) ?? ""));

export function downloadCsv(rows) {
  const lines = [Object.keys(COLUMNS), ...rows.map((row) => Object.values(COLUMNS).map((field) => cell(row[field])))];
  const text = lines.map((line) => `${line.join(",")}\r\n`).join("");
  // Excel reads UTF-8 only after a byte order mark.
  download(new Blob(["\ufeff", text], { type: "text/csv" }), "labels.csv");
}
