// One call in the drawer, with its tree.

import { get } from "./api.js";
import { el } from "./dom.js";
import { format } from "./format.js";
import { facts, offered, problem, tables, texts } from "./parts.js";
import { detail, linkTo } from "./state.js";
import { badge } from "./tables.js";

/** Depth first. A call whose parent is not stored stands at the top. */
function inOrder(calls) {
  const ids = new Set(calls.map((call) => call.id));
  const ordered = new Map();
  const visit = (call, depth) => {
    if (ordered.has(call)) return;
    ordered.set(call, depth);
    for (const child of calls) if (child.parent_id === call.id) visit(child, depth + 1);
  };
  for (const call of [...calls.filter((one) => !ids.has(one.parent_id)), ...calls]) visit(call, 0);
  return [...ordered];
}

function tree(calls, current) {
  const start = Math.min(...calls.map((call) => call.ts));
  const length = Math.max(...calls.map((call) => call.ts + call.duration_s)) - start || 1;
  const line = ([call, depth]) => {
    const bar = el("i");
    bar.style.cssText = `margin-left: ${(100 * (call.ts - start)) / length}%; width: ${Math.max(1, (100 * call.duration_s) / length)}%`;
    const name = el("span", call.name || call.kind, el("small", call.model || call.kind), " ", call.status !== "ok" && badge(call.status));
    name.style.paddingLeft = `${16 * Math.min(depth, 8)}px`;
    const link = { ...linkTo(detail("call", call.id)), "data-key": call.id, "aria-current": call.id === current ? "true" : null };
    const figures = [[call.duration_s, "seconds"], [call.cost_usd, "usd"], [call.energy_j, "joules"]];
    return el("li", el("a", link, name, el("div.track", bar), figures.map((one) => el("span", format(...one)))));
  };
  return el("section", el("h3", "Call tree: time, cost and energy"), el("ul.tree", inOrder(calls).map(line)));
}

/** Gives each of a call's findings a button that marks it as a false alarm, or takes that back. */
function withReview(shape, id, action) {
  if (shape.false_alarms === undefined) return shape.rows;
  const undo = shape.false_alarms, label = undo ? "Undo" : "False alarm";
  return shape.rows.map((row) => {
    const body = { call_id: id, category: row.Category, subcategory: row.Kind, side: row.Side, undo };
    const name = `${row.Category} ${row.Kind} ${row.Side}`;
    return { ...row, Review: action(label, { "data-key": name, "aria-label": `${label}: ${name}` }, "api/false-alarms", body) };
  });
}

export async function call(id, { action, answer }) {
  const found = await get("page/details/call", { id });
  return [found.title, [
    tree(found.tree, id), facts(found), texts(found), tables(found, (shape) => withReview(shape, id, action)),
    problem(), offered(answer?.prevention),
  ]];
}
