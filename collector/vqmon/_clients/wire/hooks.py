"""Hooks the methods through which a response's bytes reach the app.

A class is hooked when it first carries a model's reply, and its other objects pass straight
through. Nothing is stored on a response, so it is copied, pickled and freed as before.
"""

import functools
import io
import weakref
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from vqmon._clients.wire.bodies import Body

Method = Callable[..., Any]
Hook = Callable[[Body, Method, tuple[Any, ...], dict[str, Any]], Any]

_bodies: dict[int, tuple[Body, object]] = {}
_hooked: dict[type, object] = {}


def follow(response: Any, body: Body, hooks: dict[str, Hook]) -> None:
    kind, key, claim = type(response), id(response), object()
    forget = _bodies.pop
    _bodies[key] = body, weakref.ref(response, lambda _: forget(key, None))
    if _hooked.setdefault(kind, claim) is claim:
        for name, hook in hooks.items():
            if (method := getattr(kind, name, None)) is not None:
                setattr(kind, name, _with_hook(method, hook))


def follow_file(file: Any, body: Body) -> None:
    """For the responses of urllib3 and http.client."""
    if isinstance(file, io.BytesIO):  # a mock's
        body.add(file.getvalue())
        body.end()
    else:
        follow(file, body, _FILE)


def _with_hook(method: Method, hook: Hook) -> Method:
    def hooked(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        followed = _bodies.get(id(self))
        # These methods call one another. Only the outermost counts.
        if followed is None or followed[0].is_busy:
            return method(self, *args, **kwargs)
        return hook(followed[0], method, (self, *args), kwargs)

    return functools.update_wrapper(hooked, method)


def iterating(body: Body, method: Method, args: Any, kwargs: Any) -> Iterator[bytes]:
    try:
        body.is_busy = True
        for piece in method(*args, **kwargs):
            body.is_busy = False
            body.add(piece)
            yield piece
            body.is_busy = True
    except GeneratorExit:  # the app may read on with another iterator
        raise
    except BaseException as error:
        body.end(error)
        raise
    finally:
        body.is_busy = False
    body.end()


def iterating_once(body: Body, method: Method, args: Any, kwargs: Any) -> Iterator[bytes]:
    try:
        yield from iterating(body, method, args, kwargs)
    except GeneratorExit:
        body.close()
        raise


class AsyncPieces:
    """Not a generator: at shutdown, the event loop would close it and the inner one at once."""

    def __init__(self, body: Body, pieces: Any) -> None:
        self._body = body
        self._pieces = pieces

    def __aiter__(self) -> "AsyncPieces":
        return self

    async def __anext__(self) -> Any:
        body = self._body
        body.is_busy = True
        try:
            piece = await self._pieces.__anext__()
        except BaseException as error:
            body.end(None if type(error) is StopAsyncIteration else error)
            raise
        finally:
            body.is_busy = False
        body.add(piece)
        return piece

    def __getattr__(self, name: str) -> Any:
        return getattr(self._pieces, name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._pieces)


def iterating_later(body: Body, method: Method, args: Any, kwargs: Any) -> AsyncIterator[bytes]:
    return AsyncPieces(body, method(*args, **kwargs))


def closing(body: Body, method: Method, args: Any, kwargs: Any) -> Any:
    body.close()
    return method(*args, **kwargs)


def _while_busy(body: Body, method: Method, args: Any, kwargs: Any) -> Any:
    body.is_busy = True
    try:
        return method(*args, **kwargs)
    except BaseException as error:
        if type(partial := getattr(error, "partial", None)) is bytes:  # `IncompleteRead`
            body.add(partial)
        body.end(error)
        raise
    finally:
        body.is_busy = False


def _reading(body: Body, method: Method, args: Any, kwargs: Any) -> Any:
    data = _while_busy(body, method, args, kwargs)
    size = args[1] if len(args) > 1 else kwargs.get("amt")
    body.add(data)
    if size is None or (size != 0 and not data):
        body.end()
    return data


def _reading_some(body: Body, method: Method, args: Any, kwargs: Any) -> Any:
    data = _while_busy(body, method, args, kwargs)
    if data:
        body.add(data)
    elif args[1:] != (0,):
        body.end()
    return data


def _reading_into(body: Body, method: Method, args: Any, kwargs: Any) -> Any:
    size = _while_busy(body, method, args, kwargs)
    buffer = args[1] if len(args) > 1 else kwargs["b"]
    if size:
        body.add(memoryview(buffer).cast("B")[:size].tobytes())
    elif len(buffer):
        body.end()
    return size


_FILE: dict[str, Hook] = {
    "stream": iterating,
    "read_chunked": iterating,
    "read": _reading,
    "read1": _reading_some,
    "readline": _reading_some,
    "readinto": _reading_into,
    "close": closing,
}
