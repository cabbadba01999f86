// The stop button in the table of rollouts.

import { post } from "./api.js";
import { el, refill } from "./dom.js";

/** It asks once more, since a stopped rollout starts again from its first step. */
export function withStop(row) {
  if (!["running", "shipped"].includes(row.State)) return { ...row, Action: "" };
  const place = el("span");
  const button = (label, name, click) =>
    el("button", { type: "button", "aria-label": `${name} ${row.Experiment}`, "data-key": `stop ${row.Experiment}`, click }, label);
  const offer = (problem) => refill(place, button("Stop", "Stop", ask), problem && el("p.failure", { role: "alert" }, problem));
  const ask = () => refill(place, button("Yes, stop", "Yes, stop", stop), " ", button("Cancel", "Cancel stopping", () => offer()));
  async function stop() {
    try {
      await post("api/rollouts/stop", { experiment: row.Experiment });
      place.dispatchEvent(new Event("changed", { bubbles: true }));
    } catch (error) {
      offer(error.message);
    }
  }
  offer();
  return { ...row, Action: place };
}
