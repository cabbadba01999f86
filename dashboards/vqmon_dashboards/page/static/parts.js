// The parts that the drawer's contents are made of. `found` is an answer of page/details.

import { el } from "./dom.js";
import { format, iso } from "./format.js";
import { FILTERS, cleared, detail, linkTo, narrowed, toCalls } from "./state.js";
import { cell, table } from "./tables.js";

const DIMENSIONS = { App: "app", Model: "model", Provider: "provider", Release: "release", User: "user", Segment: "segment" };

export const toTheSecond = (time) => el("time", { title: new Date(1000 * time).toISOString() }, `${format(time, "time")}:${iso(time).slice(-2)}`);

/** A user, a model or the like leads to its calls, and a conversation to its transcript. */
function fact(name, value, unit) {
  if (unit === "time") return toTheSecond(value);
  if (name === "Conversation") return el("a", linkTo(detail("transcript", value)), value);
  if (name in DIMENSIONS) return el("a", linkTo(toCalls(narrowed({ [DIMENSIONS[name]]: value }))), value);
  return cell(value, unit);
}

export const facts = (found) => el("dl.facts", Object.entries(found.facts).map(([name, value]) =>
  el("div", el("dt", name), el("dd", fact(name, value, found.units[name])))));

/** A row of buttons, led by the links to the example call and to all the calls, if there are such. */
export function buttons(found, ...more) {
  const all = [
    found.example && el("a.button", linkTo(detail("call", found.example)), "Open the example call"),
    found.calls && el("a.button", linkTo(toCalls({ ...cleared(FILTERS), ...found.calls })), "List all its calls"),
    ...more.flat(),
  ];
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
