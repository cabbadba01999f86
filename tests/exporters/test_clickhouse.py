"""The HTTP client path: the direct exporter, and engines that share a database."""

import contextlib
import dataclasses
import json
import os
import subprocess
import sys
import threading
import time
import uuid

import pytest

from tests.support.clickhouse_front import Front
from tests.support.delivery import Sink, ids, numbers, run_app, spooled, until
from tests.support.events import FIGURE_JOBS, T0, call, run_jobs, write
from tests.support.repeatable import assert_same_figures, figures, nth_event
from tests.support.services import ROOT, free_port
from vqmon.errors import VqmonError
from vqmon_engine.analysis.alerts.settings import AlertSettings
from vqmon_engine.jobs import Job
from vqmon_engine.pipeline import leadership
from vqmon_engine.pipeline.registry import jobs_in, load_jobs
from vqmon_engine.pipeline.runner import Runner
from vqmon_engine.settings import load_settings
from vqmon_engine.store import Store, open_store, turns
from vqmon_engine.store.server import open_server
from vqmon_exporters.clickhouse import ClickHouseExporter


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    if real := os.environ.get("VQMON_TEST_CLICKHOUSE"):
        yield real.rstrip("/")
    else:
        with Front(tmp_path_factory.mktemp("clickhouse")) as front:
            yield front.url


@pytest.fixture
def url(server):
    return f"{server}/vqmon_test_{uuid.uuid4().hex}"


@pytest.fixture
def store(url):
    with open_store(load_settings({"store": url})) as opened:
        yield opened
        opened.execute(f"DROP DATABASE {url.rpartition('/')[2]}")


def engine_settings(url, folder, **more):
    """As on a machine of its own, so that no lock file is shared."""
    folder.mkdir()
    return load_settings({"store": url, "home": folder, **more})


def test_an_app_writes_in_few_large_inserts(url, store):
    store.execute("SYSTEM STOP MERGES raw_calls")
    run_app("for n in range(20_000): emit(n)\nassert flush(60)", export=url)
    assert sorted(store.column("SELECT id FROM calls"), key=int) == numbers(20_000)
    assert store.value("SELECT uniqExact(_part) FROM raw_calls") < 20
    assert store.value("SELECT sum(size) FROM tasks WHERE topic = 'calls'") == 20_000


def test_a_repeated_batch_counts_once_and_a_bad_line_is_set_aside(url, store, settings):
    exporter = ClickHouseExporter(url, settings)
    lines = [json.dumps(call(input_tokens=5)).encode(), json.dumps(call(duration_s=-1)).encode()]
    exporter.send(lines)
    exporter.send(lines)
    exporter.close()
    assert store.value("SELECT sum(input_tokens) FROM calls") == 5
    (reason,) = store.column("SELECT reason FROM dead_letters FINAL")
    assert "duration_s" in reason


def test_without_the_tables_it_says_how_to_make_them(url, settings):
    with pytest.raises(VqmonError, match="run `vqmon serve`"):
        ClickHouseExporter(url, settings).send([json.dumps(call()).encode()])


def test_with_a_wrong_password_events_wait_and_the_log_hides_it(url):
    wrong = "clickhouse://nobody:hunter2@" + url.rpartition("@")[2].removeprefix("clickhouse://")
    log = run_app("emit(0)", export=wrong, spool__exit_timeout_s=60).stderr
    assert "AUTHENTICATION_FAILED" in log
    assert "hunter2" not in log
    assert ids(spooled(url)) == ["0"]


def test_an_outage_takes_one_line_of_the_apps_log():
    export = f"clickhouse://127.0.0.1:{free_port()}/vqmon"
    log = run_app("emit(0); flush(1)", export=export, spool__exit_timeout_s=60).stderr
    assert len(log.splitlines()) == 1
    assert "Connection refused" in log


def test_the_stores_and_the_jobs_own_tests_pass_over_http(server):
    names = ("store/test_store", "pipeline/test_commits", "pipeline/test_runner")
    folders = [f"tests/engine/{name}.py" for name in (*names, "pipeline/test_value")]
    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *folders],
        cwd=ROOT,
        env=os.environ | {"VQMON_TEST_CLICKHOUSE": server, "VQMON_TEST_DEDUPLICATE": "1"},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout[-6000:]


