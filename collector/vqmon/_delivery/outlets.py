"""A thread for each exporter, so that a slow one holds no other back."""

import contextlib
import functools
import queue
import random
import threading
import time
from collections import deque
from typing import TypeVar

from vqmon._delivery.appender import Appender
from vqmon._delivery.backlog import Backlog
from vqmon._delivery.destinations import check_url, exporter_class, name_of
from vqmon._delivery.encoding import Event
from vqmon._delivery.forking import no_fork
from vqmon._delivery.losses import tally
from vqmon._delivery.spool import Spool
from vqmon._runtime import internal_error, warn
from vqmon.errors import SettingsError, VqmonError
from vqmon.exporting import Exporter, InProcessExporter, RetryAfter, TooLarge
from vqmon.settings import Settings

_FIRST_BACKOFF_S = 0.25
_MAX_BACKOFF_S = 10.0
_MAX_RETRY_AFTER_S = 600.0
_BAD_SETUP_RETRY_S = 60.0
_POLL_S = 0.02
_MAX_FEED_EVENTS = 20_000

E = TypeVar("E")
_jitter = random.SystemRandom()  # leaves the app's seeded generator alone


def open_exporter(url: str, settings: Settings, kind: type[E]) -> E:
    with no_fork("exporters", imports=True):
        check_url(url)
        exporter = exporter_class(url)(url, settings)
    if not isinstance(exporter, kind):
        raise SettingsError(f"the {name_of(url)} exporter is no {kind.__name__}")
    return exporter


def describe(error: Exception) -> str:
    text = str(error) if isinstance(error, VqmonError) else f"{type(error).__name__}: {error}"
    return " ".join(text.split())[:500]


class Outlet:
    """`ask` returns a ticket number. `done` reaches it once all earlier events are delivered."""

    def __init__(self, url: str, settings: Settings, spool: Spool) -> None:
        self.name = name_of(url)
        self.asked = self.done = self.failed = 0
        self.problem = ""
        self._url = url
        self._settings = settings
        self._spool = spool
        self._deadline = 0.0
        self._closing = False
        self._signals: queue.SimpleQueue[None] = queue.SimpleQueue()
        self.thread = threading.Thread(target=self._run, name=f"vqmon {self.name}", daemon=True)

    def ask(self, deadline: float) -> int:
        self._deadline = max(self._deadline, deadline)
        self.asked += 1
        self.wake()
        return self.asked

    def is_settled(self, ticket: int, patient: bool) -> bool:
        """Whether waiting longer for `ticket` is pointless."""
        return max(self.done, self.failed) >= ticket or not self.thread.is_alive()

    def wake(self) -> None:
        if self._signals.empty():
            self._signals.put(None)

    def close(self) -> None:
        """Have the thread end, after one more try."""
        self._closing = True
        self.wake()

    def _rest(self, seconds: float) -> None:
        with contextlib.suppress(queue.Empty):
            self._signals.get(timeout=max(seconds, 0))

    def _run(self) -> None:
        raise NotImplementedError


