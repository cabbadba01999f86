"""A row of another tool's export, read alike from JSON, CSV and Parquet."""

import contextlib
import functools
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from vqmon._calls.values import MAX_LABEL_CHARS, label
from vqmon.events import Event, Scalar, decode
from vqmon_engine.ingest.coercion import NULL_ANYWHERE, NULL_IN_FIGURES, identifier
from vqmon_engine.ingest.json_text import load_json
from vqmon_engine.ingest.notation import Notation, epoch_seconds

Notes = Counter[str]  # what the user should know, and of how many rows
Tags = dict[str, Scalar]

_NULLS = (None, '""', *NULL_ANYWHERE)
_MOST_METADATA = 20


@functools.lru_cache(maxsize=4096)
def key_of(title: str) -> str:
    """`traceId`, `trace_id` and `Trace ID` are all `traceid`."""
    return re.sub(r"[\W_]+", "", title.lower())


def parsed(value: Any) -> Any:
    """Exports hold JSON as text, and some of them twice over."""
    for _ in range(2):
        if not isinstance(value, str) or not value.startswith(("{", "[", '"')):
            break
        with contextlib.suppress(ValueError):
            value = load_json(value)
    return value


def as_event(fields: Mapping[str, Any]) -> Event:
    """Raises ValueError with the reason."""
    return decode(msgspec.json.encode({k: v for k, v in fields.items() if v is not None}))


class Record:
    """Each getter takes the first of its names that has a value, or raises ValueError."""

    def __init__(self, row: Mapping[str, Any], notation: Notation, notes: Notes) -> None:
        self.notes = notes
        self._notation = notation
        self._cells = {
            key_of(title): (title, value) for title, value in row.items() if value not in _NULLS
        }
        self._asked: list[str] = []

    def _find(self, names: Iterable[str]) -> tuple[str, Any]:
        self._asked += names
        for name in names:
            if cell := self._cells.get(key_of(name)):
                return cell
        return "", None

    def value(self, *names: str) -> Any:
        return parsed(self._find(names)[1])

    def mapping(self, *names: str) -> dict[str, Any]:
        title, value = self._find(names)
        if not isinstance(value := parsed(value) or {}, dict):
            raise ValueError(f"`{title}` is not a JSON object")
        return value

    def extras(self, name: str) -> dict[str, Any]:
        """Like `mapping`, but a bad value is noted and skipped, so that the row still loads."""
        try:
            return self.mapping(name)
        except ValueError as error:
            self.notes[f"{error}, and was left out"] += 1
            return {}

    def text(self, *names: str) -> str | None:
        value = self._find(names)[1]
        if isinstance(value, str) and isinstance(unquoted := parsed(value), str):
            value = unquoted
        return None if value is None else str(value).strip() or None

    def label(self, *names: str) -> str | None:
        return label(self.text(*names))

    def id(self, *names: str) -> str | None:
        try:
            return label(identifier(text)) if (text := self.text(*names)) else None
        except ValueError as error:
            raise ValueError(f"`{self._find(names)[0]}`: {error}") from None

    def required(self, name: str) -> str:
        if (found := self.id(name)) is None:
            raise ValueError(f"`{name}` is missing")
        return found

    def number(self, *names: str, whole: bool = False) -> float | None:
        title, value = self._find(names)
        if value is None or str(value).lower() in NULL_IN_FIGURES:
            return None
        return self.amount(title, parsed(value), whole=whole)

    def amount(self, title: str, value: Any, *, whole: bool = False) -> float:
        try:
            if isinstance(value, str):
                value = self._notation.number(value, whole=whole)
            if not isinstance(value, int | float) or not math.isfinite(value):
                raise ValueError(f"{str(value)[:40]!r} is not a number")
        except (ValueError, OverflowError) as error:
            raise ValueError(f"`{title}`: {error}") from None
        return int(value) if whole and value == int(value) else value

    def time(self, *names: str) -> float | None:
        title, value = self._find(names)
        try:
            if type(value) in (int, float):
                return epoch_seconds(value)
            return None if value is None else self._notation.time(str(parsed(value)))
        except (ValueError, OverflowError) as error:
            raise ValueError(f"`{title}`: {error}") from None

    def start(self, name: str) -> float:
        if (moment := self.time(name)) is None:
            raise ValueError(f"`{name}` is missing")
        return moment

    def since(self, start: float, name: str) -> float | None:
        """Seconds from `start` to the time in `name`."""
        if (moment := self.time(name)) is not None and moment < start:
            self.notes[f"`{name}` is before the start, so it is taken as unknown"] += 1
            return None
        return None if moment is None else round(moment - start, 6)

    def tags(self, *names: str) -> Tags:
        """`customer:acme` and `customer=acme` give a key and a value, and `beta` is true."""
        found = self.value(*names) or []
        tags: Tags = {}
        for tag in sorted(map(str, found if isinstance(found, list) else str(found).split(","))):
            key, *value = (part.strip() for part in re.split("[:=]", tag, maxsplit=1))
            if key in tags:  # one of several with this key
                key, value = tag, []
            tags[key[:MAX_LABEL_CHARS]] = label(value[0]) if value else True
        return tags

    def plain_entries(self, title: str, entries: Mapping[str, Any]) -> Tags:
        """The entries that are short and flat enough to be tags or parameters."""
        plain: Tags = {}
        for key, value in entries.items():
            value = parsed(value)
            is_plain = not isinstance(value, dict | list) and len(str(value)) <= MAX_LABEL_CHARS
            if is_plain and len(plain) < _MOST_METADATA and value not in (None, ""):
                plain[key[:MAX_LABEL_CHARS]] = value
            elif value:
                self.notes[f"left out `{title}.{key[:60]}`: nested, long or one of too many"] += 1
        return plain

    def note_unread(self, needless: frozenset[str]) -> None:
        """`needless` are the keys that repeat others, or are the tool's own bookkeeping."""
        for key in self._cells.keys() - needless - set(map(key_of, self._asked)):
            title, value = self._cells[key]
            if value not in ([], {}, "[]", "{}"):
                self.notes[f"ignored `{title[:60]}`"] += 1
