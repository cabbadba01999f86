"""aiohttp, which also carries aioboto3."""

import io
from collections import deque
from types import ModuleType
from typing import Any

from vqmon._calls.frames import Frame
from vqmon._clients.capture import Sent, wrap
from vqmon._clients.wire import exchanges, hooks, sessions
from vqmon._clients.wire.bodies import Body

VERSIONS = {"aiohttp": ("3.12", "3.14")}


def patch(module: ModuleType) -> None:
    wrap(module.ClientSession, "_request", _begin)
    sockets = module.ClientWebSocketResponse
    sessions.listen(sockets, "receive", _socket_url, lambda message: message.data)
    sessions.overhear(sockets, "send_str", _socket_url)


def _socket_url(socket: Any) -> str:
    return str(socket._response.url)


def _begin(frame: Frame, owner: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Sent | None:
    method = args[0] if args else kwargs["method"]
    url = str(args[1] if len(args) > 1 else kwargs["str_or_url"])
    if "://" not in url and owner._base_url is not None:
        url = str(owner._build_url(url))
    return exchanges.begin_at(frame, _LIBRARY, (url, kwargs), method.upper(), url)


def _content(request: tuple[str, dict[str, Any]]) -> Any:
    options = request[1]
    data = options.get("data")
    if data is None:
        return options.get("json")
    if type(form := getattr(data, "_fields", None)) is list:
        return {head["name"]: value for head, _, value in form if type(value) is str}
    return data.getvalue() if isinstance(data, io.BytesIO) else data


class _Buffer(deque[bytes]):
    """Replaces the buffer of a response's reader, to see each piece that is appended."""

    body: Body

    def append(self, piece: bytes) -> None:
        super().append(piece)
        self.body.add(piece)


def _listen(response: Any, body: Body) -> None:
    reader = response.content
    if response._body is not None or not hasattr(reader, "_buffer"):  # read already, or empty
        body.take(response._body or b"")
        return
    for piece in reader._buffer:
        body.add(piece)
    if reader.is_eof():
        body.end()
        return
    reader._buffer = buffer = _Buffer(reader._buffer)
    buffer.body = body
    reader.on_eof(body.end)
    hooks.follow(response, body, {"close": _letting_go, "release": _letting_go})


def _letting_go(body: Body, method: hooks.Method, args: Any, kwargs: Any) -> Any:
    if (error := args[0].content.exception()) is not None:
        body.end(error)
    return hooks.closing(body, method, args, kwargs)


_LIBRARY = exchanges.Library(
    lambda request: exchanges.origin(request[0]),
    _content,
    lambda response: (response.status, response.headers),
    _listen,
)
