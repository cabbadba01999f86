"""`vqmon.monitor`, as a decorator and as a context manager."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeVar, overload

import msgspec

from vqmon import _runtime
from vqmon._calls import config, frames
from vqmon._calls.arguments import ArgumentReader, argument_reader
from vqmon._calls.context import take_own
from vqmon._calls.facts import Spec
from vqmon._calls.frames import Frame, begin, here
from vqmon._calls.generators import GeneratorFunction
from vqmon._calls.identity import to_id
from vqmon._calls.results import fail, settle
from vqmon._calls.values import label

F = TypeVar("F", bound=Callable[..., Any])
Kind = Literal["llm", "tool", "retrieval", "function"]

_KINDS = ("llm", "tool", "retrieval", "function")


class MonitoredCall(NamedTuple):
    id: str | None  # None while vqmon is disabled


class Monitor:
    """What `monitor(...)` returns: a decorator, and a block that is recorded as one call."""

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._frames: list[Frame] = []

    def __call__(self, function: F) -> F:
        return _wrap(function, self._spec)  # type: ignore[no-any-return]

    def __enter__(self) -> MonitoredCall:
        outer = here.get()
        frame = _begin(self._spec, None, (), {})
        # The block gets its own frame to restore `outer` on exit: a root's frame may not link to
        # it.
        inner = frame or Frame(outer.scope, None, outer.exchange)
        block = Frame(inner.scope, inner.call, inner.exchange, outer)
        self._frames.append(block)
        here.set(block)
        return MonitoredCall(to_id(block.call.key) if block.call else None)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        frame = take_own(self._frames)
        frame.leave()
        if frame.call is not None and error is not None:
            fail(frame, error)
        elif frame.call is not None:
            settle(frame, None)

    async def __aenter__(self) -> MonitoredCall:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.__exit__(kind, error, traceback)


@overload
def monitor(
    function: F,
    /,
    *,
    app: str | None = None,
    name: str | None = None,
    kind: Kind | None = None,
    model: str | None = None,
    provider: str | None = None,
    pool: str | None = None,
) -> F: ...


@overload
def monitor(
    function: str | None = None,
    /,
    *,
    app: str | None = None,
    name: str | None = None,
    kind: Kind | None = None,
    model: str | None = None,
    provider: str | None = None,
    pool: str | None = None,
) -> Monitor: ...


def monitor(
    function: Any = None,
    /,
    *,
    app: str | None = None,
    name: str | None = None,
    kind: Kind | None = None,
    model: str | None = None,
    provider: str | None = None,
    pool: str | None = None,
) -> Any:
    """Record each call of a function, or each run of a `with` block, and the requests made in it.

    It works on plain and async functions, generators, and functions that return a stream. A `with`
    or `async with` block gets an object whose `id` is the call's id.

    Args:
        function: The function to monitor, or a name for the call.
        app: The app that it belongs to. By default the enclosing call's, or the setting `app`.
        name: The call's name in all figures. By default the function's.
        kind: `"tool"` or `"retrieval"` marks a step of an agent. Without it, a call that makes one
            request is of kind `"llm"`, and any other of kind `"function"`.
        model: The model, for requests that do not show their own.
        provider: Who serves the model, such as `"openai"`, for requests that do not show it.
        pool: The name of your own GPUs that serve the model. It has no effect on hosted APIs.
    """
    if kind is not None and kind not in _KINDS:
        raise ValueError(f"`kind` must be one of {', '.join(_KINDS)}, not {kind!r}")
    if isinstance(function, str):
        function, name = None, name or function
    spec = Spec(label(name) or "", label(app), kind, label(model), label(provider), label(pool))
    return Monitor(spec) if function is None else _wrap(function, spec)


def _wrap(function: Any, spec: Spec) -> Any:
    if isinstance(function, staticmethod | classmethod):
        return type(function)(_wrap(function.__func__, spec))
    if not callable(function) or isinstance(function, type):
        raise TypeError(f"`monitor` goes on a function or a method, not on {function!r}")
    own = _name_of(function)
    spec = msgspec.structs.replace(spec, name=spec.name or own, function_name=own.split(".")[-1])
    read = argument_reader(function)
    if inspect.iscoroutinefunction(function):
        return functools.update_wrapper(_async_wrapper(function, spec, read), function)
    wrapper = functools.update_wrapper(_plain_wrapper(function, spec, read), function)
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        return GeneratorFunction(wrapper, function)
    return wrapper


# cloudpickle copies the globals that a wrapper uses. It can pickle a module but not a context
# variable, so the wrappers write `frames.here` rather than `here`.
def _plain_wrapper(function: Any, spec: Spec, read: ArgumentReader) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        frame = _begin(spec, read, args, kwargs)
        if frame is None:
            return function(*args, **kwargs)
        token = frames.here.set(frame)
        try:
            result = function(*args, **kwargs)
        except BaseException as error:
            fail(frame, error)
            raise
        finally:
            frames.here.reset(token)
        return settle(frame, result)

    return wrapper


def _async_wrapper(function: Any, spec: Spec, read: ArgumentReader) -> Callable[..., Any]:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        frame = _begin(spec, read, args, kwargs)
        if frame is None or frame.call is None:
            return await function(*args, **kwargs)
        if frame.call.root is None:
            frames.latest_awaited.key = frame.call.key
        token = frames.here.set(frame)
        try:
            result = await function(*args, **kwargs)
        except BaseException as error:
            fail(frame, error)
            raise
        finally:
            try:  # noqa: SIM105
                frames.here.reset(token)
            except ValueError:  # a task that was dropped is closed in some other context
                pass
        return settle(frame, result)

    return wrapper


def _begin(
    spec: Spec, read: ArgumentReader | None, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Frame | None:
    try:
        current = config.current or config.load()
        if current.disabled:
            return None
        frame = begin(spec, current, here.get())
        if read is not None:
            read(frame.call, args, kwargs)  # type: ignore[arg-type]
        return frame
    except Exception:
        _runtime.internal_error("starting a call")
        return None


def _name_of(function: Any) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    name = getattr(function, "__qualname__", None) or type(function).__qualname__
    return label(name.rpartition("<locals>.")[2]) or ""
