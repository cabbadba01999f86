"""What the writer thread does: empties the queue into the pipeline."""

import contextlib
import math
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from vqmon import _runtime
from vqmon._delivery import pressure
from vqmon._delivery.forking import no_fork

if TYPE_CHECKING:
    from vqmon._delivery.outlets import Outlet
    from vqmon._delivery.pipeline import Pipeline

Listener = Callable[[dict[str, Any]], object]

_BATCH_ITEMS = 256
_BATCH_S = 0.02

# These belong to the app, so a forked child keeps them.
idle_hooks: list[Callable[[], object]] = []
listeners: list[Listener] = []


class Request:
    """A caller's request to wait until all events submitted so far are written or sent."""

    def __init__(self, deadline: float, to_destinations: bool) -> None:
        self.deadline = deadline
        self.to_destinations = to_destinations
        self.tickets: dict[Outlet, int] = {}
        self.is_stored = False
        self.is_answered = False


class Pump:
    def __init__(self, queue: deque[Any]) -> None:
        self.requests: deque[Request] = deque()
        self.pipeline: Pipeline | None = None
        self.progress_at = time.monotonic()
        self.is_cold = True  # until the first batch is through, which imports what events need
        self.overflow = 0  # events dropped from a full queue, counted by the app's threads
        self.is_on_disk = False  # whether it may be the disk that holds the writer up
        self.scan_until = self.stop_at = math.inf  # set at exit
        self._queue = queue
        self._pressure = pressure.start_afresh()
        # Holds one list, with an entry for each item of the batch being built. The writer pops it
        # to write the batch, or `give_up` pops it to count the batch as lost.
        self._in_hand: list[list[None]] = []
        self._overflow_seen = self._skipped_seen = 0
        self._errors_seen: Counter[str] = Counter()

    def cycle(self) -> bool:
        """Work off what is in the queue now. Returns whether that went well."""
        requests = [self.requests.popleft() for _ in range(len(self.requests))]
        try:
            self.run_hooks()
            left = len(self._queue)
            while left > 0 and self._queue and time.monotonic() < self.stop_at:
                left -= self._move_batch(min(left, _BATCH_ITEMS))
                self.progress_at, self.is_cold = time.monotonic(), False
            wants_delivery = any(request.to_destinations for request in requests)
            pipeline = None if listeners else self._current_pipeline()
            if pipeline:
                self.is_on_disk = True
                self.account(pipeline)
                pipeline.tick(now=wants_delivery)
            for request in requests:
                request.is_stored = not pipeline or pipeline.is_stored()
                if pipeline and request.to_destinations:
                    request.tickets = {o: o.ask(request.deadline) for o in pipeline.outlets}
        except Exception:
            _runtime.internal_error("writer")
            return False
        finally:
            self.is_on_disk = False
            for request in requests:
                request.is_answered = True
        self.progress_at = time.monotonic()
        return True

    def run_hooks(self) -> None:
        for hook in idle_hooks:
            try:
                hook()
            except Exception:
                _runtime.internal_error("idle hook")

    def lend_a_hand(self) -> None:
        """On the app's thread: build the newest item's events, unscanned, in place of a wait."""
        try:
            item = self._queue.pop()
        except IndexError:
            return
        try:
            self._queue.extend((item,) if type(item) is dict else item.to_events())
        except Exception:
            self._queue.append(item)  # the writer will meet the same error, and count it

    def give_up(self) -> int:
        """Take what is not written yet away from the writer. Returns how many items that was."""
        lost = 0
        with contextlib.suppress(IndexError):
            while True:
                self._queue.pop()
                lost += 1
        with contextlib.suppress(IndexError):
            lost += len(self._in_hand.pop())
        return lost

    def _move_batch(self, limit: int) -> int:
        pipeline = None if listeners else self._current_pipeline()
        taken: list[None] = []
        self._in_hand[:] = [taken]
        load = self._pressure
        load.adjust(len(self._queue), self.scan_until - time.monotonic())
        cpu_s, skipped, load.writer = time.thread_time(), load.skipped, threading.get_ident()
        with no_fork("writer", imports=self.is_cold):
            events, failed = self._build(limit, taken)
        load.writer = None
        if not self.is_cold:
            load.observe(time.thread_time() - cpu_s, len(taken) - (load.skipped - skipped))
        try:
            self._in_hand.pop()
        except IndexError:  # exit has counted them as lost
            return len(taken)
        if pipeline is None:
            for listener in list(listeners):
                for event in events:
                    listener(event)
        elif not pipeline.settings.disabled:
            pipeline.drops["internal_error"] += failed
            self.is_on_disk = True
            pipeline.write(events)
            self.is_on_disk = False
        return len(taken)

    def _build(self, limit: int, taken: list[None]) -> tuple[list[dict[str, Any]], int]:
        events: list[dict[str, Any]] = []
        take, clock = self._queue.popleft, time.monotonic
        failed, until = 0, clock() + _BATCH_S
        while len(taken) < limit and clock() < until:
            try:
                item = take()
            except IndexError:
                break
            taken.append(None)
            try:
                if type(item) is dict:
                    events.append(item)
                else:
                    events += item.to_events()
            except BaseException:  # the app's objects may raise anything, and we must go on
                _runtime.internal_error("building an event")
                failed += 1
        return events, failed

    def _current_pipeline(self) -> "Pipeline":
        if self.pipeline and self.pipeline.settings is _runtime.settings():
            return self.pipeline
        if old := self.pipeline:
            self.pipeline = None
            old.close()
        with no_fork("writer", imports=True):
            from vqmon._delivery.pipeline import Pipeline

            self.pipeline = Pipeline(_runtime.settings())
        return self.pipeline

    def account(self, pipeline: "Pipeline") -> None:
        if (overflow := self.overflow) != self._overflow_seen:
            pipeline.drops["queue_full"] += overflow - self._overflow_seen
            self._overflow_seen = overflow
        if (skipped := self._pressure.skipped) != self._skipped_seen:
            pipeline.spool.ledger.thinned(skipped - self._skipped_seen)
            self._skipped_seen = skipped
        if (errors := _runtime.internal_errors()) and errors != self._errors_seen:
            pipeline.spool.ledger.failed(Counter(errors) - self._errors_seen)
            self._errors_seen = Counter(errors)
