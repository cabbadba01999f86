import threading

import pytest

from tests.support.events import T0, call, event, feedback, run_jobs, write
from vqmon_engine.jobs import Job, Windows
from vqmon_engine.pipeline.registry import JOBS, load_jobs
from vqmon_engine.pipeline.runner import Runner


def recorder(seen, **options):
    return Job("rates", lambda _, windows: seen.append(windows.starts), **options)


def change(store, *times):
    store.touch("overheads", times)


def test_a_job_sees_only_the_windows_that_changed(store, settings):
    seen = []
    change(store, T0 + 1, T0 + 601)
    Runner(store, settings, [recorder(seen)]).run_once()
    Runner(store, settings, [recorder(seen)]).run_once()
    change(store, T0 - 86_400)
    write(store, [feedback(call_id="x", ts=T0 + 999)])
    Runner(store, settings, [recorder(seen)]).run_once()
    assert seen == [[T0, T0 + 600], [T0 - 86_400]]


def test_what_arrives_while_a_job_runs_is_not_missed(store, settings):
    runs = []

    def update(_, windows):
        runs.append(windows.starts)
        if len(runs) == 1:
            change(store, T0)

    change(store, T0)
    runner = Runner(store, settings, [Job("rates", update)])
    for _ in range(4):
        runner.run_once()
    assert runs == [[T0], [T0]]


def test_a_failing_job_stops_no_other_is_visible_and_keeps_its_work(store, settings):
    seen = []
    change(store, T0)
    failing = Job("rates", lambda *_: 1 / 0)
    others = [*load_jobs(["vqmon_engine.nonesuch:job"]), Job("other", tick=seen.append)]
    errors = Runner(store, settings, [failing, *others]).run_once()
    assert (list(errors), len(seen)) == (["rates", "nonesuch:job"], 1)
    status = "SELECT error FROM job_status WHERE job = 'rates'"
    assert "ZeroDivisionError" in store.value(status)
    Runner(store, settings, [recorder(seen)]).run_once()
    assert (seen[1:], store.value(status)) == ([[T0]], "")


def test_every_registered_job_loads_under_a_name_of_its_own():
    names = [job.name for job in load_jobs()]
    assert len(set(names)) == len(JOBS)
    assert not [name for name in names if ":" in name]


def test_a_blocked_lane_holds_up_no_other(store, settings):
    release, ran = threading.Event(), threading.Event()
    jobs = [
        Job("slow", tick=lambda _: release.wait(60), lane="text"),
        Job("rates", lambda *_: ran.set()),
    ]
    with Runner(store, settings, jobs).in_background():
        change(store, T0)
        finished = ran.wait(30)
        release.set()
    assert finished


class Killed(BaseException):
    pass


def test_a_kill_after_any_write_changes_no_result(store, settings, monkeypatch):
    write(store, [call(id="late", conversation="c", ts=T0 + 4000, cost_usd=1)])
    write(store, [call(parent_id="root", ts=T0 + 700, cost_usd=2)])
    run_jobs(store, settings)
    write(store, [call(id="root", conversation="c"), feedback(call_id="late", value_usd=6)])
    # A copy under a later time, a call whose parent never comes, and one that only wraps another.
    write(store, [call(id="late", conversation="c", ts=T0 + 5000, cost_usd=1)])
    write(store, [call(id="wrapper", parent_id="lost", conversation="c", model="m", ts=T0 + 1)])
    write(store, [call(parent_id="wrapper", ts=T0 + 2, cost_usd=0)])
    write(store, [event("outcome", conversation="c", value_usd=4)])
    survived, fatal = [], []

    def mortal(send):
        def sending(statement, payload, *more):
            reply = send(statement, payload, *more)
            if isinstance(payload, bytes) or statement.lstrip().startswith("INSERT"):
                # Each attempt dies at the first write that no earlier attempt died at.
                position = (
                    statement.strip()[:30],
                    sum(s == statement.strip()[:30] for s in survived),
                )
                if position not in fatal:
                    fatal.append(position)
                    raise Killed
                survived.append(position[0])
            return reply

        return sending

    for name in ("run", "insert"):
        monkeypatch.setattr(store.backend, name, mortal(getattr(store.backend, name)))
    while True:
        survived.clear()
        try:
            run_jobs(store, settings)
            break
        except Killed:
            continue
    died_at = {table for table, _ in fatal}
    assert died_at >= {"tasks", "facts", "unit_states", "unit_rows", "sums", "awaited"}
    sums = """
        SELECT sum(units), sumIf(units, bucket = {start:Time}), sum(calls), sum(token_usd),
            sum(reported_usd)
        FROM unit_sums GROUP BY grain"""
    assert [tuple(row.values()) for row in store.rows(sums, start=T0)] == [(1, 1, 2, 3, 10)] * 3


@pytest.mark.parametrize("count", [0, 3, 40])
def test_the_sql_of_windows_matches_exactly_their_times(store, count):
    windows = Windows(T0 + 600 * n + 7 for n in range(count))
    times = f"SELECT toDateTime64({T0 - 600} + number * 100, 6, 'UTC') AS ts FROM numbers(400)"
    found = store.column(f"SELECT ts FROM ({times}) WHERE {windows.sql()} ORDER BY ts")
    assert found == [start + step for start in windows for step in (0, 100, 200)]
