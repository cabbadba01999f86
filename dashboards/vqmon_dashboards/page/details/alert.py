"""One alert, or one drift finding."""

from vqmon_dashboards.catalogue.drift import NOW_AND_EXPECTED
from vqmon_dashboards.page.details.related import of_alert
from vqmon_dashboards.page.details.shape import Row, Run, detail, quoted, table

_SILENCE_OF = """multiIf(NOT silenced, '', silence_target = id, 'This alert',
    concat('Rule ', rule, ' in ', if(silence_app = '', 'all apps', silence_app)))"""


def alert(run: Run, alert_id: str) -> Row | None:
    rows = run(f"""
        SELECT rule, kind, call_id,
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
    tables, calls = of_alert(run, alert_id)
    return detail(
        f"Alert {row['rule']}", row, ("What changed", "Likeliest cause", "Where to look"),
        *tables, example=row["call_id"], calls=calls, rule=row["rule"], kind=row["kind"],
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
