"""`GET /api/report`: what `vqmon report --html` writes, for the page's range and filters."""

import threading
from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, Depends, Response
from fastapi.responses import HTMLResponse

from vqmon.settings import Settings
from vqmon_dashboards.page.asking import Scope, read_scope
from vqmon_engine.ingest.privacy import as_stored
from vqmon_engine.store import Store

# Always a download: the report holds scripts, which must not run with the page's login.
_HEADERS = {"Content-Disposition": 'attachment; filename="vqmon-report.html"'}


def router(store: Store, latest: Callable[[], Settings]) -> APIRouter:
    routes = APIRouter()
    one_at_a_time = threading.Lock()  # a report reads far more than a panel

    @routes.get("/api/report")
    def report(scope: Annotated[Scope, Depends(read_scope)]) -> Response:
        from vqmon_engine.report.build import build_report  # slow to import
        from vqmon_engine.report.page import render

        settings = latest()
        where = as_stored(scope.where, settings)
        with one_at_a_time:
            found = build_report(store, settings, scope.start, scope.end, where=where)
        return HTMLResponse(render(found), headers=_HEADERS)

    return routes
