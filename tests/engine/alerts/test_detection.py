import numpy as np
import pytest

from benchmarks.alerts import (
    DAY,
    NULLS,
    RULES,
    Scenario,
    delay_minutes,
    leaked,
    planted,
    shifts,
    simulate,
)
from benchmarks.simulated_days import Days
from vqmon_engine.analysis.alerts.detection import Detector, Traffic
from vqmon_engine.analysis.alerts.watches import Watch
from vqmon_engine.analysis.experiments.metrics import COLUMN, metric

WINDOW_S = 300


@pytest.mark.parametrize("name", ["correlated users", "correlated, rare purchases"])
def test_a_quiet_week_with_a_daily_cycle_raises_nothing(name):
    traffic = simulate(NULLS[name], 8, seed=0)
    assert [shift for rule in RULES for shift in shifts(traffic, rule)] == []


def test_a_doubling_of_incidents_is_caught_within_two_hours():
    assert np.median([delay_minutes(Scenario(), 7, seed) for seed in range(9)]) <= 120


def test_a_lasting_regression_outlives_the_baseline_and_ends_when_it_does():
    onset, end = 5 * DAY + 100, 25 * DAY
    (shift,) = shifts(simulate(Scenario(units=40), 28, 0, (onset, end)), "incident_rate")
    assert shift.since == pytest.approx(onset * WINDOW_S, abs=3 * 3600)
    assert 0 < shift.ended - end * WINDOW_S < 12 * 3600
    assert (shift.baseline, shift.value) == pytest.approx((0.02, 0.04), rel=0.1)


def test_where_days_differ_a_rise_in_cost_ends_only_when_it_does():
    for seed in range(3):
        began, (lasting,) = planted(Days(0.1), seed)
        assert lasting.ended is None
        assert lasting.earliest <= began <= lasting.latest
    began, (spell,) = planted(Days(0.05), 0, lasts=3 * DAY)
    assert 3 < (spell.ended - began) / 86_400 < 6


def test_a_burst_neither_dates_a_rare_leak_nor_makes_the_rest_look_like_recovery():
    hours_late = []
    for seed in range(30):
        began, (lasting,) = leaked(seed)
        assert lasting.ended is None
        hours_late.append((lasting.since - began) / 3600)
    assert np.quantile(np.abs(hours_late), 0.9) < 3


def test_small_steps_find_what_one_replay_finds():
    traffic = simulate(Scenario(), 6, 1, (4 * DAY + 50, 4 * DAY + 150))
    watches = [Watch(4 * DAY * WINDOW_S), Watch(4 * DAY * WINDOW_S)]
    for watch, step in zip(watches, (1, 2 * DAY), strict=True):
        for now in range(4 * DAY + step, 6 * DAY + 1, step):
            Detector(traffic, watch, metric("incident_rate"), "25%", 4.2).advance(now * WINDOW_S)
    live, replayed = ([(s.since, s.raised, s.ended) for s in watch.shifts] for watch in watches)
    assert len(live) == 1
    assert live == replayed


@pytest.mark.parametrize(("users", "alarms"), [(1, 0), (200, 1)])
def test_many_incidents_count_only_when_many_users_have_them(users, alarms):
    calm, at = simulate(Scenario(), 5, 2), 4 * DAY + 60
    burst = np.zeros(calm.windows.shape[1])
    burst[[COLUMN[name] for name in ("units", "checked", "incidents")]] = 200
    windows = calm.windows.copy()
    windows[at] += burst

    def by_group(start, end):
        groups = calm.by_group(start, end)
        groups[:users] += burst / users * (start <= at * WINDOW_S < end)
        return groups

    assert len(shifts(Traffic(0, windows, by_group), "incident_rate")) == alarms
