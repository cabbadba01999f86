// Tables, and the coloured words in them.

import { el } from "./dom.js";
import { format, iso, isNumeric } from "./format.js";
import { leadOf } from "./leads.js";
import { detail, linkTo } from "./state.js";

const tones = new Map();

export function setTones(wordsByTone) {
  for (const [tone, words] of Object.entries(wordsByTone)) words.forEach((word) => tones.set(word, tone));
}

export const badge = (word) => word && el(`span.badge.${tones.get(word) ?? "plain"}`, word);

export function cell(value, unit) {
  if (value instanceof Node) return value;
  if (value !== null && unit === "state") return badge(value);
  if (value !== null && unit === "time") return el("time", { title: `${iso(value)}Z` }, format(value, unit));
  return format(value, unit);
}

/** `shape` is a panel, or anything with its `title`, `unit`, `units`, and `opens` or `leads`. */
export function table(shape, rows) {
  const unit = (column) => shape.units[column] ?? shape.unit;
  const used = (column) => rows.some((row) => row[column] !== "");
  const columns = Object.keys(rows[0]).filter((column) => column !== "id" && used(column));
  const style = (column) => {
    const long = rows.some((row) => String(row[column]).length > 40);
    if (column === "Warning") return long ? "caution.prose" : "caution";
    return isNumeric(unit(column)) ? "number" : long ? "prose" : "";
  };
  const styles = columns.map(style);
  // On a phone the first column stays in view. If the row's name takes two, it holds both.
  const hasLongName = styles.includes("number") && columns.slice(0, 2).every((column, i) => unit(column) === "text" && !styles[i]);
  const line = (row) => {
    const cells = columns.map((column) => cell(row[column], unit(column)));
    const td = (content, i) => el(`td.${styles[i]}`, {
      "data-label": styles[i] === "number" || unit(columns[i]) === "time" ? columns[i] : null,
      "data-also": hasLongName && i === 0 ? (cells[1].textContent ?? cells[1]) : null,
    }, content);
    const lead = shape.opens && row.id ? detail(shape.opens, row.id) : leadOf(shape, row);
    if (!lead) return el("tr", cells.map(td));
    const link = el("a", linkTo(lead, row.id ?? row[columns[0]]), cells[0]);
    const click = (event) => event.target.closest("a") || String(getSelection()) || link.click();
    return el("tr.opens", { click }, [link, ...cells.slice(1)].map(td));
  };
  return el("div.scroll", { tabindex: 0, role: "region", "aria-label": shape.title, "data-key": "table" },
    el("table",
      el("thead", el("tr", columns.map((column, i) => el(`th.${styles[i] === "number" ? "number" : ""}`, { scope: "col" }, column)))),
      el("tbody", rows.map(line))));
}
