"""The app's side of the writer thread: submitting, waiting, forking and exiting.

`submit` may run inside a signal handler or a finalizer, so nothing here waits on a lock without a
deadline, and the app's threads touch neither disk nor network. An event loop's thread never waits.
"""

import atexit
import contextlib
import math
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, Protocol

from vqmon import _runtime
from vqmon._delivery import app_limits, pump
from vqmon._delivery.forking import IMPORTS_S
from vqmon._delivery.pump import Listener, Pump, Request

_TICK_S = 0.05
_WAKE_ITEMS = 128
_PAUSE_ITEMS = 512  # few, since an item may keep a whole reply alive
_HELP_ITEMS = 20_000
_MAX_ITEMS = 50_000
_STALLED_S = 5.0
_HANDOFF_S = 0.5
_DEFAULT_PAUSE_S = 0.01
_SAME_EXIT_S = 2.0
# Exit takes 5 s at most. These are the deadlines of its stages, in seconds from its start.
_EXIT_SCANS_S = 2.5
_EXIT_FIRST_WAIT_S = 4.0
_EXIT_LAST_WAIT_S = 4.3
_EXIT_TURN_S = 4.5


class Pending(Protocol):
    def to_events(self) -> list[dict[str, Any]]: ...


class _Writer:
    """All that a forked child must not share with its parent."""

    def __init__(self) -> None:
        self.pump = Pump(_queue)
        self.thread: threading.Thread | None = None
        self.starting = threading.Lock()
        self.turn = threading.Lock()
        self.signals: queue.SimpleQueue[None] = queue.SimpleQueue()
        self.hands_off = self.owes_hand_off = False
        self.exit_began_at = self.exit_paused_at = -math.inf
        self.exit_sending_s = 0.0  # spent on waiting for destinations
        self.has_given_up = False
        self.has_exited = False

    def wake(self) -> None:
        if self.signals.empty():
            self.signals.put(None)

    def run(self) -> None:
        while not self.has_exited:
            with self.turn:
                is_sound = self.pump.cycle()
            if not is_sound:
                time.sleep(_TICK_S)
            elif len(_queue) < _WAKE_ITEMS and not self.pump.requests:
                with contextlib.suppress(queue.Empty):
                    self.signals.get(timeout=_TICK_S)

    def run_here(self, timeout: float) -> None:
        """For when Python is exiting, or gives us no thread."""
        if self.turn.acquire(timeout=max(timeout, 0)):
            try:
                self.pump.cycle()
            finally:
                self.turn.release()

    def is_stalled(self) -> bool:
        allowed_s = IMPORTS_S if self.pump.is_cold else _STALLED_S
        return self.has_given_up or time.monotonic() - self.pump.progress_at > allowed_s


_queue: deque[Any] = deque()
_attend_at = 0  # the length of the queue from which `submit` has more to do
_writer = _Writer()
_inherited: list[_Writer] = []


def submit(item: dict[str, Any] | Pending) -> None:
    """Hand over an event, or an object whose `to_events` is to run on the writer thread."""
    _queue.append(item)
    if len(_queue) >= _attend_at:
        try:
            _attend(_writer)
        except Exception:
            _runtime.internal_error("submit")


def add_idle_hook(hook: Callable[[], object]) -> None:
    """Run `hook` on each tick of the writer, and before each flush. It may submit."""
    pump.idle_hooks.append(hook)


def start() -> None:
    """Start the writer ahead of the first `submit`, for the sake of idle hooks or exporters."""
    global _attend_at
    writer = _writer
    if writer.thread or writer.has_exited or not writer.starting.acquire(blocking=False):
        return
    try:
        if writer.thread is None:
            writer.pump.progress_at = time.monotonic()
            writer.signals = queue.SimpleQueue()  # anew, as gevent may have patched it by now
            writer.hands_off = app_limits.may_be_terminated()
            thread = threading.Thread(target=writer.run, name="vqmon writer", daemon=True)
            with contextlib.suppress(RuntimeError):  # out of threads, or Python is exiting
                thread.start()
                writer.thread = thread
                _attend_at = 0 if writer.hands_off else _WAKE_ITEMS
                if writer.hands_off:
                    app_limits.before_each_result(lambda: _hand_off_late(writer))
    finally:
        writer.starting.release()


