"""The calls behind an incident or an alert: a few to show, and the Calls view's URL for all."""

import dataclasses
import itertools
import shlex
from datetime import datetime
from typing import Any

from vqmon_dashboards.page.details.shape import Row, Run, quoted, table
from vqmon_model.exploring.finding import find
from vqmon_model.exploring.search import Search
from vqmon_model.where import EVERYTHING, Where

_SHOWN = 10
# A rule may look at the hour before the alert began, or fire because calls stopped.
_BEFORE_S = 3600
_Choice = tuple[str, dict[str, Any]]
_LATEST: _Choice = ("Latest calls", {})
_COSTLIEST: _Choice = ("Costliest calls", {"sort": "cost"})
# An alert does not keep its rule's metric, but its summary begins with that metric's name.
_BY_METRIC: dict[str, _Choice] = {
    "incident rate": ("Latest calls with an incident", {"finding": "incident"}),
    "error rate": ("Latest failed calls", {"status": "error"}),
    "latency": ("Slowest calls", {"sort": "latency"}),
    "cost": _COSTLIEST,
    "vcr": _COSTLIEST,
    "net value": _COSTLIEST,
    "carbon": ("Calls with the most carbon", {"sort": "carbon"}),
    "score": ("Worst-rated calls", {"sort": "score", "ascending": True}),
}


def calls_of(start: float, end: float, where: Where = EVERYTHING, **search: Any) -> Row:
    """The parameters of the Calls view, over whole minutes."""
    period = {"from": int(start) // 60 * 60, "to": int(end) // 60 * 60 + 60}
    named = {name: str(int(one) if one is True else one) for name, one in (period | search).items()}
    others = [text for text in where.texts() if text != f"app={where.app}"]
    return named | {"app": where.app or "", "where": others}


def of_incident(run: Run, incident_id: str, first_seen: float, last_seen: float) -> Row:
    """The Calls view's parameters for an incident. Root calls may begin well before a finding."""
    [first] = run(f"""
        SELECT minOrNull(root_bucket) AS at FROM facts
        WHERE ts >= toDateTime({int(first_seen)}) AND ts <= toDateTime({int(last_seen) + 1})
            AND id IN (
                SELECT call_id FROM incident_findings WHERE incident_id = {quoted(incident_id)}
                UNION ALL SELECT call_id FROM false_alarms WHERE incident_id = {quoted(incident_id)}
            )""")
    return calls_of(min(first["at"] or first_seen, first_seen), last_seen, in_incident=incident_id)


def of_alert(run: Run, alert_id: str) -> tuple[list[Row], Row | None]:
    """Tables of an alert's incidents and calls, and the Calls view's parameters for all calls."""
    [alert] = run(f"""
        SELECT kind, app, subject, summary, look, since, coalesce(resolved_at, now()) AS until
        FROM alerts WHERE id = {quoted(alert_id)}""")
    if alert["kind"] == "job":
        return [], None
    title, asked = _choose(alert)
    start, end = max(0, alert["since"] - _BEFORE_S), alert["until"] + 1
    if alert["kind"] == "no_data":
        start = max(0, alert["since"] - 86_400)
    elif alert["kind"] == "budget" and (began := _options(alert, "--from")):
        start = datetime.fromisoformat(began[0]).timestamp()
    search = dataclasses.replace(Search(start, end, where=_where(alert), limit=_SHOWN), **asked)
    calls = [
        {
            "id": row["id"], "Time": row["ts"], "Function": row["name"], "Model": row["model"],
            "Status": row["status"], "Latency": row["duration_s"], "Cost": row["cost_usd"],
            "Score": row["score"], "Findings": ", ".join(row["findings"]),
        }
        for row in find(run, search).rows
    ]  # fmt: skip
    tables = (
        [table("Incidents", _incidents(run, alert, search), "incident")] if search.finding else []
    )
    return [*tables, table(title, calls, "call")], calls_of(start, end, search.where, **asked)


def _choose(alert: Row) -> _Choice:
    if alert["kind"] == "finding":
        return "Latest calls with this finding", {"finding": alert["subject"]}
    if alert["kind"] == "budget":
        return _COSTLIEST
    if alert["kind"] == "guardrail":
        metric = alert["subject"].rpartition(": ")[2].replace("_", " ")
    elif alert["kind"] in ("regression", "threshold"):
        metric = alert["summary"].partition(" of ")[0].lower()
    else:
        return _LATEST
    return next((choice for name, choice in _BY_METRIC.items() if name in metric), _LATEST)


def _options(alert: Row, flag: str) -> list[str]:
    """The values of `flag` in the alert's suggested command, such as its filters or start time."""
    words = shlex.split(alert["look"])
    return [value for name, value in itertools.pairwise(words) if name == flag]


def _where(alert: Row) -> Where:
    if alert["kind"] == "guardrail":  # its subject begins with an experiment and an arm
        return Where({"variant": (": ".join(alert["subject"].split(": ")[:2]),)})
    return Where.parse(_options(alert, "--where"), alert["app"])


def _incidents(run: Run, alert: Row, search: Search) -> list[Row]:
    category = "1" if search.finding == "incident" else f"category = {quoted(search.finding)}"
    return run(f"""
        SELECT id, title AS "Incident", severity AS "Severity", status AS "Status",
            findings AS "Calls", last_seen AS "Last seen"
        FROM incidents
        WHERE {"app = " + quoted(alert["app"]) if alert["app"] else "true"} AND {category}
            AND last_seen >= toDateTime({int(search.start)})
            AND first_seen <= toDateTime({int(search.end)})
        ORDER BY findings DESC, id LIMIT {_SHOWN}""")
