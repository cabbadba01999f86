"""Runs a framework's function as a step of the monitored call that it is in."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from vqmon import _runtime
from vqmon._calls import patches, steps
from vqmon._calls.frames import Frame, here
from vqmon._calls.results import fail


class Start(NamedTuple):
    name: object
    arguments: object = None


class Result(NamedTuple):
    content: object
    has_failed: bool = False


class Step(NamedTuple):
    """How to read one kind of step in one framework."""

    kind: str
    start: Callable[..., Start | None]  # gets the function's arguments; None is no step
    result: Callable[[Any], Result] = Result
    pauses: tuple[str, ...] = ()  # exceptions that steer the run, by the name of a base class

    def begin(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Frame | None:
        try:
            start = self.start(*args, **kwargs) if steps.is_wanted() else None
            return start and steps.begin_step(self.kind, *start)
        except Exception:
            _runtime.internal_error("starting a step")
            return None

    def end(self, frame: Frame, value: Any, error: BaseException | None = None) -> None:
        if error is not None and all(c.__name__ not in self.pauses for c in type(error).__mro__):
            return fail(frame, error)
        call = frame.call
        assert call is not None
        result = Result(None)
        try:
            if error is None:
                result = self.result(value)
                steps.keep_result(call, result.content)
        except Exception:
            _runtime.internal_error("reading a step")
        try:
            call.finish("error" if result.has_failed or call.error_type else "ok", call.error_type)
        except Exception:
            _runtime.internal_error("ending a call")


def patch(owner: Any, name: str, step: Step) -> None:
    def wrap(original: Callable[..., Any]) -> Callable[..., Any]:
        is_async = inspect.iscoroutinefunction(original)
        return (_awaiting if is_async else _plain)(original, step)

    replace(owner, name, wrap)


def replace(owner: Any, name: str, wrap: Callable[[Any], Callable[..., Any]]) -> None:
    original = getattr(owner, name, None)
    if original is None:
        place = f"{owner.__name__}.{name}"
        _runtime.warn(place, f"this version has no {place}: its tool steps come from the wire.")
        return
    patches.replace(owner, name, wrap(original))


def _plain(original: Callable[..., Any], step: Step) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if (frame := step.begin(args, kwargs)) is None:
            return original(*args, **kwargs)
        token = here.set(frame)
        try:
            value = original(*args, **kwargs)
        except BaseException as error:
            step.end(frame, None, error)
            raise
        finally:
            here.reset(token)
        step.end(frame, value)
        return value

    return wrapper


def _awaiting(original: Callable[..., Any], step: Step) -> Callable[..., Any]:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        if (frame := step.begin(args, kwargs)) is None:
            return await original(*args, **kwargs)
        token = here.set(frame)
        try:
            value = await original(*args, **kwargs)
        except BaseException as error:
            step.end(frame, None, error)
            raise
        finally:
            with suppress(ValueError):  # a task that was dropped is closed in some other context
                here.reset(token)
        step.end(frame, value)
        return value

    return wrapper
