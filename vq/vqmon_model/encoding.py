"""Writes rows as JSON Lines, with times in the one form that every ClickHouse reads alike.

Before 26.8, a bare number with a fraction is refused, and a whole one in a DateTime64 is taken for
microseconds. So a DateTime64 goes as quoted seconds, and a DateTime as a whole number.
"""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

import msgspec

from vqmon.events import Event

TimeColumns = Mapping[str, Callable[[float], str | int]]
_encode_lines = msgspec.json.Encoder().encode_lines


def time_text(seconds: float) -> str:
    """For a DateTime64. Padded, since four digits before the point would be read as a year."""
    return f"{seconds:017.6f}"


def before(column: str, seconds: int | str) -> str:
    """`column < seconds`. With a DateTime bound, 26.3 skips DateTime64 rows in the last second."""
    if column.rpartition(".")[2] == "ts":
        return f"{column} < toDateTime64({seconds}, 6)"
    return f"{column} < toDateTime({seconds})"


def time_columns(names: Sequence[str], types: Sequence[str]) -> TimeColumns:
    return {
        name: time_text if "DateTime64" in kind else int
        for name, kind in zip(names, types, strict=True)
        if kind.replace("Nullable(", "").replace("Array(", "").startswith("DateTime")
    }


def encode_events(events: Iterable[Event]) -> bytes:
    return encode_rows(events, {"ts": time_text})


def encode_rows(rows: Iterable[Mapping[str, Any] | msgspec.Struct], times: TimeColumns) -> bytes:
    """`rows` are left as they are."""
    return _encode_lines((_with_times(row, times) for row in rows) if times else rows)


def _with_times(row: Mapping[str, Any] | msgspec.Struct, times: TimeColumns) -> object:
    if isinstance(row, msgspec.Struct):
        row = copy.copy(row)
        for name, write in times.items():
            if (value := getattr(row, name, None)) is not None:
                msgspec.structs.force_setattr(row, name, _time(value, write))
        return row
    changed = dict(row)
    for name, write in times.items():
        if (value := changed.get(name)) is not None:
            changed[name] = _time(value, write)
    return changed


def _time(value: Any, write: Callable[[float], str | int]) -> object:
    if isinstance(value, float | int):
        return write(value)
    if isinstance(value, datetime):
        return write(value.timestamp())
    if isinstance(value, list | tuple):
        return [_time(item, write) for item in value]
    return value
