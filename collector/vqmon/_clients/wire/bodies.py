"""Reads a reply's bytes as the app reads them. Nothing is read ahead, held back or changed."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from vqmon import _runtime
from vqmon._calls.tree import outcome
from vqmon._calls.watching import Listener
from vqmon._clients.wire.framing import END, Failure, TooLargeError, Whole
from vqmon._readers.reading import CUT_SHORT, UNREADABLE

# Many clients stop reading at the last event, and leave the response to the garbage collector.
_LAST_EVENTS = frozenset(
    (
        "message_stop", "message-end", "response.completed", "response.incomplete",
        "response.failed",
    )
)  # fmt: skip


class Body:
    """A reply's body. Only the response may refer to it, so dropping that ends the request."""

    __slots__ = ("_framing", "_has_documents", "is_busy", "watch")

    def __init__(self, watch: Listener, framing: Whole | None) -> None:
        self.watch = watch
        self.is_busy = False  # the app is inside a method that reads
        self._framing = framing
        self._has_documents = framing is None

    def add(self, data: bytes) -> None:
        if self._framing is None or not self.watch.is_open:
            return
        try:
            self._read(self._framing.add(data))
        except TooLargeError:
            self._give_up("reply over 64 MB")
        except Exception:
            self._give_up(UNREADABLE)

    def take(self, content: bytes) -> None:
        """Read a complete body, and end the request."""
        self.add(content)
        self.end()

    def _give_up(self, reason: str) -> None:
        self._framing, self._has_documents = None, True
        self.watch.miss(reason)

    def end(self, error: BaseException | None = None) -> None:
        """The last byte has come, or reading has failed."""
        self._read_rest()
        if error is not None:
            self.watch.miss(CUT_SHORT)
        elif not self._has_documents:
            self.watch.miss(UNREADABLE)
        self.watch.end(*outcome(error))

    def close(self) -> None:
        if self._read_rest():  # the app read the whole reply, but never reached end of file
            self.watch.end("ok")
        self.watch.close()

    def __del__(self) -> None:
        with suppress(Exception):  # the interpreter may be shutting down
            if self._read_rest():
                self.watch.end("ok", now=self.watch.last)

    def _read_rest(self) -> bool:
        """Parse the bytes still held. Returns whether they were one whole reply."""
        framing, self._framing = self._framing, None
        if framing is None or not framing.held or not self.watch.is_open:
            return False
        try:
            documents = framing.rest()
            self._read(documents)
        except Exception:
            _runtime.internal_error("reading a raw reply")
            return False
        return len(documents) == 1 and not framing.is_stream

    def _read(self, documents: Iterable[Any]) -> None:
        watch = self.watch
        for document in documents:
            if type(document) is dict:
                self._has_documents = True
                watch.see(document)
                if type(kind := document.get("type")) is str and kind in _LAST_EVENTS:
                    watch.end("ok")
            elif document is END:
                watch.end("ok")
            elif type(document) is Failure:
                watch.end("error", str(document))
