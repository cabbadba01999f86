"""Rules with `by` and `where`. The traffic is simulated."""

import json
import time

import pytest

from tests.support.alerts import alerts_at, backtest, only
from tests.support.events import T0, call, event, run_jobs, write
from tests.support.traffic import DAY, HOUR, traffic
from vqmon.errors import SettingsError
from vqmon_dashboards.page.details.related import of_alert
from vqmon_engine.analysis.alerts import crowds
from vqmon_engine.analysis.alerts.episodes import Episode
from vqmon_engine.analysis.alerts.lifecycle import as_past
from vqmon_engine.analysis.alerts.settings import Threshold
from vqmon_engine.ingest.forgetting import forget
from vqmon_engine.settings import load_settings

BY = "tags.customer"


def of(customer, hour, usd=1, plan="pro", **fields):
    tags = {"customer": customer, "plan": plan}
    return call(ts=T0 + hour * HOUR, cost_usd=usd, tags=tags, **fields)


def test_each_customer_has_a_budget_and_a_crowd_makes_few_alerts(store):
    crowd = [of(f"c{n}", 30, 200 + n) for n in range(300)]
    others = [of("free", 1, 900, plan="free"), call(cost_usd=900, tags={"plan": "pro"})]
    write(store, [of("it's", 1, 150), of("it's", 5, 60), of("modest", 2, 199), *crowd, *others])
    rule = {"type": "budget", "limit": 200, "by": BY, "where": "tags.plan=pro", "max_alerts": 3}
    settings = only(spend=rule)
    run_jobs(store, settings)
    (first,) = alerts_at(store, settings, T0 + 6 * HOUR)
    assert (first["subject"], first["since"]) == (f"month of 2026-06-01: {BY}=it's", T0 + 5 * HOUR)
    assert first["summary"].startswith(f"{BY}=it's (tags.plan=pro) spent $210.00, 105% of the")
    assert "--where tags.plan=pro --where 'tags.customer=it'\"'\"'s'" in first["look"]
    [costliest], _ = of_alert(store.rows, first["id"])  # as the page lists them
    assert [row["Cost"] for row in costliest["rows"]] == [150, 60]
    for hours in (31, 80):
        found = alerts_at(store, settings, T0 + hours * HOUR)
        assert [(a["subject"].rpartition("=")[2], a["value"], a["state"]) for a in found] == [
            ("c298", 498, "firing"), ("c299", 499, "firing"), ("it's", 210, "firing"),
            ("the others", 298, "firing"),
        ]  # fmt: skip
    assert {a["state"] for a in alerts_at(store, settings, T0 + 31 * DAY)} == {"resolved"}
    assert len(backtest(store, settings, "spend", T0 + 31 * DAY)) == 4


def test_values_that_come_and_go_cannot_pass_the_bound():
    rule = Threshold(type="threshold", metric="calls", above=1, by=BY, max_alerts=5)
    known = []
    for hour in range(72):
        now = T0 + hour * HOUR
        times = {"since": now, "raised": now, "through": now + 900, "is_over": True}
        new = [Episode(subject=f"{hour}-{n}", summary="", look="", **times) for n in range(100)]
        known += [as_past("x", rule, e) for e in crowds.bounded(rule, new, known, now)]
    assert sum(alert.subject != "the others" for alert in known) == 3 * 5


def test_a_forecast_warns_before_the_budget_is_spent(store):
    write(
        store, [of(name, hour, usd) for hour in range(72) for name, usd in (("a", 1), ("b", 0.1))]
    )
    settings = only(ahead={"type": "budget", "limit": 500, "by": BY, "forecast": True})
    run_jobs(store, settings)
    assert alerts_at(store, settings, T0 + 12 * HOUR) == []  # too soon to tell
    (alert,) = alerts_at(store, settings, T0 + 3 * DAY)
    assert alert["summary"] == (
        f"{BY}=a spent $72.00, 14% of the month's budget of $500.00. "
        "The forecast for the month's end is $720.00."
    )
    # With no more calls it falls to $480, and then to $360.
    states = [alerts_at(store, settings, T0 + days * DAY)[0]["state"] for days in (4.5, 6)]
    assert states == ["firing", "resolved"]


