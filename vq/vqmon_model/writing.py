"""How events become rows. The engine and the direct exporter both write through this."""

import contextlib
import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, cast

import msgspec

from vqmon.events import (
    MAX_EVENT_BYTES,
    MAX_LABEL_CHARS,
    Call,
    Drop,
    Event,
    Feedback,
    Gpu,
    Outcome,
    to_seconds,
)
from vqmon_model import tasks
from vqmon_model.encoding import encode_events, time_text

Insert = Callable[[str, bytes], object]  # a table's name and JSON Lines
DIRECT = "clickhouse exporter"  # the origin of what that exporter sets aside

_TABLES = {
    Call: "inbox_calls",
    Feedback: "inbox_feedback",
    Outcome: "inbox_outcomes",
    Gpu: "inbox_gpu",
    Drop: "raw_drops",
}
_encode_lines = msgspec.json.Encoder().encode_lines


class Rejected(NamedTuple):
    origin: str
    reason: str
    payload: bytes


def write_events(insert: Insert, events: Sequence[Event]) -> None:
    """Store `events`. Repeating it, after a failure or not, changes no figure."""
    posted: list[tasks.Task] = []
    for kind, table in _TABLES.items():
        batch = [event for event in events if type(event) is kind]
        if batch:
            insert(table, encode_events(batch))
            posted += _tasks_for(batch)
    if held := [_held_row(event) for event in events if type(event) is Call and event.held]:
        insert("inbox_held", _encode_lines(held))
    # Last, so that a job that sees the task also sees the rows.
    if posted:
        insert("tasks", _encode_lines(posted))


def write_rejected(insert: Insert, rejected: Iterable[Rejected]) -> None:
    rows = [
        {
            "id": hashlib.sha256(origin.encode(errors="replace") + payload).hexdigest()[:32],
            "origin": origin.encode(errors="replace").decode(),
            "reason": reason.encode(errors="replace").decode(),
            "payload": payload[:MAX_EVENT_BYTES].decode(errors="replace"),
            **_place_of(payload),
        }
        for origin, reason, payload in rejected
    ]
    if rows:
        insert("dead_letters", _encode_lines(rows))
    if any(row["origin"] == DIRECT for row in rows):
        # Only the engine can tell whether their users were forgotten.
        insert("tasks", _encode_lines(list(tasks.for_times(tasks.IMPLAUSIBLE, [0]))))


def _held_row(call: Call) -> dict[str, object]:
    assert call.held
    ts = time_text(cast(float, call.ts))
    return {"ts": ts, "id": call.id, "user": call.user, **msgspec.structs.asdict(call.held)}


def _place_of(payload: bytes) -> dict[str, object]:
    """The time and the app of a rejected event, as far as its payload tells."""
    place: dict[str, object] = {}
    with contextlib.suppress(ValueError, TypeError, OverflowError, RecursionError):
        row = msgspec.json.decode(payload, type=dict[str, Any])
        if isinstance(row.get("app"), str):
            place["app"] = row["app"][:MAX_LABEL_CHARS]
        place["ts"] = int(to_seconds(row.get("ts", -1)))
    return place


def _tasks_for(batch: Sequence[Event]) -> Iterator[tasks.Task]:
    """The events are all of one type."""
    times = [cast(float, event.ts) for event in batch]
    if isinstance(batch[0], Gpu):
        yield from tasks.for_times("gpu", times)
        return
    keys: dict[str, list[tuple[int, str]]] = defaultdict(list)
    for event, ts in zip(batch, times, strict=True):
        ts_us = int(time_text(ts).replace(".", ""))  # rounded just as it is stored
        if isinstance(event, Call):
            keys["calls"].append((ts_us, event.id))
        elif isinstance(event, Outcome):
            keys["outcomes"].append((ts_us, event.id))
        elif isinstance(event, Feedback) and not event.versus_call_id:
            topic = "feedback" if event.call_id else "conversations"
            keys[topic].append((ts_us, event.call_id or event.conversation or ""))
    for topic, own in keys.items():
        yield from tasks.for_ids(topic, own)
