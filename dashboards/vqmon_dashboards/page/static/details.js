// The drawer that shows a call, an incident, an alert, a drift finding or the review queue.

import { get, post } from "./api.js";
import { byId, el, refill } from "./dom.js";
import { format } from "./format.js";
import { review } from "./review.js";
import { DETAILS, detail, go, linkTo, param } from "./state.js";
import { badge, cell, table } from "./tables.js";

const dialog = byId("detail");
const ACTIONS = { acknowledged: "Acknowledge", resolved: "Resolve", open: "Reopen" };
let shown = null, onChange, opener;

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

function incidentButtons(id, now) {
  const problem = el("p.failure", { role: "alert", hidden: "" });
  const button = (status) => el("button", {
    type: "button", "data-key": "status",
    async click() {
      try {
        await post(`api/incidents/${encodeURIComponent(id)}`, { status });
        await draw("incident", id);
        onChange();
      } catch (error) {
        problem.textContent = error.message;
        problem.hidden = false;
      }
    },
  }, ACTIONS[status]);
  const next = { open: ["acknowledged", "resolved"], acknowledged: ["resolved", "open"], resolved: ["open"] };
  return [next[now].map(button), problem];
}

function sections(kind, id, found) {
  const { facts, texts, tables, units } = found;
  const buttons = [
    found.example && el("a.button", linkTo(detail("call", found.example)), "Open the example call"),
    kind === "incident" && incidentButtons(id, facts.Status),
  ];
  return [
    found.tree && tree(found.tree, id),
    el("dl.facts", Object.entries(facts).map(([name, value]) => el("div", el("dt", name), el("dd", cell(value, units[name]))))),
    buttons.some(Boolean) && el("div.buttons", buttons),
    Object.entries(texts).map(([name, text]) => el("section", el("h3", name), el("pre", { tabindex: 0 }, text))),
    found.notes?.map((note) => el("p.note", note)),
    tables.map((shape) => el("section", el("h3", shape.title), table({ ...shape, units }, shape.rows))),
  ];
}

async function draw(kind, id) {
  const key = shown;
  let title, content;
  try {
    if (kind === "review") [title, content] = ["Review queue", await review()];
    else {
      const found = await get(`page/details/${kind}`, { id });
      [title, content] = [found.title, sections(kind, id, found)];
    }
  } catch (error) {
    [title, content] = ["Nothing to show", el("p.callout.bad", { role: "alert" }, error.message)];
  }
  if (key !== shown) return;
  byId("detail-title").textContent = title;
  refill(byId("detail-body"), content);
  if (!dialog.contains(document.activeElement)) byId("detail-title").focus();
}

export function showDetail() {
  const kind = DETAILS.find(param);
  const key = kind ? `${kind} ${param(kind)}` : null;
  if (key === shown) return;
  shown = key;
  if (!kind) {
    dialog.close();
    // A refresh may have replaced the link that opened the drawer.
    return [...document.querySelectorAll("main [data-key]")].find((node) => node.dataset.key === opener)?.focus();
  }
  if (!dialog.open) {
    opener = document.activeElement.dataset.key;
    byId("detail-title").textContent = "Loading…";
    byId("detail-body").replaceChildren();
    dialog.showModal();
  }
  draw(kind, param(kind));
}

/** `changed` is called after the user has altered something that panels show. */
export function wireDetails(changed) {
  onChange = changed;
  byId("close").addEventListener("click", () => dialog.close());
  dialog.addEventListener("mousedown", (event) => event.clientX < dialog.offsetLeft && event.target === dialog && dialog.close());
  dialog.addEventListener("close", () => shown && !dialog.open && go(detail()));
}
