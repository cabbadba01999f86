"""Sets aside the stored events that lie beyond today's ranges, and takes them out of the figures.

It runs inside the fold, ahead of any batch: a sum that once held 1e15 never gets its cents back.
Each step can be repeated, and an event's own row goes last.
"""

from collections.abc import Collection, Iterator, Sequence

import msgspec

from vqmon.events import Call, Event, Feedback, Gpu, Outcome, decode, too_unlikely
from vqmon.settings import Settings
from vqmon_engine.ingest import dead_letters, erasing
from vqmon_engine.ingest.export import as_event
from vqmon_engine.store import Row, Store
from vqmon_engine.store.binding import among
from vqmon_model import tasks
from vqmon_model.encoding import before
from vqmon_model.implausible import TABLES, is_beyond
from vqmon_model.tasks import Task
from vqmon_model.writing import DIRECT, Rejected

ORIGIN = "store"
_PAGE = 2_000
_US = "toUnixTimestamp64Micro(ts)"
# What was worked out about a call. Feedback, outcomes and people's labels stay.
_ABOUT_CALLS = {
    "call_id": ("raw_findings", "text_checks", "judge_queue", "judge_verdicts"),
    "id": ("call_costs", "call_energy", "call_checks", "wrapping_calls", "spans"),
}


def take_out(store: Store, settings: Settings, first: int, last: int) -> bool:
    """Sets aside the implausible events from `first` to `last`.

    Returns False if some calls must first leave the sums, which the fold's next batch does.
    """
    store.sync(*TABLES.values(), "dead_letters")
    dead_letters.discard_forgotten(store, DIRECT)
    period = f"ts >= toDateTime({first}) AND {before('ts', last + 1)}"
    is_done = True
    for kind, table in TABLES.items():
        for rows in _pages(store, kind, f"FROM {table} WHERE {period} AND {is_beyond(kind)}"):
            dead_letters.set_aside(store, settings, [_letter(row) for row in rows])
            counted = _hide_counted(store, rows) if kind is Call else set()
            is_done &= not counted
            if rows := [row for row in rows if row["id"] not in counted]:
                # Queue the tasks before erasing, so that a kill cannot lose them, and again after,
                # as jobs in other lanes may have handled them in between.
                store.insert("tasks", _tasks_after(store, kind, rows))
                _erase(store, kind, rows)
                store.insert("tasks", _tasks_after(store, kind, rows))
    return is_done


def _pages(store: Store, kind: type[Event], source: str) -> Iterator[list[Row]]:
    """Rows with the fields of an event, and `ts_us`."""
    fields = ", ".join(name for name in kind.__struct_fields__ if name not in ("v", "held"))
    keys = sorted(zip(*store.columns(f"SELECT DISTINCT {_US}, id {source}").values(), strict=True))
    for start in range(0, len(keys), _PAGE):
        found = store.execute(f"""
            SELECT 1 AS v, '{kind.__struct_config__.tag}' AS type, {fields}, {_US} AS ts_us
            {source} AND {_are(keys[start : start + _PAGE])} FORMAT JSONEachRow""")
        yield msgspec.json.Decoder().decode_lines(found)


def _are(keys: Collection[tuple[int, str]], column: str = "id") -> str:
    times, pairs = {us for us, _ in keys}, [f"{us} {id_}" for us, id_ in keys]
    return f"{among(_US, times)} AND " + among(f"concat(toString({_US}), ' ', {column})", pairs)


def _keys(rows: Sequence[Row]) -> list[tuple[int, str]]:
    return [(row["ts_us"], row["id"]) for row in rows]


def _letter(row: Row) -> Rejected:
    line = msgspec.json.encode(as_event({name: row[name] for name in row if name != "ts_us"}))
    try:
        decode(line)
    except ValueError as error:
        return Rejected(ORIGIN, str(error), line)
    return Rejected(ORIGIN, too_unlikely("sample_rate"), line)  # of text that has since expired


def _hide_counted(store: Store, rows: Sequence[Row]) -> set[str]:
    """Marks the calls that are already summed as duplicates, so that the fold subtracts them."""
    found = store.columns(f"SELECT ts_us, id FROM facts FINAL WHERE {_are(_keys(rows))}")
    keys = list(zip(*found.values(), strict=True))
    store.insert("duplicate_calls", [{"ts": us / 1e6, "id": id_} for us, id_ in keys])
    store.insert("tasks", tasks.for_ids("spans", keys))
    return set(found["id"])


def _tasks_after(store: Store, kind: type[Event], rows: Sequence[Row]) -> list[Task]:
    ids, times = among("id", [row["id"] for row in rows]), [row["ts_us"] / 1e6 for row in rows]
    if kind is Gpu:
        return list(tasks.for_times("gpu", times))
    if kind is Call:
        # A sound copy under another time counts from now on.
        copies = store.columns(f"SELECT {_US}, id FROM call_index WHERE {ids}")
        return [
            *tasks.for_ids("calls", list(zip(*copies.values(), strict=True))),
            *tasks.for_ids("incidents", _keys(rows)),
            *(t for topic in ("pool", "units", "traffic") for t in tasks.for_times(topic, times)),
        ]
    if kind is Outcome:
        links = f"SELECT {rows[0]['ts_us']} AS ts_us, call_id, conversation FROM outcome_links"
        rows = store.rows(f"{links} WHERE {ids}")
    elif kind is not Feedback:
        return []
    calls = [(row["ts_us"], row["call_id"]) for row in rows if row["call_id"]]
    talks = [(row["ts_us"], row["conversation"]) for row in rows if not row["call_id"]]
    return [*tasks.for_ids("feedback", calls), *tasks.for_ids("conversations", talks)]


def _erase(store: Store, kind: type[Event], rows: Sequence[Row]) -> None:
    keys, ids = _keys(rows), among("id", [row["id"] for row in rows])
    doomed = []
    if kind is Call:
        doomed = [(t, _are(keys, column)) for column, own in _ABOUT_CALLS.items() for t in own]
        doomed += [("duplicate_calls", ids), ("call_index", _are(keys))]
    elif kind is Outcome:
        doomed = [("outcome_links", ids)]
    for table, condition in [*doomed, (TABLES[kind], _are(keys))]:
        erasing.alter(store, table, "DELETE", condition)
