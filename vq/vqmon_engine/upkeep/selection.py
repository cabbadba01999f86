"""Finds all that a deletion would remove."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from vqmon.settings import Settings
from vqmon_engine.ingest import dead_letters
from vqmon_engine.ingest.dead_letters import owner_keys
from vqmon_engine.ingest.privacy import as_stored
from vqmon_engine.jobs import Windows
from vqmon_engine.store import Row, Store
from vqmon_engine.store.binding import among, bind
from vqmon_model.facts import UNIT_OF_FACT
from vqmon_model.where import Where

ALL_TIME = (0, 2**32)
_US = "toUnixTimestamp64Micro(ts)"
_TARGET = "if(call_id = '', 'c:' || conversation, 'r:' || call_id)"
# The other kinds of event: their table, what they count for, and the dimensions that they have.
OTHERS = {
    "feedback": ("raw_feedback", _TARGET, {"id", "conversation"}),
    "outcome": ("raw_outcomes", _TARGET, {"id", "conversation", "user"}),
    "gpu": ("raw_gpu", "''", {"id"}),
}
_PREFIXES = {"id": "call:", "conversation": "conversation:", "user": ""}


class Mark(NamedTuple):
    ts_us: int
    unit: str


@dataclass
class Selection:
    # By kind (call, feedback, outcome, gpu or rejected), and then by id.
    events: dict[str, dict[str, Mark]] = field(default_factory=dict)
    matched: int = 0  # of the calls, those that the filter itself picked
    keys: set[str] = field(default_factory=set)  # by which rejected events match the filter

    def __bool__(self) -> bool:
        return any(self.events.values())


def select(store: Store, settings: Settings, where: Where, start: float, end: float) -> Selection:
    """The fold must be up to date, since calls inherit labels from their parents there."""
    where = as_stored(where, settings)
    period = bind("ts >= {start:Time} AND ts < {end:Time}", {"start": start, "end": end})
    calls = _marks(store, "facts FINAL", UNIT_OF_FACT, f"{period} AND {where.sql('facts')}")
    found = Selection({"call": calls}, len(calls))
    calls |= _hidden(store, f"{period} AND {where.sql('calls')}")
    # An empty value means calls that lack a label, and says nothing of the other events.
    is_exact = all(value for own in where.values.values() for value in own)
    for kind, (table, unit, dimensions) in OTHERS.items():
        is_named = is_exact and where.values.keys() <= dimensions
        named = f"{period} AND {where.sql('calls')}" if is_named else "0"
        found.events[kind] = _marks(store, table, unit, named)
    if is_exact and len(where.values) == 1 and (start, end) == ALL_TIME:
        [(dimension, values)] = where.values.items()
        found.keys = {_PREFIXES[dimension] + value for value in values if dimension in _PREFIXES}
    add_dependants(store, found)
    return found


def add_dependants(store: Store, found: Selection) -> None:
    """Adds all that belongs to the selected calls. Call it again to add what has arrived since."""
    calls, outcomes = found.events["call"], found.events["outcome"]
    _add_descendants(store, calls)
    replies = f"SELECT response_id FROM raw_calls WHERE {scope_of(calls)} AND response_id != ''"
    calls |= _hidden(store, f"response_id IN ({replies})")

    talks = _emptied_conversations(store, calls)
    of_calls, of_talks = among("call_id", calls), f"call_id = '' AND {among('conversation', talks)}"
    for kind, also in (
        ("feedback", among("versus_call_id", calls)),
        ("outcome", f"id IN (SELECT id FROM outcome_links FINAL WHERE {of_calls})"),
    ):
        table, unit, _ = OTHERS[kind]
        found.events[kind] |= _marks(store, table, unit, f"{of_calls} OR {of_talks} OR {also}")
    # An outcome that names only a user counts for the call that it was matched to.
    links = f"SELECT id, call_id FROM outcome_links FINAL WHERE {among('id', outcomes)}"
    for link in store.rows(f"{links} AND call_id != ''"):
        outcomes[link["id"]] = outcomes[link["id"]]._replace(unit="r:" + link["call_id"])

    keys = found.keys.union(
        ("call:" + id_ for id_ in calls), ("conversation:" + talk for talk in talks)
    )
    letters = dead_letters.find(store, lambda payload: bool(owner_keys(payload.encode()) & keys))
    found.events["rejected"] = dict.fromkeys(letters, Mark(0, ""))


def _marks(store: Store, table: str, unit: str, condition: str) -> dict[str, Mark]:
    rows = store.columns(f"SELECT id, {_US}, {unit} AS its_unit FROM {table} WHERE {condition}")
    return {id_: Mark(*mark) for id_, *mark in zip(*rows.values(), strict=True)}


def scope_of(calls: Mapping[str, Mark], column: str = "id") -> str:
    """A condition on `ts` and an id that holds for these calls."""
    return Windows.of_calls([(mark.ts_us, id_) for id_, mark in calls.items()]).calls(column)


def _hidden(store: Store, condition: str) -> dict[str, Mark]:
    """Spans that count in no figure, since another row reports their request. They hold text."""
    if not store.value("SELECT count() FROM duplicate_calls"):
        return {}
    copies = f"(ts, id) IN (SELECT ts, id FROM duplicate_calls) AND {condition}"
    found = _marks(store, "raw_calls", "''", copies)
    counted = store.column(f"""
        SELECT id FROM facts FINAL
        WHERE (ts, id) IN (SELECT ts, id FROM call_index WHERE {among("id", found)})""")
    return {id_: found[id_] for id_ in found.keys() - counted}


def _add_descendants(store: Store, calls: dict[str, Mark]) -> None:
    edge: Collection[str] = list(calls)
    while edge:
        children = _marks(store, "call_index", "''", among("parent_id", edge))
        edge = children.keys() - calls.keys()
        calls |= {id_: children[id_] for id_ in edge}
        copies = f"(ts, id) IN (SELECT ts, id FROM call_index WHERE {among('id', edge)})"
        calls |= _marks(store, "facts FINAL", UNIT_OF_FACT, copies) if edge else {}


def _emptied_conversations(store: Store, calls: dict[str, Mark]) -> set[str]:
    talks = {mark.unit[2:] for mark in calls.values() if mark.unit.startswith("c:")}
    left = f"{among('conversation', talks)} AND NOT ({among('id', calls)})"
    return talks.difference(
        store.column(f"SELECT DISTINCT conversation FROM facts FINAL WHERE {left}")
    )


def totals(store: Store, selection: Selection) -> list[Row]:
    """By app, the costliest first."""
    return store.rows(f"""
        SELECT place[1] AS app, count() AS calls, sumOrNull(cost_usd) AS cost_usd,
            min(ts) AS first, max(ts) AS last
        FROM facts FINAL WHERE {scope_of(selection.events["call"])}
        GROUP BY app ORDER BY cost_usd DESC, app""")


def attached(store: Store, selection: Selection) -> dict[str, int]:
    """How many of each thing that was found, kept or said about the calls."""
    scope = scope_of(selection.events["call"], "call_id")
    labelled = among("call_id", selection.events["call"])
    return store.rows(f"""
        SELECT
            (SELECT count() FROM raw_findings FINAL WHERE {scope}) AS findings,
            (SELECT count() FROM raw_false_alarms FINAL WHERE {scope}) AS false_alarms,
            (SELECT count() FROM review_labels FINAL WHERE {labelled}) AS labels""")[0]
