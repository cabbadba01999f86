"""Takes findings back that a person calls false alarms, and restores them.

A false alarm moves from `raw_findings` to `raw_false_alarms`, so that no rate or alert needs to
know of it. Every step can be repeated, and the copy is written before the original is deleted.
"""

from dataclasses import dataclass
from typing import Any

from vqmon.errors import VqmonError
from vqmon_engine.pillars.safety.detector import SEVERITIES
from vqmon_engine.pillars.safety.flags import FINDING_COLUMNS
from vqmon_engine.store import Row, Store
from vqmon_engine.store.binding import bind

_KEY = "ts, call_id, category, subcategory"
_MOST_DEPTH = 50
_TREE_S = 86_400  # relatives are looked for this far from a call
_TABLES = ("raw_findings", "raw_false_alarms", "incident_findings")


class UnknownFindingError(VqmonError):
    pass


@dataclass(frozen=True)
class Findings:
    """A condition that picks the same findings in either table."""

    where: str


def of_incident(incident_id: str) -> Findings:
    members = "WHERE incident_id = {id:String}"
    where = f"""is_incident AND ({_KEY}) IN (
        SELECT {_KEY} FROM incident_findings FINAL {members}
        UNION ALL SELECT {_KEY} FROM raw_false_alarms FINAL {members})"""
    return Findings(bind(where, {"id": incident_id}))


def of_call(
    store: Store,
    call_id: str,
    category: str | None = None,
    subcategory: str | None = None,
    side: str | None = None,
) -> Findings:
    """One finding of a call, with its copies on the calls above and below, which count as one."""
    found = store.rows(
        """
        SELECT DISTINCT ts, category, subcategory, side FROM (
            SELECT ts, category, subcategory, side FROM findings WHERE call_id = {id:String}
            UNION ALL
            SELECT ts, category, subcategory, side FROM false_alarms WHERE call_id = {id:String})
        ORDER BY category, subcategory, side""",
        id=call_id,
    )
    wanted = {"category": category, "subcategory": subcategory, "side": side}
    given = {name: label for name, label in wanted.items() if label is not None}
    chosen = [row for row in found if given.items() <= row.items()]
    if not found:
        raise UnknownFindingError(f"no call with the id {call_id[:80]!r} has a finding")
    if len(chosen) != 1:
        kinds = "; ".join(
            ", ".join(f"{name} {row[name]}" for name in wanted if row[name]) for row in found
        )
        problem = "several findings fit" if chosen else "no finding fits"
        raise UnknownFindingError(f"{problem}. The call has: {kinds}")
    [row] = chosen
    period = {"start": max(0, row["ts"] - _TREE_S), "end": row["ts"] + _TREE_S}
    where = """ts BETWEEN {start:Time} AND {end:Time} AND call_id IN {ids:Array(String)}
        AND category = {category:String} AND subcategory = {subcategory:String}
        AND side = {side:String}"""
    return Findings(bind(where, row | period | {"ids": _lineage(store, call_id, period)}))


def _lineage(store: Store, call_id: str, period: dict[str, Any]) -> list[str]:
    ids = {call_id}
    for wanted, known in (("parent_id", "id"), ("id", "parent_id")):
        edge = {call_id}
        for _ in range(_MOST_DEPTH):
            found = store.column(
                f"""
                SELECT DISTINCT {wanted} FROM raw_calls
                WHERE ts BETWEEN {{start:Time}} AND {{end:Time}}
                    AND {known} IN {{edge:Array(String)}} AND {wanted} != ''""",
                edge=edge,
                **period,
            )
            if not (edge := set(found) - ids):
                break
            ids |= edge
    return sorted(ids)


def kinds(store: Store, findings: Findings) -> list[Row]:
    """The kinds of those `findings` that are marked as false alarms, a row for each kind."""
    return store.rows(f"""
        SELECT app, category, subcategory, side, detector, is_incident, max(score) AS top_score,
            groupUniqArray(2)(name) AS names
        FROM raw_false_alarms FINAL WHERE {findings.where}
        GROUP BY ALL ORDER BY app, category, subcategory, side, detector""")


def mark(store: Store, findings: Findings) -> None:
    store.execute(f"""
        INSERT INTO raw_false_alarms ({FINDING_COLUMNS}, incident_id, title, root, opened, version)
        SELECT {FINDING_COLUMNS}, if(is_incident, toString(member_of), ''), title, root, opened,
            {store.new_version(*_TABLES)}
        FROM (SELECT * FROM raw_findings FINAL WHERE {findings.where}) AS f
        LEFT JOIN (
            SELECT {_KEY}, incident_id AS member_of, title, root, arrived AS opened
            FROM incident_findings FINAL
            WHERE ({_KEY}) IN (SELECT {_KEY} FROM raw_findings WHERE {findings.where})
        ) AS m USING ({_KEY})""")
    marked = f"FROM raw_false_alarms FINAL WHERE {findings.where}"
    version = store.new_version(*_TABLES)
    store.sweep("raw_findings", f"({_KEY}, side) IN (SELECT {_KEY}, side {marked})", version)
    # The incidents job would do this later, but the user expects the incident to go at once.
    store.sweep(
        "incident_findings", f"({_KEY}) IN (SELECT {_KEY} {marked} AND is_incident)", version
    )
    store.touch("findings", _times(store, marked))


def restore(store: Store, findings: Findings) -> None:
    marked = f"FROM raw_false_alarms FINAL WHERE {findings.where}"
    times, version = _times(store, marked), store.new_version(*_TABLES)
    store.execute(f"""
        INSERT INTO raw_findings ({FINDING_COLUMNS}, version)
        SELECT {FINDING_COLUMNS}, {version} {marked}""")
    store.execute(f"""
        INSERT INTO incident_findings (
            {_KEY}, incident_id, app, title, level, root, has_evidence, arrived, version)
        SELECT {_KEY}, any(incident_id), any(app), any(title),
            max(indexOf({list(SEVERITIES)}, toString(severity))), any(root), count(evidence) > 0,
            any(opened), {version}
        {marked} AND incident_id != '' GROUP BY {_KEY}""")
    store.sweep("raw_false_alarms", findings.where, version)
    store.touch("findings", times)


def _times(store: Store, rows: str) -> list[float]:
    return store.column(f"SELECT DISTINCT toStartOfFiveMinutes(ts) {rows}")
