// The parts that the drawer's contents are made of. `found` is an answer of page/details.

import { el } from "./dom.js";
import { format, iso } from "./format.js";
import { FILTERS, cleared, detail, linkTo, narrowed, scope, toCalls } from "./state.js";
import { cell, table } from "./tables.js";

const DIMENSIONS = { App: "app", Model: "model", Provider: "provider", Environment: "environment", Release: "release", User: "user", Segment: "segment" };

export const section = (title, ...content) => el("section", el("h3", title), content);

/** A long text scrolls, so the keyboard must be able to reach it. */
export const pre = (text) => el("pre", { tabindex: 0 }, text);

export const factList = (pairs) => el("dl.facts", pairs.map(([name, value]) => el("div", el("dt", name), el("dd", value))));

export const toTheSecond = (time) => el("time", { title: new Date(1000 * time).toISOString() }, `${format(time, "time")}:${iso(time).slice(-2)}`);

/** The cost of a call and all beneath it, which is only a part if a request has no price. */
export const costOf = ({ cost_usd, unpriced }) => (unpriced
  ? el("span.caution", { title: `Requests without a price: ${unpriced}` }, cost_usd ? `${format(cost_usd, "usd")} + unpriced` : "unpriced")
  : format(cost_usd, "usd"));

/** The changes that stretch the range to hold `time`, or mend it. */
function reaching(time) {
  try {
    const { start, end } = scope(Date.now() / 1000);
    if (!(time < start || time >= end)) return {};
  } catch {} // the URL's range makes no sense
  return time ? { from: iso(time).slice(0, 10), to: "" } : {};
}

/** A user, a model, a tag or the like leads to its calls, and a conversation to its transcript. */
export function facts(found) {
  const range = reaching(found.facts.Time ?? found.facts["First seen"]);
  const toItsCalls = (dimension, value, words = value) =>
    el("a", linkTo(toCalls({ ...cleared(FILTERS), ...range, ...narrowed({ [dimension]: value }, []) })), words);
  function shown(name, value) {
    if (found.units[name] === "time") return toTheSecond(value);
    if (name === "Conversation") return el("a", linkTo(detail("transcript", value)), value);
    if (name === "Tags") return Object.entries(value).map(([key, one]) => el("p", toItsCalls(`tags.${key}`, one, `${key}=${one}`)));
    return name in DIMENSIONS ? toItsCalls(DIMENSIONS[name], value) : cell(value, found.units[name]);
  }
  return factList(Object.entries(found.facts).map(([name, value]) => [name, shown(name, value)]));
}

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
  Object.entries(found.texts).map(([name, text]) => section(name, pre(text))),
  found.notes?.map((note) => el("p.note", note)),
];

export const tables = (found, rowsOf = (shape) => shape.rows) => found.tables.map((shape) =>
  section(shape.title, table({ ...shape, units: found.units }, rowsOf(shape))));

/** Where a failed action says why. */
export const problem = () => el("p.callout.bad", { id: "detail-problem", role: "alert", hidden: "" });

export const offered = (prevention = []) => prevention.length > 0 && el("section.prevention", { role: "status" },
  el("h3", "To prevent the next, put one of these in vqmon.toml"),
  prevention.map((offer) => [el("p", offer.when), pre(offer.toml)]));
