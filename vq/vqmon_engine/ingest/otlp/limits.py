"""Refuses, before parsing, a request that is small in bytes but expensive to parse."""

from collections.abc import Iterator
from typing import Any

MAX_SPANS = 25_000  # three of a Collector's default batches
MAX_VALUES = 800_000  # attributes, events and links
_MAX_JSON_MARKS = 4_000_000
# The fields of a request, its resource's spans and its scope's spans that lead to a span.
_PATH = (1, 2, 2)
_JSON_PATH = (("resourceSpans", "resource_spans"), ("scopeSpans", "scope_spans"), ("spans",))
_FIXED_BYTES = {1: 8, 5: 4}


class TooLargeError(ValueError):
    def __init__(self, most: int, what: str) -> None:
        super().__init__(f"The request has more than {most:,} {what}. Send smaller batches.")


def check_protobuf(body: bytes) -> None:
    """Steps over the spans without reading them. A damaged body is left to the parser."""
    ranges, passed = [(0, len(body))], 0
    for wanted in _PATH:
        inner = []
        for number, start, end in (f for outer in ranges for f in _fields(body, *outer)):
            passed += 1
            if number == wanted:
                inner.append((start, end))
            if len(inner) > MAX_SPANS or passed > 8 * MAX_SPANS:
                raise TooLargeError(MAX_SPANS, "spans")
        ranges = inner


def _fields(body: bytes, position: int, end: int) -> Iterator[tuple[int, int, int]]:
    """The number of each field that has a length (else 0), and where its content lies."""
    while position < end:
        tag, position = _varint(body, position)
        kind, start = tag & 7, position
        if kind == 2:
            length, start = _varint(body, position)
            position = start + length
        elif kind == 0:
            position = _varint(body, position)[1]
        else:
            position += _FIXED_BYTES.get(kind, 0)
        yield tag >> 3 if kind == 2 else 0, start, min(position, end)


def _varint(body: bytes, position: int) -> tuple[int, int]:
    value = 0
    for count, byte in enumerate(body[position : position + 10]):
        value |= (byte & 127) << 7 * count
        if byte < 128:
            return value, position + count + 1
    return value, position + 10


def check_json_text(body: bytes) -> None:
    if sum(map(body.count, (b"{", b"[", b","))) > _MAX_JSON_MARKS:
        raise TooLargeError(MAX_VALUES, "values")


def check_json(document: dict[str, Any]) -> None:
    level = [document]
    for keys in _JSON_PATH:
        lists = list(_lists(level, keys))
        if sum(map(len, lists)) > MAX_SPANS:
            raise TooLargeError(MAX_SPANS, "spans")
        level = [item for items in lists for item in items]
    check_values(sum(map(len, _lists(level, ("attributes", "events", "links")))))


def _lists(objects: list[Any], keys: tuple[str, ...]) -> Iterator[list[Any]]:
    values = (one.get(key) for one in objects if isinstance(one, dict) for key in keys)
    return (value for value in values if isinstance(value, list))


def check_values(count: int) -> None:
    if count > MAX_VALUES:
        raise TooLargeError(MAX_VALUES, "values")
