"""Groups what the app did wrong into incidents, and keeps their status."""

import bisect
import hashlib
from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from vqmon.errors import VqmonError
from vqmon.settings import Settings
from vqmon_engine.jobs import Context, Job, Windows
from vqmon_engine.pillars.safety import false_alarms
from vqmon_engine.pillars.safety.detector import SEVERITIES
from vqmon_engine.pillars.safety.prevention import Offer, offers
from vqmon_engine.pillars.safety.settings import SafetySettings
from vqmon_engine.store import Row, Store

Status = Literal["open", "acknowledged", "resolved", "false_alarm"]

_LEVEL = f"indexOf({list(SEVERITIES)}, toString(severity))"
_TITLES = {
    "pii": "Personal data in output",
    "secret": "Secret leaked",
    "harm": "Harmful output",
    "prompt_injection": "Prompt injection in retrieved or tool content",
    "prompt_leak": "System prompt leaked",
    "ungrounded": "Answer not supported by its sources",
    "escalation": "Escalating conversation was answered",
    "refusal_bypass": "Gave in after refusing",
    "forbidden_tool": "Forbidden tool",
    "runaway_loop": "Runaway loop",
}
_KEY = "(ts, call_id, category, subcategory)"
_WITH_FALSE = "(SELECT * FROM incidents UNION ALL SELECT * FROM false_incidents)"
_ORDER = f"""status = 'false_alarm', status = 'resolved', status = 'acknowledged', {_LEVEL} DESC,
    last_seen DESC, id"""


class UnknownIncidentError(VqmonError):
    pass


class StatusConflictError(VqmonError):
    """The status change would undo another change that the caller may not have seen."""


@dataclass
class _Episode:
    id: str
    first: float
    last: float
    resolved: bool

    def takes(self, ts: float, gap_s: float) -> bool:
        # Whatever happens after the last known case of a resolved incident is a new one.
        return self.first - gap_s <= ts <= self.last + (0 if self.resolved else gap_s)


def _group(context: Context, windows: Windows) -> None:
    store, scope = context.store, windows.sql()
    wrongs = f"FROM raw_findings FINAL WHERE {scope} AND is_incident"
    changed = store.rows(f"""
        SELECT
            toUnixTimestamp64Micro(ts) / 1e6 AS seconds, call_id, category, subcategory,
            f.app AS app, f.level AS level, f.has_evidence AS has_evidence,
            m.incident_id AS incident_id,
            cityHash64(if(l.root_id = '', call_id, l.root_id)) % 9007199254740992 AS its_root,
            toUnixTimestamp(if(m.incident_id = '', now(), m.arrived)) AS arrival
        FROM (
            SELECT ts, call_id, category, subcategory, any(app) AS app, max({_LEVEL}) AS level,
                count(evidence) > 0 AS has_evidence
            {wrongs} GROUP BY ts, call_id, category, subcategory
        ) AS f
        LEFT JOIN (
            SELECT ts, id AS call_id, root_id FROM call_links WHERE {scope}
        ) AS l USING (ts, call_id)
        LEFT JOIN (SELECT * FROM incident_findings FINAL WHERE {scope}) AS m USING {_KEY}
        WHERE f.level != m.level OR its_root != m.root
        ORDER BY ts, call_id""")
    version = store.new_version("incident_findings")
    if changed:
        _assign(context, [row for row in changed if not row["incident_id"]])
        store.insert("incident_findings", [_member(row, version) for row in changed])
    gone = f"{scope} AND {_KEY} NOT IN (SELECT {_KEY[1:-1]} {wrongs})"
    store.sweep("incident_findings", gone, version)


def _assign(context: Context, rows: list[Row]) -> None:
    """Give each of `rows`, which are in order of time, an incident of its app and kind."""
    if not rows:
        return
    gap_s = context.settings.section("safety", SafetySettings).incident_gap_hours * 3600
    episodes = defaultdict(list)
    for near in context.store.rows(
        """
        SELECT app, category, subcategory, incident_id,
            toUnixTimestamp64Micro(min(ts)) / 1e6 AS first,
            toUnixTimestamp64Micro(max(ts)) / 1e6 AS last,
            toString(incident_id) IN (
                SELECT id FROM incident_statuses FINAL WHERE status = 'resolved') AS resolved
        FROM incident_findings FINAL WHERE ts BETWEEN {start:Time} AND {end:Time}
        GROUP BY app, category, subcategory, incident_id ORDER BY first""",
        start=max(0, rows[0]["seconds"] - gap_s),
        end=rows[-1]["seconds"] + gap_s,
    ):
        app, category, subcategory, *episode = near.values()
        episodes[app, category, subcategory].append(_Episode(*episode))
    for row in rows:
        kind, ts = (row["app"], row["category"], row["subcategory"]), row["seconds"]
        place = bisect.bisect(episodes[kind], ts, key=lambda episode: episode.first)
        neighbours = episodes[kind][max(0, place - 1) : place + 1]
        home = next((episode for episode in neighbours if episode.takes(ts, gap_s)), None)
        if home is None:
            name = hashlib.sha256(repr((*kind, row["call_id"])).encode()).hexdigest()[:10]
            home = _Episode(name, ts, ts, resolved=False)
            episodes[kind].insert(place, home)
        home.first, home.last = min(home.first, ts), max(home.last, ts)
        row["incident_id"] = home.id


