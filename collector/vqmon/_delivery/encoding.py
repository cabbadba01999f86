"""Turns event dicts into JSON Lines, so that a bad one harms no other."""

from typing import Any

import msgspec

from vqmon._runtime import internal_error
from vqmon.fields import TEXT_FIELDS

Event = dict[str, Any]

_MAX_EVENT_BYTES = 1_000_000  # as in vqmon.events, whose classes an app need not build
_MAX_DEPTH = 8
_TEXTS = (*TEXT_FIELDS, "held")
_encoder = msgspec.json.Encoder()


def encode(events: list[Event]) -> tuple[bytes, list[Event], list[str]]:
    """The lines, the events as they stand in them, and a reason for each that was left out."""
    try:
        lines = _encoder.encode_lines(events)
        if len(lines) <= _MAX_EVENT_BYTES:
            return lines, events, []
    except Exception:
        pass  # the loop below finds the bad event
    pieces: list[bytes] = []
    kept, reasons = [], []
    for event in events:
        try:
            line, event = _encode_one(event)
        except Exception:
            internal_error("encoding")
            reasons.append("internal_error")
            continue
        if len(line) > _MAX_EVENT_BYTES:
            reasons.append("too_large")
        else:
            pieces += line, b"\n"
            kept.append(event)
    return b"".join(pieces), kept, reasons


def _encode_one(event: Event) -> tuple[bytes, Event]:
    try:
        line = _encoder.encode(event)
    except Exception:
        event = _plain(event, _MAX_DEPTH)
        line = _encoder.encode(event)
    if len(line) > _MAX_EVENT_BYTES:  # the figures matter more than the text
        event = {key: value for key, value in event.items() if key not in _TEXTS}
        line = _encoder.encode(event)
    return line, event


def _plain(value: Any, depth: int) -> Any:
    if isinstance(value, str):
        return str.encode(value, errors="replace").decode()  # lone surrogates
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float):
        return float(value)
    if depth and isinstance(value, dict):
        return {str(_plain(key, 0)): _plain(item, depth - 1) for key, item in value.items()}
    if depth and isinstance(value, list | tuple):
        return [_plain(item, depth - 1) for item in value]
    if hasattr(type(value), "__index__"):  # numpy's numbers
        return int(value)
    if hasattr(type(value), "__float__"):
        return float(value)
    return f"<{type(value).__name__}>"  # its repr has not been through redaction
