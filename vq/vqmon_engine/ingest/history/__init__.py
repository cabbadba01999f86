"""Reads the history that a team brings along from Langfuse or LiteLLM."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal

from vqmon._calls.endpoints import Endpoints
from vqmon.events import Call, Event
from vqmon.settings import Settings
from vqmon_engine.ingest.history import langfuse, litellm
from vqmon_engine.ingest.history.records import Notes, Record, key_of
from vqmon_engine.ingest.history.scores import Scales, Scores
from vqmon_engine.ingest.history.traces import Survey, stitch
from vqmon_engine.ingest.notation import Notation
from vqmon_engine.store import Store

Format = Literal[
    "Langfuse observations", "Langfuse traces", "Langfuse scores", "LiteLLM spend logs"
]
Rows = Callable[[], Iterable[tuple[Format, Mapping[str, Any]]]]  # the whole file, once more

_STATE = "import.scales"
_MOST_NOTES = 40
# Keys that tell vqmon's own rows from Langfuse traces, which never have any of them.
_OURS = frozenset((
    "ts", "type", "durations", "model", "prompttokens", "costusd", "callid", "score", "valueusd"
))  # fmt: skip


@functools.lru_cache(maxsize=256)
def recognise(titles: tuple[str, ...]) -> Format | None:
    keys = set(map(key_of, titles))
    if keys >= {"requestid", "starttime", "spend"}:
        return "LiteLLM spend logs"
    if keys >= {"id", "traceid", "starttime", "type"}:
        return "Langfuse observations"
    if not keys >= {"id", "timestamp"} or keys & _OURS:
        return None
    if keys & {"value", "stringvalue"} and keys & {"datatype", "traceid"}:
        return "Langfuse scores"
    return "Langfuse traces" if keys & {"bookmarked", "sessionid"} else None


class History:
    """The reading of one file."""

    def __init__(self, store: Store, settings: Settings, scales: Scales) -> None:
        self.rows: Rows = tuple
        self.notation = Notation()
        self.moved_roots = 0  # roots that got an earlier start, which hides their stored copies
        self._store = store
        self._endpoints = Endpoints(settings.endpoints)
        self._scales = scales
        self._notes = Notes()
        self._formats = Notes()
        self._survey: Survey | None = None

    def events(self, kind: Format, row: Mapping[str, Any]) -> list[Event]:
        """Raises ValueError with the reason."""
        record = Record(row, self.notation, self._notes)
        self._formats[f"read as {kind}"] += 1
        if kind == "LiteLLM spend logs":
            return [litellm.call(record, self._endpoints)]
        if kind == "Langfuse scores":
            return self._scores.events(record)
        if kind == "Langfuse traces":
            return [langfuse.trace(record)]
        self._survey = self._survey or Survey(self._observations())
        return self._survey.events(langfuse.observation(record)[0])

    def stitched(self, events: list[Event]) -> list[Event]:
        """Call it for each batch, once the one before is stored."""
        events, moved = stitch(self._store, events, self._survey or Survey())
        self.moved_roots += moved
        return events

    def notes(self) -> Iterator[str]:
        for note, rows in (*self._formats.items(), *self._notes.most_common(_MOST_NOTES)):
            yield f"{note} ({rows:,} row{'s' * (rows > 1)})"
        if len(self._notes) > _MOST_NOTES:
            yield f"and {len(self._notes) - _MOST_NOTES:,} rarer remarks"

    def _records(self, wanted: Format) -> Iterator[Record]:
        return (Record(row, self.notation, Notes()) for kind, row in self.rows() if kind == wanted)

    def _observations(self) -> Iterator[tuple[Call, Call]]:
        for record in self._records("Langfuse observations"):
            with contextlib.suppress(ValueError):  # the main pass rejects the row
                yield langfuse.observation(record, with_text=False)

    @functools.cached_property
    def _scores(self) -> Scores:
        # Scales are saved for later files: a short export may hold only one-star ratings.
        inferred = self._store.load_state(_STATE) or {}
        scores = Scores(self._records("Langfuse scores"), self._scales, inferred)
        self._store.save_state(_STATE, inferred)
        return scores


def stub(kind: Format, row: Mapping[str, Any]) -> dict[str, Any]:
    """The dead letter for a bad row: only the ids that `forget` needs, and no text.

    Its type is invalid on purpose, so that a replay does not load it as an event.
    """
    cells = {key_of(title): value for title, value in row.items()}
    keys = {
        "id": cells.get("id") or cells.get("requestid"),
        "parent_id": cells.get("traceid"),
        "user": cells.get("userid") or cells.get("enduser") or cells.get("user"),
        "conversation": cells.get("sessionid"),
    }
    return {"type": kind} | {name: str(value) for name, value in keys.items() if value}