class Sender(Outlet):
    """Sends a destination's backlog, whichever process wrote it."""

    def __init__(self, url: str, settings: Settings, spool: Spool, appender: Appender) -> None:
        super().__init__(url, settings, spool)
        self.backlogs = [appender.backlog]
        self.sent = 0
        self._appender = appender
        self._exporter: Exporter | None = None
        self._goal: tuple[int, dict[Backlog, dict[str, int]]] | None = None

    def is_settled(self, ticket: int, patient: bool) -> bool:
        if patient and self._exporter and self.thread.is_alive():  # it will try again
            return self.done >= ticket
        return super().is_settled(ticket, patient)

    def _run(self) -> None:
        backoff = _FIRST_BACKOFF_S
        while True:
            ticket, is_last = self.asked, self._closing
            try:
                interval = self._deliver(ticket)
            except Exception as error:
                self.problem, self.failed = describe(error), ticket
                warn(self.name, f"cannot send to {self.name}; its events wait. {self.problem}")
                if is_last or not self._back_off(error, backoff, ticket):
                    break
                backoff = min(backoff * 2, _MAX_BACKOFF_S)
            else:
                if is_last:
                    break
                self.problem, backoff = "", _FIRST_BACKOFF_S
                self._rest(_POLL_S if self._is_awaited() else interval)
        self._appender.abandon()
        self._spool.ledger.save()
        if self._exporter:
            with contextlib.suppress(Exception):
                self._exporter.close()

    def _is_awaited(self) -> bool:
        return self.done < self.asked and time.monotonic() < self._deadline

    def _deliver(self, ticket: int) -> float:
        exporter = self._exporter = self._exporter or open_exporter(
            self._url,
            self._settings,
            Exporter,  # type: ignore[type-abstract]
        )
        send = functools.partial(self._send, exporter)
        self._appender.send_buffer(send)
        size = self._spool.batch_bytes(exporter.batch_bytes)
        for backlog in self.backlogs:
            backlog.drain(send, size, threading.Event(), wait=False)
        if self._goal is None and ticket > self.done:  # only now, as a long backlog is slow to size
            self._goal = ticket, {backlog: backlog.sizes() for backlog in self.backlogs}
        # Judged by the cursor, since another process may be the one that sends.
        if self._goal and not any(b.waiting_bytes(marks) for b, marks in self._goal[1].items()):
            self.done, self._goal = self._goal[0], None
        return exporter.interval_s

    def _send(self, exporter: Exporter, lines: list[bytes]) -> None:
        # Counted once the whole batch is through: if another part fails, all of it comes again.
        refused = self._send_in_halves(exporter, lines)
        self._spool.ledger.dropped("too_large", refused, self.name)
        self._appender.backlog.report_drops({"too_large": refused})

    def _send_in_halves(self, exporter: Exporter, lines: list[bytes]) -> int:
        """Returns how many events were too large on their own."""
        try:
            exporter.send(lines)
        except TooLarge:
            if len(lines) == 1:  # a refused report of a drop is not reported again
                return tally(lines[0] + b"\n")[0]
            halves = lines[: len(lines) // 2], lines[len(lines) // 2 :]
            return sum(self._send_in_halves(exporter, half) for half in halves)
        self.sent += len(lines)
        return 0

    def _back_off(self, error: Exception, backoff: float, ticket: int) -> bool:
        """Wait before the next try. Returns False if there is to be none."""
        started = time.monotonic()
        if isinstance(error, RetryAfter):
            shortest = longest = max(min(_MAX_RETRY_AFTER_S, error.seconds), _FIRST_BACKOFF_S)
        elif self._exporter is None:
            shortest = longest = _BAD_SETUP_RETRY_S
        else:
            shortest, longest = _FIRST_BACKOFF_S, backoff * _jitter.uniform(0.5, 1)
        while not self._closing:
            is_hurried = self.asked > ticket or self._is_awaited()
            left = started + (shortest if is_hurried else longest) - time.monotonic()
            if left <= 0:
                return True
            if left > _FIRST_BACKOFF_S:
                self.failed = self.asked
            self._rest(left)
        return False


class Feed(Outlet):
    """Passes this process's events to an in-process exporter."""

    def __init__(self, url: str, settings: Settings, spool: Spool) -> None:
        super().__init__(url, settings, spool)
        self._batches: deque[list[Event]] = deque()
        self._given = self._taken = 0

    def give(self, events: list[Event]) -> None:
        if self._given - self._taken >= _MAX_FEED_EVENTS:
            self._spool.ledger.dropped("exporter_behind", len(events), self.name)
        else:
            self._given += len(events)
            self._batches.append(events)
            self.wake()

    def abandon(self) -> None:
        """At exit: count what the exporter never got."""
        with contextlib.suppress(IndexError):
            while True:
                self._spool.ledger.dropped("exporter_behind", len(self._batches.pop()), self.name)

    def _run(self) -> None:
        exporter = None
        try:
            exporter = open_exporter(self._url, self._settings, InProcessExporter)  # type: ignore[type-abstract]
        except Exception as error:
            self._complain(error)
        is_last = False
        while not is_last:
            ticket, is_last = self.asked, self._closing
            for _ in range(len(self._batches)):
                try:
                    events = self._batches.popleft()
                except IndexError:  # abandoned
                    break
                if not self._export(exporter, events):
                    self._spool.ledger.dropped("exporter_failed", len(events), self.name)
                self._taken += len(events)
            if ticket > max(self.done, self.failed):
                self._flush(exporter, ticket)
            if not is_last:
                self._rest(60)
        self._spool.ledger.save()
        try:
            if exporter:
                exporter.close()
        except Exception:
            internal_error("closing an exporter")

    def _export(self, exporter: InProcessExporter | None, events: list[Event]) -> bool:
        try:
            if exporter:
                exporter.export(events)
                return True
        except Exception as error:
            self._complain(error)
        return False

    def _flush(self, exporter: InProcessExporter | None, ticket: int) -> None:
        try:
            if exporter and exporter.flush(max(self._deadline - time.monotonic(), 0)):
                self.done = ticket
                return
        except Exception as error:
            self._complain(error)
        self.failed = ticket

    def _complain(self, error: Exception) -> None:
        self.problem = describe(error)
        warn(self.name, f"the {self.name} exporter failed. {self.problem}")
