"""Decides from what a monitored function returned whether its call is over."""

import functools
import io
from collections.abc import Coroutine
from contextlib import suppress
from types import CoroutineType
from typing import Any

from vqmon import _runtime
from vqmon._calls.facts import STEPS
from vqmon._calls.frames import Frame, here
from vqmon._calls.lazy import with_stand_ins
from vqmon._calls.proxies import proxy
from vqmon._calls.recording import add_reply
from vqmon._calls.steps import keep_result
from vqmon._calls.tree import Call, Request, outcome
from vqmon._calls.watching import CallWatch, finish_call
from vqmon._readers import detection
from vqmon._readers.prompts import MAX_HELD_CHARS
from vqmon._readers.reading import Reading
from vqmon._readers.views import fields

REQUEST_ATTRIBUTE = "_vqmon_request"  # on a client's stream that was captured

# Files, cursors and collections may be iterators too, but a proxy cannot stand in for them.
_NOT_STREAMS = ("read", "fetchone", "__len__", "__getitem__", "__await__", "__call__")
_MANAGERS = ("StreamManager", "ResponseContextManager")


def settle(frame: Frame, result: Any) -> Any:
    """End the frame's call, or have it end with the stream that it returned. Never raises."""
    call = frame.call
    assert call is not None
    try:
        kind = type(result)
        if kind is str:
            call.output_chars = size = len(result)
            call.output = result if size <= MAX_HELD_CHARS else result[:MAX_HELD_CHARS]
        elif result is not None and result is not call.response:
            shape = "dict" if kind is dict else _shape_of(kind)
            if shape and (replacement := _follow(frame, call, result, shape)) is not None:
                return replacement
            reading = Reading()
            if detection.read(reading, result) is not None:
                add_reply(call, reading, "returned")
            elif (lazy := with_stand_ins(result, proxy, frame)) is not None:
                return lazy
            elif call.spec.kind in STEPS:
                keep_result(call, result)
    except Exception:
        _runtime.internal_error("reading a result")
    try:
        call.finish()
    except Exception:
        _runtime.internal_error("ending a call")
    return result


def fail(frame: Frame, error: BaseException) -> None:
    """End the frame's call with the function's exception. Never raises."""
    try:
        assert frame.call is not None
        finish_call(frame.call, *outcome(error))
    except Exception:
        _runtime.internal_error("ending a call")


def _follow(frame: Frame, call: Call, result: Any, shape: str) -> Any:
    """What to return to the caller if the call goes on, or None."""
    if shape == "dict":
        if "ResponseMetadata" not in result or not _is_stream(result.get("stream")):
            return None
        result["stream"] = proxy(result["stream"], frame)  # boto3's ConverseStream
        return result
    if shape == "stream":
        request = fields(result).get(REQUEST_ATTRIBUTE)
        if type(request) is not Request:
            return proxy(result, frame)
        call.streamed = True
        call.finish(stream=request)
        return result
    if shape == "coroutine":
        watch = CallWatch(call)
        watch.unstarted = result
        stand_in: Any = _await_in(frame, watch, result)
        stand_in.__name__, stand_in.__qualname__ = result.__name__, result.__qualname__
        return stand_in
    if not _is_stream(body := fields(result).get(shape)):
        return None
    setattr(result, shape, proxy(body, frame))
    return result


async def _await_in(frame: Frame, watch: CallWatch, coroutine: Coroutine[Any, Any, Any]) -> Any:
    watch.unstarted = None
    watch.hand_over()
    token = here.set(frame)
    try:
        result = await coroutine
    except BaseException as error:
        fail(frame, error)
        raise
    finally:
        with suppress(ValueError):  # a task that was dropped is closed in some other context
            here.reset(token)
    return settle(frame, result)


def _is_stream(value: Any) -> bool:
    return _shape_of(type(value)) == "stream"


@functools.lru_cache(maxsize=1024)
def _classify(kind: type) -> str:
    """Returns "stream", "coroutine", the attribute that holds a web response's body, or ""."""
    if kind is CoroutineType:
        return "coroutine"
    bases = {f"{base.__module__.partition('.')[0]}.{base.__name__}" for base in kind.__mro__}
    if "starlette.StreamingResponse" in bases:
        return "body_iterator"
    if "werkzeug.Response" in bases:
        return "response"

    def has(name: str) -> bool:
        return any(name in vars(base) for base in kind.__mro__)

    if issubclass(kind, io.IOBase) or any(map(has, _NOT_STREAMS)):
        return ""
    if has("__next__") or has("__anext__"):
        return "stream"
    if "Stream" in kind.__name__ and (has("__iter__") or has("__aiter__")):
        return "" if has("__pydantic_extra__") else "stream"  # a model iterates over its fields
    return "stream" if kind.__name__.endswith(_MANAGERS) else ""


def _shape_of(kind: type) -> str:
    try:
        return _classify(kind)
    except Exception:  # a class that cannot be hashed, or named
        return ""
