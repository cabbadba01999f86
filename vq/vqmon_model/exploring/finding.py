"""Runs a search: first picks the rows from few columns, and then reads those rows in full."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from vqmon_model.exploring import rows
from vqmon_model.exploring.search import SORTED_BY, Search
from vqmon_model.where import quoted

Row = dict[str, Any]
Run = Callable[[str], list[Row]]

PREVIEW_CHARS = 200
_WINDOW_S = 300
_FIRST_STRETCH_S = 3600
_ROWS_AT_ONCE = 2000  # their keys must fit in one statement


class Found(NamedTuple):
    rows: list[Row]
    more: bool


def moment(microseconds: int) -> str:
    return f"fromUnixTimestamp64Micro(toInt64({microseconds:d}), 'UTC')"


def find(run: Run, search: Search) -> Found:
    wanted = search.offset + search.limit
    picked = _pick(run, search, wanted + 1)
    page = picked[search.offset : wanted]
    found = [
        row
        for at in range(0, len(page), _ROWS_AT_ONCE)
        for row in _read(run, search, page[at : at + _ROWS_AT_ONCE])
    ]
    return Found(found, len(picked) > wanted)


def _period(column: str, search: Search) -> str:
    start, end = (moment(round(1e6 * seconds)) for seconds in (search.start, search.end))
    return f"{column} >= {start} AND {column} < {end}"


def _conversing(search: Search) -> str:
    return f"f.conversation != '' AND {_period('f.ts', search)}"


def _pick(run: Run, search: Search, wanted: int) -> list[Row]:
    """In the order of time, it reads ever longer stretches, and stops once it has enough."""
    [stored] = run("SELECT toUInt32(min(ts)) AS first, toUInt32(max(ts)) AS last FROM facts")
    start = int(max(search.start, stored["first"])) // _WINDOW_S * _WINDOW_S
    end = math.ceil(min(search.end, stored["last"] + 1))
    stretch = _FIRST_STRETCH_S if _can_stop_early(search) else end - start
    picked: dict[str, Row] = {}
    while start < end and len(picked) < wanted:
        if search.ascending:
            since, until = start, (start := min(end, start + stretch))
        else:
            until, since = end, (end := max(start, end - stretch))
        for row in run(_picking(search, since, until, wanted)):
            picked.setdefault(row["key"], row)
        stretch *= min(32, max(2, math.ceil(1.5 * wanted / (len(picked) or 0.01))))
    return list(picked.values())


def _can_stop_early(search: Search) -> bool:
    if search.conversations:  # a part of one says when it last went on, but nothing else
        is_plain = not (search.of_rows() or search.of_calls("1"))
        return search.sort == "time" and is_plain and not search.ascending
    return search.sort == "time"


def _picking(search: Search, since: int, until: int, wanted: int) -> str:
    if search.conversations:
        stretch = f"f.ts >= {moment(since * 10**6)} AND f.ts < {moment(until * 10**6)}"
        scope, keys = f"{_conversing(search)} AND {stretch}", "f.conversation"
    else:
        scope = f"f.root_bucket >= {since} AND f.root_bucket < {until}"
        keys = "f.root_bucket, f.root_id"  # the first lets the index skip the rest of the stretch
    matching = [
        f"({keys}) IN (SELECT {keys} FROM facts AS f FINAL WHERE {scope} AND {condition})"
        for condition in search.of_calls(scope)
    ]
    way = "ASC" if search.ascending else "DESC"
    return f"""
        SELECT r.key AS key, r.buckets AS buckets
        FROM ({rows.select(" AND ".join([scope, *matching]), search.conversations)}) AS r
        WHERE {" AND ".join([_period("r.ts", search), *search.of_rows()])}
        ORDER BY r.{SORTED_BY[search.sort]} {way} NULLS LAST, r.ts {way}, key {way}
        LIMIT {wanted}"""


def _read(run: Run, search: Search, picked: Sequence[Row]) -> Iterator[Row]:
    keys = [row["key"] for row in picked]
    if search.conversations:
        scope = _conversing(search)
    else:
        scope = f"f.root_bucket IN {sorted({at for row in picked for at in row['buckets']})}"
    scope += f" AND {rows.key(search.conversations)} IN ({', '.join(map(quoted, keys))})"
    found = run(f"""
        SELECT key, {", ".join(rows.COLUMNS)}, with_text.1 AS text_at, with_text.2 AS text_id
        FROM ({rows.select(scope, search.conversations)})""")
    previews = _previews(run, found)
    by_key = {row["key"]: row for row in found}
    for row in filter(None, map(by_key.get, keys)):
        yield {name: row[name] for name in rows.COLUMNS} | {"input": previews.get(row["text_id"])}


def _previews(run: Run, found: Sequence[Row]) -> dict[str, str | None]:
    if not found:
        return {}
    calls = ", ".join(f"({moment(row['text_at'])}, {quoted(row['text_id'])})" for row in found)
    preview = f"leftUTF8(input_text, {PREVIEW_CHARS}) AS text"
    texts = run(f"""
        SELECT id, {preview} FROM raw_calls WHERE sampled AND (ts, id) IN ({calls})
        UNION ALL SELECT call_id, {preview} FROM kept_text WHERE (ts, call_id) IN ({calls})""")
    return {row["id"]: row["text"] for row in texts}
