"""Stand-ins for generators and streams that a monitored function hands to its caller.

The call's frame is set for each step and taken away after it, so none is held across a yield.
A class does this better than a generator would: it notices being dropped before its first step,
and being dropped does not close a stream that the app still holds elsewhere.
"""

import contextvars
import functools
import inspect
from collections.abc import Callable
from contextlib import suppress
from types import AsyncGeneratorType, GeneratorType
from typing import Any

from vqmon._calls.frames import Frame, here
from vqmon._calls.tree import outcome
from vqmon._calls.watching import CallWatch


class _State:
    __slots__ = ("frame", "target", "watch")

    def __init__(self, target: Any, frame: Frame, watch: CallWatch) -> None:
        self.target = target
        self.frame = frame  # moves with the `with` blocks that a generator has open
        self.watch = watch

    def run(self, method: Callable[..., Any], *arguments: Any) -> Any:
        token = here.set(self.frame)
        try:
            return method(*arguments)
        except BaseException as error:
            self.failed(error)
            raise
        finally:
            self.frame = here.get()
            here.reset(token)

    async def await_(self, method: Callable[..., Any], *arguments: Any) -> Any:
        token = here.set(self.frame)
        try:
            return await method(*arguments)
        except BaseException as error:
            self.failed(error)
            raise
        finally:
            try:
                frame = here.get()
                here.reset(token)
                self.frame = frame
            except ValueError:  # a task that was dropped is closed in some other context
                pass

    def step(self, method: Callable[..., Any], *arguments: Any) -> Any:
        item = self.run(method, *arguments)
        self.watch.see(item)
        return item

    async def await_step(self, method: Callable[..., Any], *arguments: Any) -> Any:
        item = await self.await_(method, *arguments)
        self.watch.see(item)
        return item

    def failed(self, error: BaseException) -> None:
        if isinstance(error, StopIteration | StopAsyncIteration):
            self.watch.end("ok")
        elif not self._is_alive():
            self.watch.end(*outcome(error))

    def _is_alive(self) -> bool:
        """A generator refuses some steps without ending, such as a second one at the same time."""
        with suppress(Exception):
            is_async = isinstance(self.target, AsyncGeneratorType)
            if is_async or isinstance(self.target, GeneratorType):
                return getattr(self.target, "ag_frame" if is_async else "gi_frame") is not None
        return False

    def release(self) -> None:
        here.set(self.frame)
        self.target = None  # the generator's `finally` runs now, inside its call

    def __del__(self) -> None:
        with suppress(Exception):  # the interpreter may be shutting down
            contextvars.copy_context().run(self.release)


class _Proxy:
    __slots__ = ("__weakref__", "_vqmon")
    _vqmon: _State

    def __getattr__(self, name: str) -> Any:
        if name == "_vqmon":  # not set yet, as while the proxy is being copied
            raise AttributeError(name)
        return getattr(self._vqmon.target, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._vqmon.target, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self._vqmon.target, name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._vqmon.target.__class__  # type: ignore[no-any-return]

    def __dir__(self) -> list[str]:
        return dir(self._vqmon.target)

    def __repr__(self) -> str:
        return repr(self._vqmon.target)

    def __str__(self) -> str:
        return str(self._vqmon.target)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._vqmon.target.__reduce_ex__(protocol)


class _Methods:
    """A proxy class gets each of these methods only if its target has it."""

    _vqmon: _State

    def __iter__(self) -> Any:
        state = self._vqmon
        iterator = state.run(iter, state.target)
        return self if iterator is state.target else _iterate(state, iterator)

    def __next__(self) -> Any:
        state = self._vqmon
        token = here.set(state.frame)  # `step`, spelt out for speed
        try:
            item = next(state.target)
        except BaseException as error:
            state.failed(error)
            raise
        finally:
            state.frame = here.get()
            here.reset(token)
        state.watch.see(item)
        return item

    def send(self, value: Any) -> Any:
        return self._vqmon.step(self._vqmon.target.send, value)

    def throw(self, *exception: Any) -> Any:
        return self._vqmon.step(self._vqmon.target.throw, *exception)

    def close(self, *arguments: Any, **keywords: Any) -> Any:
        state = self._vqmon
        result = state.run(lambda: state.target.close(*arguments, **keywords))
        state.watch.close()
        return result

    def __enter__(self) -> Any:
        state = self._vqmon
        entered = state.run(state.target.__enter__)
        return self if entered is state.target else entered

    def __exit__(self, *exception: Any) -> Any:
        state = self._vqmon
        result = state.run(state.target.__exit__, *exception)
        _left(state)
        return result

    def __aiter__(self) -> Any:
        state = self._vqmon
        iterator = state.run(aiter, state.target)
        return self if iterator is state.target else _AsyncIteration(state, iterator)

    def __anext__(self) -> Any:
        return self._vqmon.await_step(self._vqmon.target.__anext__)

    def asend(self, value: Any) -> Any:
        return self._vqmon.await_step(self._vqmon.target.asend, value)

    def athrow(self, *exception: Any) -> Any:
        return self._vqmon.await_step(self._vqmon.target.athrow, *exception)

    async def aclose(self) -> Any:
        state = self._vqmon
        result = await state.await_(state.target.aclose)
        state.watch.close()
        return result

    async def __aenter__(self) -> Any:
        state = self._vqmon
        entered = await state.await_(state.target.__aenter__)
        return self if entered is state.target else entered

    async def __aexit__(self, *exception: Any) -> Any:
        state = self._vqmon
        result = await state.await_(state.target.__aexit__, *exception)
        _left(state)
        return result


class _AsyncIteration:
    def __init__(self, state: _State, iterator: Any) -> None:
        self._state = state
        self._iterator = iterator

    def __aiter__(self) -> "_AsyncIteration":
        return self

    def __anext__(self) -> Any:
        return self._state.await_step(self._iterator.__anext__)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._iterator, name)


def _iterate(state: _State, iterator: Any) -> Any:
    while True:
        try:
            item = state.step(next, iterator)
        except StopIteration:
            return
        yield item


def _left(state: _State) -> None:
    kind = type(state.target)
    if hasattr(kind, "__iter__") or hasattr(kind, "__aiter__"):
        state.watch.close()
    else:
        state.watch.end("ok")  # only a stream's context manager: the request has the real status


async def _close_later(self: _Proxy) -> Any:
    state = self._vqmon
    result = await state.await_(state.target.close)
    state.watch.close()
    return result


@functools.lru_cache(maxsize=256)
def _proxy_class(kind: type) -> type[_Proxy]:
    methods: dict[str, Callable[..., Any]] = {
        name: method
        for name, method in vars(_Methods).items()
        if inspect.isfunction(method) and callable(getattr(kind, name, None))
    }
    if inspect.iscoroutinefunction(getattr(kind, "close", None)):
        methods["close"] = _close_later
    return type(kind.__name__, (_Proxy,), {"__slots__": (), **methods})


def proxy(target: Any, frame: Frame) -> Any:
    """A stand-in for `target` that ends the frame's call when `target` ends."""
    assert frame.call is not None
    kind: type = type(target)
    stand_in = object.__new__(_proxy_class(kind))
    object.__setattr__(stand_in, "_vqmon", _State(target, frame, CallWatch(frame.call)))
    frame.call.streamed = True
    return stand_in
