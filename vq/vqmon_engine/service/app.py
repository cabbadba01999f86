"""Puts the routes together."""

import asyncio
import logging
from collections.abc import Callable

import msgspec
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse, PlainTextResponse

from vqmon.errors import VqmonError
from vqmon.settings import Settings
from vqmon_dashboards import page
from vqmon_engine.analysis.alerts import routes as alert_routes
from vqmon_engine.analysis.rollouts import routes as rollout_routes
from vqmon_engine.ingest.privacy import as_stored
from vqmon_engine.pillars.quality import routes as quality_routes
from vqmon_engine.pillars.safety import routes as safety_routes
from vqmon_engine.service import intake, login, metrics, reports
from vqmon_engine.service.access import QUERY_PATH, Access
from vqmon_engine.service.ended_logins import EndedLogins
from vqmon_engine.service.gate import Gate
from vqmon_engine.store import Store, StoreError
from vqmon_engine.store.guard import run_query

MAX_QUERY_ROWS = 100_000
_log = logging.getLogger("vqmon.service")


def create_app(
    store: Store,
    settings: Settings,
    access: Access,
    *,
    banner: str | None = None,
    is_alive: Callable[[], bool] = lambda: True,
    latest: Callable[[], Settings] | None = None,
) -> FastAPI:
    """`latest` gives the settings as they are now, if they can change."""
    latest = latest or (lambda: settings)
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    ended = EndedLogins(store)
    app.add_middleware(Gate, access=access, ended=ended)
    app.add_exception_handler(VqmonError, _explain)
    for routes in (
        _operations(store, settings, is_alive),
        intake.router(store, latest),
        login.router(access, ended),
        alert_routes.router(store),
        safety_routes.router(store, latest),
        quality_routes.router(store, latest),
        rollout_routes.router(store, settings),
        reports.router(store, latest),
        page.router(store.rows, banner, lambda where: as_stored(where, latest())),
    ):
        app.include_router(routes)
    return app


def _operations(store: Store, settings: Settings, is_alive: Callable[[], bool]) -> APIRouter:
    routes = APIRouter()

    @routes.api_route("/healthz", methods=["GET", "HEAD"])
    async def health() -> Response:
        return PlainTextResponse("ok") if is_alive() else PlainTextResponse("a thread died", 503)

    @routes.api_route("/readyz", methods=["GET", "HEAD"])
    def readiness() -> Response:
        store.value("SELECT count() FROM migrations")
        return PlainTextResponse("ok")

    @routes.get("/metrics")
    def scrape() -> Response:
        return Response(metrics.render(store, settings), media_type=metrics.MEDIA_TYPE)

    @routes.post(QUERY_PATH)
    async def query(request: Request) -> Response:
        sql = (await request.body()).decode(errors="replace")
        # With the body read, the only message left is that the client has gone.
        gone = asyncio.ensure_future(request.receive())
        try:
            names, rows = await run_in_threadpool(
                run_query, store, sql, MAX_QUERY_ROWS, lambda: not gone.done()
            )
        finally:
            gone.cancel()
        objects = (dict(zip(names, row, strict=True)) for row in rows)
        lines = msgspec.json.Encoder().encode_lines(objects)
        return Response(lines, media_type="application/jsonl")

    return routes


def _explain(request: Request, error: Exception) -> Response:
    if not isinstance(error, StoreError):
        return JSONResponse({"detail": str(error)}, 400)
    # ClickHouse's error may quote data, and the caller may only be allowed to write.
    _log.warning("The store could not answer %s: %s", request.scope["path"], error)
    return JSONResponse({"detail": "The store is not available."}, 503, {"Retry-After": "5"})
