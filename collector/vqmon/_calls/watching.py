"""Follows a stream to its end, and sees to it that it ends once, however it is left."""

import atexit
import os
import sys
import weakref
from time import perf_counter
from typing import Any

from vqmon import _delivery, _runtime
from vqmon._calls.recording import add_reply
from vqmon._calls.tree import Call, Request, outcome
from vqmon._readers import detection
from vqmon._readers.detection import ChunkReader
from vqmon._readers.prompts import MAX_HELD_CHARS
from vqmon._readers.reading import Reader, Reading
from vqmon._readers.views import fields

MAX_SILENCE_S = 3600

# The open watches. Ending a watch pops it, which is atomic, so it ends only once.
_open: dict[int, "weakref.ref[Watch]"] = {}


class Watch:
    """Ends as abandoned when garbage-collected, so only the stream may hold a reference to it."""

    def __init__(self) -> None:
        _open[id(self)] = weakref.ref(self)

    def end(self, status: str, error_type: str | None = None, now: float | None = None) -> None:
        if _open.pop(id(self), None) is not None:
            try:
                self._finish(status, error_type, now or perf_counter())
            except Exception:
                _runtime.internal_error("ending a stream")

    def close(self) -> None:
        """It was closed before its end, perhaps by a `with` block that is being cancelled."""
        status, error_type = outcome(sys.exception())
        self.end(*((status, error_type) if status == "cancelled" else ("abandoned", None)))

    def drop(self) -> None:
        self.end("abandoned")

    def __del__(self) -> None:
        if _open and id(self) in _open:  # None while the interpreter shuts down
            self.drop()

    def _finish(self, status: str, error_type: str | None, now: float) -> None:
        raise NotImplementedError


class Listener(Watch):
    """Gets the documents of a reply."""

    def __init__(self) -> None:
        self.is_open = True
        self.last = perf_counter()  # when the latest document came
        _open[id(self)] = weakref.ref(self)

    def see(self, chunk: Any, /) -> None:
        raise NotImplementedError

    def miss(self, reason: str) -> None:
        """The rest cannot be read."""


class RequestWatch(Listener):
    """Reads the chunks of a captured request."""

    def __init__(self, request: Request, reader: Reader) -> None:
        self.request = request
        self.reader = reader
        self.read: ChunkReader | None = None
        self.is_busy = False
        request.followers = []
        request.call.has_streams = True
        _watches[id(request)] = weakref.ref(self)
        Listener.__init__(self)

    def see(self, chunk: Any) -> None:
        if not self.is_open:
            return  # the request has ended, and the writer thread may be reading it
        request = self.request
        self.last = now = perf_counter()
        reading = request.reading
        try:
            if self.read is None:
                self.read = detection.chunk_reader(self.reader, chunk)
            self.read(reading, chunk)
        except Exception:
            _runtime.internal_error("reading a chunk")
        if request.first is None and (reading.parts or reading.started):
            request.first = now

    def miss(self, reason: str) -> None:
        request = self.request
        if self.is_open and (request.streamed or not request.reading.has_usage()):
            request.reading.usage_gap = request.reading.usage_gap or reason

    def drop(self) -> None:
        # Garbage collection may come long after the last read, so end at that read's time.
        self.end("abandoned", now=self.last)

    def _finish(self, status: str, error_type: str | None, now: float) -> None:
        request = self.request
        self.is_open = False
        del _watches[id(request)]
        if status == "abandoned" and request.reading.finish_reason is not None:
            status = "ok"
        request.end = now
        request.finish(status, error_type)


_watches: dict[int, "weakref.ref[RequestWatch]"] = {}


class CallWatch(Watch):
    """Reads what a monitored function yields: text, a provider's chunks, or anything else."""

    def __init__(self, call: Call) -> None:
        self.call = call
        self.unstarted: Any = None  # a coroutine to close, if its stand-in is dropped unstarted
        self._texts: list[str] = []
        self._chars = 0
        self._reading: Reading | None = None
        self._first: float | None = None
        self._chunk_type: type | None = None
        self._read: ChunkReader | None = None
        super().__init__()

    def see(self, item: Any) -> None:
        kind = type(item)
        if kind is str:
            if item and self._chars < MAX_HELD_CHARS:
                if not self._chars:
                    self.call.first = self.call.first or perf_counter()
                self._texts.append(item)
            self._chars += len(item)
            return
        try:
            reading = self._reading
            if kind is self._chunk_type and self._read and reading and not reading.finish_reason:
                self._read(reading, item)
            elif self.call.status is None:
                self._see_other(item)
        except Exception:
            _runtime.internal_error("reading a chunk")

    def _see_other(self, item: Any) -> None:
        reading = self._reading
        if reading is None or reading.finish_reason is not None:
            fresh = Reading()
            reader = detection.read(fresh, item)
            if reader is not None and (reading is None or _starts_another(fresh, reading)):
                self._add_reading()
                reading = self._reading = fresh
                if self.call.parent is not None:  # the parent may return this reply, and end first
                    self.call.parent.remember(fresh)
            elif reader is not None and reading is not None:
                detection.read(reading, item)
        else:
            reader = detection.read(reading, item)
            if reader is None and fields(item).get("type") == "error":
                reading.failure = "APIError"
        has_content = reader is not None and reading and (reading.parts or reading.started)
        if has_content and reader is not None:
            self._first = self._first or perf_counter()
            if type(item) is not dict and (read := detection.short_cut(reader, item)):
                self._chunk_type, self._read = type(item), read
        if has_content or reading is None:
            self.call.first = self.call.first or perf_counter()

    def _add_reading(self) -> None:
        reading, self._reading, self._chunk_type = self._reading, None, None
        if reading is not None:
            add_reply(self.call, reading, "yielded", self._first)
            self._first = None

    def drop(self) -> None:
        if self.unstarted is not None:
            self.unstarted.close()
        self.end("abandoned")

    def _finish(self, status: str, error_type: str | None, now: float) -> None:
        call, reading = self.call, self._reading
        if status == "abandoned" and reading is not None and reading.finish_reason is not None:
            status = "ok"
        if self._texts:
            call.output, call.output_chars = "".join(self._texts), self._chars
        self._add_reading()
        call.end = now
        finish_call(call, status, error_type)

    def hand_over(self) -> bool:
        """Leave the call open for someone else to finish."""
        return _open.pop(id(self), None) is not None


def finish_call(call: Call, status: str, error_type: str | None) -> None:
    """A failed call also ends its open stream, which the traceback could keep alive for long."""
    request = call.latest_request() if status != "ok" else None
    if request is not None and (ref := _watches.get(id(request))) and (watch := ref()):
        watch.end(*((status, error_type) if status == "cancelled" else ("abandoned", None)))
    call.finish(status, error_type)


def _starts_another(fresh: Reading, finished: Reading) -> bool:
    has_other_id = fresh.response_id and fresh.response_id != finished.response_id
    return bool(fresh.parts or fresh.started or (has_other_id and finished.response_id))


def _end_silent_streams() -> None:
    cutoff = perf_counter() - MAX_SILENCE_S
    for ref in _watches.copy().values():
        if (watch := ref()) is not None and watch.last < cutoff:
            watch.drop()


def _end_open_streams() -> None:
    for ref in reversed(_open.copy().values()):
        if (watch := ref()) is not None:
            watch.drop()


def _leave_to_parent() -> None:
    _open.clear()
    _watches.clear()


_delivery.add_idle_hook(_end_silent_streams)
# Registered after the writer's hook, so it runs before the last flush.
atexit.register(_end_open_streams)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_to_parent)
