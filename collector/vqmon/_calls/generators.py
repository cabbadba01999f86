"""What a monitored generator function looks like to `inspect`, frameworks and pickling."""

import functools
import inspect
import sys
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any


class GeneratorFunction:
    """Passes for a generator function, with `inspect` and so with frameworks.

    A real one could not see the context that it was called in, since its body first runs when it
    is iterated: for a streamed web response, after the handler has left `with vqmon.context(...)`.
    """

    __slots__ = ("__dict__", "__weakref__", "_original", "_portable", "_wrapper")

    def __init__(self, wrapper: Callable[..., Any], function: Any) -> None:
        self._wrapper = wrapper
        self._portable = _delegating(wrapper, inspect.isasyncgenfunction(function))
        functools.update_wrapper(self, wrapper)
        self.__wrapped__ = function
        while isinstance(function, functools.partial):
            function = function.func
        self._original = function

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._wrapper(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __getattr__(self, name: str) -> Any:
        if name not in vars(FunctionType):
            raise AttributeError(name)
        # cloudpickle rebuilds a function from these two attributes. With the original's, the copy
        # would not be monitored.
        is_copied = name in ("__code__", "__closure__") and _is_pickling()
        return getattr(self._portable if is_copied else self._original, name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return FunctionType

    def __reduce__(self) -> str:
        return self.__qualname__  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        return repr(self._wrapper)


def _is_pickling() -> bool:
    """Ray, Spark and joblib each carry a copy of cloudpickle under a name of their own."""
    return "cloudpickle" in sys._getframe(2).f_globals.get("__name__", "")


def _delegating(wrapper: Callable[..., Any], is_async: bool) -> Callable[..., Any]:
    """A real generator function around `wrapper`, for cloudpickle to copy.

    It must use no globals, because the copy gets those of the original function.
    """

    def generate(*args: Any, **kwargs: Any) -> Any:
        return (yield from wrapper(*args, **kwargs))

    async def generate_async(*args: Any, **kwargs: Any) -> Any:
        inner = wrapper(*args, **kwargs)
        step = inner.asend(None)
        while True:
            try:
                item = await step
            except StopAsyncIteration:
                return
            try:
                step = inner.asend((yield item))
            except GeneratorExit:
                await inner.aclose()
                raise
            except BaseException as error:
                step = inner.athrow(error)

    return generate_async if is_async else generate
