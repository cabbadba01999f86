// One conversation in the drawer, turn by turn.

import { get } from "./api.js";
import { el } from "./dom.js";
import { format } from "./format.js";
import { buttons, costOf, facts, tables, texts, toTheSecond } from "./parts.js";
import { detail, linkTo } from "./state.js";
import { badge } from "./tables.js";

const said = (who, text) => text !== null && el(`div.said.${who.toLowerCase()}`, el("h4", who), el("p", text));

const reaction = (one) => el("p.reaction", el("b", one.What), " ",
  [one.Score !== null && `score ${format(one.Score, "score")}`, one.Value !== null && format(one.Value, "usd")].filter(Boolean).join(", "),
  one.Comment && el("q", one.Comment));

function turn(one) {
  const figures = [one.name, one.models.join(", "), one.duration_s !== null && format(one.duration_s, "seconds"), (one.unpriced > 0 || one.cost_usd !== null) && costOf(one)];
  return el("li",
    el("p.note", el("a", linkTo(detail("call", one.id), one.id), toTheSecond(one.ts)),
      figures.filter(Boolean).map((words) => [" · ", words]), " ", el("span.badges", one.status !== "ok" && badge(one.status), one.findings.map(badge))),
    said("User", one.input), said("Reply", one.output),
    one.input === null && one.output === null && el("p.said.missing", "No text is kept."),
    one.reactions.map(reaction));
}

export async function transcript(id) {
  const found = await get("page/details/transcript", { id });
  return [found.title, [facts(found), buttons(found), tables(found), el("ol.turns", found.turns.map(turn)), texts(found)]];
}
