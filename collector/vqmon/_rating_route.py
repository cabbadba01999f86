"""The route on which the middleware takes ratings from the browser.

The app's CORS middleware may be wrapped by ours, and then never sees this route. So we send the app
a preflight request and copy its CORS headers into our answer. A browser sends a beacon with no
preflight, so we check those headers ourselves before accepting one.
"""

import contextlib
import io
import json
import re
from collections.abc import Iterable, MutableMapping
from http import HTTPStatus
from typing import Any

from vqmon._calls.feedback import feedback
from vqmon._rating_body import CALL_ID_HEADER as CALL_ID_HEADER
from vqmon._rating_body import JSON, MEDIA_TYPES, read_rating

_Headers = list[tuple[str, str]]
_Answer = tuple[HTTPStatus, _Headers, bytes]

# Fixed, as the latest feedback of a name wins: a browser that chose the name could overwrite a
# value that the app reported.
_FEEDBACK_NAME = "browser"
_MAX_BODY_BYTES = 65_536  # all that a browser lets a beacon carry
_ALLOW = ("Allow", "POST, OPTIONS")
_PREFLIGHT = {"access-control-request-method": "POST"}


async def answer_asgi(app: Any, scope: MutableMapping[str, Any], receive: Any, send: Any) -> None:
    body, has_more = b"", scope["method"] == "POST"
    while has_more and len(body) <= _MAX_BODY_BYTES:
        message = await receive()
        if message["type"] != "http.request":
            return
        body, has_more = body + message.get("body", b""), message.get("more_body", False)
    asked = dict(_decoded(scope["headers"]))
    cors = await _ask_asgi(app, scope, asked) if _is_cross_origin(asked) else (0, [])
    status, headers, answer = _answer(scope["method"], asked, body, *cors)
    await send(
        {"type": "http.response.start", "status": status.value, "headers": _encoded(headers)}
    )
    await send({"type": "http.response.body", "body": answer})


def answer_wsgi(app: Any, environ: dict[str, Any], start_response: Any) -> list[bytes]:
    length = environ.get("CONTENT_LENGTH") or ""
    size = _MAX_BODY_BYTES + 1 if environ.get("wsgi.input_terminated") else 0
    if re.fullmatch(r"[0-9]{1,18}", length):
        size = min(int(length), _MAX_BODY_BYTES + 1)
    body = environ["wsgi.input"].read(size)
    asked = {n: environ.get(_variable(n), "") for n in ("origin", "sec-fetch-site", "host")}
    asked["content-type"] = environ.get("CONTENT_TYPE", "")
    cors = _ask_wsgi(app, environ) if _is_cross_origin(asked) else (0, [])
    status, headers, answer = _answer(environ["REQUEST_METHOD"], asked, body, *cors)
    start_response(f"{status.value} {status.phrase}", headers)
    return [answer]


def _is_cross_origin(headers: dict[str, str]) -> bool:
    return bool(headers.get("origin")) and headers.get("sec-fetch-site") != "same-origin"


async def _ask_asgi(
    app: Any, scope: MutableMapping[str, Any], asked: dict[str, str]
) -> tuple[int, _Headers]:
    start: dict[str, Any] = {}
    messages = [{"type": "http.request"}]

    async def receive() -> dict[str, str]:
        return messages.pop() if messages else {"type": "http.disconnect"}

    async def send(message: dict[str, Any]) -> None:
        if message["type"] == "http.response.start":
            start.update(message)

    headers = _encoded((_PREFLIGHT | asked | {"content-length": "0"}).items())
    with contextlib.suppress(Exception):  # the app has no such route, and may say so by raising
        await app({**scope, "method": "OPTIONS", "headers": headers}, receive, send)
    return start.get("status", 0), _decoded(start.get("headers", ()))


def _ask_wsgi(app: Any, environ: dict[str, Any]) -> tuple[int, _Headers]:
    starts: list[tuple[int, _Headers]] = [(0, [])]

    def start_response(status: str, headers: _Headers, *error: Any) -> Any:
        starts.append((int(status[:3]), headers))
        return len

    request = {"HTTP_ACCESS_CONTROL_REQUEST_METHOD": "POST", **environ, "CONTENT_LENGTH": "0"}
    request |= {"REQUEST_METHOD": "OPTIONS", "wsgi.input": io.BytesIO()}
    with contextlib.suppress(Exception):
        body = app(request, start_response)
        try:
            next(iter(body), None)  # a generator names its headers only now
        finally:
            if hasattr(body, "close"):
                body.close()
    return starts[-1]


def _variable(header: str) -> str:
    return "HTTP_" + header.upper().replace("-", "_")


def _decoded(headers: Iterable[tuple[bytes, bytes]]) -> _Headers:
    return [(name.decode("latin-1").lower(), value.decode("latin-1")) for name, value in headers]


def _encoded(headers: Iterable[tuple[str, str]]) -> list[tuple[bytes, bytes]]:
    return [(name.lower().encode("latin-1"), value.encode("latin-1")) for name, value in headers]


def _answer(
    method: str, asked: dict[str, str], body: bytes, app_status: int, app_headers: _Headers
) -> _Answer:
    cors = [pair for pair in app_headers if pair[0].lower().startswith(("access-control-", "vary"))]
    if method != "OPTIONS":
        status, headers, answer = _take_feedback(method, asked, body, _is_welcome(asked, cors))
        return status, headers + cors, answer
    if app_status in (HTTPStatus.BAD_REQUEST, HTTPStatus.FORBIDDEN):
        return _refusal(HTTPStatus(app_status), "the app's CORS settings refuse this request")
    return HTTPStatus.NO_CONTENT, [_ALLOW, *cors], b""  # also where the app said 404


def _is_welcome(asked: dict[str, str], cors: _Headers) -> bool:
    """Over plain HTTP a browser does not say which site asks, so the hosts are compared."""
    origin = asked.get("origin", "")
    if not _is_cross_origin(asked) or origin.partition("://")[2] == asked.get("host", "-"):
        return True
    allowed = {value for name, value in cors if name.lower() == "access-control-allow-origin"}
    return bool(allowed & {origin, "*"})


def _take_feedback(method: str, asked: dict[str, str], body: bytes, is_welcome: bool) -> _Answer:
    content_type = asked.get("content-type", "")
    media_type = content_type.partition(";")[0].strip().lower()
    if method != "POST":
        status, problem = HTTPStatus.METHOD_NOT_ALLOWED, "use POST"
    elif media_type not in MEDIA_TYPES:
        status, problem = HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "send JSON or a form"
    elif media_type != JSON and not is_welcome:
        status, problem = HTTPStatus.FORBIDDEN, "the app's CORS settings do not allow this origin"
    elif len(body) > _MAX_BODY_BYTES:
        status, problem = (
            HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
            f"send at most {_MAX_BODY_BYTES} bytes",
        )
    else:
        try:
            rating = read_rating(media_type, content_type, body)
        except ValueError as error:
            status, problem = HTTPStatus.BAD_REQUEST, str(error)
        else:
            feedback(**rating, name=_FEEDBACK_NAME)
            return HTTPStatus.NO_CONTENT, [], b""
    return _refusal(status, problem)


def _refusal(status: HTTPStatus, problem: str) -> _Answer:
    answer = json.dumps({"error": problem}).encode()
    headers = [("Content-Type", "application/json"), ("Content-Length", str(len(answer)))]
    return status, [*headers, _ALLOW], answer
