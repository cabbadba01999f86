"""One incident, with its latest calls."""

from vqmon_dashboards.page.details.related import of_incident
from vqmon_dashboards.page.details.shape import Row, Run, detail, quoted, table


def incident(run: Run, incident_id: str) -> Row | None:
    rows = run(f"""
        SELECT title, call_id, replaceOne(status, '_', ' ') AS "Status",
            severity AS "Severity", app AS "App", category AS "Category",
            findings AS "Calls", first_seen AS "First seen",
            last_seen AS "Last seen", id AS "Incident id", evidence AS "Evidence, redacted"
        FROM (SELECT * FROM incidents UNION ALL SELECT * FROM false_incidents)
        WHERE id = {quoted(incident_id)}""")
    if not rows:
        return None
    row = rows[0]
    source = f"""findings
        WHERE is_incident AND (ts, call_id, category, subcategory) IN (
            SELECT ts, call_id, category, subcategory FROM incident_findings FINAL
            WHERE incident_id = {quoted(incident_id)} ORDER BY ts DESC LIMIT 20
        )"""
    if row["Status"] == "false alarm":
        source = f"false_alarms WHERE incident_id = {quoted(incident_id)}"
    calls = run(f"""
        SELECT call_id AS id, ts AS "Time", name AS "Function", model AS "Model",
            evidence AS "Evidence"
        FROM {source} ORDER BY ts DESC LIMIT 1 BY call_id LIMIT 20""")
    return detail(
        row["title"], row, ("Evidence, redacted",), table("Latest calls", calls, "call"),
        example=row["call_id"],
        calls=of_incident(run, incident_id, row["First seen"], row["Last seen"]),
    )  # fmt: skip
