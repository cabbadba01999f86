// A panel's rows as a CSV file, and the report.

import { file } from "./api.js";
import { el } from "./dom.js";
import { iso } from "./format.js";

const SYMBOLS = { usd: "USD", seconds: "s", joules: "J", grams: "g", g_per_kwh: "g/kWh", share: "0 to 1", time: "UTC" };

function save(name, blob) {
  const href = URL.createObjectURL(blob);
  el("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** A spreadsheet runs text that starts like a formula, unless an apostrophe comes first. */
function field(value) {
  if (typeof value === "number" || value === null || value === undefined) return value ?? "";
  const text = Array.isArray(value) ? value.join(", ") : typeof value === "object" ? JSON.stringify(value) : String(value);
  return `"${/^([\t\r]|\s*[=+\-@＝＋－＠])/.test(text) ? "'" : ""}${text.replaceAll('"', '""')}"`;
}

/** Numbers are unrounded, with their unit in the heading. Unknown is an empty cell. */
export function saveRows(name, rows, unitOf) {
  const columns = Object.keys(rows[0]);
  const isNumber = (column) => rows.some((row) => typeof row[column] === "number");
  const heading = (column) => (isNumber(column) && SYMBOLS[unitOf(column)] ? `${column} (${SYMBOLS[unitOf(column)]})` : column);
  const plain = (value, column) => (unitOf(column) === "time" && value !== null ? `${iso(value)}Z` : value);
  const lines = [columns.map(heading), ...rows.map((row) => columns.map((column) => plain(row[column], column)))];
  // Excel reads UTF-8 only after this mark.
  save(`vqmon-${name}.csv`, new Blob(["\ufeff", ...lines.map((cells) => `${cells.map(field).join(",")}\r\n`)], { type: "text/csv" }));
}

export const saveReport = async (query) => save("vqmon-report.html", await file("api/report", query));
