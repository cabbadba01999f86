"""Infers tool steps from a reply's tool calls and a later request's tool results.

A tool that a decorator or a framework has recorded as a step is left out.
"""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from vqmon._calls import rows
from vqmon._calls.facts import STEPS, CallFacts, RequestFacts, Spec
from vqmon._calls.identity import random_bits
from vqmon._calls.values import label
from vqmon._readers.prompts import Prompt
from vqmon._readers.reading import ToolUse
from vqmon._readers.tool_results import ToolResult, tool_results

_MOST_OPEN = 200


class _Asked(NamedTuple):
    use: ToolUse
    within: int | None  # the key of the step inside which the model asked for the tool
    ancestors: frozenset[int]
    start: float
    end: float


class _Ran(NamedTuple):
    names: tuple[str, ...]
    is_step: bool
    within: int | None
    start: float


class InferredStep(CallFacts):
    def to_events(self) -> list[dict[str, Any]]:
        # The tool ran at some time between the two requests, so its duration is an upper bound.
        return [rows.for_call(self) | {"params": {"timing": "between_requests"}}]


class ToolLog:
    """The tool calls of one call tree. It refers to no call, so it forms no reference cycle."""

    def __init__(self) -> None:
        self.asked: deque[_Asked] = deque(maxlen=_MOST_OPEN)
        self._ran: deque[_Ran] = deque(maxlen=_MOST_OPEN)

    def note_reply(self, request: RequestFacts) -> None:
        within = _enclosing_step(request.call)
        ancestors = frozenset(call.key for call in _lineage(request.call))
        for use in request.reading.tool_uses or ():
            self.asked.append(_Asked(use, within, ancestors, request.start, request.end))

    def note_call(self, call: CallFacts) -> None:
        is_step = call.spec.kind in STEPS
        if is_step or not call.spec.is_automatic:
            self._ran.append(
                _Ran(call.spec.names(), is_step, _enclosing_step(call.parent), call.start)
            )

    def steps_before(self, request: RequestFacts) -> list[InferredStep]:
        assert request.prompt is not None
        results, within = list(tool_results(request.prompt.turns)), _enclosing_step(request.call)
        answered = []
        for asked in reversed(list(self.asked)):
            if asked.within == within and (result := _take_result(results, asked.use)):
                with suppress(ValueError):  # another thread took it
                    self.asked.remove(asked)
                    answered.append((asked, result))
        # Match by name first, then pair off the rest: a step's name may differ from the tool's.
        answered = [pair for pair in answered[::-1] if not self._take_run(pair[0], by_name=True)]
        answered = [pair for pair in answered if not self._take_run(pair[0], by_name=False)]
        return [_step(request, *pair, order) for order, pair in enumerate(answered)]

    def _take_run(self, asked: _Asked, by_name: bool) -> bool:
        for ran in list(self._ran):
            fits = asked.use.name in ran.names if by_name else ran.is_step
            if fits and ran.within == asked.within and ran.start > asked.start:
                with suppress(ValueError):
                    self._ran.remove(ran)
                    return True
        return False


def _take_result(results: list[ToolResult], use: ToolUse) -> ToolResult | None:
    for position, result in enumerate(results):
        # Gemini and Ollama give no ids, and Ollama may give no name either.
        if result.id == use.id if result.id and use.id else result.name in (use.name, None):
            return results.pop(position)
    return None


def _step(request: RequestFacts, asked: _Asked, result: ToolResult, order: int) -> InferredStep:
    parent = next(call for call in _lineage(request.call) if call.key in asked.ancestors)
    start = min(asked.end, request.start)
    ts_ns = parent.ts_ns + int((start - parent.start) * 1e9) + 1000 * order
    spec = Spec(label(asked.use.name) or "tool", kind="tool", is_automatic=True)
    key = ts_ns << 64 | random_bits(64)
    step = InferredStep(spec, parent.config, request.scope, parent.process, key, ts_ns, start)
    step.parent, step.root, step.otel = parent, parent.root or parent, parent.otel
    step.prompt, step.end = Prompt("".join(asked.use.arguments) or None), request.start
    step.status = "error" if result.has_failed else "ok"
    step.output = result.text()
    step.output_chars = len(step.output)
    return step


def _lineage(call: CallFacts | None) -> Iterator[CallFacts]:
    while call is not None:
        yield call
        call = call.parent


def _enclosing_step(call: CallFacts | None) -> int | None:
    return next((one.key for one in _lineage(call) if one.spec.kind in STEPS), None)
