"""The page's files and data. The browser names a panel and filters, and never sends SQL."""

import dataclasses
import functools
import gzip
import hashlib
from collections.abc import Callable
from importlib import resources
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Request, Response

from vqmon.errors import VqmonError
from vqmon_dashboards.catalogue import PANELS, VIEWS, filters, framing, gaps
from vqmon_dashboards.catalogue.leads import LEADS
from vqmon_dashboards.catalogue.model import TONES, Panel
from vqmon_dashboards.catalogue.sql import finish
from vqmon_dashboards.page import asking
from vqmon_dashboards.page.asking import Label, Scope
from vqmon_dashboards.page.details import DETAILS
from vqmon_model.damage import NOTICE
from vqmon_model.exploring.finding import find
from vqmon_model.stale_settings import NOTICES
from vqmon_model.where import Where, quoted

Rows = list[dict[str, Any]]

_MEDIA_TYPES = {
    "html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml",
}  # fmt: skip
_HEADERS = {
    # Plotly writes styles into the page.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
    "Vary": "Accept-Encoding",
}
# The fold writes its cursor with the sums. Watching earlier steps would reload too soon.
_PULSE = f"""
    SELECT toUnixTimestamp(now()) AS now,
        toString((
            (SELECT max(version) FROM sums WHERE kind = 'cursor'),
            (SELECT max(version) FROM day_rates),
            (SELECT count() FROM rollout_log), (SELECT max(version) FROM rollout_checks),
            (SELECT max(version) FROM scores WHERE bucket > now() - 7200),
            (SELECT max(version) FROM incident_statuses),
            (SELECT max(version) FROM alert_episodes),
            (SELECT max(version) FROM alert_silences)
        )) AS changed,
        (SELECT count() > 0 FROM raw_calls) AS has_calls,
        (
            SELECT groupArray(notice) FROM ({NOTICE} UNION ALL SELECT notice FROM ({NOTICES}))
        ) AS notices"""
_AXIS = finish(
    f"SELECT t_step AS step, t_from AS start, t_to AS end, {gaps.FOLD_IS_BEHIND} AS is_behind"
)
_SELECTS = {name: framing.choices(name) for name in ("app", "model", "variant")}


def router(
    query: Callable[[str], Rows],
    banner: str | None = None,
    as_stored: Callable[[Where], Where] = lambda where: where,
) -> APIRouter:
    """`query` runs one SELECT. `banner` stands above every view.

    `as_stored` gives a filter with its users as the store names them.
    """
    routes = APIRouter(include_in_schema=False)

    def read_scope(asked: Annotated[Scope, Depends(asking.read_scope)]) -> Scope:
        return dataclasses.replace(asked, where=as_stored(asked.where))

    scoped = Depends(read_scope)

    def run(sql: str) -> Rows:
        try:
            return query(sql)
        except VqmonError as error:
            raise HTTPException(503, f"The store could not answer: {error}") from None

    def labels(scope: Scope, sql: str) -> list[str]:
        return [row["label"] for row in run(scope.fill(sql))]

    @routes.get("/")
    def index(request: Request) -> Response:
        return _send(request, "index.html")

    @routes.get("/page/static/{name}")
    def static(request: Request, name: str) -> Response:
        return _send(request, name)

    @routes.get("/page/catalogue")
    def catalogue() -> dict[str, Any]:
        views = [{**vars(view), "panels": list(map(_describe, view.panels))} for view in VIEWS]
        return {"banner": banner, "views": views, "tones": TONES}

    @routes.get("/page/pulse")
    def pulse() -> dict[str, Any]:
        return run(_PULSE)[0]

    @routes.get("/page/panels/{name}")
    def panel(name: str, scope: Annotated[Scope, scoped]) -> Rows:
        if name not in PANELS:
            raise HTTPException(404, "There is no such panel.")
        return run(scope.fill(PANELS[name].sql))

    @routes.get("/page/frame")
    def frame(scope: Annotated[Scope, scoped]) -> dict[str, Any]:
        return {
            **run(scope.fill(_AXIS))[0],
            "choices": {name: labels(scope, sql) for name, sql in _SELECTS.items()},
            "marks": [row for sql in framing.MARKS.values() for row in run(scope.fill(sql))],
        }

    @routes.get("/page/unfiltered")
    def unfiltered(scope: Annotated[Scope, scoped]) -> dict[str, list[str]]:
        """For each panel, the chosen dimensions that it cannot obey."""
        obeyed = {name: filters.obeyed(one.sql, scope.where) for name, one in PANELS.items()}
        return {
            name: [dimension for dimension in scope.where.values if dimension not in own.values]
            for name, own in obeyed.items()
        }

    @routes.get("/page/gaps")
    def why_empty(scope: Annotated[Scope, scoped]) -> dict[str, str]:
        return gaps.explain(PANELS.values(), lambda sql: run(scope.fill(sql)))

    @routes.get("/page/dimensions")
    def dimensions(scope: Annotated[Scope, scoped]) -> list[str]:
        return labels(scope, framing.DIMENSIONS_IN_USE)

    @routes.get("/page/choices")
    def choices(of: Label, scope: Annotated[Scope, scoped]) -> list[str]:
        return labels(scope, framing.choices(asking.dimension(of)))

    @routes.get("/page/calls")
    def calls(request: Request, scope: Annotated[Scope, scoped]) -> dict[str, Any]:
        search = scope.search(request.query_params)
        named = f"SELECT id FROM call_index WHERE id = {quoted(search.text)} LIMIT 1"
        return find(run, search)._asdict() | {
            "is_an_id": bool(search.text and run(named)),
            "findings": labels(scope, framing.FINDINGS),
        }

    @routes.get("/page/details/{kind}")
    def details(kind: str, id: Label) -> dict[str, Any]:
        if kind not in DETAILS:
            raise HTTPException(404, f"Details are of one of: {', '.join(DETAILS)}.")
        if found := DETAILS[kind](run, id):
            return found
        raise HTTPException(404, f"No {kind} with this id is stored. It may have expired.")

    return routes


def _describe(panel: Panel) -> dict[str, Any]:
    fields = {name: value for name, value in vars(panel).items() if name != "sql"}
    return {**fields, "leads": LEADS.get(panel.id), "has_gaps": gaps.may_explain(panel)}


def _send(request: Request, name: str) -> Response:
    plain, packed, tag = _read(name)
    headers = {**_HEADERS, "ETag": tag}
    if request.headers.get("If-None-Match") == tag:
        return Response(status_code=304, headers=headers)
    media_type = _MEDIA_TYPES[name.rpartition(".")[2]]
    if "gzip" in request.headers.get("Accept-Encoding", ""):
        return Response(packed, 200, {**headers, "Content-Encoding": "gzip"}, media_type)
    return Response(plain, 200, headers, media_type)


@functools.cache
def _read(name: str) -> tuple[bytes, bytes, str]:
    files = {file.name: file for file in (resources.files(__package__) / "static").iterdir()}
    files["plotly.min.js"] = resources.files("plotly") / "package_data" / "plotly.min.js"
    if name not in files:
        raise HTTPException(404, "There is no such file.")
    plain = files[name].read_bytes()
    return plain, gzip.compress(plain, 1), f'W/"{hashlib.sha256(plain).hexdigest()[:16]}"'
