import time

import pytest

from tests.support.events import T0, call, feedback, write
from vqmon_engine.pipeline.registry import jobs_in, load_jobs
from vqmon_engine.pipeline.runner import Runner
from vqmon_engine.pipeline.schedule import Schedule
from vqmon_engine.settings import load_settings


def test_the_first_calls_and_the_first_rating_are_scored_at_once_and_later_ones_in_turn(
    monkeypatch,
):
    now = [1000.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    [score] = load_jobs(jobs_in("score"))
    schedule = Schedule([score])
    monkeypatch.setattr(schedule._changed, "wait", lambda s: now.__setitem__(0, now[0] + s))

    def waited(after_s, *tasks):
        now[0] += after_s
        schedule.wake(tasks)
        woken = now[0]
        schedule.ran(schedule.next_job("watch", 1000), now[0], failed=False, unfinished=False)
        return now[0] - woken

    units = ("score", "units")
    assert waited(0) == 0  # as the server starts
    assert waited(10, units) == 0
    assert waited(1, units) == 4
    assert waited(70, units) == 50
    assert waited(10, ("fold", "feedback"), units) == 0
    assert waited(70, ("fold", "feedback"), units) == 50


def test_a_score_that_came_before_the_days_rates_is_made_again(store):
    settings = load_settings({"value": {"success_usd": 2}})
    write(store, [call(id="a", cost_usd=1), feedback(call_id="a", score=1)])
    found = []
    for jobs in (("fold", "score"), ("rates", "score")):
        assert Runner(store, settings, load_jobs(jobs_in(*jobs))).run_once() == {}
        found.append(store.value(f"SELECT vcr FROM vq_scores WHERE bucket = {T0} AND app = ''"))
    assert found == [None, pytest.approx(2)]
