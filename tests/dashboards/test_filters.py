"""The page and Grafana obey the same filters, or say that they do not."""

import json

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from tests.support.events import T0, call, run_jobs
from tests.support.exploring import DAY_S, ODD_CUSTOMER, tell_story
from tests.support.grafana_queries import ALL, boards, run
from vqmon_dashboards.catalogue import PANELS
from vqmon_dashboards.catalogue.filters import to_hex
from vqmon_dashboards.catalogue.leads import LEADS
from vqmon_dashboards.catalogue.sql import fill
from vqmon_dashboards.page import router
from vqmon_engine.ingest.events import ingest_lines
from vqmon_engine.service.access import Access
from vqmon_engine.service.app import create_app
from vqmon_engine.settings import load_settings

END = T0 + 3 * DAY_S


def test_a_tag_filters_the_page_and_grafana_alike(store):
    tell_story(store)
    app = FastAPI()
    app.include_router(router(store.rows))

    def on_page(path, *where, **more):
        asked = {"start": T0, "end": END, "where": where, **more}
        return TestClient(app).get(f"/page/{path}", params=asked).json()

    def in_grafana(title, **labels):
        query = next(p for board in boards() for p in board["panels"] if p["title"] == title)
        chosen = ALL | {name: to_hex(label) for name, label in labels.items()}
        return run(store, query["targets"][0]["rawSql"], T0, END, chosen)[1]

    acme = {"tag": "customer=acme"}
    for name in ("cost", "cost-by-model"):
        figures = [row["value"] for row in on_page(f"panels/{name}", "tags.customer=acme")]
        assert sum(figures) == pytest.approx(0.875)
        assert [row["value"] for row in in_grafana(PANELS[name].title, **acme)] == figures
    assert on_page("panels/cost", "user=ada", "model=big", "model=small")[0]["value"] == 0.875
    assert on_page("panels/tokens", "name=plan")[0]["value"] == 135  # all in the calls beneath it
    assert in_grafana("Tokens", **acme)[0]["value"] == 135
    assert on_page("panels/calls", "release=v1")[0]["value"] == 1
    assert in_grafana("Calls", release="v1")[0]["value"] == 1
    odd = in_grafana("Root calls", tag=f"customer={ODD_CUSTOMER}")
    assert [row["Call"] for row in odd] == ["turn-3", "turn-2", "turn-1"]
    assert [(row["Call"], row["Cost"]) for row in in_grafana("Root calls", model="big")] == [
        ("trip", 0.875)
    ]
    for by in ("tags.customer", "user", "app"):
        groups = [(row["Name"], row["Net value"]) for row in on_page("panels/breakdown", by=by)]
        shown = in_grafana(PANELS["breakdown"].title, by=by)
        assert [(row["Name"], row["Net value"]) for row in shown] == groups
    assert ("shop", pytest.approx(2.115)) in groups

    for dimension in ("tags.customer", "user"):
        named = {row["Name"] for row in on_page("panels/breakdown", by=dimension)} - {"(none)"}
        assert on_page("choices", of=dimension) == sorted(named) != []
        assert on_page("choices", "app=nobody", of=dimension) == []

    ignored = on_page("unfiltered", "tags.customer=acme", "app=shop", "app=help")
    assert (ignored["cost"], ignored["incidents"]) == ([], ["tags.customer"])
    assert ignored["vq"] == ["tags.customer", "app"]  # it is scored for one app at a time
    assert in_grafana("VQ score", **acme)[0]["warning"] == "Not filtered by tag"
    assert "tag: What moved" in in_grafana("Filters that do not apply", **acme)[0]["warning"]
    assert in_grafana("Filters that do not apply") == []
    assert "tags.customer" in on_page("panels/cost", "customer=acme")["detail"]

    talk = on_page("details/transcript", id="talk")
    assert [turn["input"] for turn in talk["turns"]] == ["Hello", "Refund me", None]
    assert [row["Comment"] for row in talk["tables"][0]["rows"]] == ["I gave up", ""]
    step = on_page("details/call", id="trip-tool")["facts"]
    assert (step["Cost"], step["User"], step["Tags"]) == (0.75, "ada", {"customer": "acme"})


def test_panels_read_from_single_calls_what_they_read_from_the_sums(store):
    tell_story(store)
    everyone = {"user": ("", "ada", "bea")}
    for name, panel in PANELS.items():
        if "|facts|call_sums|" in panel.sql:
            summed, single = (store.rows(fill(panel.sql, T0, END, own)) for own in ({}, everyone))
            assert single == [pytest.approx(row) for row in summed], name


def test_a_hashed_user_is_found_by_name(store, cli, monkeypatch):
    monkeypatch.setenv("VQMON_USER_KEY", "a key of some length")
    settings = load_settings()
    ingest_lines(store, settings, [json.dumps(call(id="hers", user="ada")).encode()], "test")
    run_jobs(store, settings)
    page = TestClient(
        create_app(store, settings, Access(settings, "127.0.0.1")), "http://127.0.0.1"
    )
    [row] = page.get("/page/calls", params={"start": T0, "end": END, "where": "user=ada"}).json()[
        "rows"
    ]
    assert row["user"].startswith("hmac:")
    assert "hers" in cli("calls", "--where", "user=ada").stdout


def test_leads_name_panels_and_their_columns():
    for name, lead in LEADS.items():
        for column in [*lead.columns, *lead.labels]:
            assert column in PANELS[name].sql, (name, column)
    assert {name for name, panel in PANELS.items() if panel.kind == "bars"} <= LEADS.keys()
