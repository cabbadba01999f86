// The range that the figures are really of, and the report for it.

import { byId, el, refill } from "./dom.js";
import { saveReport } from "./download.js";
import { format } from "./format.js";
import { param } from "./state.js";

let scope;
const words = el("span"), behind = el("span.caution", { role: "status" }), problem = el("span.caution", { role: "alert" });
const button = el("button.quiet", { type: "button", click: download }, "Download the report");

async function download() {
  button.disabled = true;
  problem.textContent = "";
  await saveReport(scope).catch((error) => (problem.textContent = error.message));
  button.disabled = false;
}

/** `query` is what was asked for, and `frame` has the whole five minutes that this came to. */
export function showPeriod(query, frame) {
  byId("period").hidden = !frame;
  if (!frame) return;
  scope = { ...query, start: frame.start, end: frame.end };
  // An age moves with the clock, so no one expects it to the minute.
  const isWidened = [["from", "start"], ["to", "end"]].some(([name, end]) => /^\d{4}/.test(param(name)) && frame[end] !== query[end]);
  const note = isWidened ? ", widened to whole five minutes" : "";
  words.textContent = `${format(frame.start, "time")} to ${format(frame.end, "time")} UTC${note}`;
  behind.textContent = frame.is_behind ? "Events of this range are still being computed, so figures are incomplete." : "";
  if (!button.isConnected) refill(byId("period"), words, button, behind, problem);
}
