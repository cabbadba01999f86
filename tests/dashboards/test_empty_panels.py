"""An empty panel names the real cause."""

import functools

import pytest

from tests.support.events import GPT4O, T0, call, feedback, run_jobs, write
from tests.support.serving import client_for
from vqmon_dashboards.catalogue import PANELS, gaps

DAY_S = 86_400
DAY = {"start": T0, "end": T0 + DAY_S}
USAGE = {"input_tokens": 100, "output_tokens": 10}


@pytest.fixture
def causes(store):
    client = client_for(store)

    def ask(start=T0, end=T0 + DAY_S, **filters):
        return client.get("/page/gaps", params={"start": start, "end": end, **filters}).json()

    return ask


def test_jobs_that_have_not_run_and_then_ranges_and_filters_without_calls(store, settings, causes):
    talk = {"conversation": "talk", **GPT4O, **USAGE}
    write(store, [call(**talk), call(ts=T0 + 7200, **talk), call(app="bare")])
    unfolded = causes()
    for name in ("vcr", "energy", "vq", "traffic", "breakdown", "costliest-users"):
        assert unfolded[name] == "The figures are still being computed for this range."
    run_jobs(store, settings)
    assert causes()["vq"] == "Scores are still being computed for this range."
    run_jobs(store, settings, "score")
    assert not causes().keys() & {"vq", "vcr", "energy", "alerts", "idle-share"}

    later = causes(T0 + DAY_S, T0 + 2 * DAY_S)
    for name in ("vcr", "net-value", "energy", "carbon", "vq", "latest-calls", "rules", "rates"):
        assert later[name].endswith("The nearest are from Jun 01, 2026, around 02:00.")
    assert not later.keys() & {"alerts", "incidents", "jobs", "idle-share"}
    assert "Jun 01, 2026, around 00:00" in causes(T0 + 300, T0 + 600)["vcr"]
    assert "in this range or any other" in causes(app="shpo")["energy"]
    assert "matches the filters" in causes(where="tags.customer=acme")["vcr"]
    assert "began earlier" in causes(T0 + 3600)["feedback"]
    assert "No request to a model" in causes(app="bare")["energy"]

    frame = functools.partial(client_for(store).get, "/page/frame", params=DAY)
    assert not frame().json()["is_behind"]
    store.touch("redo", [T0 + 7200])
    assert frame().json()["is_behind"]


def test_value_that_was_sent_for_an_unpriced_model(store, settings, causes):
    write(store, [call(id="a", provider="openai", model="unheard-of", **USAGE)])
    write(store, [feedback(call_id="a", value_usd=5)])
    run_jobs(store, settings, "score")
    assert "No call in this range has a cost. There is no price for unheard-of" in causes()["cost"]
    write(store, [call(**GPT4O, **USAGE)])
    run_jobs(store, settings, "score")
    found = causes()
    for name in ("vcr", "net-value", "value", "vcr-over-time", "value-over-time", "vq"):
        assert found[name].startswith("Value was sent, but only for calls whose cost is unknown")
    assert "cost" not in found
    [tile] = client_for(store).get("/page/panels/vcr", params=DAY).json()
    assert tile["note"].startswith("Value was sent only for")  # as Grafana shows it
    assert "If this range has calls, priced" in gaps.hedged(PANELS["vcr-over-time"])
