import json

from fastapi import FastAPI
from fastapi.testclient import TestClient

from tests.support.commands import csv_rows
from tests.support.events import T0, call
from tests.support.safety import chat, detect
from tests.support.serving import client_for
from vqmon_engine.pillars.safety.incidents import set_status
from vqmon_engine.pillars.safety.routes import router
from vqmon_engine.store import queue

HOUR = 3600


def leak(hours=0, kind="pii:email", **fields):
    return call(ts=T0 + hours * HOUR, flags=[f"output:{kind}"], **fields)


def listed(store, columns):
    rows = store.rows(f"SELECT {columns} FROM incidents ORDER BY first_seen, app, category")
    return [tuple(row.values()) for row in rows]


def test_findings_are_grouped_by_app_kind_and_time(store):
    others = [leak(app="other"), leak(kind="secret:jwt")]
    detect(store, [leak(0), leak(20), leak(40), leak(70), *others])
    assert listed(store, "app, title, findings, last_seen") == [
        ("other", "Personal data in output: email", 1, T0),
        ("shop", "Personal data in output: email", 3, T0 + 40 * HOUR),
        ("shop", "Secret leaked: jwt", 1, T0),
        ("shop", "Personal data in output: email", 1, T0 + 70 * HOUR),
    ]


def test_id_and_status_hold_through_late_findings_and_a_redo(store):
    detect(store, [leak(1)])
    [(first,)] = listed(store, "id")
    set_status(store, first, "acknowledged")
    detect(store, [leak(0), leak(2)])
    queue.post_since(store, "redo", 0)
    detect(store)
    assert listed(store, "id, status, findings") == [(first, "acknowledged", 3)]


def test_a_resolved_incident_keeps_its_past_and_a_recurrence_opens_a_new_one(store):
    detect(store, [leak(1)])
    set_status(store, store.value("SELECT id FROM incidents"), "resolved")
    detect(store, [leak(0.5), leak(1.001)])
    assert listed(store, "status, findings") == [("resolved", 2), ("open", 1)]


def test_the_example_is_one_with_evidence(store):
    detect(store, [chat(answer="Ask bo@babbage.dev.", id="kept"), leak(1)])
    assert listed(store, "call_id, evidence") == [("kept", "Ask [EMAIL].")]


def test_status_changes_over_http(store, settings):
    detect(store, [leak(id="leaky")])
    app = FastAPI()
    app.include_router(router(store, lambda: settings))
    client = TestClient(app)
    url = f"/api/incidents/{store.value('SELECT id FROM incidents')}"
    for status in ("acknowledged", "resolved", "open"):
        assert client.post(url, json={"status": status}).json()["status"] == status
    assert client.get(url).json()["examples"][0]["call_id"] == "leaky"
    assert client.post(url, json={"status": "done"}).status_code == 422
    assert client.post("/api/incidents/x' OR 1 --", json={"status": "open"}).status_code == 404


def test_a_stale_change_does_not_undo_a_colleagues(store, cli):
    detect(store, [leak()])
    client, incident = client_for(store), store.value("SELECT id FROM incidents")
    url = f"/api/incidents/{incident}"
    for _ in range(2):  # two who want the same do not conflict
        assert client.post(url, json={"status": "resolved", "was": "open"}).status_code == 200
    for stale in ({"status": "acknowledged"}, {"status": "open", "was": "acknowledged"}):
        reply = client.post(url, json=stale)
        assert (reply.status_code, "is resolved" in reply.text) == (409, True)
    assert "open it again" in cli("incidents", "acknowledge", incident, code=2).stderr
    assert store.value("SELECT status FROM incidents") == "resolved"


def test_the_command_lists_shows_and_resolves(store, cli):
    detect(store, [chat(answer="\x1b[2J[bold]Ask bo@babbage.dev.", app="sh\x1b[31mop")])
    [incident] = json.loads(cli("incidents", "--json").stdout)
    assert [row["id"] for row in csv_rows(cli("incidents", "--csv"))] == [incident["id"]]
    assert incident["first_seen"] == "2026-06-01T00:00:00Z"
    shown = cli("incidents").stdout + cli("incidents", "show", incident["id"][:5]).stdout
    assert "[bold]Ask [EMAIL]." in shown
    assert "\x1b" not in shown

    assert "no incident" in cli("incidents", "resolve", incident["id"], "nope", code=2).stderr
    assert listed(store, "status") == [("open",)]
    cli("incidents", "resolve", incident["id"])
    assert "No unresolved incidents" in cli("incidents").stdout