def test_two_engines_that_start_together_both_get_a_whole_schema(url):
    code = (
        "from vqmon_engine.settings import load_settings\n"
        "from vqmon_engine.store import open_store\n"
        "with open_store(load_settings()) as store: store.value('SELECT count() FROM calls')"
    )
    environment = os.environ | {"VQMON_STORE": url}
    engines = [subprocess.Popen([sys.executable, "-c", code], env=environment) for _ in range(2)]
    assert [engine.wait(120) for engine in engines] == [0, 0]


def test_the_turn_of_an_engine_killed_while_migrating_lapses(url, monkeypatch):
    monkeypatch.setattr(turns, "STALE_S", 2)
    bare = Store(open_server(url), "server")
    bare.execute("CREATE TABLE migrating_0 (held UInt8) ENGINE = Null")
    with turns.migrating(bare):
        time.sleep(3.5)
        assert [(lock["number"], lock["age_s"] <= 2) for lock in bare.rows(turns._LOCKS)] == [
            (0, False),
            (1, True),
        ]
    assert bare.rows(turns._LOCKS) == []
    bare.backend.close()


def test_two_engines_computing_at_once_double_no_figure(url, store, tmp_path, settings):
    """`compute` asks for no lead, so this also covers two engines that both think they have it."""
    events = [nth_event(n) for n in range(1500)]
    jobs = load_jobs(jobs_in(*FIGURE_JOBS))
    stop, errors = threading.Event(), []

    def keep_computing(name):
        own = engine_settings(url, tmp_path / name)
        with open_store(own) as shared:
            runner = Runner(shared, own, jobs)
            while not stop.is_set():
                errors.extend(runner.run_once().values())

    engines = [threading.Thread(target=keep_computing, args=(name,)) for name in "ab"]
    for engine in engines:
        engine.start()
    for start in range(0, 1500, 100):
        write(store, events[start : start + 150])
        stop.wait(0.3)
    stop.set()
    for engine in engines:
        engine.join()
    assert errors == []
    run_jobs(store, settings)
    with open_store(settings) as clean:
        write(clean, events)
        run_jobs(clean, settings)
        assert_same_figures(figures(store), figures(clean))


def test_one_engine_leads_and_the_other_takes_over(url, store, tmp_path):
    ticks = []

    def engine(name):
        job = Job(
            "speak", tick=lambda _: ticks.append(name), lane="watch", idle_s=0.2, exclusive=True
        )
        return Runner(store, engine_settings(url, tmp_path / name), [job])

    second = engine("second")
    first = engine("first").in_background()
    first.__enter__()
    until(lambda: ticks)
    with second.in_background():
        try:
            until(lambda: len(ticks) > 4)
            assert engine("compute").run_once() == {}
            assert set(ticks) == {"first"}
        finally:
            first.__exit__(None, None, None)
        until(lambda: "second" in ticks)


def test_two_engines_send_an_alert_once(url, store, tmp_path, settings):
    write(store, [call(ts=T0 + 3600 * n, cost_usd=2) for n in range(20)])
    run_jobs(store, settings)
    paths = jobs_in("alerts")
    jobs = [dataclasses.replace(job, every_s=0, idle_s=0.5) for job in load_jobs(paths)]
    rules = {name: {"enabled": False} for name in AlertSettings().rules}
    rules["spend"] = {"type": "budget", "limit": 30, "period": "day"}
    with Sink() as hook, contextlib.ExitStack() as engines:
        receiver = {"type": "webhook", "url": hook.url, "key": "k" * 32}
        alerts = {"rules": rules, "receivers": {"hook": receiver}}
        runners = [
            Runner(store, engine_settings(url, tmp_path / name, alerts=alerts), jobs, evening)
            for name in "ab"
        ]
        for runner in runners:
            engines.enter_context(runner.in_background())
        until(lambda: hook.events)
        engines.close()
        for runner in runners:  # each in turn has the lead
            assert runner.run_once() == {}
    assert [message["type"] for message in hook.events] == ["alert.firing"]
    assert store.column("SELECT state FROM alerts") == ["firing"]


def evening():
    return T0 + 21 * 3600


def test_the_lead_of_a_killed_engine_lapses(store, monkeypatch):
    killed, other = (leadership.Leadership(store, "watch") for _ in range(2))
    assert killed.claim()
    assert not other.claim()
    monkeypatch.setattr(leadership, "LEASE_S", 2)
    until(other.claim)
    assert not killed.claim()  # had it only been paused