def test_thresholds_hold_for_each_customer(store):
    calls = [
        of(name, minute / 60, duration_s=seconds)
        for name, seconds, minutes in (("loses", 9, 240), ("earns", 1, 240), ("left", 1, 60))
        for minute in range(0, minutes, 2)
    ]
    earned = [c for c in calls if c["tags"]["customer"] != "loses"]
    write(store, calls + [event("outcome", call_id=c["id"], value_usd=1.5) for c in earned])
    each = {"type": "threshold", "by": BY}
    settings = only(
        app={"type": "threshold", "metric": "net_value", "below": -10},
        losing=each | {"metric": "net_value", "below": 0},
        poor=each | {"metric": "vq", "below": 0.03},
        quiet=each | {"metric": "calls", "below": 1},
        slow=each | {"metric": "latency_p95", "above": 5},
        unchosen=each | {"metric": "latency", "above": 5, "where": ["tags.plan=free"]},
    )
    run_jobs(store, settings)
    found = alerts_at(store, settings, T0 + 4 * HOUR)
    assert [(a["rule"], a["subject"].removeprefix(BY), a["value"], a["state"]) for a in found] == [
        ("app", "", -15, "firing"), ("losing", "=loses", -30, "firing"),
        ("quiet", "=left", 0, "firing"), ("slow", "=loses", 9, "firing"),
    ]  # fmt: skip
    assert found[1]["summary"] == f"The net value of {BY}=loses is below $0: -$30 over 1 hour."
    (past,) = backtest(store, settings, "losing", T0 + HOUR + 1200)
    assert (past.since - T0, past.state) == (2400, "firing")  # once it has 20 units
    [blind] = crowds.blind_rules(store, settings, T0 + DAY)
    assert "unchosen" in blind
    assert "The values of tags.plan are pro." in blind


def test_a_finding_rule_takes_a_filter(store):
    calls = [of("a", 1, plan="free"), of("b", 2), of("c", 3, plan="free")]
    write(store, calls)
    settings = only(paid={"type": "finding", "where": "tags.plan=pro"})
    run_jobs(store, settings)
    finding = {"app": "shop", "category": "secret", "severity": "critical"}
    store.insert("raw_findings", [finding | {"ts": c["ts"], "call_id": c["id"]} for c in calls])
    (alert,) = alerts_at(store, settings, T0 + 4 * HOUR)
    assert (alert["call_id"], alert["value"]) == (calls[1]["id"], 1)


def test_a_forgotten_user_leaves_their_alerts(store):
    write(store, [call(user=name, cost_usd=9) for name in ("ada", "ada2")])
    each = {"by": "user", "for": 0}
    settings = only(
        busy=each | {"type": "threshold", "metric": "calls", "above": 0},
        spend=each | {"type": "budget", "limit": 5},
    )
    run_jobs(store, settings)
    assert len(alerts_at(store, settings, T0 + 1200)) == 4
    forget(store, settings, "ada")
    found = alerts_at(store, settings, T0 + 1260)
    assert [alert["state"] for alert in found] == ["resolved", "firing"] * 2
    assert "ada" not in str(found).replace("ada2", "")


def test_a_fall_in_net_value_is_a_regression(store):
    dearer = T0 + 6 * DAY
    events = traffic(T0, dearer, per_hour=10) + traffic(dearer, dearer + DAY, per_hour=10, cost=0.5)
    write(store, events)
    settings = only(margin={"type": "regression", "metric": "net_value"})
    run_jobs(store, settings)
    (alert,) = alerts_at(store, settings, dearer + DAY)
    assert alert["summary"].startswith("Net value per unit of shop fell from $")
    assert alert["since"] == pytest.approx(dearer, abs=2 * HOUR)
    assert "--metric net_value" in alert["look"]


def test_the_command_lists_what_each_has_spent(store, settings, cli, tmp_path):
    rule = '[alerts.rules.each]\ntype = "budget"\nlimit = 8\nby = "user"\nperiod = "week"\n'
    (tmp_path / "vqmon.toml").write_text(rule)
    now = time.time()
    write(store, [call(ts=now, user="ada", cost_usd=2), call(ts=now, user="ada", model="x")])
    run_jobs(store, settings)
    [row] = json.loads(cli("alerts", "budgets", "--json").stdout)["budgets"]
    assert [row[n] for n in ("value", "spent", "forecast", "unknown_share")] == [
        "ada",
        2,
        None,
        0.5,
    ]
    assert "ada $2.00 25% – 50%" in " ".join(cli("alerts", "budgets").stdout.split())


@pytest.mark.parametrize(
    ("given", "words"),
    [({"by": "customer"}, "Did you mean tags.customer"), ({"where": "pro"}, "DIMENSION=VALUE")],
)
def test_a_bad_dimension_is_named(given, words):
    with pytest.raises(SettingsError, match=words):
        load_settings({"alerts": {"rules": {"x": {"type": "budget", "limit": 1, **given}}}})
