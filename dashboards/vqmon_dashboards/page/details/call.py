"""One call, with its tree, findings and feedback."""

from collections import defaultdict

from vqmon_dashboards.catalogue.sql import columns
from vqmon_dashboards.page.details.shape import Row, Run, detail, quoted, table
from vqmon_model.dimensions import PLACE_SQL
from vqmon_model.exploring.finding import moment
from vqmon_model.tables import few_facts

MOST_CALLS = 500
# Shown as totals of a call and all calls beneath it.
_TOTALS = {
    "Input tokens": "input_tokens", "Cached tokens": "cache_read_tokens",
    "Output tokens": "output_tokens", "Reasoning tokens": "reasoning_tokens", "Cost": "cost_usd",
    "Energy": "energy_j", "Carbon": "carbon_g", "Embodied carbon": "embodied_g",
}  # fmt: skip
_INHERITED = ("User", "Conversation", "Segment", "Tags")
_SUMMED = (*_TOTALS.values(), "unpriced")


def _joined(array: str) -> str:
    return f"arrayStringConcat({array}, ', ')"


def _pairs(column: str) -> str:
    return _joined(f"arrayMap((k, v) -> concat(k, '=', v), mapKeys({column}), mapValues({column}))")


_CALL_FACTS = {
    "Time": "c.ts", "Status": "c.status", "Error": "c.error_type", "App": "c.app",
    "Model": "c.model", "Provider": "c.provider", "Pool": "c.pool",
    "Environment": "c.environment", "Release": "c.release",
    "Latency": "c.duration_s", "First token": "c.ttft_s", "Finish reason": "c.finish_reason",
    "Input tokens": "c.input_tokens", "Cached tokens": "c.cache_read_tokens",
    "Output tokens": "c.output_tokens", "Reasoning tokens": "c.reasoning_tokens",
    "Cost": "c.cost_usd", "Cost source": "c.cost_source", "Unpriced": "c.unpriced_reason",
    "Energy": "c.energy_j", "Energy at least": "c.energy_low_j",
    "Energy at most": "c.energy_high_j", "Energy source": "c.energy_source",
    "Carbon": "c.carbon_g", "Embodied carbon": "c.embodied_g",
    "Grid intensity": "c.intensity_g_per_kwh", "Grid source": "c.carbon_source",
    "User": "c.user", "Conversation": "c.conversation", "Segment": "c.segment",
    "Variants": _joined("c.variants"), "Tools called": _joined("c.tool_calls"),
    "Health": _joined("c.health"), "Tags": "c.tags", "Parameters": _pairs("c.params"),
    "Text kept for": "c.text_kept_for", "Trace id": "c.trace_id", "Call id": "c.id",
}  # fmt: skip
_CALL_TEXTS = {
    "System prompt": "c.system_text", "Input": "c.input_text", "Context": "c.context_text",
    "Output": "c.output_text",
}  # fmt: skip
NO_TEXT = (
    "No text is kept for a call that was outside the sample (sample_rate), or whose text has "
    "expired (retention.text_days) or been erased. To keep that of badly rated, failed, flagged "
    "and costly calls too, set keep_text.hold_hours."
)


def _locate(run: Run, call_id: str) -> int | None:
    """A call's time, which is the key of every table that holds more about it."""
    found: int | None = run(f"""
        SELECT minOrNull(toUnixTimestamp64Micro(ts)) AS at FROM call_index
        WHERE id = {quoted(call_id)}""")[0]["at"]
    return found


def _tree(run: Run, call_id: str, at: int) -> list[Row]:
    """Every call under the same root, however late, depth first. Each has the totals below it."""
    own = f"ts = {moment(at)} AND id = {quoted(call_id)}"
    shown = f"id, parent_id, kind, status, ts, duration_s, {', '.join(_SUMMED)}"
    root = run(f"SELECT root_bucket, root_id FROM facts FINAL WHERE {own}")
    if not root:  # the fold has not come to it yet
        return _with_totals(run(f"SELECT name, model, {shown} FROM call_facts WHERE {own}"))
    tree = f"root_bucket = {root[0]['root_bucket']:d} AND root_id = {quoted(root[0]['root_id'])}"
    return _with_totals(
        run(f"""
        SELECT {PLACE_SQL}, {shown}, {", ".join(map(str.lower, _INHERITED))}
        FROM {few_facts(tree)} ORDER BY ts, id""")
    )


