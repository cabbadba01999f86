import random
import time

import pytest

from tests.support.events import GPT4O, T0, call, event, run_jobs, write
from vqmon_dashboards.catalogue import PANELS
from vqmon_dashboards.catalogue.sql import fill
from vqmon_engine.ingest.forgetting import forget
from vqmon_engine.pipeline import dimension_days
from vqmon_engine.pipeline.retention import job as retention
from vqmon_engine.pipeline.runner import Runner
from vqmon_engine.settings import load_settings
from vqmon_engine.store import queue
from vqmon_model import breakdown
from vqmon_model.where import Where

DAY = 86_400
START, END = T0 + 7210.5, T0 + 3 * DAY + 4000  # two whole days, and a part at each end
BY = "tags.customer"


@pytest.fixture
def calls(store, settings, monkeypatch):
    """Simulated, over four days. Each has a tag of its own, and a few have no customer."""
    monkeypatch.setattr(dimension_days, "LEAST_CALLS", 50)
    monkeypatch.setattr(dimension_days, "CALM_S", 0)
    rng = random.Random(1)
    made = [
        call(
            ts=T0 + n * DAY / 150, user=f"u{rng.randrange(9)}", cost_usd=rng.random(),
            app=rng.choice(["shop", "blog"]), model=rng.choice("ab"),
            tags={"request": str(n)} | ({"customer": f"c{rng.randrange(5)}"} if n % 9 else {}),
        )
        for n in range(600)
    ]  # fmt: skip
    write(store, made)
    run_jobs(store, settings)
    return made


def column(store, name="cost_usd", by=BY, where=()):
    rows = store.rows(breakdown.table(by, Where.parse(where), START, END))
    return {row["key"]: row[name] for row in rows}


def costs(calls, key=lambda one: one["tags"].get("customer", "")):
    found = {}
    for one in calls:
        if START <= one["ts"] < END:
            found[key(one)] = found.get(key(one), 0) + one["cost_usd"]
    return pytest.approx(found)


def test_every_way_to_read_gives_the_costs_of_the_calls(store, calls):
    shop = [one for one in calls if one["app"] == "shop"]
    ones = [one for one in calls if one["tags"].get("customer") == "c1"]
    assert column(store) == costs(calls)
    assert column(store, where=["app=shop"]) == costs(shop)
    assert column(store, where=["model=a"]) == costs([c for c in calls if c["model"] == "a"])
    assert column(store, by="model") == costs(calls, lambda one: one["model"])
    assert column(store, by="app", where=[f"{BY}=c1"]) == costs(ones, lambda one: one["app"])
    assert column(store, by="user", where=[f"{BY}=c1"]) == costs(ones, lambda one: one["user"])
    assert column(store, by="tags.request") == costs(calls, lambda one: one["tags"]["request"])
    assert column(store, by=None) == costs(calls, lambda _: "")

    panel = store.rows(fill(PANELS["costliest-users"].sql, T0, T0 + 4 * DAY, {"app": "shop"}))
    assert sum(row["Direct cost"] for row in panel) == pytest.approx(
        sum(one["cost_usd"] for one in shop)
    )


def test_whole_days_are_read_from_their_sums_and_a_tag_of_each_call_has_none(store, calls):
    kept = store.column("SELECT DISTINCT dimension FROM dimension_days ORDER BY dimension")
    assert kept == [BY, "user"]
    store.execute(f"ALTER TABLE unit_rows DELETE WHERE toStartOfDay(bucket) = {T0 + DAY}")
    assert column(store) == costs(calls)
    assert column(store, by="user") == costs(calls, lambda one: one["user"])


def test_a_late_change_shows_before_the_day_is_made_again(store, settings, calls, monkeypatch):
    def made():
        return store.rows("SELECT DISTINCT day, version FROM dimension_days ORDER BY day")

    before = made()
    monkeypatch.setattr(dimension_days, "CALM_S", 600)
    calls[200]["tags"]["customer"] = "moved"  # which changes no total
    write(store, [calls[200], event("outcome", call_id=calls[350]["id"], value_usd=7)])
    for calm_s in (600, 0):
        monkeypatch.setattr(dimension_days, "CALM_S", calm_s)
        run_jobs(store, settings)
        assert (made() == before) == bool(calm_s)
        assert column(store) == costs(calls)
        assert column(store, "value_usd")[calls[350]["tags"]["customer"]] == 7
    assert len(made()) == len(before)


def test_a_new_price_and_new_value_settings_show(store, calls):
    usage = {"input_tokens": 10**6, "output_tokens": 0}
    write(store, [call(ts=T0 + DAY, tags={"customer": "z"}, **usage, **GPT4O)])
    run_jobs(store, load_settings())
    assert column(store)["z"] == pytest.approx(2.5)
    dearer = {"overrides": [{"model": GPT4O["model"], "input_mtok": 9, "output_mtok": 1}]}
    queue.post_since(store, "redo", T0)
    run_jobs(store, load_settings({"prices": dearer, "value": {"fixed_usd_per_day": 151}}))
    assert column(store)["z"] == pytest.approx(10)


def test_a_forgotten_user_and_expired_calls_leave_the_days(store, settings, calls):
    forget(store, settings, "u0")
    assert store.value("SELECT count() FROM dimension_days WHERE value = 'u0'") == 0
    for one in calls:
        one["tags"] = {} if one["user"] == "u0" else one["tags"]
    assert column(store) == costs(calls)
    run_jobs(store, settings)
    assert store.value("SELECT count() FROM dimension_day_index") == 4
    assert column(store) == costs(calls)

    Runner(store, settings, [retention], lambda: time.time() + 402 * DAY).run_once()
    assert store.value("SELECT count() FROM dimension_days") == 0
    assert column(store) == {}


def test_a_dashboard_can_name_the_dimension_in_sql(store, calls):
    for by in (BY, "model", "user", "conversation"):
        sql = breakdown.select(breakdown.key_of(f"'{by}'"), "1", f"['{by}']", START, END)
        found = {row["key"]: row["cost_usd"] for row in store.rows(sql)}
        assert found == pytest.approx(column(store, by=by))
