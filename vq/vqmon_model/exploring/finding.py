"""Runs a search: first picks the rows from few columns, and then reads those rows in full."""

import math
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from vqmon_model.exploring import rows
from vqmon_model.exploring.search import MOST_ROWS, SORTED_BY, Search, spanned
from vqmon_model.tables import times_of
from vqmon_model.tasks import WINDOW_S
from vqmon_model.where import quoted

Row = dict[str, Any]
Run = Callable[[str], list[Row]]

PREVIEW_CHARS = 200
_EPOCH = datetime.fromtimestamp(0, UTC)
_FIRST_LOOK_S = 3600
_ROWS_AT_ONCE = 500  # each adds a period to the statement


class Found(NamedTuple):
    rows: list[Row]
    more: bool


def moment(microseconds: int) -> str:
    """To compare with a `ts`. As plain text it costs the least to plan."""
    return f"'{_EPOCH + timedelta(microseconds=microseconds):%Y-%m-%d %H:%M:%S.%f}'"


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


def _within(column: str, start: float, end: float) -> str:
    return f"{column} >= {moment(round(1e6 * start))} AND {column} < {moment(round(1e6 * end))}"


def _scope(search: Search, since: int, until: int) -> str:
    if search.conversations:
        stretch = _within("f.ts", max(since, search.start), min(until, search.end))
        return f"f.conversation != '' AND {stretch}"
    return f"f.root_bucket >= {since} AND f.root_bucket < {until}"


def _pick(run: Run, search: Search, wanted: int) -> list[Row]:
    """In the order of time, it reads ever longer stretches, and stops once it has enough."""
    [stored] = run("SELECT toUInt32(min(ts)) AS first, toUInt32(max(ts)) AS last FROM facts")
    start = int(max(search.start, stored["first"])) // WINDOW_S * WINDOW_S
    end = math.ceil(min(search.end, stored["last"] + 1))
    picked: dict[str, Row] = {}
    size = wanted
    while start < end and len(picked) < wanted:
        since, until = _stretch(run, search, start, end, size)
        for row in run(_picking(search, since, until, wanted)):
            picked.setdefault(row["key"], row)
        start, end = (until, end) if search.ascending else (start, since)
        size *= 16
    return list(picked.values())


def _stretch(run: Run, search: Search, start: int, end: int, size: int) -> tuple[int, int]:
    """The near end of the period, with about `size` rows that have the wanted dimensions.

    This is only a guess, which may go by facts that were since replaced, so it needs no FINAL.
    """
    # Part of a conversation gives only its latest time. Other orders and filters need all of it.
    needs_whole = search.ascending or search.of_rows() or search.of_calls("1")
    if search.sort != "time" or size > MOST_ROWS or (search.conversations and needs_whole):
        return start, end
    width = _FIRST_LOOK_S
    while True:
        since, until = (
            (start, min(end, start + width)) if search.ascending else (max(start, end - width), end)
        )
        if (since, until) == (start, end):
            return start, end
        [near] = run(f"""
            SELECT count() AS rows, min(at) AS first, max(at) AS last FROM (
                SELECT max(f.root_bucket) AS at FROM facts AS f
                WHERE {_scope(search, since, until)} AND {search.of_dimensions()}
                GROUP BY {rows.key(search.conversations)} ORDER BY at {_way(search)} LIMIT {size}
            )""")
        if near["rows"] == size:
            if search.ascending:
                return start, min(until, near["last"] + WINDOW_S)
            return max(since, near["first"]), end
        width *= min(32, math.ceil(1.5 * size / (near["rows"] or 0.01)))


def _way(search: Search) -> str:
    return "ASC" if search.ascending else "DESC"


def _picking(search: Search, since: int, until: int, wanted: int) -> str:
    scope = _scope(search, since, until)
    of_calls, of_rows = search.of_calls(scope), search.of_rows()
    # With its window, a root's id lets the index skip the rest of the stretch.
    keys = "f.conversation" if search.conversations else "f.root_bucket, f.root_id"
    narrowed = [
        f"({keys}) IN (SELECT {keys} FROM facts AS f WHERE {scope} AND {one})" for one in of_calls
    ]
    order, way = SORTED_BY[search.sort], _way(search)
    names = ["ts", "first_us", "last_us", order, *of_rows]
    times = times_of(" AND ".join([scope, *narrowed])) if narrowed else spanned("f.ts", scope)
    found = rows.select(scope, times, search.conversations, names, of_calls)
    return f"""
        SELECT key, first_us, last_us FROM ({found})
        WHERE {" AND ".join([_within("ts", search.start, search.end), *of_rows.values()])}
        ORDER BY {order} {way} NULLS LAST, ts {way}, key {way} LIMIT {wanted}"""


def _read(run: Run, search: Search, picked: Sequence[Row]) -> Iterator[Row]:
    keys = [row["key"] for row in picked]
    spans = [(moment(row["first_us"]), moment(row["last_us"])) for row in picked]
    times = [f"f.ts BETWEEN {first} AND {last}" for first, last in spans if first != last]
    if instants := ", ".join(first for first, last in spans if first == last):
        times.append(f"f.ts IN ({instants})")
    scope = f"{rows.key(search.conversations)} IN ({', '.join(map(quoted, keys))})"
    if search.conversations:
        scope += f" AND {_within('f.ts', search.start, search.end)}"
    names = [*rows.COLUMNS, "with_text"]
    found = run(rows.select(scope, " OR ".join(times), search.conversations, names))
    previews = _previews(run, [row["with_text"] for row in found])
    by_key = {row["key"]: row for row in found}
    for row in filter(None, map(by_key.get, keys)):
        preview = previews.get(row["with_text"][1])
        yield {name: row[name] for name in rows.COLUMNS} | {"input": preview}


def _previews(run: Run, wanted: Sequence[tuple[int, str, int]]) -> dict[str, str | None]:
    """Each is a call's time, its id, and whether it is of the random sample."""
    preview, selects = f"leftUTF8(input_text, {PREVIEW_CHARS}) AS text", []
    for table, column, sampled in (("raw_calls", "id", 1), ("kept_text", "call_id", 0)):
        calls = [f"({moment(at)}, {quoted(id_)})" for at, id_, own in wanted if own == sampled]
        if calls:
            among = f"(ts, {column}) IN ({', '.join(calls)})"
            selects.append(f"SELECT {column} AS call, {preview} FROM {table} WHERE {among}")
    texts = run(" UNION ALL ".join(selects)) if selects else []
    return {row["call"]: row["text"] for row in texts}
