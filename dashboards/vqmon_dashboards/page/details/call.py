"""One call, with its tree, findings and feedback."""

from vqmon_dashboards.catalogue.sql import columns
from vqmon_dashboards.page.details.shape import Row, Run, detail, quoted, table

MOST_CALLS = 200


def _joined(array: str) -> str:
    return f"arrayStringConcat({array}, ', ')"


def _pairs(column: str) -> str:
    return _joined(f"arrayMap((k, v) -> concat(k, '=', v), mapKeys({column}), mapValues({column}))")


_CALL_FACTS = {
    "Time": "c.ts", "Status": "c.status", "Error": "c.error_type", "App": "c.app",
    "Model": "c.model", "Provider": "c.provider", "Pool": "c.pool", "Release": "c.release",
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
    "Health": _joined("c.health"), "Tags": _pairs("c.tags"), "Parameters": _pairs("c.params"),
    "Trace id": "c.trace_id", "Call id": "c.id",
}  # fmt: skip
_CALL_TEXTS = {
    "System prompt": "c.system_text", "Input": "c.input_text", "Context": "c.context_text",
    "Output": "c.output_text",
}  # fmt: skip
_NO_TEXT = "No text is kept for this call: it was not sampled, or has expired or been erased."


def _moment(microseconds: int) -> str:
    return f"fromUnixTimestamp64Micro(toInt64({microseconds:d}), 'UTC')"


def _locate(run: Run, call_id: str) -> int | None:
    """A call's time, which is the key of every table that holds more about it."""
    found: int | None = run(f"""
        SELECT minOrNull(toUnixTimestamp64Micro(ts)) AS at FROM call_index
        WHERE id = {quoted(call_id)}""")[0]["at"]
    return found


def _tree(run: Run, call_id: str, at: int) -> list[Row]:
    links = run(f"""
        SELECT root_id FROM call_links
        WHERE ts = {_moment(at)} AND id = {quoted(call_id)}""")
    root_id = links[0]["root_id"] if links else call_id
    root, root_at = quoted(root_id), _locate(run, root_id) or at
    lasted = f"""SELECT max(coalesce(duration_s, 0)) FROM raw_calls
        WHERE ts = {_moment(root_at)} AND id = {root}"""
    # Ten minutes either way allow for clock skew, and for work that outlives its caller.
    members = run(f"""
        SELECT toUnixTimestamp64Micro(ts) AS at, id FROM call_links
        WHERE root_id = {root} AND ts >= {_moment(root_at)} - 600
            AND ts <= {_moment(root_at)} + toUInt32(({lasted}) + 600)
        ORDER BY ts LIMIT {MOST_CALLS}""")
    members += [{"at": root_at, "id": root_id}, {"at": at, "id": call_id}]
    times = [member["at"] for member in members]
    return run(f"""
        SELECT id, parent_id, name, kind, model, status, ts, duration_s, cost_usd, energy_j
        FROM call_facts
        WHERE ts BETWEEN {_moment(min(times))} AND {_moment(max(times))}
            AND id IN ({", ".join(quoted(member["id"]) for member in members)})
        ORDER BY ts, id""")


def call(run: Run, call_id: str) -> Row | None:
    at = _locate(run, call_id)
    if at is None:
        return None
    rows = run(f"""
        SELECT c.name AS name, {columns(_CALL_FACTS | _CALL_TEXTS)} FROM call_facts AS c
        WHERE c.ts = {_moment(at)} AND c.id = {quoted(call_id)}""")
    if not rows:
        return None
    row, tree = rows[0], _tree(run, call_id, at)
    shown = f"""
        SELECT category AS "Category", subcategory AS "Kind", side AS "Side",
            severity AS "Severity", detector AS "Detector", evidence AS "Evidence"
        FROM %s WHERE ts = {_moment(at)} AND call_id = {quoted(call_id)}
        ORDER BY category, subcategory LIMIT 50"""
    findings = [
        table(title, run(shown % view)) | {"false_alarms": view == "false_alarms"}
        for title, view in (("Findings", "findings"), ("False alarms", "false_alarms"))
    ]
    ratings = run(f"""
        SELECT ts AS "Time", if(call_id = '', 'conversation', 'call') AS "On", name AS "Name",
            score AS "Score", value_usd AS "Value"
        FROM latest_feedback
        WHERE versus_call_id = '' AND (call_id = {quoted(call_id)}
            OR call_id = '' AND target_conversation = {quoted(row["Conversation"])})
        ORDER BY ts LIMIT 50""")
    notes = [_NO_TEXT] * all(row[name] is None for name in _CALL_TEXTS)
    notes += [f"Only the first {MOST_CALLS} calls of the tree are shown."] * (
        len(tree) > MOST_CALLS
    )
    return detail(
        f"Call {row['name'] or row['Model'] or call_id}", row, tuple(_CALL_TEXTS),
        *findings, table("Feedback", ratings), tree=tree, notes=notes,
    )  # fmt: skip
