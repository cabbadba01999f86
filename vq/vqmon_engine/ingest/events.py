"""The door through which every event enters the store."""

from collections.abc import Sequence
from typing import NamedTuple

from vqmon.events import Event, decode
from vqmon.settings import Settings
from vqmon_engine.ingest.dead_letters import set_aside
from vqmon_engine.ingest.privacy import protect
from vqmon_engine.store import Store
from vqmon_engine.store.binding import among
from vqmon_model.writing import Rejected, write_events


class Ingested(NamedTuple):
    accepted: int
    rejected: int


def ingest_lines(store: Store, settings: Settings, lines: Sequence[bytes], origin: str) -> Ingested:
    """Store JSON events, and bad lines as dead letters. Raises StoreError if that failed."""
    events, rejected = [], []
    for line in lines:
        try:
            events.append(decode(line))
        except ValueError as error:
            if line.strip():
                rejected.append(Rejected(origin, str(error), line))
    return ingest(store, settings, events, rejected)


def ingest(
    store: Store, settings: Settings, events: Sequence[Event], rejected: Sequence[Rejected] = ()
) -> Ingested:
    protect(events, settings)
    write_events(store.backend.insert, events)
    set_aside(store, settings, rejected)
    return Ingested(len(events), len(rejected))


def count_deleted(store: Store, events: Sequence[Event]) -> int:
    """How many of them the store turns away, as `vqmon delete` has removed them before."""
    if not store.value("SELECT count() FROM deleted_events"):
        return 0
    keys = [f"{event.__struct_config__.tag}:{event.id}" for event in events]
    return int(store.value(f"SELECT uniqExact(key) FROM deleted_events WHERE {among('key', keys)}"))
