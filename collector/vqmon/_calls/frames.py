"""Tracks which call the running code is in, and for which user and conversation."""

import sys
import threading
from contextvars import ContextVar
from time import perf_counter, time_ns

import msgspec

from vqmon._calls import identity
from vqmon._calls.config import Config
from vqmon._calls.facts import Spec
from vqmon._calls.identity import random_bits, to_id
from vqmon._calls.scopes import NOBODY, Scope
from vqmon._calls.tree import Call, claim, otel_context
from vqmon._delivery.app_limits import is_in_event_loop


class Exchange:
    """A web request to the app. Its response carries the id of the call that it made."""

    def __init__(self) -> None:
        self.key: int | None = None
        self.promised: list[int] = []  # an id sent in the headers before its call began


class Frame(msgspec.Struct, eq=False):
    scope: Scope
    call: Call | None = None
    exchange: Exchange | None = None
    outer: "Frame | None" = None

    def leave(self) -> None:
        """End a `with` block, which may be left out of order, or in another task."""
        frame: Frame | None = here.get()
        while frame is not None and frame is not self:
            frame = frame.outer
        if frame is not None:
            here.set(self.outer or OUTSIDE)


OUTSIDE = Frame(NOBODY)
here: ContextVar[Frame] = ContextVar("vqmon", default=OUTSIDE)

# The latest root call's key, in a one-item list. A task shares the list with the tasks that it
# starts, so a call made under `asyncio.wait_for` or `asyncio.to_thread` can pass its id back.
latest: ContextVar[list[int | None] | None] = ContextVar("vqmon_latest", default=None)
latest_awaited = threading.local()


def begin(spec: Spec, config: Config, outer: Frame) -> Frame:
    """Start a call. The code in it is to run in the frame that this returns."""
    now, parent, exchange = time_ns(), outer.call, outer.exchange
    key = now << 64 | random_bits(64)
    call = Call(spec, config, outer.scope, identity.process, key, now, perf_counter())
    if parent is not None and parent.is_running():
        parent.add_child(call)
    else:
        # Also in a task or a forked worker that has outlived the call that started it.
        if exchange is not None:
            exchange.key = call.key = key = claim(exchange.promised) or key
        if parent is None and (cell := latest.get()) is not None:
            cell[0] = key
        latest.set([key])
        if parent is not None:
            # Drop the link, or a task that respawns itself would keep all its old frames alive.
            outer = Frame(outer.scope, None, exchange)
    if "opentelemetry.trace" in sys.modules:
        call.otel = otel_context()
    if spec.pool is not None:
        config.sample_pool(spec.pool)
    return Frame(outer.scope, call, exchange, outer)


def last_call_id() -> str | None:
    """The id of the root call that is running, or else of the latest one in this thread or task."""
    call = here.get().call
    if call is not None and not call.is_stray:
        return to_id((call.root or call).key)
    cell = latest.get()
    key = cell[0] if cell else None
    if cell is None and not is_in_event_loop():
        # The call may have run in `asyncio.run`, whose context is gone.
        key = getattr(latest_awaited, "key", None)
    return None if key is None else to_id(key)
