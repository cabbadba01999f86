"""Incidents and false alarms over HTTP.

`POST /api/incidents/{id}` takes `{"status": "open" | "acknowledged" | "resolved" | "false_alarm"}`
and returns the incident as the view `incidents` has it, with its `prevention`. `GET` adds its
latest `examples`. `POST /api/false-alarms` marks one finding of a call, or restores it with `undo`.
A change may name the status that it starts from, as `was`. It gets 409 if that no longer holds, as
does acknowledging what is resolved. An unknown id gets 404, and a bad body 422.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException
from pydantic import BaseModel, ConfigDict, Field

from vqmon.settings import Settings
from vqmon_engine.pillars.safety import false_alarms, incidents
from vqmon_engine.pillars.safety.prevention import offers
from vqmon_engine.store import Store, StoreError


class _Change(BaseModel):
    model_config = ConfigDict(extra="forbid")

    status: incidents.Status
    was: incidents.Status | None = None


_Label = Annotated[str, Field(max_length=1024)]


class _FalseAlarm(BaseModel):
    model_config = ConfigDict(extra="forbid")

    call_id: _Label
    category: _Label | None = None
    subcategory: _Label | None = None
    side: _Label | None = None
    undo: bool = False


def router(store: Store, latest: Callable[[], Settings]) -> APIRouter:
    routes = APIRouter()
    one_at_a_time = threading.Lock()

    def with_prevention(incident: dict[str, Any]) -> dict[str, Any]:
        return incident | {"prevention": incidents.prevention(store, latest(), incident)}

    @routes.get("/api/incidents/{incident_id}")
    def show(incident_id: str) -> dict[str, Any]:
        with _as_http_errors():
            incident = incidents.get_incident(store, incident_id)
            return with_prevention(incident) | {"examples": incidents.examples(store, incident)}

    @routes.post("/api/incidents/{incident_id}")
    def change(incident_id: str, body: _Change) -> dict[str, Any]:
        with _as_http_errors(), one_at_a_time:
            return with_prevention(incidents.set_status(store, incident_id, body.status, body.was))

    @routes.post("/api/false-alarms")
    def false_alarm(body: _FalseAlarm) -> dict[str, Any]:
        with _as_http_errors():
            found = false_alarms.of_call(store, **body.model_dump(exclude={"undo"}))
            (false_alarms.restore if body.undo else false_alarms.mark)(store, found)
            return {"prevention": offers(false_alarms.kinds(store, found), latest())}

    return routes


@contextlib.contextmanager
def _as_http_errors() -> Iterator[None]:
    try:
        yield
    except (incidents.UnknownIncidentError, false_alarms.UnknownFindingError) as error:
        raise HTTPException(404, str(error)) from None
    except incidents.StatusConflictError as error:
        raise HTTPException(409, str(error)) from None
    except StoreError as error:
        raise HTTPException(503, str(error)) from None
