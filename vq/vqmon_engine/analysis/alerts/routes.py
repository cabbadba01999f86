"""Silencing and accepting an alert over HTTP.

    POST /api/alerts/{id}/silence     {"for": "2h", "reason": "...", "whole_rule": false}
    POST /api/alerts/{id}/unsilence   lifts the longest silence that covers it
    POST /api/alerts/{id}/accept      {"reason": "..."}

Each returns the alert as the view `alerts` has it. `whole_rule` silences the alert's rule in its
app. An unknown id gets 404, a resolved alert 409, and a bad body 400 or 422.
"""

from typing import Annotated

from fastapi import APIRouter, HTTPException
from pydantic import BaseModel, ConfigDict, Field

from vqmon_engine.analysis.alerts import decisions, lifecycle
from vqmon_engine.store import Row, Store


class _Decision(BaseModel):
    model_config = ConfigDict(extra="forbid")

    reason: str = Field(default="", max_length=500)


class _Silence(_Decision):
    length: Annotated[str, Field(alias="for", max_length=20)] = "1d"
    whole_rule: bool = False


def router(store: Store) -> APIRouter:
    routes = APIRouter(prefix="/api/alerts/{alert_id}")

    def stored(alert_id: str) -> Row:
        if found := store.rows("SELECT * FROM alerts WHERE id = {id:String}", id=alert_id):
            return found[0]
        raise HTTPException(404, f"No alert has the id {alert_id[:40]!r}.")

    def still_open(alert_id: str) -> Row:
        if (alert := stored(alert_id))["state"] == "resolved":
            raise HTTPException(409, "This alert is resolved already.")
        return alert

    @routes.post("/silence")
    def silence(alert_id: str, body: _Silence) -> Row:
        alert = still_open(alert_id)
        target, app = (alert["rule"], alert["app"]) if body.whole_rule else (alert_id, "")
        until = decisions.end_of_silence(body.length)
        lifecycle.save_silence(store, target, app, until, body.reason)
        return stored(alert_id)

    @routes.post("/unsilence")
    def unsilence(alert_id: str) -> Row:
        if (alert := still_open(alert_id))["silenced"]:
            lifecycle.save_silence(store, alert["silence_target"], alert["silence_app"], 0, "")
        return stored(alert_id)

    @routes.post("/accept")
    def accept(alert_id: str, body: _Decision) -> Row:
        alert = still_open(alert_id)
        decisions.accept(store, alert_id, body.reason)
        # One that was only pending is gone.
        return stored(alert_id) if alert["fired_at"] else alert | {"state": "resolved"}

    return routes
