import time

import pytest

from tests.support.alerts import alerts_at, backtest, only, states_at
from tests.support.events import T0, call, run_jobs, write
from tests.support.traffic import DAY, HOUR, arm
from vqmon.errors import SettingsError, VqmonError
from vqmon_engine.settings import load_settings
from vqmon_engine.store.schema import migrate


def test_thresholds_go_from_pending_to_firing_to_resolved(store):
    def is_slow(minute):
        return 60 <= minute < 65 or 180 <= minute < 300

    minutes = [n / 5 for n in range(2400)]
    write(
        store,
        [call(ts=T0 + 60 * m, duration_s=8 if is_slow(m) else 1, cost_usd=1) for m in minutes],
    )
    slow = {"type": "threshold", "metric": "latency_p95", "above": 5, "window": "5m", "for": "15m"}
    settings = only(slow=slow)
    run_jobs(store, settings)
    times = [T0 + 60 * minute for minute in (50, 67, 90, 187, 205, 250, 320)]
    assert states_at(store, settings, *times) == [
        [], ["pending"], [], ["pending"], ["firing"], ["firing"], ["resolved"],
    ]  # fmt: skip
    (past,) = backtest(store, settings, "slow", T0 + DAY)
    assert [(at - T0) / 60 for at in (past.since, past.fired_at, past.resolved_at)] == [
        185,
        200,
        305,
    ]
    assert past.summary == "The p95 latency of shop is above 5 s: 8 s over 5 minutes."

    settings = only(
        dear={"type": "threshold", "metric": "cost", "above": 0.5},
        lag={"type": "threshold", "metric": "latency", "above": 9},
        quiet={"type": "threshold", "metric": "calls", "below": 10},
    )
    found = {a["rule"]: a["since"] - T0 for a in alerts_at(store, settings, T0 + 7 * HOUR)}
    assert (found["dear"], "lag" in found, "quiet" in found) == (300, False, False)
    (quiet,) = [a for a in alerts_at(store, settings, T0 + DAY) if a["rule"] == "quiet"]
    assert (quiet["state"], quiet["since"]) == ("firing", T0 + 9 * HOUR)


def test_a_budget_fires_when_spent_and_resolves_with_its_period(store):
    write(store, [call(ts=T0 + n * HOUR, cost_usd=2, model="large") for n in range(20)])
    settings = only(spend={"type": "budget", "limit": 30, "period": "day", "at": 0.8})
    run_jobs(store, settings)
    assert alerts_at(store, settings, T0 + 10.5 * HOUR) == []
    (alert,) = alerts_at(store, settings, T0 + 21 * HOUR)
    assert (alert["state"], alert["since"]) == ("firing", T0 + 11 * HOUR)
    assert alert["summary"] == "All apps together spent $40.00, 133% of the day's budget of $30.00."
    assert alert["cause"] == "The model large in shop accounts for 100%."
    assert states_at(store, settings, T0 + DAY + 60) == [["resolved"]]


def test_critical_findings_and_drift_are_passed_on_without_users_text(store):
    finding = {"app": "shop", "category": "secret", "side": "output", "evidence": "my diary"}
    store.insert(
        "raw_findings",
        [
            {**finding, "ts": T0 + hours * HOUR, "call_id": f"c{hours}", "severity": severity}
            for hours, severity in (
                (0, "critical"),
                (50, "critical"),
                (51, "critical"),
                (52, "high"),
            )
        ],
    )
    drift = {"id": "d", "app": "shop", "series": "topics", "summary": "Topics moved."}
    drift |= {"ts": T0 + 40 * HOUR, "since": T0 + DAY, "examples": ["c7"]}
    store.insert("drift_episodes", [drift])
    settings = only(critical_finding={}, drift={})
    for _ in range(2):
        found = alerts_at(store, settings, T0 + 53 * HOUR)
        assert [(a["state"], a["since"] - T0, a["call_id"]) for a in found] == [
            ("resolved", 0, "c0"), ("firing", 50 * HOUR, "c51"), ("firing", DAY, "c7"),
        ]  # fmt: skip
    assert "diary" not in str(found)
    store.insert("drift_episodes", [drift | {"ended": T0 + 60 * HOUR, "version": 1}])
    assert states_at(store, settings, T0 + 4 * DAY) == [["resolved"] * 3]


def test_drift_that_only_an_upgrade_brings_to_light_raises_no_alert(store):
    def found(series, since_days, days):
        times = {"since": T0 + since_days * DAY, "ts": T0 + days * DAY}
        store.insert("drift_episodes", [{"id": series, "app": "shop", "series": series, **times}])

    settings = only(drift={})
    found("known", 8, 9)
    assert len(alerts_at(store, settings, T0 + 10 * DAY)) == 1
    store.insert("drift_checks", [{"ts": T0 + 10 * DAY}])
    store.execute("ALTER TABLE migrations DELETE WHERE number = 18 SETTINGS mutations_sync = 2")
    migrate(store)
    found("replayed", 9, 10)
    found("lasting", 5, 11)
    found("new", 10, 11)
    alerts = alerts_at(store, settings, T0 + 12 * DAY)
    assert [(a["subject"], a["state"]) for a in alerts] == [("known", "firing"), ("new", "firing")]


