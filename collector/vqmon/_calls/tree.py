"""Calls and the model requests in them, from their start until the writer has them.

There are no locks here, because a stream can end inside the garbage collector, at any point of any
thread. Whatever must happen once is claimed by popping a list, which is atomic.
"""

import sys
from time import perf_counter
from typing import Any

from vqmon import _delivery, _runtime
from vqmon._calls import charges, identity, rows
from vqmon._calls.facts import MAX_REMEMBERED, STEPS, CallFacts, RequestFacts
from vqmon._calls.scopes import Scope
from vqmon._calls.tool_log import ToolLog
from vqmon._readers.prompts import Prompt
from vqmon._readers.reading import Reading


class Request(RequestFacts, eq=False):
    call: "Call"
    # Popped once when the request ends and once when its call lets go. The second pop sends it.
    holds: list[bool] = []  # noqa: RUF012
    followers: "list[Call] | None" = None  # the calls that wait for this request's body to be read

    def finish(self, status: str, error_type: str | None = None) -> None:
        """Call it once, after setting `end`."""
        failure = self.reading.failure
        if failure is not None and status != "error":
            status, error_type = "error", failure
        self.error_type = error_type
        if self.reading.tool_uses:  # while `call` is sure to be set
            self.call.tool_log().note_reply(self)
        self.status = status
        if self.holds.pop():
            _delivery.submit(self)
        if self.followers:
            self.close_followers()

    def let_go(self) -> None:
        if self.holds.pop():
            _delivery.submit(self)

    def close_followers(self) -> None:
        while (call := claim(self.followers)) is not None:
            if call.streamed or self.end > call.end:
                call.end, call.first = max(call.end, self.end), call.first or self.first
                call.status, call.error_type = self.status, self.error_type
            call.close()

    def to_events(self) -> list[dict[str, Any]]:
        row = rows.for_request(self)
        return [row] if self.reading.job is None else charges.for_job(self, row)


class Call(CallFacts, eq=False):
    parent: "Call | None" = None
    root: "Call | None" = None
    children: int = 0
    has_streams: bool = False
    # The latest request stays here: it may prove to be the only one, or `record` may add to it.
    held: list[Request] | None = []  # noqa: RUF012
    response: Any = None  # the latest one captured, so that returning it needs no second reading
    tools: ToolLog | None = None  # on a root
    is_replaced: bool = False

    def tool_log(self) -> ToolLog:
        root = self.root or self
        root.tools = root.tools or ToolLog()
        return root.tools

    def add_child(self, call: "Call") -> None:
        mine, theirs = self.spec, call.spec
        is_first = mine.is_automatic and not theirs.is_automatic and not self.children
        is_alike = is_first and mine.kind == (theirs.kind or "function")
        if is_alike and self.parent and mine.name in theirs.names():
            self.is_replaced = True  # the app has decorated the function that is this step
            call.parent, call.root = self.parent, self.root
            return
        call.parent, call.root = self, self.root or self
        self.children += 1
        if theirs.kind in STEPS or call.root.tools:
            self.tool_log().note_call(call)

    def adopt(self, scope: Scope) -> None:
        """Label this call and its running ancestors: a function often learns its user mid-run."""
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
        request = Request(self, scope, reading, prompt, start, is_timed, holds=[True, False])
        if self.given is not None and (self.spec.kind not in STEPS or "model" in self.given):
            reading.given, self.given = {**(reading.given or {}), **self.given}, None
        self.children += 1
        if (tools := (self.root or self).tools) and tools.asked and prompt is not None:
            _infer_steps(tools, request)
        if self.parent is None and self.children == 1 and self.seen is not None:
            self.seen.append(reading)  # the usual case, spelt out for speed
        else:
            self.remember(reading)
        held = self.held
        if held is None or self.process is not identity.process:
            request.let_go()
            return request
        if held and (earlier := claim(held)) is not None:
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
            request = claim(held)
            if request is not None and request.status is not None and not request.reading.job:
                self.only_request = request
                self.seen = None
                request.call = None  # or the two would form a cycle
            elif request is not None:
                request.let_go()
        if held:
            _let_go_of(held)
        if self.children or not self.is_replaced:
            _delivery.submit(self)

    def to_events(self) -> list[dict[str, Any]]:
        return [rows.for_call(self)]


def otel_context() -> Any:
    """The app's OpenTelemetry context, which is immutable. The writer looks for a span in it."""
    get_current = getattr(sys.modules.get("opentelemetry.context"), "get_current", None)
    return (get_current() or None) if get_current else None


def outcome(error: BaseException | None) -> tuple[str, str | None]:
    """The status that an exception means, and its type. The message may be private: not kept."""
    if error is None:
        return "ok", None
    kind = type(error)
    if kind is GeneratorExit:
        return "abandoned", None
    is_cancelled = not issubclass(kind, Exception) or kind.__name__ == "CancelledError"
    return ("cancelled" if is_cancelled else "error"), kind.__name__


def claim(claims: list[Any] | None) -> Any:
    try:
        return claims.pop() if claims else None
    except IndexError:
        return None


def _infer_steps(tools: ToolLog, request: Request) -> None:
    try:
        for step in tools.steps_before(request):
            _delivery.submit(step)
    except Exception:
        _runtime.internal_error("inferring a tool step")


def _let_go_of(held: list[Request]) -> None:
    while (request := claim(held)) is not None:
        request.let_go()
