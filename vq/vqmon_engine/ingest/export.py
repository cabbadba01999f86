"""Reads the stored events back out, in the format in which they came."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from vqmon.events import Call, Drop, Feedback, Gpu, Outcome
from vqmon.fields import TEXT_FIELDS
from vqmon_engine.store import Store
from vqmon_model.where import EVERYTHING, Where

_PAGE_ROWS = 10_000
# Text kept outside the sample is exported as `held`, so that it never joins the sample. The store
# that imports it keeps it again.
_CALLS = f"""
    SELECT ts, id, c.* EXCEPT (ts, id), kept AS held FROM call_events AS c
    LEFT JOIN (
        SELECT ts, call_id AS id, mapFilter((name, text) -> text IS NOT NULL, map(
            {", ".join(f"'{name}', {name}" for name in TEXT_FIELDS)})) AS kept
        FROM kept_text FINAL
    ) AS k USING (ts, id)"""
_HOLD_AGAIN_S = 86_400
# Skip comment-only feedback whose comment is gone: on import it would withdraw the earlier rating.
_FEEDBACK = "SELECT * FROM raw_feedback FINAL WHERE NOT only_comment OR comment IS NOT NULL"
_SOURCES = (
    (Call, "raw_calls", f"({_CALLS})"),
    (Feedback, "raw_feedback", f"({_FEEDBACK})"),
    (Outcome, "raw_outcomes", "raw_outcomes FINAL"),
    (Gpu, "raw_gpu", "raw_gpu FINAL"),
    (Drop, "raw_drops", "raw_drops FINAL"),
)
_ABSENT: tuple[object, ...] = (None, "", [], {})


def export_events(
    store: Store,
    write: Callable[[bytes], object],
    start: float,
    end: float,
    on_progress: Callable[[str, int, int], None] = lambda *_: None,
    where: Where = EVERYTHING,
) -> int:
    """Write the events from `start` up to `end`, a page at a time. Returns how many.

    A filter needs the fold to be up to date, since calls inherit their parents' labels there.
    """
    written = 0
    for kind, table, source in _SOURCES:
        if where and kind in (Gpu, Drop):
            continue
        tag = kind.__struct_config__.tag
        columns = ", ".join(name for name in kind.__struct_fields__ if name != "v")
        pages = list(_pages(store, table, round(start * 1e6), round(end * 1e6)))
        for done, page in enumerate(pages):
            on_progress(f"{tag} events", done, len(pages))
            chosen = f"{page} AND {_matching(kind, page, where)}" if where else page
            found = store.execute(
                f"SELECT 1 AS v, '{tag}' AS type, {columns} FROM {source} WHERE {chosen} "
                "ORDER BY ts, id FORMAT JSONEachRow"
            )
            events = list(map(as_event, msgspec.json.Decoder().decode_lines(found)))
            write(msgspec.json.Encoder().encode_lines(events))
            written += len(events)
        on_progress(f"{tag} events", len(pages), len(pages))
    return written


def _matching(kind: type, page: str, where: Where) -> str:
    """The calls that match, and the feedback and outcomes that count for them."""
    calls = f"FROM facts FINAL WHERE {where.sql('facts')}"
    if kind is Call:
        return f"id IN (SELECT id {calls} AND {page})"
    talks = f"SELECT conversation {calls} AND conversation != ''"
    counts = f"(call_id IN (SELECT id {calls}) OR call_id = '' AND conversation IN ({talks}))"
    if kind is Outcome:  # one that names only a user is linked to a call of theirs
        return f"({counts} OR id IN (SELECT id FROM outcome_links FINAL WHERE {counts}))"
    return counts


def stored_calls(store: Store, condition: str) -> list[Call]:
    """Oldest first, and without any text that was kept apart from the sample."""
    columns = ", ".join(name for name in Call.__struct_fields__ if name not in ("v", "held"))
    found = store.execute(
        f"SELECT {columns} FROM call_events WHERE {condition} ORDER BY ts FORMAT JSONEachRow"
    )
    return [
        msgspec.convert(as_event(row), Call) for row in msgspec.json.Decoder().decode_lines(found)
    ]


def _pages(store: Store, table: str, start_us: int, end_us: int) -> Iterator[str]:
    """Conditions that split the period's rows into pages."""
    period = (
        f"ts >= fromUnixTimestamp64Micro(toInt64({start_us}), 'UTC') "
        f"AND ts < fromUnixTimestamp64Micro(toInt64({end_us}), 'UTC')"
    )
    rows, first, last = store.rows(f"""
        SELECT count(), toUnixTimestamp64Micro(min(ts)), toUnixTimestamp64Micro(max(ts))
        FROM {table} WHERE {period}""")[0].values()
    if rows > _PAGE_ROWS and first < last:
        middle = (first + last + 1) // 2
        yield from _pages(store, table, first, middle)
        yield from _pages(store, table, middle, last + 1)
    else:
        shares = math.ceil(rows / _PAGE_ROWS)
        yield from (f"{period} AND cityHash64(id) % {shares} = {n}" for n in range(shares))


def as_event(row: dict[str, Any]) -> dict[str, Any]:
    if row.get("held"):
        row["held"]["hold_s"] = _HOLD_AGAIN_S
    return {
        name: value
        for name, value in row.items()
        if value or (value is not False and value not in _ABSENT) or _empty_counts(name, row)
    }


def _empty_counts(name: str, row: dict[str, Any]) -> bool:
    """Whether an empty value must be exported, because leaving it out would change the meaning.

    A missing reply means that no text was kept, and missing flags that the call was not scanned.
    """
    if name == "flags":
        return row["scan_rate"] is not None
    return row[name] == "" and name in (*TEXT_FIELDS, "reason")
