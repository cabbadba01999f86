// One replay in the drawer: its figures, then the answers side by side.

import { get } from "./api.js";
import { el } from "./dom.js";
import { format } from "./format.js";
import { facts, pre, section, tables, texts } from "./parts.js";
import { detail, linkTo } from "./state.js";

const GONE = "This text has expired or been erased.";

function answer(found, title, isPreferred) {
  const figures = [[found.cost_usd, "usd"], [found.latency_s, "seconds"]].filter(([value]) => value !== null);
  const problems = [...found.health, ...found.rules_failed.map((rule) => `rule ${rule}`), ...found.findings];
  return el("div",
    el("h4", title, el("small", [found.model, ...figures.map((one) => format(...one))].join(" · ")),
      isPreferred && el("span.badge.good", "preferred"), problems.map((name) => el("span.badge.bad", name))),
    found.problem ? el("p.note", `It ${found.problem}.`)
      : found.output_text === null ? el("p.note", GONE) : pre(found.output_text));
}

const perturbed = (changed) => changed.length > 0 && el("details",
  el("summary", `Changed outcomes under perturbation: ${changed.length}`),
  changed.map((one) => el("div.sides",
    el("div", el("h4", "Prompt", el("small", one.variation)), pre(one.input_text ?? GONE)),
    answer(one, one.side === "candidate" ? "Candidate" : "Baseline"))));

const pair = (one) => el("article.pair",
  el("h4", "Prompt", el("a", linkTo(detail("call", one.id), one.id), "Open the call"),
    one.preferred === "tie" && el("span.badge.plain", "tie")),
  el("p.asked", one.candidate.input_text ?? GONE),
  one.doubts.map((doubt) => el("p.note", `Not faithful: it is one of the calls that ${doubt}.`)),
  el("div.sides",
    answer(one.baseline, "Baseline", one.preferred === "baseline"),
    answer(one.candidate, "Candidate", one.preferred === "candidate")),
  perturbed(one.changed));

export async function replay(id) {
  const found = await get("page/details/replay", { id });
  const heading = `Answers: ${found.pairs.length} of ${found.facts.Calls}, the candidate's new problems and losses first`;
  const answers = found.pairs.length > 0 && section(heading, found.pairs.map(pair));
  return [found.title, [facts(found), tables(found), el("div.remarks", texts(found)), answers]];
}