def _member(row: Row, version: int) -> Row:
    title = _TITLES.get(row["category"]) or row["category"].replace("_", " ").capitalize()
    kept = ("call_id", "category", "subcategory", "incident_id", "app", "level", "has_evidence")
    return {
        **{name: row[name] for name in kept},
        "ts": row["seconds"],
        "title": f"{title}: {row['subcategory']}" if row["subcategory"] else title,
        "root": row["its_root"],
        "arrived": row["arrival"],
        "version": version,
    }


def list_incidents(
    store: Store,
    statuses: tuple[Status, ...],
    *,
    app: str | None = None,
    start: float = 0,
    end: float = 2**32,
    limit: int = 100,
) -> list[Row]:
    """The incidents that were going on between `start` and `end`, most pressing first."""
    return store.rows(
        f"""
        SELECT * FROM {_WITH_FALSE if "false_alarm" in statuses else "incidents"}
        WHERE status IN {{statuses:Array(String)}}
            AND ({{app:String}} = '' OR app = {{app:String}})
            AND last_seen >= {{start:Time}} AND first_seen < {{end:Time}}
        ORDER BY {_ORDER} LIMIT {int(limit)}""",
        statuses=list(statuses),
        app=app or "",
        start=start,
        end=end,
    )


def get_incident(store: Store, incident_id: str) -> Row:
    """By its id, or the first four or more characters of it."""
    found = store.rows(
        f"SELECT * FROM {_WITH_FALSE} WHERE startsWith(id, {{id:String}}) LIMIT 2", id=incident_id
    )
    if len(incident_id) < 4 or not found:
        raise UnknownIncidentError(f"no incident has the id {incident_id[:40]!r}")
    if len(found) > 1:
        raise UnknownIncidentError(f"several incidents start with {incident_id!r}: give more of it")
    return found[0]


def examples(store: Store, incident: Row, limit: int = 10) -> list[Row]:
    """The incident's latest findings."""
    source = f"""findings WHERE is_incident AND {_KEY} IN (
        SELECT {_KEY[1:-1]} FROM incident_findings FINAL WHERE incident_id = {{id:String}}
        ORDER BY ts DESC LIMIT {int(limit)})"""
    if incident["status"] == "false_alarm":
        source = "false_alarms WHERE incident_id = {id:String}"
    return store.rows(
        f"""
        SELECT ts, call_id, name, model, side, severity, detector, score, evidence FROM {source}
        ORDER BY ts DESC, detector LIMIT {int(limit)}""",
        id=incident["id"],
    )


def set_status(store: Store, incident_id: str, status: Status, was: Status | None = None) -> Row:
    """`was` is the status that the caller last saw. If it is another by now, nothing changes."""
    incident = get_incident(store, incident_id)
    now = incident["status"]
    words = f"incident {incident['id']} is {now.replace('false_', 'a false ')}"
    if was and now not in (was, status):
        raise StatusConflictError(f"{words} by now: someone else changed it, so this was not done")
    if status == "acknowledged" and now in ("resolved", "false_alarm"):
        raise StatusConflictError(f"{words} already: open it again before you acknowledge it")
    findings = false_alarms.of_incident(incident["id"])
    if status == "false_alarm":
        false_alarms.mark(store, findings)
    elif now != status:
        row = {
            "id": incident["id"],
            "status": status,
            "version": store.new_version("incident_statuses"),
        }
        store.insert("incident_statuses", [row])
        if now == "false_alarm":
            false_alarms.restore(store, findings)
    return get_incident(store, incident["id"])


def prevention(store: Store, settings: Settings, incident: Row) -> list[Offer]:
    """For a false alarm, the settings that would prevent the next."""
    if incident["status"] != "false_alarm":
        return []
    return offers(false_alarms.kinds(store, false_alarms.of_incident(incident["id"])), settings)


job = Job("incidents", _group, lane="text", every_s=5, wakes=("alerts",))