def _with_totals(calls: list[Row]) -> list[Row]:
    ids, below = {one["id"] for one in calls}, defaultdict(list)
    for one in calls:
        below[one["parent_id"]].append(one)
    # A call whose parent is not stored stands at the top, as does the first of a loop of parents.
    tops = sorted(calls, key=lambda one: one["parent_id"] in ids)
    ordered: dict[str, Row] = {}
    waiting = [(one, 0) for one in reversed(tops)]
    while waiting:
        one, depth = waiting.pop()
        if one["id"] not in ordered:
            ordered[one["id"]] = one | {"depth": depth, "beneath": 0}
            waiting += [(child, depth + 1) for child in reversed(below[one["id"]])]
    for one in reversed(ordered.values()):
        if one["depth"]:
            parent = ordered[one["parent_id"]]
            parent["beneath"] += 1 + one["beneath"]
            for name in _SUMMED:
                if one[name] is not None:
                    parent[name] = (parent[name] or 0) + one[name]
    return list(ordered.values())


def reactions(run: Run, calls: str, conversation: str) -> list[Row]:
    """The feedback and outcomes of a set of calls, given in SQL, and of a conversation."""

    def wanted(column: str) -> str:
        return f"(call_id IN {calls} OR call_id = '' AND {column} = {quoted(conversation)})"

    links = f"FROM outcome_links FINAL WHERE {wanted('conversation')}"
    return run(f"""
        SELECT call_id AS id, ts AS "Time", if(call_id = '', 'conversation', 'call') AS "On",
            what AS "What", score AS "Score", value_usd AS "Value",
            coalesce(comment, '') AS "Comment"
        FROM (
            SELECT call_id, ts, if(name = '', 'feedback', toString(name)) AS what, score, value_usd,
                comment
            FROM latest_feedback
            WHERE versus_call_id = '' AND {wanted("target_conversation")}
            UNION ALL
            SELECT l.call_id, o.ts, concat('outcome ', o.id), NULL, o.value_usd, NULL
            FROM (SELECT * FROM raw_outcomes FINAL WHERE id IN (SELECT id {links})) AS o
            JOIN (SELECT id, call_id {links}) AS l ON l.id = o.id
        )
        ORDER BY ts, what""")


def call(run: Run, call_id: str) -> Row | None:
    at = _locate(run, call_id)
    if at is None:
        return None
    rows = run(f"""
        SELECT c.name AS name, {columns(_CALL_FACTS | _CALL_TEXTS)} FROM call_facts AS c
        WHERE c.ts = {moment(at)} AND c.id = {quoted(call_id)}""")
    if not rows:
        return None
    row, tree = rows[0], _tree(run, call_id, at)
    place = [one["id"] for one in tree].index(call_id)
    own = tree[place]
    branch = tree[place : place + 1 + own["beneath"]][:MOST_CALLS]
    ids = f"({', '.join(quoted(one['id']) for one in branch)})"
    times = [int(one["ts"]) for one in branch]

    def found(view: str) -> list[Row]:
        return run(f"""
            SELECT call_id AS id, category AS "Category", subcategory AS "Kind", side AS "Side",
                severity AS "Severity", detector AS "Detector", evidence AS "Evidence"
            FROM {view}
            WHERE ts BETWEEN {moment(min(times) * 10**6)} AND {moment((max(times) + 1) * 10**6)}
                AND call_id IN {ids}
            ORDER BY category, subcategory, ts LIMIT {MOST_CALLS}""")

    findings = [
        table(title, found(view)) | {"false_alarms": view == "false_alarms"}
        for title, view in (("Findings", "findings"), ("False alarms", "false_alarms"))
    ]
    notes = [NO_TEXT] * all(row[name] is None for name in _CALL_TEXTS)
    row |= {name: own.get(name.lower(), row[name]) for name in _INHERITED}
    if own["beneath"]:
        row |= {"Own cost": row["Cost"]} | {name: own[of] for name, of in _TOTALS.items()}
        notes.append("Tokens, cost, energy and carbon include the calls beneath it.")
        if own["unpriced"]:
            row["Unpriced"] = f"{own['unpriced']:d} of its requests, which the cost leaves out"
    if len(tree) > MOST_CALLS:
        notes.append(f"The tree shows {MOST_CALLS} of its {len(tree):,} calls. Totals are of all.")
    return detail(
        f"Call {row['name'] or row['Model'] or call_id}", row, tuple(_CALL_TEXTS), *findings,
        table("Feedback and outcomes", reactions(run, ids, row["Conversation"])),
        tree=tree[:MOST_CALLS] + [own] * (place >= MOST_CALLS), notes=notes,
    )  # fmt: skip
