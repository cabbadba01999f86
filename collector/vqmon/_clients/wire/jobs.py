"""Reads results that are fetched later than they were asked for: background work and batches."""

import re
from collections.abc import Callable
from time import perf_counter
from typing import Any

from vqmon import _runtime
from vqmon._calls.frames import Frame
from vqmon._calls.recording import add_result
from vqmon._calls.watching import Listener
from vqmon._clients.wire import batches
from vqmon._clients.wire.batches import Batch
from vqmon._clients.wire.framing import BatchLines, Whole, framing_of
from vqmon._readers import gemini, openai
from vqmon._readers.reading import Reading

_MAX_BATCHES = 1000
_batches: dict[str, Batch] = {}  # by the name of their results


class Fetch(Listener):
    def __init__(self, frame: Frame, address: str, name: str) -> None:
        super().__init__()
        self.frame, self.address, self.name = frame, address, name
        self.start = self.last

    def framing(self, content_type: str) -> Whole | None:
        return framing_of(content_type)

    def see(self, document: Any) -> None:
        try:
            if self.is_open:
                self.last = perf_counter()
                self._read(document)
        except Exception:
            _runtime.internal_error("reading a result")

    def _read(self, document: dict[str, Any]) -> None:
        raise NotImplementedError

    def _add(self, reading: Reading) -> None:
        reading.endpoint = self.address
        add_result(self.frame, reading, self.start)

    def _finish(self, status: str, error_type: str | None, now: float) -> None:
        self.is_open = False


class _Poll(Fetch):
    """A background response, whole or as a stream that is taken up again."""

    read = staticmethod(openai.read_responses)
    reading: Reading | None = None

    def _read(self, document: dict[str, Any]) -> None:
        self.reading = self.reading or Reading()
        self.read(self.reading, document)

    def _finish(self, status: str, error_type: str | None, now: float) -> None:
        self.is_open = False
        if self.reading is not None:
            self._add(self.reading)


class _InteractionPoll(_Poll):
    read = staticmethod(gemini.read_interaction)


class _Results(Fetch):
    has_results = False

    def framing(self, content_type: str) -> Whole | None:
        return BatchLines()

    def miss(self, reason: str) -> None:
        if self.has_results:
            self._add(Reading(textless=True, job=self.name, usage_gap=reason))

    def _read(self, document: dict[str, Any]) -> None:
        reading = batches.read_result(document, self.name, _batches.get(self.name))
        if reading is not None:
            self.has_results = True
            self._add(reading)

    def _finish(self, status: str, error_type: str | None, now: float) -> None:
        self.is_open = False
        if status == "ok" and (batch := _batches.get(self.name)) is not None:
            self._add(batches.fetched(batch))


class _BatchPoll(Fetch):
    def _read(self, document: dict[str, Any]) -> None:
        if (batch := batches.describe(document)) is None:
            return
        self._add(Reading(textless=True, job=batch.id, is_pending=True))
        if batch.results is not None:
            if len(_batches) >= _MAX_BATCHES:
                _batches.clear()
            _batches[batch.results] = batch
        if lines := batches.inlined(document):
            for line in lines:
                if (reading := batches.read_result(line, batch.id, batch)) is not None:
                    self._add(reading)
            self._add(batches.fetched(batch))


Fetcher = Callable[[Frame, str, str], Fetch]

# A path, its fetcher, and whether the path counts only at a known provider's host.
_PATHS: tuple[tuple[str, Fetcher, bool], ...] = (
    (r"/responses/(resp_[^/]+)(?:/cancel)?", _Poll, False),
    (r"/v1\w*/interactions/(v1_[^/]+)(?:/cancel)?", _InteractionPoll, False),
    (r"/messages/batches/([^/]+)/results", _Results, False),
    (r"/batches/((?:msg)?batch_[^/]+)", _BatchPoll, False),
    (r"/files/(file[-_][^/]+)/content", _Results, False),
    (r"/files/(batch-[^/:]+):download", _Results, False),
    (r"/responses/([^/]+)", _Poll, True),
    (r"/interactions/([^/]+)(?:/cancel)?", _InteractionPoll, True),
    (r"/(?:batches|batch/jobs)/([^/]+)", _BatchPoll, True),
    (r"/files/([^/]+)/content", _Results, True),
)
_PATTERNS = [(re.compile(path + "$"), fetcher, needs_host) for path, fetcher, needs_host in _PATHS]


def recognise(frame: Frame, site: str, path: str) -> tuple[Fetcher, str] | None:
    assert frame.call is not None
    for pattern, fetcher, needs_host in _PATTERNS:
        found = pattern.search(path)
        if found and (not needs_host or frame.call.config.endpoints.is_provider(site)):
            return fetcher, found[1]
    return None
