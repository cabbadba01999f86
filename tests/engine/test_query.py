"""The Python functions, and the view with a row for each unit. `store` is shared as by `serve`."""

import sys
from datetime import UTC, datetime

import pytest

from tests.support.events import T0, call, event, feedback, run_jobs, write
from vqmon import VqmonError
from vqmon_engine import query
from vqmon_engine.settings import load_settings
from vqmon_model import breakdown
from vqmon_model.where import EVERYTHING

MARGIN = """
    SELECT tags['customer'] AS key, sum(cost_usd) AS cost, sum(net_value_usd) AS net
    FROM unit_totals GROUP BY key ORDER BY key"""


def test_margin_per_customer_is_one_group_by_and_equals_the_report(store):
    acme, talk = {"tags": {"customer": "acme"}}, {"conversation": "c", "user": "ada"}
    write(store, [
        call(id="root", **acme), call(parent_id="root", model="small", cost_usd=1),
        call(parent_id="root", model="large", cost_usd=3), feedback(call_id="root", score=1),
        *(call(ts=T0 + 4000 * n, cost_usd=2, **acme, **talk) for n in range(3)),
        event("outcome", conversation="c", value_usd=9),
        call(id="sad", cost_usd=7, tags={"customer": "it's"}), feedback(call_id="sad", score=0),
        call(id="unpriced", model="nonesuch", input_tokens=1, **acme),
        feedback(call_id="unpriced", value_usd=100),
    ])  # fmt: skip
    run_jobs(store, load_settings({"value": {"success_usd": 5, "fixed_usd_per_day": 6}}))
    units = query.rows("SELECT * FROM unit_totals ORDER BY unit")
    shown = ("conversation", "root_id", "user", "model", "calls", "cost_usd", "value_usd", "score")
    assert [[unit[name] for name in shown] for unit in units] == [
        ["c", None, "ada", None, 3, 9, 9, None],
        [None, "root", None, "large", 1, 5, 5, 1],
        [None, "sad", None, None, 1, 8, 0, 0],
        [None, "unpriced", None, "nonesuch", 1, None, None, None],
    ]
    assert units[0]["ts"] == datetime.fromtimestamp(T0, UTC)
    groups = store.rows(breakdown.table("tags.customer", EVERYTHING, T0, T0 + 86_400))
    expected = sorted([g["key"], g["cost_usd"], g["net_value_usd"]] for g in groups)
    assert query.dataframe(MARGIN).values.tolist() == expected == [["acme", 14, 0], ["it's", 8, -8]]

    own = "SELECT root_id FROM unit_totals WHERE tags['customer'] = {name:String}"
    assert query.rows(own, name="it's") == [{"root_id": "sad"}]
    assert list(query.dataframe(own, name="' OR 1 --").columns) == ["root_id"]


def test_what_cannot_be_run_is_named(store, monkeypatch):
    with pytest.raises(VqmonError, match="read-only"):
        query.rows("TRUNCATE TABLE raw_calls")
    with pytest.raises(VqmonError, match="needs a value for 'b'"):
        query.rows("SELECT {a:UInt8}, {b:UInt8}", a=1)
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(VqmonError, match="needs pandas"):
        query.dataframe("SELECT 1")
