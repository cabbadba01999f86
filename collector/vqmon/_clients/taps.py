"""Listens in on a client's stream, which stays an object of the client's own class."""

import copy
import itertools
import weakref
from collections.abc import Callable, Iterator
from time import perf_counter
from types import AsyncGeneratorType, GeneratorType
from typing import Any

from vqmon import _runtime
from vqmon._calls.results import REQUEST_ATTRIBUTE
from vqmon._calls.tree import Request, outcome
from vqmon._calls.watching import RequestWatch
from vqmon._clients.capture import sending
from vqmon._readers.views import fields


def tap_stream(stream: Any, watch: RequestWatch, hides_usage: bool) -> Any:
    if type(stream) is GeneratorType:  # google-genai
        return _tap(_sent_lazily(stream, watch.request), watch)
    if type(stream) is AsyncGeneratorType:
        return _AsyncTap(stream, watch, hides_usage)
    if "_iterator" in vars(stream):
        # The stream and its iterator form a reference cycle. A copy has none, so it is freed as
        # soon as the app drops it.
        stream = copy.copy(stream)
    if hasattr(stream, "__anext__"):
        stream._iterator = _AsyncTap(stream._iterator, watch, hides_usage)
        _on_close(stream.response, "aclose", weakref.ref(watch), lambda seen: seen.is_busy)
    else:
        chunks = _tap(stream._iterator, watch)
        running = weakref.ref(chunks)
        stream._iterator = _without_usage(chunks) if hides_usage else chunks
        _on_close(stream.response, "close", weakref.ref(watch), lambda _: _is_running(running()))
    setattr(stream, REQUEST_ATTRIBUTE, watch.request)
    return stream


def _tap(chunks: Iterator[Any], watch: RequestWatch) -> Iterator[Any]:
    try:
        for chunk in chunks:
            watch.see(chunk)
            yield chunk
            if watch.request.first is not None:
                break
        # From the first token on, this is all that `see` would do.
        read, reading = watch.read, watch.request.reading
        for chunk in chunks:
            if watch.is_open and read is not None:
                watch.last = perf_counter()
                try:
                    read(reading, chunk)
                except Exception:
                    _runtime.internal_error("reading a chunk")
            yield chunk
    except GeneratorExit:
        watch.drop()
        raise
    except BaseException as error:
        watch.end(*outcome(error))
        raise
    watch.end("ok")


def _sent_lazily(chunks: Iterator[Any], request: Request) -> Iterator[Any]:
    """Sets `sending` for the first step, which sends the request, so it is not captured twice."""
    token = sending.set(request)
    try:
        first = list(itertools.islice(chunks, 1))
    finally:
        sending.reset(token)
    yield from first
    yield from chunks


def _is_running(generator: Any) -> bool:
    return generator is not None and generator.gi_running


def _without_usage(chunks: Iterator[Any]) -> Iterator[Any]:
    return (chunk for chunk in chunks if not _is_usage(chunk))


def _is_usage(chunk: Any) -> bool:
    """Whether this is the usage chunk that vqmon asked for. Apps do not expect empty choices."""
    data = fields(chunk)
    return data.get("usage") is not None and not data.get("choices")


class _AsyncTap:
    """Not a generator: at shutdown, the event loop would close it and the inner one at once."""

    def __init__(self, chunks: Any, watch: RequestWatch, hides_usage: bool) -> None:
        self._chunks = chunks
        self._watch = watch
        self._hides_usage = hides_usage

    def __aiter__(self) -> "_AsyncTap":
        return self

    async def __anext__(self) -> Any:
        watch = self._watch
        while True:
            watch.is_busy = True
            try:
                chunk = await self._chunks.__anext__()
            except BaseException as error:
                watch.end(*outcome(None if type(error) is StopAsyncIteration else error))
                raise
            finally:
                watch.is_busy = False
            watch.see(chunk)
            if not (self._hides_usage and _is_usage(chunk)):
                return chunk

    async def aclose(self) -> None:
        self._watch.close()
        await self._chunks.aclose()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._chunks, name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._chunks)


def _on_close(
    response: Any,
    name: str,
    watch: Callable[[], RequestWatch | None],
    is_busy: Callable[[RequestWatch], bool],
) -> None:
    """The `.stream()` helpers close the HTTP response behind the stream's back."""

    def closing(close: Callable[[], Any]) -> Any:
        # A close during a read comes from the stream itself, which then ends the watch.
        if (seen := watch()) is not None and not is_busy(seen):
            seen.close()
        return close()

    _intercept_once(response, name, closing)


def _intercept_once(target: Any, name: str, interceptor: Callable[..., Any]) -> None:
    ref, earlier = weakref.ref(target), vars(target).get(name)

    def method(*args: Any, **kwargs: Any) -> Any:
        if (alive := ref()) is None:
            return None
        vars(alive).pop(name, None)
        if earlier is not None:
            setattr(alive, name, earlier)
        return interceptor(getattr(alive, name), *args, **kwargs)

    setattr(target, name, method)