def test_a_failing_guardrail_fires_while_its_experiment_runs(store):
    write(store, arm("control", 600, leaks=0, rated=0) + arm("new", 600, leaks=0.15, rated=0))
    settings = only(guardrail={})
    run_jobs(store, settings, "safety", "experiments", now=T0 + 2 * DAY)
    (alert,) = alerts_at(store, settings, T0 + 2 * DAY)
    assert (alert["state"], alert["look"]) == ("firing", "vqmon ab test")
    assert alert["subject"] == "test: new: incident_rate"
    assert states_at(store, settings, T0 + 4 * DAY) == [["resolved"]]


def test_silence_is_noticed_under_serve_only_and_not_at_night(store):
    def hours(app, count, is_open):
        return [call(app=app, ts=T0 + 30 * n) for n in range(count * 120) if is_open(n / 120 % 24)]

    write(store, hours("shop", 42, lambda _: True) + hours("office", 42, lambda h: 9 <= h < 18))
    settings, stopped = only(no_data={}), T0 + 42 * HOUR
    run_jobs(store, settings)
    assert states_at(store, settings, stopped + HOUR, stopped + 2 * HOUR) == [[], []]

    states = states_at(store, settings, *(stopped + 3 * HOUR + 120 * n for n in range(17)))
    assert (states[9], states[10], states[15]) == ([], ["pending"], ["firing"])
    (alert,) = alerts_at(store, settings, stopped + 5 * HOUR)  # after a restart
    assert (alert["app"], alert["state"], alert["since"]) == ("shop", "firing", stopped - 30)
    write(store, [call(ts=stopped + 5 * HOUR)])
    assert states_at(store, settings, stopped + 5 * HOUR + 60) == [["resolved"]]


def test_failing_and_hanging_jobs_are_noticed_under_serve_only(store):
    now, settings = int(time.time()), only(stalled_job={})

    def ran(job, at, error=""):
        run = {"job": job, "finished": at, "error": error}
        store.insert("job_runs", [run | {"latest": True}, *[run] * (not error)])

    ran("fold", now - DAY)
    assert states_at(store, settings, now - 2 * HOUR, now - HOUR) == [[], []]
    for at in range(now, now + 1100, 120):
        ran("fold", at, "ValueError: cannot read 'my diary'")
        found = alerts_at(store, settings, at)
    assert [(a["subject"], a["state"]) for a in found] == [
        ("fold", "firing"),
        ("text jobs", "firing"),
    ]
    assert "diary" not in str(found)
    ran("fold", now + 1150)
    assert states_at(store, settings, now + 1160) == [["resolved", "firing"]]
    with pytest.raises(VqmonError, match="no history"):
        backtest(store, settings, "stalled_job", now)


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({"rules": {"vrc": {"enabled": False}}}, "needs a `type`"),
        ({"rules": {"x": {"type": "threshold", "metric": "vcr"}}}, "needs `above` or `below`"),
        ({"rules": {"x": {"type": "budget", "limt": 5}}}, "did you mean 'limit'"),
        ({"rules": {"vcr": {"for": "soon"}}}, "not a duration"),
        ({"receivers": {"x": {"type": "slack", "url": "hooks/s3cret"}}}, "must start with http"),
        (
            {"receivers": {"x": {"type": "webhook", "url": "http://127.0.0.1/s3cret"}}},
            "needs `key`",
        ),
    ],
)
def test_bad_settings_are_named_without_their_secrets(table, words):
    with pytest.raises(SettingsError, match=words) as raised:
        load_settings({"alerts": table})
    assert "s3cret" not in str(raised.value)


def test_a_limit_of_zero_is_a_limit(store):
    write(store, [call(ts=T0 + 10 * n, status="error" if n == 70 else "ok") for n in range(90)])
    rule = {"type": "threshold", "above": 0, "window": "15m", "for": 0}
    settings = only(
        used=rule | {"metric": "calls"},
        failed=rule | {"metric": "error_rate"},
        either=rule | {"metric": "calls", "below": -1},
    )
    run_jobs(store, settings)
    # The app is in its first hour, in which only a limit from above is judged.
    found = {a["rule"]: a["summary"] for a in alerts_at(store, settings, T0 + 1200)}
    assert found.keys() == {"used", "failed", "either"}
    assert all("of shop is above 0" in summary for summary in found.values())
