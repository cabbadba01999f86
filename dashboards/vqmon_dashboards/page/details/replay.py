"""One replay: the figures as the engine worded them, and its answers side by side."""

import json

from vqmon_dashboards.catalogue.model import Unit
from vqmon_dashboards.page.details.shape import Row, Run, detail, quoted, table


def replay(run: Run, replay_id: str) -> Row | None:
    rows = run(f"""
        SELECT shown, candidate AS "Candidate model", baseline AS "Compared with", state AS "State",
            started AS "Time", calls AS "Calls", spent_usd AS "Spent", filters AS "Only",
            system_text AS "The candidate's system prompt"
        FROM replays FINAL WHERE id = {quoted(replay_id)}""")
    if not rows:
        return None
    shown = json.loads(rows[0]["shown"])
    ids = ", ".join(["''", *(quoted(call["id"]) for call in shown["calls"])])
    answers = {
        (row["call_id"], row["side"], row["variation"]): row
        for row in run(f"""
            SELECT call_id, side, variation, model, problem, input_text, output_text, cost_usd,
                latency_s, health, rules_failed, findings
            FROM replay_answers FINAL
            WHERE replay = {quoted(replay_id)} AND side != 'judge' AND call_id IN ({ids})""")
    }
    pairs = [
        call
        | {side: answers.get((call["id"], side, "")) for side in ("baseline", "candidate")}
        | {"changed": list(filter(None, (answers.get((call["id"], *k)) for k in call["changed"])))}
        for call in shown["calls"]
    ]
    found = detail(
        "Replay", rows[0], ("The candidate's system prompt",),
        *(table(one["title"], one["rows"]) for one in shown["tables"]),
        notes=shown["notes"], pairs=[one for one in pairs if one["baseline"] and one["candidate"]],
    )  # fmt: skip
    worded = {name: Unit.TEXT for one in shown["tables"] for name in one["rows"][0]}
    return found | {"units": found["units"] | worded | {"Result": Unit.STATE, "Spent": Unit.USD}}
