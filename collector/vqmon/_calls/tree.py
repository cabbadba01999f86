"""Calls and the model requests in them, from their start until the writer has them.

There are no locks here, because a stream can end inside the garbage collector, at any point of any
thread. Whatever must happen once is claimed by popping a list, which is atomic.
"""

import sys
from time import perf_counter, time_ns
from typing import Any

import msgspec

from vqmon import _delivery
from vqmon._calls import identity, rows
from vqmon._calls.config import Config
from vqmon._calls.frames import Frame, Scope, latest
from vqmon._calls.identity import random_bits
from vqmon._readers.prompts import Prompt
from vqmon._readers.reading import Reading

# Past this many requests in one call, a returned reply is taken to be one of them.
MAX_REMEMBERED = 200


class Spec(msgspec.Struct, gc=False):
    """What was said to `monitor`."""

    name: str
    app: str | None = None
    kind: str | None = None
    model: str | None = None
    provider: str | None = None
    pool: str | None = None


class Request(msgspec.Struct, eq=False):
    call: "Call"
    scope: Scope
    reading: Reading
    prompt: Prompt | None
    start: float
    is_timed: bool  # else all we know is that it took place between `start` and `end`
    # It is sent once it has ended and its call has let go of it: whoever pops the last one sends.
    holds: list[bool]
    end: float = 0.0
    first: float | None = None
    status: str | None = None
    error_type: str | None = None
    streamed: bool = False
    followers: "list[Call] | None" = None  # for a body that is read later: the calls that wait
    otel: Any = None

    def finish(self, status: str, error_type: str | None = None) -> None:
        """Call it once, after setting `end`."""
        failure = self.reading.failure
        if failure is not None and status != "error":
            status, error_type = "error", failure
        self.error_type = error_type
        self.status = status
        if self.holds.pop():
            _delivery.submit(self)
        if self.followers:
            self.close_followers()

    def let_go(self) -> None:
        if self.holds.pop():
            _delivery.submit(self)

    def close_followers(self) -> None:
        while (call := _pop(self.followers)) is not None:
            if call.streamed or self.end > call.end:
                call.end, call.first = max(call.end, self.end), call.first or self.first
                call.status, call.error_type = self.status, self.error_type
            call.close()

    def to_events(self) -> list[dict[str, Any]]:
        return [rows.for_request(self)]


