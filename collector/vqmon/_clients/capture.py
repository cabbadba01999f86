"""What all clients' patches share: the wrapper, and the start and end of a request."""

import inspect
import sys
from contextlib import suppress
from contextvars import ContextVar
from time import perf_counter
from typing import Any, Protocol

import msgspec

from vqmon import _runtime
from vqmon._calls.frames import Frame, here
from vqmon._calls.patches import replace
from vqmon._calls.tree import Request, otel_context, outcome
from vqmon._readers.prompts import read_request
from vqmon._readers.reading import UNREADABLE, Reading
from vqmon._readers.views import Fields

# The request being sent, so that lower layers (httpx, then aiohttp) do not capture it again.
sending: ContextVar[Request | None] = ContextVar("vqmon_sending", default=None)

_NEVER_SENT = ("Connect", "Pool")


class Sent(msgspec.Struct, gc=False):
    """A request, from before it is sent until its reply or its stream is handed to the app."""

    request: Request | None

    def succeeded(self, result: Any) -> Any:
        """Returns what the app is to get."""
        return result

    def failed(self, error: BaseException) -> None:
        if (request := self.request) is not None:
            request.end = perf_counter()
            request.finish(*outcome(error))


class Begin(Protocol):
    def __call__(
        self, frame: Frame, owner: Any, args: tuple[Any, ...], kwargs: dict[str, Any], /
    ) -> Sent | None: ...


def open_request(frame: Frame, reading: Reading, body: Fields, streamed: bool) -> Request:
    call = frame.call
    assert call is not None
    if call.config.endpoints.has_pools:
        place = call.config.endpoints.locate(reading.endpoint)
        if place.pool and place.is_local:  # this machine's GPUs say nothing of another's
            call.config.sample_pool(place.pool)
    try:
        prompt = read_request(body)
    except Exception:  # bad arguments: let the client raise its own error
        prompt = None
    request = call.add_request(frame.scope, reading, prompt, perf_counter(), True)
    if streamed:
        request.streamed = True
    if "opentelemetry.trace" in sys.modules:
        request.otel = otel_context()
    return request


def note_failure(request: Request, error: BaseException) -> None:
    """Notes a timeout as a gap in usage: the provider bills that attempt, even if a retry works."""
    name = type(error).__name__
    if "Timeout" in name and not any(word in name for word in _NEVER_SENT):
        request.reading.usage_gap = "an attempt timed out"


def wrap(owner: Any, name: str, begin: Begin) -> None:
    """Inside a monitored call, have `begin` look at each use of a method."""
    original = getattr(owner, name)

    def plain(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        frame, sent = here.get(), None
        if frame.call is not None and frame.call.config.clients:
            try:
                sent = begin(frame, self, args, kwargs)
            except Exception:
                _runtime.internal_error("starting a request")
        if sent is None:
            return original(self, *args, **kwargs)
        token = sending.set(sent.request)
        try:
            result = original(self, *args, **kwargs)
        except BaseException as error:
            _fail(sent, error)
            raise
        finally:
            sending.reset(token)
        try:
            return sent.succeeded(result)
        except Exception:
            _give_up(sent)
            return result

    async def awaiting(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        frame, sent = here.get(), None
        if frame.call is not None and frame.call.config.clients:
            try:
                sent = begin(frame, self, args, kwargs)
            except Exception:
                _runtime.internal_error("starting a request")
        if sent is None:
            return await original(self, *args, **kwargs)
        token = sending.set(sent.request)
        try:
            result = await original(self, *args, **kwargs)
        except BaseException as error:
            _fail(sent, error)
            raise
        finally:
            try:  # noqa: SIM105
                sending.reset(token)
            except ValueError:  # a task that was dropped is closed in some other context
                pass
        try:
            return sent.succeeded(result)
        except Exception:
            _give_up(sent)
            return result

    replace(owner, name, awaiting if inspect.iscoroutinefunction(original) else plain)


def _fail(sent: Sent, error: BaseException) -> None:
    try:
        sent.failed(error)
    except Exception:
        _runtime.internal_error("ending a request")


def _give_up(sent: Sent) -> None:
    _runtime.internal_error("reading a reply")
    request = sent.request
    # End the request here, unless a watch or a higher layer will.
    if request is None or request is sending.get() or request.followers is not None:
        return
    if request.status is None:
        request.end, request.reading.usage_gap = perf_counter(), UNREADABLE
        with suppress(Exception):
            request.finish("ok")
