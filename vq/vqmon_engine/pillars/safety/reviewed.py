"""Applies false-alarm marks and `safety.not_incidents` to findings before they are stored.

A false alarm is left out, and a kind under `not_incidents` becomes a minor finding. Get the rows'
version before calling this: a false alarm marked meanwhile then has a later version, and still
deletes them.
"""

from vqmon_engine.jobs import Context
from vqmon_engine.pillars.safety.settings import SafetySettings
from vqmon_engine.store import Row
from vqmon_engine.store.binding import literal

_KEY = ("call_id", "category", "subcategory", "side")
_MARKED = f"SELECT {', '.join(_KEY)} FROM raw_false_alarms FINAL"


def reviewed_sql(select: str, options: SafetySettings) -> str:
    kept = f"SELECT * FROM ({select}) WHERE ({', '.join(_KEY)}) NOT IN ({_MARKED})"
    if not options.not_incidents:
        return kept
    is_minor = " OR ".join(
        " AND ".join(f"{name} = {literal(label)}" for name, label in kind.items())
        for kind in _kinds(options)
    )
    return f"""
        SELECT * REPLACE (
            if({is_minor}, 'low', toString(severity)) AS severity,
            is_incident AND NOT ({is_minor}) AS is_incident
        ) FROM ({kept})"""


def reviewed_rows(context: Context, findings: list[Row]) -> list[Row]:
    if not findings:
        return findings
    times = [finding["ts"] for finding in findings]
    period = {"start": max(0, min(times) - 1), "end": max(times) + 1}
    rows = context.store.rows(
        f"{_MARKED} WHERE ts BETWEEN {{start:Time}} AND {{end:Time}}", **period
    )
    marked = {tuple(row.values()) for row in rows}
    kinds = _kinds(context.settings.section("safety", SafetySettings))
    return [
        finding | {"severity": "low", "is_incident": False}
        if any(kind.items() <= finding.items() for kind in kinds)
        else finding
        for finding in findings
        if tuple(finding[name] for name in _KEY) not in marked
    ]


def _kinds(options: SafetySettings) -> list[dict[str, str]]:
    return [kind.model_dump(exclude_none=True) for kind in options.not_incidents]
