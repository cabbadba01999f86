// The parts that the drawer's contents are made of. `found` is an answer of page/details.

import { el } from "./dom.js";
import { detail, linkTo } from "./state.js";
import { cell, table } from "./tables.js";

export const facts = (found) => el("dl.facts", Object.entries(found.facts).map(([name, value]) =>
  el("div", el("dt", name), el("dd", cell(value, found.units[name])))));

/** A row of buttons, led by the link to the example call if there is one. */
export function buttons(found, ...more) {
  const all = [found.example && el("a.button", linkTo(detail("call", found.example)), "Open the example call"), ...more.flat()];
  return all.some(Boolean) && el("div.buttons", all);
}

export const texts = (found) => [
  Object.entries(found.texts).map(([name, text]) => el("section", el("h3", name), el("pre", { tabindex: 0 }, text))),
  found.notes?.map((note) => el("p.note", note)),
];

export const tables = (found, rowsOf = (shape) => shape.rows) => found.tables.map((shape) =>
  el("section", el("h3", shape.title), table({ ...shape, units: found.units }, rowsOf(shape))));

/** Where a failed action says why. */
export const problem = () => el("p.callout.bad", { id: "detail-problem", role: "alert", hidden: "" });

export const offered = (prevention = []) => prevention.length > 0 && el("section.prevention", { role: "status" },
  el("h3", "To prevent the next, put one of these in vqmon.toml"),
  prevention.map((offer) => [el("p", offer.when), el("pre", { tabindex: 0 }, offer.toml)]));
