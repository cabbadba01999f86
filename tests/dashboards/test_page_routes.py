from importlib import resources

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from tests.support.showcase import ODD_MODEL
from vqmon.errors import VqmonError
from vqmon_dashboards.page import router
from vqmon_engine.analysis.alerts.evaluation import evaluate
from vqmon_engine.demo.story import DEMO_SETTINGS
from vqmon_engine.jobs import Context
from vqmon_engine.settings import load_settings

RANGE = {"start": 0, "end": 3600}


def client_of(query):
    app = FastAPI()
    app.include_router(router(query))
    return TestClient(app)


@pytest.fixture
def client(demo):
    return client_of(demo.store.rows)


def test_plotly_comes_from_the_installed_package_and_is_cached(client):
    reply = client.get("/page/static/plotly.min.js")
    assert reply.content == (resources.files("plotly") / "package_data/plotly.min.js").read_bytes()
    again = client.get(
        "/page/static/plotly.min.js", headers={"If-None-Match": reply.headers["ETag"]}
    )
    assert again.status_code == 304
    assert "default-src 'self'" in client.get("/").headers["Content-Security-Policy"]


@pytest.mark.parametrize(
    ("path", "query", "status"),
    [
        ("/page/static/routes.py", {}, 404),
        ("/page/panels/nothing", RANGE, 404),
        ("/page/panels/calls", {}, 422),
        ("/page/panels/calls", {"start": "today", "end": 5}, 422),
        ("/page/panels/calls", {"start": 5, "end": 5}, 422),
        ("/page/panels/calls", {"start": -1, "end": 5}, 422),
        ("/page/panels/calls", {"start": 0, "end": 2**32}, 422),
        ("/page/panels/calls", {**RANGE, "model": "m" * 1000}, 422),
        ("/page/panels/calls", {**RANGE, "model": "'\\\0"}, 200),
        ("/page/frame", {"start": 0, "end": 4_100_000_000}, 200),
        ("/page/panels/breakdown", {**RANGE, "by": "colour"}, 422),
        ("/page/choices", {**RANGE, "of": "tags.'\\"}, 200),
        ("/page/calls", {**RANGE, "min_cost": "much"}, 422),
        ("/page/calls", {**RANGE, "limit": 10**6}, 422),
        ("/page/details/nothing", {"id": "x"}, 404),
        *[
            (f"/page/details/{kind}", {"id": "'\\"}, 404)
            for kind in ("call", "transcript", "incident", "alert", "drift")
        ],
    ],
)
def test_odd_requests(client, path, query, status):
    assert client.get(path, params=query).status_code == status


def test_a_store_that_fails_gives_its_reason():
    def fail(sql):
        raise VqmonError("the disk is full")

    reply = client_of(fail).get("/page/panels/calls", params=RANGE)
    assert reply.status_code == 503
    assert "the disk is full" in reply.json()["detail"]


def test_any_call_of_a_tree_gives_the_whole_tree(client):
    for name in ("trip", "trip/ask?'"):
        found = client.get("/page/details/call", params={"id": name}).json()
        assert [one["name"] for one in found["tree"]] == ["plan", "search", "ask"]
    facts = found["facts"]
    assert (facts["Model"], facts["Cost"], facts["Energy"]) == (ODD_MODEL, 0.25, 1500)
    assert "No text is kept" in found["notes"][0]
    assert "keep_text.hold_hours" in found["notes"][0]


@pytest.mark.parametrize(
    ("kind", "view"), [("alert", "alerts"), ("incident", "incidents"), ("drift", "drift_findings")]
)
def test_each_alert_incident_and_drift_finding_leads_to_a_call(client, demo, kind, view):
    ids = demo.store.column(f"SELECT id FROM {view} WHERE app != '' LIMIT 4")
    assert ids
    for name in ids:
        found = client.get(f"/page/details/{kind}", params={"id": name}).json()
        call_id = found.get("example") or found["tables"][0]["rows"][0]["id"]
        call = client.get("/page/details/call", params={"id": call_id}).json()
        assert call["facts"]["App"] == found["facts"]["App"]


def test_an_incident_rate_alert_leads_to_its_incident_and_that_to_all_its_calls(client, demo):
    # On so little traffic, the default rule finds the leak only at some hours of the day.
    rule = {"type": "threshold", "metric": "incident_rate", "above": 0, "window": "2d", "for": 0}
    rules = {"leaks": rule | {"app": "sales-assistant"}}
    given = {**DEMO_SETTINGS, "home": demo.settings.home, "alerts": {"rules": rules}}
    evaluate(Context(demo.store, load_settings(given), demo.now, lambda *_: True))
    alert = demo.store.value("SELECT id FROM alerts WHERE rule = 'leaks'")
    incidents, calls = client.get("/page/details/alert", params={"id": alert}).json()["tables"]
    assert all("pii" in row["Findings"] for row in calls["rows"])
    incident = incidents["rows"][0]
    asked = client.get("/page/details/incident", params={"id": incident["id"]}).json()["calls"]
    asked |= {"start": asked["from"], "end": asked["to"], "limit": 1000}
    assert len(client.get("/page/calls", params=asked).json()["rows"]) == incident["Calls"] > 1
