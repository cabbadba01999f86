"""httpx and httpx2, which carry most providers' clients and LiteLLM."""

from types import ModuleType
from typing import Any

from vqmon._calls.frames import Frame
from vqmon._calls.tree import Request
from vqmon._calls.watching import RequestWatch
from vqmon._clients.capture import Sent, wrap
from vqmon._clients.wire import exchanges, hooks
from vqmon._clients.wire.bodies import Body
from vqmon._clients.wire.framing import Lines, Whole
from vqmon._readers.reading import Reader

VERSIONS = {"httpx": ("0.28", "0.29"), "httpx2": ("2.7", "2.18")}

_HOOKS: dict[str, hooks.Hook] = {
    "iter_bytes": hooks.iterating_once,
    "iter_raw": hooks.iterating_once,
    "aiter_bytes": hooks.iterating_later,
    "aiter_raw": hooks.iterating_later,
    "close": hooks.closing,
    "aclose": hooks.closing,
}


def patch(module: ModuleType) -> None:
    wrap(module.Client, "send", _begin)
    wrap(module.AsyncClient, "send", _begin)


def read_raw(response: Any, request: Request, reader: Reader) -> None:
    """For a request that a provider's client has captured."""
    _listen(response, Body(RequestWatch(request, reader), Lines() if request.streamed else Whole()))


def _begin(frame: Frame, client: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Sent | None:
    request = args[0] if args else kwargs["request"]
    url = request.url._uri_reference  # its properties cost more than all the rest
    host = f"[{url.host}]" if ":" in url.host else url.host
    host = host if url.port is None else f"{host}:{url.port}"
    return exchanges.begin(frame, _LIBRARY, request, request.method, url.scheme, host, url.path)


def _address(request: Any) -> str:
    url = request.url._uri_reference
    return exchanges.address(url.scheme, url.host, url.port)


def _content(request: Any) -> Any:
    if (content := vars(request).get("_content")) is not None:
        return content
    form = getattr(request.stream, "fields", ())
    return {field.name: field.value for field in form if hasattr(field, "value")}


def _head(response: Any) -> tuple[int, Any]:
    return response.status_code, response.headers


def _listen(response: Any, body: Body) -> None:
    if (content := vars(response).get("_content")) is not None:
        body.take(content)
    else:
        hooks.follow(response, body, _HOOKS)


_LIBRARY = exchanges.Library(_address, _content, _head, _listen)
