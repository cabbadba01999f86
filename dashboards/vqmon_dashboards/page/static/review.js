// The review queue: a person answers one question about one sampled call at a time.

import { get, post, url } from "./api.js";
import { el, refill } from "./dom.js";
import { format } from "./format.js";
import { factList, pre, section } from "./parts.js";
import { param, scope } from "./state.js";
import { table } from "./tables.js";

const TEXTS = { system_text: "System prompt", input_text: "Input", context_text: "Context", output_text: "Output" };
const ANSWERS = [["Yes", true], ["No", false], ["Cannot tell", null]];

const interval = (rate) =>
  rate ? `${format(rate.value, "share")} (${format(rate.low, "share")} to ${format(rate.high, "share")})` : "Needs more labels";

function figures(found) {
  const facts = {
    Labels: `${found.flagged_labels} flagged, ${found.unflagged_labels} unflagged`,
    "Detected rate": format(found.detected_rate, "share"),
    "Corrected rate": interval(found.corrected_rate),
  };
  const rows = found.detectors.map((one) => (
    { Detector: one.detector, Labels: one.labels, Precision: interval(one.precision), "Cohen's kappa": one.kappa }
  ));
  return [
    section("What the labels say so far, with 95% intervals", factList(Object.entries(facts))),
    rows.length > 0 && table({ title: "Detectors", unit: "text", units: { Labels: "count", "Cohen's kappa": "score" } }, rows),
  ];
}

/** The labels given last, each with the means to change it or take it back. */
function given(latest, change, undo) {
  const rows = latest.map(({ call_id, label, input_text, output_text }) => {
    const pick = el("select", {
      "data-key": `label ${call_id}`, "aria-label": `Label of ${call_id}`, change: () => change(call_id, ANSWERS[pick.selectedIndex][1]),
    }, ANSWERS.map(([words]) => el("option", words)));
    pick.selectedIndex = ANSWERS.findIndex(([, value]) => value === label);
    const back = el("button", { type: "button", "data-key": "undo", "aria-label": `Undo the label of ${call_id}`, click: () => undo(call_id) }, "Undo");
    return el("li", el("div", el("p", input_text), el("p.note", output_text ?? (input_text ? "" : "No text is kept."))), pick, back);
  });
  return rows.length > 0 && section("The labels given last", el("ul.given", rows));
}

export async function review() {
  const node = el("div.stack");
  const { start, end } = scope(Date.now() / 1000);
  const range = { from: start, to: end, app: param("app") };
  const send = (path, body) => post(url(path, range), body);
  let busy = false;

  async function step(category, first = async () => {}) {
    if (busy) return;
    busy = true;
    try {
      await first();
      refill(node, queue(await get("api/review", { ...range, category, limit: 1 })));
    } catch (error) {
      node.querySelector("[role=alert]")?.remove();
      node.prepend(el("p.callout.bad", { role: "alert" }, error.message));
    }
    busy = false;
  }

  function queue({ categories, category, question, samples, latest, figures: found }) {
    if (!category) return el("p.empty", "Nothing to review: no call in this range has text that a detector checked.");
    const choice = el("select", { "data-key": "category", change: () => step(choice.value) },
      categories.map((one) => el("option", { value: one.category }, one.category)));
    choice.value = category;
    const [sample] = samples;
    const give = (call_id, label) => step(category, () => send("api/review", { call_id, category, label }));
    const undo = (call_id) => step(category, () => send("api/review/undo", { call_id, category }));
    const answer = ([words, label]) => el("button", { type: "button", "data-key": words, click: () => give(sample.call_id, label) }, words);
    const back = latest.length > 0 && el("button.quiet", { type: "button", "data-key": "back", click: () => undo(latest[0].call_id) }, "Undo the last label");
    return [
      el("label", "Category", choice),
      sample ? [
        el("section", el("h3.ask", question), el("div.buttons", ANSWERS.map(answer), back)),
        Object.entries(TEXTS).map(([key, name]) => sample[key] && section(name, pre(sample[key]))),
      ] : el("p.empty", "Every sample of this category in the range has a label."),
      figures(found),
      given(latest, give, undo),
    ];
  }

  await step("");
  return node;
}
