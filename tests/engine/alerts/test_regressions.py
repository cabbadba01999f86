import json
import time

import pytest

from tests.support.commands import csv_rows
from tests.support.events import T0, call, run_jobs, write
from tests.support.traffic import DAY, HOUR, traffic
from vqmon_engine.analysis.alerts import evaluation, regressions
from vqmon_engine.analysis.alerts.traffic import MAX_APPS, spans_of_apps
from vqmon_engine.jobs import Context, Job
from vqmon_engine.pipeline.runner import Runner

ONSET = T0 + 4 * DAY + 5 * HOUR
COSTLY = {"model": "large", "cost": 0.03, "release": "v2"}


def alerts(store, where="true"):
    return store.rows(f"SELECT * FROM alerts WHERE {where} ORDER BY rule, since")


def evaluate(store, settings, now):
    evaluation.evaluate(Context(store, settings, now))


def test_of_too_many_apps_the_busiest_are_watched(store, settings):
    apps = [f"app-{number:03}" for number in range(MAX_APPS + 1)]
    write(store, [call(app=app, ts=T0 + HOUR * n) for app in apps[1:] for n in (0, 2)])
    write(store, [call(app=apps[0], ts=T0)])
    run_jobs(store, settings)
    assert spans_of_apps(store, T0 + DAY) == dict.fromkeys(apps[1:], (T0, T0 + 3 * HOUR))


def test_imported_history_is_judged_in_one_run_and_gates_a_rollout(store, settings, cli):
    now = time.time() // HOUR * HOUR
    # Drawn for a fixed time and then moved, so that the data is the same at every hour.
    start, dearer, leaking, end = (T0 + days * DAY for days in (0, 6, 8, 9))
    chat = {"app": "chat", "per_hour": 25, "seed": 1}
    events = [
        *traffic(start, dearer, per_hour=25),
        *traffic(dearer, end, per_hour=25, **COSTLY),
        *traffic(start, leaking, **chat),
        *traffic(leaking, end, leaks=0.05, **chat),
        *traffic(start, end, app="calm", per_hour=10, seed=2),
    ]
    write(store, [event | {"ts": event["ts"] + now - end} for event in events])
    dearer, leaking = dearer + now - end, leaking + now - end
    run_jobs(store, settings, "safety", "alerts")

    found = {(a["rule"], a["app"]): a for a in alerts(store)}
    assert found.keys() - {("vq", "shop"), ("vq", "chat")} == {
        ("vcr", "shop"),
        ("incident_rate", "chat"),
    }
    assert {alert["state"] for alert in found.values()} == {"firing"}
    vcr, leak = found["vcr", "shop"], found["incident_rate", "chat"]
    assert vcr["since"] == pytest.approx(dearer, abs=HOUR)
    assert vcr["value"] / vcr["baseline"] == pytest.approx(1 / 3, rel=0.15)
    assert vcr["summary"].startswith("VCR of shop fell from ")
    assert "model large" in vcr["cause"]
    assert "Release v2 began at" in vcr["cause"]
    assert vcr["since_earliest"] <= dearer <= vcr["since_latest"]
    assert len([alert for alert in found.values() if not alert["grouped"]]) == 2
    assert leak["since"] == pytest.approx(leaking, abs=4 * HOUR)
    assert leak["call_id"] in store.column("SELECT call_id FROM findings")

    evaluate(store, settings, time.time())
    assert [alert["id"] for alert in alerts(store)] == [alert["id"] for alert in found.values()]
    (tested,) = json.loads(cli("alerts", "backtest", "vcr", "--json").stdout)["alerts"]
    assert tested["id"] == vcr["id"]
    assert "VCR of shop fell" in cli("check", code=1).stdout
    assert "Passed" in cli("check", "--app", "calm", "--from", "12h").stdout


