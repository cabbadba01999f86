"""One conversation, turn by turn, with its ratings, comments and outcomes."""

from collections import defaultdict

from vqmon_dashboards.page.details.call import NO_TEXT, reactions
from vqmon_dashboards.page.details.related import calls_of
from vqmon_dashboards.page.details.shape import Row, Run, detail, quoted, table
from vqmon_model.exploring.finding import find
from vqmon_model.exploring.search import Search
from vqmon_model.tables import few_facts
from vqmon_model.where import Where

MOST_TURNS = 200


def transcript(run: Run, conversation: str) -> Row | None:
    own = Where({"conversation": (conversation,)})
    members = f"FROM {few_facts(own.sql('facts'))}"
    span = run(f"""
        SELECT min(root_bucket) AS start, toUInt32(max(ts)) + 1 AS end
        {members} HAVING count() > 0""")
    if not conversation or not span:
        return None
    start, end = span[0]["start"], span[0]["end"]
    turns, more = find(run, Search(start, end, where=own, ascending=True, limit=MOST_TURNS))
    wholes = find(run, Search(0, end, conversations=True, where=own)).rows
    if not turns or not wholes:
        return None
    whole = wholes[0]
    turn_of = {row["id"]: row["root_id"] for row in run(f"SELECT id, root_id {members}")}
    roots = [turn_of.get(turn["id"]) or turn["id"] for turn in turns]
    said = _said(run, members, roots)
    by_turn = defaultdict(list)
    for reaction in reactions(run, f"(SELECT id {members})", conversation):
        by_turn[turn_of.get(reaction["id"], "")].append(reaction)
    for turn, root in zip(turns, roots, strict=True):
        turn |= said.get(root, {"input": None, "output": None}) | {"reactions": by_turn[root]}
    facts = {
        "First seen": turns[0]["ts"], "Last seen": whole["ts"], "App": whole["app"],
        "User": whole["user"], "Turns": whole["turns"], "Models": ", ".join(whole["models"]),
        "Cost": whole["cost_usd"], "Value": whole["value_usd"], "Score": whole["score"],
        "Carbon": whole["carbon_g"], "Tags": whole["tags"],
    }  # fmt: skip
    notes = [f"Only the first {MOST_TURNS} turns are shown. The Calls view has them all."] * more
    notes += [f"Requests without a price, which no cost includes: {whole['unpriced']}."] * bool(
        whole["unpriced"]
    )
    notes += [NO_TEXT] * any(turn["input"] is None and turn["output"] is None for turn in turns)
    of_whole = [{k: v for k, v in row.items() if k != "On"} for row in by_turn[""]]
    return detail(
        f"Conversation {conversation}", facts, (), table("On the whole conversation", of_whole),
        turns=turns, notes=notes, calls=calls_of(start, end, own),
    )  # fmt: skip


def _said(run: Run, members: str, roots: list[str]) -> dict[str, Row]:
    """A turn's own text, or else what its first request was asked and its last one answered."""
    members += f" AND root_id IN ({', '.join(map(quoted, roots))})"
    found = run(f"""
        SELECT f.root_id AS root,
            argMin(c.input_text, (c.parent_id != '', c.kind != 'llm', ts)) AS input,
            argMax(c.output_text, (c.parent_id = '', c.kind = 'llm', ts)) AS output
        FROM (
            SELECT ts, id, parent_id, kind, input_text, output_text FROM call_texts
            WHERE (ts, id) IN (SELECT ts, id {members})
        ) AS c
        JOIN (SELECT id, root_id {members}) AS f USING (id)
        WHERE c.parent_id = '' OR c.kind IN ('llm', 'function')
        GROUP BY root""")
    return {row.pop("root"): row for row in found}