@contextlib.contextmanager
def intercept(listener: Listener) -> Iterator[None]:
    """Meanwhile, each finished event goes to `listener` and not to the destinations."""
    settle(30)
    pump.listeners.append(listener)
    try:
        yield
    finally:
        settle(30)
        pump.listeners.remove(listener)


def settle(timeout: float) -> None:
    """Wait until the queue has been worked off, whatever the destinations do."""
    if _writer.thread is not threading.current_thread() and (_writer.thread or _queue):
        _write_out(_writer, timeout)


def flush(timeout: float, *, patient: bool = True) -> bool:
    """Unless `patient`, give up on a destination as soon as it has failed once more."""
    deadline = time.monotonic() + timeout
    request = _ask(deadline, to_destinations=True)
    if not request.is_answered:
        return False
    tickets = request.tickets.items()
    _wait(lambda: all(outlet.is_settled(ticket, patient) for outlet, ticket in tickets), deadline)
    return request.is_stored and all(outlet.done >= ticket for outlet, ticket in tickets)


def reconfigured() -> None:
    if _writer.thread:
        settle(IMPORTS_S)  # which also closes the old files
    elif _runtime.settings().export:
        start()  # there may be a backlog to send, or a port to open


def start_afresh() -> None:
    """In a forked child: start with an empty queue, as the parent sends its own events."""
    global _writer, _attend_at
    _inherited.append(_writer)  # never freed: finalizers would talk on the parent's sockets
    _queue.clear()
    _writer, _attend_at = _Writer(), 0


def _attend(writer: _Writer) -> None:
    if writer.thread is None:
        start()
    if writer.thread is threading.current_thread():
        return
    may_wait = not writer.is_stalled() and not app_limits.is_in_event_loop()
    if writer.has_exited or (writer.thread is None and not writer.starting.locked()):
        writer.run_here(_HANDOFF_S if may_wait else 0)
        if writer.has_given_up:
            _give_up(writer)
    elif writer.hands_off and may_wait:
        _write_out(writer, IMPORTS_S if writer.pump.is_cold else _HANDOFF_S)
    elif writer.hands_off or len(_queue) >= _WAKE_ITEMS:
        writer.owes_hand_off = writer.hands_off
        writer.wake()
    if len(_queue) >= _PAUSE_ITEMS and may_wait:
        # Calls that never block starve the writer of the GIL, so pause to let it run.
        pipeline = writer.pump.pipeline
        pause = pipeline.spool.limits.max_pause_s if pipeline else _DEFAULT_PAUSE_S
        _wait(lambda: len(_queue) < _WAKE_ITEMS, time.monotonic() + pause)
    if len(_queue) > _MAX_ITEMS:
        _queue.pop()
        writer.pump.overflow += 1
    elif len(_queue) > _HELP_ITEMS and not writer.is_stalled():
        writer.pump.lend_a_hand()


def _hand_off_late(writer: _Writer) -> None:
    """After a pool's job, write out its events: `submit` could not wait inside an event loop."""
    if writer.owes_hand_off and writer is _writer:
        writer.owes_hand_off = False
        _write_out(writer, IMPORTS_S if writer.pump.is_cold else _STALLED_S)


def _write_out(writer: _Writer, timeout: float) -> bool:
    """Gives up early on a writer that is stuck."""
    deadline = time.monotonic() + timeout
    request = _ask(min(deadline, time.monotonic() + 0.1), to_destinations=False)
    _wait(lambda: request.is_answered or writer.is_stalled(), deadline)
    return request.is_answered


def _ask(deadline: float, *, to_destinations: bool) -> Request:
    writer, request = _writer, Request(deadline, to_destinations)
    if writer.thread is threading.current_thread():
        return request
    start()
    writer.pump.requests.append(request)
    if writer.has_exited or (writer.thread is None and not writer.starting.locked()):
        writer.run_here(deadline - time.monotonic())
    else:
        writer.wake()
        _wait(lambda: request.is_answered, deadline)
    return request


