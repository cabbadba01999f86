"""Turns away, before any route runs, requests that are not allowed or too large."""

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from vqmon_engine.service.access import INGEST_PATHS, Access

MAX_BODY_BYTES = 8 << 20
_MAX_OTHER_BODY_BYTES = 1 << 20


class Gate:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        self._access = access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request = Request(scope)
        limit = MAX_BODY_BYTES if scope["path"] in INGEST_PATHS else _MAX_OTHER_BODY_BYTES
        too_large = HTTPException(413, f"The body is larger than {limit >> 20} MiB.")
        try:
            self._access.check(request)
            declared = request.headers.get("content-length", "")
            if declared.isdecimal() and int(declared) > limit:
                raise too_large
        except HTTPException as refusal:
            return await _answer(request, refusal)(scope, receive, send)
        received = 0

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > limit:
                raise too_large
            return message

        await self._app(scope, counted, send)


def _answer(request: Request, refusal: HTTPException) -> Response:
    is_visit = request.scope["path"] == "/" and "text/html" in request.headers.get("accept", "")
    if refusal.status_code == 401 and is_visit:
        query = request.scope["query_string"].decode("latin-1")
        return RedirectResponse(f"login?{query}".rstrip("?"), 303)
    return JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)
