"""`vqmon calls`, and the search that it shares with the page."""

import json
import random

import pytest

from tests.support.commands import csv_rows
from tests.support.events import T0, call, run_jobs, write
from tests.support.exploring import DAY_S, tell_story
from vqmon.errors import VqmonError
from vqmon_model.exploring.finding import find
from vqmon_model.exploring.search import Search
from vqmon_model.where import Where


def ids(store, *where, start=0, end=T0 + 9 * DAY_S, **asked):
    found = find(store.rows, Search(start, end, where=Where.parse(where, ids=True), **asked))
    return [row["conversation" if asked.get("conversations") else "id"] for row in found.rows]


def test_each_filter_picks_its_root_calls(store):
    tell_story(store)
    incident = store.value("SELECT id FROM incidents")
    assert ids(store) == ["stray", "slow", "turn-3", "turn-2", "turn-1", "trip"]
    assert ids(store, "user=ada") == ["slow", "trip"]
    assert ids(store, "model=small", "tags.customer=acme") == ["trip"]  # by a child's model
    assert ids(store, "tags.customer=") == ["stray", "slow"]
    assert ids(store, "id=trip-ask", "id=slow") == ["slow", "trip"]
    assert ids(store, start=T0 + 1, end=T0 + DAY_S + 60) == ["turn-1"]
    for asked, expected in [
        ({"status": "error"}, ["slow"]),
        ({"status": "incomplete"}, ["stray"]),
        ({"min_cost": 0.7}, ["trip"]),
        ({"min_cost": 0.05, "max_cost": 0.1}, ["turn-2", "turn-1"]),
        ({"min_latency": 10}, ["slow"]),
        ({"max_score": 0.5}, ["turn-2"]),
        ({"finding": "pii"}, ["trip"]),
        ({"finding": "incident"}, ["trip"]),
        ({"finding": "any"}, ["turn-2", "trip"]),
        ({"in_incident": incident[:6]}, ["trip"]),
        ({"fault": "unpriced"}, ["turn-3"]),
        ({"finish": "length"}, ["trip"]),
        ({"text": "ZÜRICH"}, ["trip"]),
        ({"text": "no use"}, ["turn-2"]),  # a comment
        ({"text": "gave up"}, ["turn-3", "turn-2", "turn-1"]),  # the conversation's
        ({"text": "trace-77"}, ["slow"]),
        ({"text": "%' {x:y} \\"}, []),
        ({"sort": "cost", "limit": 2}, ["trip", "turn-2"]),
        ({"sort": "score", "ascending": True, "limit": 2}, ["turn-2", "trip"]),
        ({"conversations": True, "max_score": 0.2, "finding": "refusal"}, ["talk"]),
        ({"conversations": True, "min_score": 0.2}, []),
    ]:
        assert ids(store, **asked) == expected, asked


def test_the_command_gives_totals_in_every_form(store, cli):
    tell_story(store)
    found = json.loads(cli("calls", "--where", "user=ada", "--json").stdout)
    assert [row["id"] for row in found["calls"]] == ["slow", "trip"]
    expected = {
        "ts": "2026-06-01T00:00:00.250000Z", "calls": 4, "cost_usd": 0.875, "input_tokens": 130,
        "duration_s": 4, "model": "big", "models": ["big", "small"], "score": 1, "value_usd": 3,
        "tags": {"customer": "acme"}, "findings": ["pii"], "input": "Plan a trip to Zürich",
    }  # fmt: skip
    assert {name: found["calls"][1][name] for name in expected} == expected
    assert found["calls"][0]["cost_usd"] is None

    [talk] = json.loads(cli("calls", "--conversations", "--json").stdout)["conversations"]
    assert (talk["turns"], talk["score"], talk["value_usd"], talk["unpriced"]) == (3, 0.1, -2, 1)

    listed = cli("calls", "--sort", "cost", "--limit", "1", "--csv")
    assert [(row["id"], row["cost_usd"]) for row in csv_rows(listed)] == [("trip", "0.875")]
    assert "--offset 1" in listed.stderr
    shown = cli("calls")
    assert "2026-06-01 00:00:00\ttrip\tshop\tplan\tada\tbig +1\tok" in shown.stdout
    assert "without a price" in shown.stderr
    assert "No calls match" in cli("calls", "--where", "user=nobody").stdout
    assert "tags.customer" in cli("calls", "--where", "customer=acme", code=2).stderr


def test_pages_hold_each_call_once_however_the_calls_are_spread(store, settings):
    rng = random.Random(3)
    times = sorted(T0 + rng.choice((1, 300, 3600)) * rng.randrange(200) for _ in range(60))
    made = [(ts, f"c{n:02}") for n, ts in enumerate(times)]
    write(store, [call(id=id_, ts=ts, conversation=f"t{id_[-1]}") for ts, id_ in made])
    run_jobs(store, settings)
    oldest_first = [id_ for _, id_ in made]
    for ascending, expected in ((True, oldest_first), (False, oldest_first[::-1])):
        pages = [ids(store, ascending=ascending, limit=25, offset=at) for at in (0, 25, 50)]
        assert [id_ for page in pages for id_ in page] == expected
    assert ids(store, conversations=True, limit=3, offset=1) == ["t8", "t7", "t6"]


@pytest.mark.parametrize(
    ("asked", "why"),
    [
        ({"min_cost": 2, "max_cost": 1}, "above the most"),
        ({"max_score": 5}, "from 0 to 1"),
        ({"min_latency": float("nan")}, "finite"),
        ({"fault": "odd"}, "cut_off"),
        ({"text": "x" * 501}, "500 characters"),
        ({"offset": 100_000}, "100,000"),
    ],
)
def test_a_search_that_makes_no_sense_says_why(asked, why):
    with pytest.raises(VqmonError, match=why):
        Search(0, 1, **asked)
