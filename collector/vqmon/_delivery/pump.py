"""What the writer thread does: empties the queue into the pipeline."""

import time
from collections import Counter, deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from vqmon import _runtime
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
    """Somebody waits for all that was submitted so far."""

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
        self.overflow = 0  # raised by the app's threads
        self._queue = queue
        self._overflow_seen = 0
        self._errors_seen: Counter[str] = Counter()

    def cycle(self) -> bool:
        """Work off what is in the queue now. Returns whether that went well."""
        requests = [self.requests.popleft() for _ in range(len(self.requests))]
        try:
            self.run_hooks()
            left = len(self._queue)
            while left > 0 and self._queue:
                left -= self._move_batch(min(left, _BATCH_ITEMS))
                self.progress_at, self.is_cold = time.monotonic(), False
            wants_delivery = any(request.to_destinations for request in requests)
            pipeline = None if listeners else self._current_pipeline()
            if pipeline:
                self._account(pipeline)
                pipeline.tick(now=wants_delivery)
            for request in requests:
                request.is_stored = not pipeline or pipeline.is_stored()
                if pipeline and request.to_destinations:
                    request.tickets = {o: o.ask(request.deadline) for o in pipeline.outlets}
        except Exception:
            _runtime.internal_error("writer")
            return False
        finally:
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

    def _move_batch(self, limit: int) -> int:
        pipeline = None if listeners else self._current_pipeline()
        events: list[dict[str, Any]] = []
        take, clock = self._queue.popleft, time.monotonic
        taken = failed = 0
        with no_fork("writer", imports=self.is_cold):
            until = clock() + _BATCH_S
            while taken < limit and clock() < until:
                try:
                    item = take()
                except IndexError:
                    break
                taken += 1
                try:
                    if type(item) is dict:
                        events.append(item)
                    else:
                        events += item.to_events()
                except BaseException:  # the app's objects may raise anything, and we must go on
                    _runtime.internal_error("building an event")
                    failed += 1
        if pipeline is None:
            for listener in list(listeners):
                for event in events:
                    listener(event)
        elif not pipeline.settings.disabled:
            pipeline.drops["internal_error"] += failed
            pipeline.write(events)
        return taken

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

    def _account(self, pipeline: "Pipeline") -> None:
        if (overflow := self.overflow) != self._overflow_seen:
            pipeline.drops["queue_full"] += overflow - self._overflow_seen
            self._overflow_seen = overflow
        if (errors := _runtime.internal_errors()) and errors != self._errors_seen:
            pipeline.spool.ledger.failed(Counter(errors) - self._errors_seen)
            self._errors_seen = Counter(errors)
