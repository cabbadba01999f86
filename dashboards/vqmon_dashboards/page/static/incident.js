// One incident in the drawer, with the buttons that move it on.

import { get } from "./api.js";
import { buttons, facts, offered, problem, tables, texts } from "./parts.js";

const ACTIONS = { acknowledged: "Acknowledge", resolved: "Resolve", open: "Reopen", false_alarm: "False alarm" };
const NEXT = {
  open: ["acknowledged", "resolved", "false_alarm"], acknowledged: ["resolved", "open", "false_alarm"],
  resolved: ["open", "false_alarm"], "false alarm": ["open"],
};

export async function incident(id, { action, answer }) {
  const path = `api/incidents/${encodeURIComponent(id)}`;
  const found = await get("page/details/incident", { id });
  const now = found.facts.Status;
  if (now === "false alarm") answer ??= await get(path);
  const moves = NEXT[now].map((status) => action(ACTIONS[status], { "data-key": "status" }, path, { status, was: now.replace(" ", "_") }));
  return [found.title, [facts(found), buttons(found, moves), problem(), offered(answer?.prevention), texts(found), tables(found)]];
}