class Call(msgspec.Struct, eq=False):
    spec: Spec
    config: Config
    scope: Scope
    process: object
    key: int
    ts_ns: int
    start: float
    parent: "Call | None" = None
    root: "Call | None" = None
    prompt: Prompt | None = None
    model_argument: str | None = None
    otel: Any = None
    end: float = 0.0
    first: float | None = None
    status: str | None = None
    error_type: str | None = None
    streamed: bool = False
    output: str | None = None
    output_chars: int = 0  # of all of it, where `output` is only its start
    given: dict[str, Any] | None = None  # from `record`, while no request is there to take it
    children: int = 0
    has_streams: bool = False
    # The latest request stays here: it may prove to be the only one, or `record` may add to it.
    held: list[Request] | None = []
    seen: list[Reading] | None = []  # of all the requests beneath it
    only_request: Request | None = None
    response: Any = None  # the latest one captured, so that returning it needs no second reading

    def adopt(self, scope: Scope) -> None:
        """A function often learns whom it works for only once it runs."""
        call: Call | None = self
        while call is not None and call.status is None:
            if scope.may_be(call.scope):
                call.scope = call.scope.over(scope)
            call = call.parent

    def is_running(self) -> bool:
        return self.status is None and self.process is identity.process

    def latest_request(self) -> Request | None:
        try:
            return self.held[-1] if self.held and self.is_running() else None
        except (IndexError, TypeError):  # another thread took it
            return None

    def add_request(
        self, scope: Scope, reading: Reading, prompt: Prompt | None, start: float, is_timed: bool
    ) -> Request:
        request = Request(self, scope, reading, prompt, start, is_timed, [True, False])
        if self.given is not None and (self.spec.kind not in rows.STEPS or "model" in self.given):
            reading.given, self.given = {**(reading.given or {}), **self.given}, None
        self.children += 1
        if self.parent is None and self.children == 1 and self.seen is not None:
            self.seen.append(reading)  # the usual case, spelt out for speed
        else:
            self.remember(reading)
        held = self.held
        if held is None or self.process is not identity.process:
            request.let_go()
            return request
        if held and (earlier := _pop(held)) is not None:
            earlier.let_go()
        held.append(request)
        if self.held is None:  # another thread closed the call meanwhile
            _let_go_of(held)
        return request

    def remember(self, reading: Reading) -> None:
        call: Call | None = self
        while call is not None:
            if call.seen is not None and len(call.seen) < MAX_REMEMBERED:
                call.seen.append(reading)
            call = call.parent

    def finish(
        self, status: str = "ok", error_type: str | None = None, stream: Request | None = None
    ) -> None:
        """The function is over. The call is too, unless a stream that it opened lives on."""
        if self.status is not None or self.process is not identity.process:
            return
        self.end = self.end or perf_counter()
        if stream is None and self.has_streams and status == "ok":
            stream = self.latest_request()
        self.response = None
        self.error_type = error_type
        self.status = status
        if stream is None or stream.followers is None:
            self.close()
        else:
            stream.followers.append(self)
            if stream.status is not None:
                stream.close_followers()

    def close(self) -> None:
        held, self.held = self.held, None
        if held and self.children == 1 and self.spec.kind in (None, "llm"):
            request = _pop(held)
            if request is not None and request.status is not None:
                self.only_request = request
                self.seen = None
                request.call = None  # or the two would form a cycle
            elif request is not None:
                request.let_go()
        if held:
            _let_go_of(held)
        _delivery.submit(self)

    def to_events(self) -> list[dict[str, Any]]:
        return [rows.for_call(self)]


def begin(spec: Spec, config: Config, outer: Frame) -> Frame:
    """Start a call. The code in it is to run in the frame that this returns."""
    now, parent, exchange = time_ns(), outer.call, outer.exchange
    key = now << 64 | random_bits(64)
    call = Call(spec, config, outer.scope, identity.process, key, now, perf_counter())
    if parent is not None and parent.is_running():
        call.parent, call.root = parent, parent.root or parent
        parent.children += 1
    else:
        # Also in a task or a forked worker that has outlived the call that started it.
        if exchange is not None:
            exchange.key = call.key = key = _pop(exchange.promised) or key
        if parent is None and (cell := latest.get()) is not None:
            cell[0] = key
        latest.set([key])
        if parent is not None:
            outer = Frame(outer.scope, None, exchange)  # or a task that renews itself grows a chain
    if "opentelemetry.trace" in sys.modules:
        call.otel = otel_context()
    if spec.pool is not None:
        config.sample_pool(spec.pool)
    return Frame(outer.scope, call, exchange, outer)


def otel_context() -> Any:
    """The app's OpenTelemetry context, which is immutable. The writer looks for a span in it."""
    get_current = getattr(sys.modules.get("opentelemetry.context"), "get_current", None)
    return (get_current() or None) if get_current else None


def outcome(error: BaseException | None) -> tuple[str, str | None]:
    """The status that an exception means, and its type. Its message may hold anything."""
    if error is None:
        return "ok", None
    kind = type(error)
    if kind is GeneratorExit:
        return "abandoned", None
    is_cancelled = not issubclass(kind, Exception) or kind.__name__ == "CancelledError"
    return ("cancelled" if is_cancelled else "error"), kind.__name__


def _pop(claims: list[Any] | None) -> Any:
    try:
        return claims.pop() if claims else None
    except IndexError:
        return None


def _let_go_of(held: list[Request]) -> None:
    while (request := _pop(held)) is not None:
        request.let_go()
