"""Rollouts over HTTP.

`GET /v1/rollouts` gives apps the shares. `POST /api/rollouts/stop` takes `{"experiment": NAME}`
and perhaps a `reason`, and returns the decision in force. An unknown experiment gets 404.
"""

import time
from typing import Any

from fastapi import APIRouter, HTTPException, Response
from msgspec.structs import asdict
from pydantic import BaseModel, ConfigDict, Field

from vqmon import shares
from vqmon.events import MAX_LABEL_CHARS
from vqmon.settings import Settings
from vqmon_engine.analysis.rollouts import log, publishing
from vqmon_engine.store import Store


class _Stop(BaseModel):
    model_config = ConfigDict(extra="forbid")

    experiment: str = Field(max_length=MAX_LABEL_CHARS)
    reason: str = "Stopped with the button."


def router(store: Store, settings: Settings) -> APIRouter:
    routes = APIRouter()

    @routes.get(shares.ROUTE)
    def published() -> Response:
        body = shares.encode(publishing.published(store, settings))
        return Response(body, 200, {"Cache-Control": "no-store"}, "application/json")

    @routes.post("/api/rollouts/stop")
    def stop(body: _Stop) -> dict[str, Any]:
        try:
            last = log.find(store, body.experiment)
        except log.UnknownRolloutError as error:
            raise HTTPException(404, str(error)) from None
        # The page has one token for everybody, and so knows no names.
        deciding = log.Log(store, settings, time.time(), "the page")
        return asdict(deciding.take_back(last, "stopped", body.reason))

    return routes
