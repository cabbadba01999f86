"""Decides whether an HTTP request is a model's, and follows it to the end of its reply."""

import re
from collections.abc import Callable
from time import perf_counter
from typing import Any, NamedTuple
from urllib.parse import unquote

from vqmon._calls.frames import Frame
from vqmon._calls.tree import Request
from vqmon._calls.watching import RequestWatch
from vqmon._clients.capture import Sent, note_failure, open_request, sending
from vqmon._clients.wire import jobs, routes
from vqmon._clients.wire.asking import in_usual_words, read_body
from vqmon._clients.wire.bodies import Body
from vqmon._clients.wire.framing import framing_of
from vqmon._clients.wire.routes import Route
from vqmon._readers import bedrock
from vqmon._readers.reading import Reading

_DEPLOYMENT = re.compile(r"/deployments/([^/]+)/")


class Library(NamedTuple):
    """How to look into one HTTP library's requests and responses."""

    address: Callable[[Any], str]  # a request's scheme, host and port, at least
    content: Callable[[Any], Any]  # its body, as bytes, text or a dict
    head: Callable[[Any], tuple[int, Any]]  # a response's status and headers
    listen: Callable[[Any, Body], None]  # feeds a response's bytes to a `Body`


def begin_at(frame: Frame, library: Library, sent: Any, method: str, url: str) -> Sent | None:
    parts = url.partition("?")[0].split("/", 3)
    if len(parts) < 4:
        return None
    path = "/" + parts[3].partition("#")[0]
    return begin(frame, library, sent, method, parts[0][:-1], parts[2], path)


def begin(
    frame: Frame, library: Library, sent: Any, method: str, scheme: str, host: str, path: str
) -> Sent | None:
    """None unless it is a model request. Method, host and path rule out nearly all others."""
    if method != "POST":
        is_fetch = method == "GET" and (
            "/responses/" in path
            or "/batch" in path
            or "/files/" in path
            or "/interactions/" in path
        )
        return _fetch(frame, library, sent, f"{scheme}://{host}", path) if is_fetch else None
    assert frame.call is not None
    path = path.rstrip("/")
    word = path.rpartition("/")[2].rpartition(":")[2]
    site = f"{scheme}://{host}"  # the scheme decides the port that a host leaves out
    is_provider = frame.call.config.endpoints.is_provider(site)
    if not (
        word in routes.BY_WORD or is_provider or word == "cancel" or host in routes.METERED_HOSTS
    ):
        return None
    if (outer := sending.get()) is not None and outer.status is None:
        return _Attempt(outer)
    if word == "cancel":
        return _fetch(frame, library, sent, site, path)
    route, model = routes.look_up(word, host, path, is_provider)
    if route is None:
        return None
    body = read_body(library.content(sent))
    is_sure = route.shape is None or (is_provider and not route.is_shared)
    if not (is_sure or (route.shape is not None and route.shape(body))):
        return None
    reading = Reading(usage_gap=route.gap, endpoint=library.address(sent))
    reading.request_model = unquote(model) if model else body.get("model")
    if reading.request_model is None and (deployment := _DEPLOYMENT.search(path)):
        reading.request_model = unquote(deployment[1])
    route.note(reading, body)
    request = open_request(frame, reading, in_usual_words(body), body.get("stream") is True)
    return _Exchange(request, route, library)


def address(scheme: str, host: str, port: int | None) -> str:
    host = f"[{host}]" if ":" in host else host
    return f"{scheme}://{host}:{port}" if port else f"{scheme}://{host}"


def origin(url: str) -> str:
    """Without the user, path and query."""
    scheme, _, authority = url.partition("?")[0].split("/", 3)[:3]
    return f"{'http:' if scheme == 'ws:' else scheme}//{authority.rpartition('@')[2]}"


class _Exchange(Sent, gc=False):
    request: Request
    route: Route
    library: Library

    def succeeded(self, result: Any) -> Any:
        request, route = self.request, self.route
        request.end = perf_counter()
        status, headers = self.library.head(result)
        if status >= 300:
            request.reading.usage_gap = None
            request.finish("error", f"HTTP {status}")
            return result
        if route.is_bedrock:
            bedrock.read_headers(request.reading, headers)
        framing = framing_of(headers.get("content-type", ""), route.framing)
        if framing is not None and framing.is_stream:
            request.streamed = True
        self.library.listen(result, Body(RequestWatch(request, route.reader), framing))
        return result

    def failed(self, error: BaseException) -> None:
        note_failure(self.request, error)
        Sent.failed(self, error)


class _Attempt(Sent, gc=False):
    """One attempt at a request that a higher layer has captured, and may retry."""

    request: Request

    def failed(self, error: BaseException) -> None:
        note_failure(self.request, error)


class _Fetching(Sent):
    library: Library
    fetch: jobs.Fetch

    def succeeded(self, result: Any) -> Any:
        status, headers = self.library.head(result)
        if status == 200:
            framing = self.fetch.framing(headers.get("content-type", ""))
            self.library.listen(result, Body(self.fetch, framing))
        return result


def _fetch(frame: Frame, library: Library, sent: Any, site: str, path: str) -> Sent | None:
    if (found := jobs.recognise(frame, site, path)) is None:
        return None
    fetcher, name = found
    return _Fetching(None, library, fetcher(frame, library.address(sent), name))