def _wait(is_done: Callable[[], bool], deadline: float) -> None:
    nap = 0.0001
    while not is_done() and (left := deadline - time.monotonic()) > 0:
        time.sleep(min(nap, left))
        nap = min(nap * 2, 0.005)


def _flush_for_exit(wait_s: float) -> bool:
    """Runs when the main thread ends and again at exit. Returns whether all was written."""
    writer, is_written = _writer, False
    if time.monotonic() > writer.exit_paused_at + _SAME_EXIT_S:  # other threads have run on
        writer.exit_began_at, writer.exit_sending_s = time.monotonic(), 0.0
    try:
        if writer.thread is None:
            writer.pump.run_hooks()
            if writer.thread is None and not _queue:
                return True
        if writer.thread and writer.pump.pipeline is None and not pump.listeners:
            # Until its imports are through, the writer could not even count a loss.
            started = time.monotonic()
            _wait(lambda: bool(writer.pump.pipeline), started + IMPORTS_S)
            writer.exit_began_at += time.monotonic() - started
        writer.pump.scan_until = writer.exit_began_at + _EXIT_SCANS_S
        writer.pump.stop_at = deadline = writer.exit_began_at + wait_s
        is_written = _write_out(writer, deadline - time.monotonic())
        is_written = is_written and time.monotonic() < deadline
        if is_written and (pipeline := writer.pump.pipeline):
            allowed_s, started = pipeline.spool.limits.exit_timeout_s, time.monotonic()
            # Only a longer timeout, which the user chose, moves the deadline.
            deadline = max(deadline, writer.exit_began_at + allowed_s)
            writer.pump.scan_until = writer.pump.stop_at = math.inf
            if (left := min(allowed_s - writer.exit_sending_s, deadline - started)) > 0:
                flush(left, patient=False)
                writer.exit_sending_s += time.monotonic() - started
                writer.exit_began_at = max(writer.exit_began_at, time.monotonic() - wait_s)
    except Exception:
        _runtime.internal_error("exit")
    writer.pump.scan_until = writer.pump.stop_at = math.inf  # the app's other threads may run on
    writer.exit_paused_at = time.monotonic()
    return is_written


def _main_thread_ended() -> None:
    if not _flush_for_exit(_EXIT_FIRST_WAIT_S) and app_limits.skips_atexit():
        _exit()


def _exit() -> None:
    global _attend_at
    writer = _writer
    if writer.has_exited:
        return
    is_written = _flush_for_exit(_EXIT_LAST_WAIT_S)
    writer.pump.scan_until = writer.pump.stop_at = -math.inf  # so that the writer lets go
    writer.has_exited, _attend_at = True, 0  # from here on, `submit` writes by itself
    left_s = max(writer.exit_began_at + _EXIT_TURN_S - time.monotonic(), 0.05)
    if not writer.turn.acquire(timeout=0 if writer.is_stalled() else left_s):
        writer.has_given_up = True
        _give_up(writer)
        return
    try:
        if is_written and _queue:  # from threads that are still running
            writer.pump.stop_at = time.monotonic() + 0.1
            writer.pump.cycle()
        _give_up(writer)
        if writer.pump.pipeline:
            writer.pump.pipeline.abandon()
    finally:
        writer.pump.scan_until = writer.pump.stop_at = math.inf
        writer.turn.release()


def _give_up(writer: _Writer) -> None:
    """Count what there was no time to write."""
    lost, pipeline = writer.pump.give_up(), writer.pump.pipeline
    if pipeline and not writer.pump.is_on_disk:
        writer.pump.account(pipeline)
        pipeline.own_up("exit_deadline", lost)
    elif lost:
        _runtime.warn("exit", f"the spool did not answer, so {lost:,} events were lost at exit.")


atexit.register(_exit)
# Earlier than atexit: threads can still be started, the app's own exporters are still open, and it
# is also run by a multiprocessing child, which skips atexit.
with contextlib.suppress(AttributeError, RuntimeError):
    threading._register_atexit(_main_thread_ended)  # type: ignore[attr-defined]
    # Exporters' libraries need this module, which cannot be imported once exit has begun.
    import concurrent.futures.thread  # noqa: F401