def test_a_live_regression_fires_once_resolves_and_may_be_accepted(store, settings):
    mended, again = ONSET + 6 * HOUR, ONSET + 30 * HOUR
    write(store, traffic(T0, ONSET) + traffic(ONSET, mended, **COSTLY) + traffic(mended, again))
    write(store, traffic(again, again + 3 * DAY, **COSTLY))
    run_jobs(store, settings)
    states = []
    for hours in (0, 2, 5, 24, 34):
        evaluate(store, settings, ONSET + hours * HOUR)
        states.append([alert["state"] for alert in alerts(store, "rule = 'vcr'")])
    assert states == [[], ["firing"], ["firing"], ["resolved"], ["resolved", "firing"]]

    regressions.accept(store, "vcr", "shop", again)
    evaluate(store, settings, again + 3 * DAY)
    assert [alert["state"] for alert in alerts(store, "rule = 'vcr'")] == ["resolved", "resolved"]


def test_an_upgrade_keeps_an_open_regression_and_judges_nothing_again(store, settings):
    def as_released(**changes):
        apps = store.load_state("alerts.regressions")
        for name, watch in apps["shop"]["watches"].items():
            del watch["method"], watch["news_from"]
            for shift in watch["shifts"]:
                del shift["earliest"], shift["latest"]
            watch |= {"signature": "of that release"} | changes.get(name, {})
        store.save_state("alerts.regressions", apps)

    write(store, traffic(T0, ONSET, per_hour=30) + traffic(ONSET, ONSET + DAY, **COSTLY))
    run_jobs(store, settings)
    evaluate(store, settings, ONSET + 12 * HOUR)
    (before,) = alerts(store, "rule = 'vcr'")
    as_released()
    evaluate(store, settings, ONSET + 13 * HOUR)
    (after,) = alerts(store, "rule = 'vcr'")
    assert (after["id"], after["state"]) == (before["id"], "firing")

    # As if that release had seen nothing in the same traffic.
    as_released(vcr={"shifts": []})
    store.execute("TRUNCATE TABLE alert_episodes")
    evaluate(store, settings, ONSET + 13 * HOUR + 300)
    assert alerts(store, "rule = 'vcr'") == []


def test_value_that_comes_hours_late_is_not_taken_for_a_fall(store, settings):
    events = traffic(T0, ONSET, lag=3 * HOUR)
    write(store, [event for event in events if event["ts"] < ONSET])
    run_jobs(store, settings, "alerts", now=ONSET)
    assert alerts(store) == []


def test_history_is_judged_again_when_its_feedback_is_imported_later(store, settings):
    events = traffic(T0, ONSET, per_hour=30) + traffic(ONSET, ONSET + DAY, per_hour=30, **COSTLY)
    for kind, expected in (("call", 0), ("feedback", 1)):
        write(store, [event for event in events if event["type"] == kind])
        run_jobs(store, settings, "alerts", now=ONSET + 2 * DAY)
        assert len(alerts(store, "rule = 'vcr' AND state = 'firing'")) == expected


def test_windows_that_a_job_is_behind_with_wait_for_it(store, settings):
    def fail(_):
        raise RuntimeError("no prices")

    write(
        store, traffic(T0, ONSET, per_hour=30) + traffic(ONSET, ONSET + DAY, per_hour=30, **COSTLY)
    )
    run_jobs(store, settings)
    store.touch("calls", [ONSET - HOUR])
    Runner(store, settings, [Job("fold", tick=fail)]).run_once()
    evaluate(store, settings, ONSET + DAY)
    assert alerts(store) == []
    run_jobs(store, settings, "alerts", now=ONSET + DAY)
    assert len(alerts(store, "rule = 'vcr'")) == 1


def test_check_compares_a_rollout_with_a_few_hours_before_it(store, settings, cli):
    rollout = T0 + 5 * HOUR
    write(store, traffic(T0, rollout) + traffic(rollout, rollout + 3 * HOUR, **COSTLY))
    run_jobs(store, settings)
    result = json.loads(cli("check", "--from", rollout, "--json", code=1).stdout)
    states = {found["metric"]: found["state"] for found in result["comparisons"]}
    assert (states["vcr"], states["incident_rate"]) == ("regressed", "ok")
    one = store.value("SELECT max(user) FROM units")
    narrowed = cli("check", "--from", rollout, "--where", "name=answer", "--csv", code=1)
    assert "regressed" in [row["state"] for row in csv_rows(narrowed)]
    assert "too little" in cli("check", "--from", rollout, "--where", f"user={one}", code=2).stderr
    assert "too little settled data" in cli("check", "--from", "10m", code=2).stderr
