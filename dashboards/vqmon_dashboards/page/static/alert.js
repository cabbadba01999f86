// One alert, with the means to silence or accept it, or one drift finding, in the drawer.

import { get } from "./api.js";
import { el, optionsOf } from "./dom.js";
import { buttons, facts, problem, tables, texts } from "./parts.js";

const LENGTHS = { "1h": "1 hour", "4h": "4 hours", "1d": "1 day", "7d": "7 days", "30d": "30 days" };
let draft = {}; // what was typed outlasts a refresh of the drawer

function field(label, name, control) {
  control.dataset.key = name;
  control.value = draft[name];
  control.addEventListener("input", () => (draft[name] = control.value));
  return el(`label.${name}`, label, control);
}

const choice = (options) => el("select", optionsOf(Object.entries(options)));

function decisions(id, { facts: { State, App }, rule, kind }, action) {
  if (State === "resolved") return null;
  if (draft.id !== id) draft = { id, length: "1d", reach: "alert", reason: "" };
  const path = `api/alerts/${encodeURIComponent(id)}`;
  const silence = () => ({ for: draft.length, reason: draft.reason, whole_rule: draft.reach === "rule" });
  return el("section.decide", el("h3", "Send nothing about it for a while"),
    el("div.buttons",
      field("Silence", "reach", choice({ alert: "This alert", rule: `Rule ${rule} in ${App ?? "all apps"}` })),
      field("For", "length", choice(LENGTHS)),
      field("Reason, for your colleagues", "reason", el("input", { maxlength: 500 }))),
    el("div.buttons",
      action("Silence", { "data-key": "silence" }, `${path}/silence`, silence),
      State === "silenced" && action("Lift the silence", { "data-key": "silence" }, `${path}/unsilence`, {}),
      kind === "regression" && action("Accept as the new normal", { "data-key": "accept" }, `${path}/accept`, () => ({ reason: draft.reason }))),
    kind === "regression" && el("p.note", "Accepting resolves the alert for good, and the baseline starts anew from its beginning."));
}

export async function alert(id, { action, answer }) {
  if (answer && !answer.fired_at && answer.state === "resolved") return ["Alert accepted", el("p", "It had not fired yet, so it is not kept.")];
  const found = await get("page/details/alert", { id });
  return [found.title, [facts(found), buttons(found), texts(found), decisions(id, found, action), problem(), tables(found)]];
}

export async function drift(id) {
  const found = await get("page/details/drift", { id });
  return [found.title, [facts(found), buttons(found), texts(found), tables(found)]];
}
