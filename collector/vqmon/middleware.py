"""ASGI and WSGI middleware: labels a request's calls, names the call in the response's headers,
and takes ratings from the browser.
"""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, MutableMapping
from typing import Any

from vqmon import _rating_route, _runtime
from vqmon._calls import config
from vqmon._calls.context import ContextBlock, to_scope
from vqmon._calls.frames import Exchange, Frame, here, latest
from vqmon._calls.identity import new_key, to_id
from vqmon._rating_route import CALL_ID_HEADER

__all__ = ["ASGIMiddleware", "WSGIMiddleware"]

_Message = MutableMapping[str, Any]
_Receive = Callable[[], Awaitable[_Message]]
_Send = Callable[[_Message], Awaitable[None]]
_Labeller = Callable[[Any], Mapping[str, Any] | None]

_LABELS = ("user", "conversation", "segment")
_ASGI_HEADERS = {f"x-vqmon-{name}".encode(): name for name in _LABELS}
_FEEDBACK_PATH = "/vqmon/feedback"


class ASGIMiddleware:
    """Labels the calls of each web request, and takes ratings from the browser.

    Args:
        app: The ASGI app to wrap.
        context: Gets the ASGI scope, and returns arguments for `vqmon.context`. Without it, the
            headers `X-Vqmon-User`, `X-Vqmon-Conversation` and `X-Vqmon-Segment` are read.
        feedback_path: The route that takes ratings, or None for no such route.
    """

    def __init__(
        self,
        app: Callable[[Any, Any, Any], Awaitable[None]],
        *,
        context: _Labeller | None = None,
        feedback_path: str | None = _FEEDBACK_PATH,
    ) -> None:
        self.app = app
        self._labeller = context or _asgi_labels
        self._feedback_path = feedback_path

    async def __call__(self, scope: _Message, receive: _Receive, send: _Send) -> None:
        if scope["type"] not in ("http", "websocket"):
            return await self.app(scope, receive, send)
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        if scope["type"] == "http" and self._feedback_path in (path, scope["path"]):
            return await _rating_route.answer_asgi(self.app, scope, receive, send)
        exchange = Exchange()

        async def send_with_id(message: _Message) -> None:
            if message["type"] == "http.response.start":
                headers = list(message.get("headers", ()))
                has_length = any(name.lower() == b"content-length" for name, _ in headers)
                if call_id := _call_id(exchange, message["status"] == 200 and not has_length):
                    headers.append((CALL_ID_HEADER.lower().encode(), call_id.encode()))
                message = {**message, "headers": headers}
            await send(message)

        with _block(self._labeller, scope, exchange):
            await self.app(scope, receive, send_with_id)


class WSGIMiddleware:
    """Labels the calls of each web request, and takes ratings from the browser.

    Args:
        app: The WSGI app to wrap.
        context: Gets the WSGI environ, and returns arguments for `vqmon.context`. Without it, the
            headers `X-Vqmon-User`, `X-Vqmon-Conversation` and `X-Vqmon-Segment` are read.
        feedback_path: The route that takes ratings, or None for no such route.
    """

    def __init__(
        self,
        app: Callable[[Any, Any], Iterable[bytes]],
        *,
        context: _Labeller | None = None,
        feedback_path: str | None = _FEEDBACK_PATH,
    ) -> None:
        self.app = app
        self._labeller = context or _wsgi_labels
        self._feedback_path = feedback_path

    def __call__(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        if self._feedback_path is not None and environ.get("PATH_INFO") == self._feedback_path:
            return _rating_route.answer_wsgi(self.app, environ, start_response)
        exchange = Exchange()

        def start_with_id(status: str, headers: list[tuple[str, str]], *error: Any) -> Any:
            has_length = any(name.lower() == "content-length" for name, _ in headers)
            if call_id := _call_id(exchange, status.startswith("200") and not has_length):
                headers = [*headers, (CALL_ID_HEADER, call_id)]
            return start_response(status, headers, *error)

        with _block(self._labeller, environ, exchange):
            body = self.app(environ, start_with_id)
            frame = here.get()
        is_file = type(body) is environ.get("wsgi.file_wrapper")
        return body if is_file or isinstance(body, list | tuple) else _LazyBody(body, frame)


class _LazyBody:
    """A WSGI body that is made while it is sent, after the app itself has returned."""

    def __init__(self, body: Iterable[bytes], frame: Frame) -> None:
        self._body = body
        self._frame = frame
        self._pieces: Iterator[bytes] | None = None

    def __iter__(self) -> Iterator[bytes]:
        return self

    def __next__(self) -> bytes:
        if self._pieces is None:
            self._pieces = self._run(iter, self._body)
        return self._run(next, self._pieces)  # type: ignore[no-any-return]

    def close(self) -> None:
        if close := getattr(self._body, "close", None):
            self._run(close)

    def _run(self, step: Callable[..., Any], *arguments: Any) -> Any:
        token = here.set(self._frame)
        try:
            return step(*arguments)
        finally:
            self._frame = here.get()
            here.reset(token)


def _block(labeller: _Labeller, request: Any, exchange: Exchange) -> ContextBlock:
    try:
        scope = to_scope(**(labeller(request) or {}))
    except Exception as error:
        config.warn(f"the middleware's `context` function failed with {type(error).__name__}")
        scope = to_scope()
    latest.set([None])  # forget the call of this thread's previous web request
    return ContextBlock(scope, exchange)


def _asgi_labels(scope: _Message) -> dict[str, str]:
    headers = ((_ASGI_HEADERS.get(name.lower()), value) for name, value in scope["headers"])
    return {name: value.decode(errors="replace") for name, value in headers if name}


def _wsgi_labels(environ: dict[str, Any]) -> dict[str, str]:
    headers = {name: environ.get(f"HTTP_X_VQMON_{name.upper()}", "") for name in _LABELS}
    return {name: text.encode("latin-1").decode(errors="replace") for name, text in headers.items()}


def _call_id(exchange: Exchange, is_streamed: bool) -> str | None:
    """A streamed response may start its call only after the headers, so that id is chosen now."""
    if exchange.key is None and is_streamed and not _runtime.settings().disabled:
        exchange.key = new_key()
        exchange.promised.append(exchange.key)
    return None if exchange.key is None else to_id(exchange.key)
