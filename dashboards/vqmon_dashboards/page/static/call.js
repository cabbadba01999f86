// One call in the drawer, with its tree.

import { get } from "./api.js";
import { el } from "./dom.js";
import { format, iso } from "./format.js";
import { costOf, facts, offered, problem, section, tables, texts } from "./parts.js";
import { detail, linkTo } from "./state.js";
import { badge } from "./tables.js";

/** `calls` come depth first, each with the totals of all beneath it. */
function tree(calls, current) {
  const start = Math.min(...calls.map((call) => call.ts));
  const length = Math.max(...calls.map((call) => call.ts + call.duration_s)) - start;
  const share = (seconds) => (100 * seconds) / (length || 1);
  const line = (call) => {
    const bar = el(`i.${call.status === "error" ? "failed" : { llm: "", function: "function" }[call.kind] ?? "step"}`);
    bar.style.cssText = `margin-left: ${Math.min(99, share(call.ts - start))}%; width: ${Math.max(1, share(call.duration_s))}%`;
    const name = el("span", call.name || call.kind, el("small", call.model || call.kind), " ", call.status !== "ok" && badge(call.status));
    name.style.paddingLeft = `${12 * Math.min(call.depth, 8)}px`;
    const link = { ...linkTo(detail("call", call.id), call.id), "aria-current": call.id === current ? "true" : null };
    const began = { title: `Began at ${new Date(1000 * call.ts).toISOString()}, after ${format(call.ts - start, "seconds")}` };
    const tokens = call.input_tokens === null && call.output_tokens === null ? null : call.input_tokens + call.output_tokens;
    const figures = [format(call.duration_s, "seconds"), format(tokens, "count"), costOf(call), format(call.energy_j, "joules")];
    return el("li", el(`a.${call.beneath ? "total" : ""}`, link, name, el("div.track", began, bar), figures.map((one) => el("span", one))));
  };
  const ends = el("span.ends", [start, start + length].map((time) => el("span", iso(time).slice(11))));
  const scale = el("li", el("div.scale", el("span", "Call"), ends, ["Time", "Tokens", "Cost", "Energy"].map((name) => el("span", name))));
  return section("Call tree, with the totals of all beneath each call", el("ul.tree", scale, calls.map(line)));
}

/** Gives each of a call's findings a button that marks it as a false alarm, or takes that back. */
function withReview(shape, action) {
  if (shape.false_alarms === undefined) return shape.rows;
  const undo = shape.false_alarms, label = undo ? "Undo" : "False alarm";
  return shape.rows.map((row) => {
    const body = { call_id: row.id, category: row.Category, subcategory: row.Kind, side: row.Side, undo };
    const name = `${row.Category} ${row.Kind} ${row.Side}`;
    return { ...row, Review: action(label, { "data-key": name, "aria-label": `${label}: ${name}` }, "api/false-alarms", body) };
  });
}

export async function call(id, { action, answer }) {
  const found = await get("page/details/call", { id });
  return [found.title, [
    tree(found.tree, id), facts(found), texts(found), tables(found, (shape) => withReview(shape, action)),
    problem(), offered(answer?.prevention),
  ]];
}
