"""One alert, or one drift finding."""

from vqmon_dashboards.catalogue.drift import NOW_AND_EXPECTED
from vqmon_dashboards.page.details.shape import Row, Run, detail, quoted, table

_SILENCE_OF = """multiIf(NOT silenced, '', silence_target = id, 'This alert',
    concat('Rule ', rule, ' in ', if(silence_app = '', 'all apps', silence_app)))"""


def alert(run: Run, alert_id: str) -> Row | None:
    rows = run(f"""
        SELECT rule, kind, call_id, toUInt32(coalesce(fired_at, pending_at)) AS at,
            if(silenced, 'silenced', toString(state)) AS "State", severity AS "Severity",
            app AS "App", subject AS "Subject", since AS "Since",
            since_earliest AS "Began after", since_latest AS "Began by", fired_at AS "Fired",
            resolved_at AS "Resolved", silenced_until AS "Silenced until",
            {_SILENCE_OF} AS "Silence of", accepted_at AS "Accepted", reason AS "Reason",
            id AS "Alert id", summary AS "What changed",
            cause AS "Likeliest cause", look AS "Where to look"
        FROM alerts WHERE id = {quoted(alert_id)}""")
    if not rows:
        return None
    row = rows[0]
    calls = run(f"""
        SELECT id, ts AS "Time", name AS "Function", model AS "Model", status AS "Status",
            duration_s AS "Latency"
        FROM call_events
        WHERE ts BETWEEN toDateTime({row["at"]:d}) - 3600 AND toDateTime({row["at"]:d})
            AND is_root AND app = {quoted(row["App"])}
        ORDER BY sampled DESC, ts DESC LIMIT 10""")
    return detail(
        f"Alert {row['rule']}", row, ("What changed", "Likeliest cause", "Where to look"),
        table("Calls from the hour before it, those with text first", calls, "call"),
        example=row["call_id"], rule=row["rule"], kind=row["kind"],
    )  # fmt: skip


def drift(run: Run, finding_id: str) -> Row | None:
    rows = run(f"""
        SELECT series, app AS "App", since AS "Since", ts AS "Noticed", ended AS "Ended",
            since_earliest AS "Began after", since_latest AS "Began by", cause AS "Likeliest cause",
            outcome AS "Outcome", {NOW_AND_EXPECTED}, summary AS "What moved"
        FROM drift_findings AS d WHERE id = {quoted(finding_id)}""")
    if not rows:
        return None
    examples = run(f"""
        SELECT call_id AS id, ts AS "Time", leftUTF8(input_text, 200) AS "Input",
            leftUTF8(output_text, 200) AS "Output"
        FROM drift_examples WHERE finding_id = {quoted(finding_id)} ORDER BY rank""")
    title = f"Drift in {rows[0]['series'].replace('_', ' ')}"
    return detail(title, rows[0], ("What moved",), table("Examples", examples, "call"))
