"""Turns away, before any route runs, requests that are not allowed or too large."""

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from vqmon_engine.service.access import INGEST_PATHS, Access
from vqmon_engine.service.ended_logins import EndedLogins
from vqmon_engine.store import StoreError

MAX_BODY_BYTES = 8 << 20
_MAX_OTHER_BODY_BYTES = 1 << 20


class Gate:
    def __init__(self, app: ASGIApp, access: Access, ended: EndedLogins) -> None:
        self._app = app
        self._access = access
        self._ended = ended

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request = Request(scope)
        limit = MAX_BODY_BYTES if scope["path"] in INGEST_PATHS else _MAX_OTHER_BODY_BYTES
        too_large = HTTPException(413, f"The body is larger than {limit >> 20} MiB.")
        try:
            request.state.is_logged_in = await self._is_logged_in(request)
            self._access.check(request, request.state.is_logged_in)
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

    async def _is_logged_in(self, request: Request) -> bool:
        if not (session := self._access.session_of(request)):
            return False
        try:
            return await run_in_threadpool(lambda: session not in self._ended)
        except StoreError:
            raise HTTPException(503, "The store is not available.") from None


def _answer(request: Request, refusal: HTTPException) -> Response:
    is_visit = request.scope["path"] == "/" and "text/html" in request.headers.get("accept", "")
    if refusal.status_code == 401 and is_visit:
        query = request.scope["query_string"].decode("latin-1")
        return RedirectResponse(f"login?{query}".rstrip("?"), 303)
    return JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)
