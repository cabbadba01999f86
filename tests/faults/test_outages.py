"""Kills each part of app -> Kafka -> worker -> ClickHouse under load, then compares to a clean run.

The same events go to a `vqmon serve` with an embedded store, which is killed too. In the middle, a
price is added, two conversations are deleted, and that store is backed up.

VQMON_TEST_OUTAGE_S is how long the destinations stay down: 60 in CI, otherwise 5.
"""

import contextlib
import os
import signal
import subprocess
import time
from pathlib import Path

from tests.support.clickhouse_front import Front
from tests.support.delivery import VQMON, finish, killed_at_end, run_app, start_app, until
from tests.support.events import FIGURE_JOBS, run_jobs, write
from tests.support.kafka import Broker
from tests.support.repeatable import assert_same_figures, figures, nth_event
from tests.support.servers import Server
from tests.support.services import ROOT, free_port
from vqmon._delivery.spool import Spool
from vqmon_engine.pipeline.registry import jobs_in, load_jobs
from vqmon_engine.pipeline.runner import Runner
from vqmon_engine.settings import load_settings
from vqmon_engine.store import StoreError, open_store
from vqmon_engine.upkeep import damage

OUTAGE_S = float(os.environ.get("VQMON_TEST_OUTAGE_S") or (60 if os.environ.get("CI") else 5))
MODEL = "house-1"
PRICE = f'[[prices.overrides]]\nmodel = "{MODEL}"\ninput_mtok = 3\noutput_mtok = 7\n'
DELETED, DELETE = range(10, 30), ["delete", "--where=conversation=c1", "--where=conversation=c2"]
# It notes how far its events have reached the spool, and after a kill never makes those again.
APP = f"""
import pathlib, select
sys.path.insert(0, {str(ROOT)!r})
from tests.support.repeatable import nth_event
from vqmon._delivery.writer import settle

made = int(pathlib.Path("made").read_text())
while not select.select([sys.stdin], [], [], 2 if os.path.exists("slowly") else 0.05)[0]:
    for n in range(made, made + 10):
        submit(nth_event(n, {MODEL!r}))
    made += 10
    settle(60)
    pathlib.Path("made.new").write_text(str(made))
    os.replace("made.new", "made")
assert flush(100) and not internal_errors()
"""


def made():
    return int(Path("made").read_text())


def stored(store):
    """The numbers of its events."""
    with contextlib.suppress(StoreError):
        ids = store.column("SELECT id FROM raw_calls UNION ALL SELECT id FROM raw_feedback")
        return {int(id_[1:]) for id_ in ids}
    return set()


def clean_figures(home, numbers):
    settings = load_settings({"home": home})
    with open_store(settings) as clean:
        write(clean, [nth_event(n, MODEL) for n in sorted(numbers)])
        run_jobs(clean, settings)
        expected = figures(clean)
    assert len(expected["calls"]["id"]) + len(expected["feedback"]["id"]) == len(numbers)
    assert None not in expected["calls"]["cost_usd"]
    return expected


def assert_exact(store, settings, expected):
    run_jobs(store, settings, "repricing")
    assert_same_figures(figures(store), expected)
    assert store.value("SELECT count() FROM dead_letters") == 0
    assert damage.check(store, time.time(), in_full=True) == []


def test_nothing_is_lost_or_doubled_when_every_part_is_killed(tmp_path, settings, cli):
    Path("made").write_text("0")
    with contextlib.ExitStack() as stack:
        broker = stack.enter_context(Broker(tmp_path / "kafka"))
        front = stack.enter_context(Front(tmp_path / "clickhouse"))
        topic = broker.url(broker.new_topic())
        through_kafka, direct = (
            stack.enter_context(open_store(load_settings({"store": f"{front.url}/{database}"})))
            for database in ("through_kafka", "direct")
        )
        port = free_port()
        serve = Server([VQMON, "serve", "--port", str(port)], port, tmp_path / "serve.log")
        stack.enter_context(serve)
        # A home of their own, or commands on the server would take this machine's spool.
        apart = {"home": tmp_path / "engine"}
        apart["home"].mkdir()
        engine_settings = [load_settings(apart)]
        export = f"local {topic} {front.url}/direct"
        log_file = tmp_path / "workers.log"
        log = stack.enter_context(log_file.open("a"))

        def start_worker():
            environment = os.environ | {"VQMON_STORE": f"{front.url}/through_kafka"}
            others = log_file.read_text().count("Reading")
            worker = subprocess.Popen([VQMON, "ingest", topic], env=environment, stderr=log)
            stack.enter_context(killed_at_end(worker))
            until(lambda: log_file.read_text().count("Reading") > others)
            return worker

        def start_load():
            app = start_app(APP, export=export)
            return stack.enter_context(killed_at_end(app))

        def wait_until_it_flows():
            goal = made() + 50
            until(lambda: max(stored(through_kafka), default=0) > goal, timeout=180)

        def served():
            with open_store(settings) as shared:
                assert shared.kind == "shared"
                return stored(shared)

        def delete_everywhere():
            until(lambda: set(DELETED) <= stored(through_kafka) & stored(direct) & served())
            cli(*DELETE, "--yes", own_process=True)
            for database in ("through_kafka", "direct"):
                there = {"VQMON_STORE": f"{front.url}/{database}", "VQMON_HOME": str(apart["home"])}
                cli(*DELETE, "--yes", env=os.environ | there)

        workers, app = [start_worker(), start_worker()], start_load()
        jobs = load_jobs(jobs_in(*FIGURE_JOBS, "repricing", "deletion"))
        engine = Runner(through_kafka, engine_settings[0], jobs, latest=lambda: engine_settings[-1])
        with engine.in_background():
            wait_until_it_flows()

            broker.kill()
            broker.start()
            wait_until_it_flows()

            workers.pop(0).kill()
            workers.append(start_worker())
            wait_until_it_flows()

            Path("slowly").touch()  # or the commands would have ever more to catch up with
            Path("vqmon.toml").write_text(PRICE)
            engine_settings.append(load_settings(apart))
            delete_everywhere()
            before_backup = served()
            cli("backup", "backup", own_process=True)
            serve.kill()
            serve.start()
            Path("slowly").unlink()

            front.kill()
            time.sleep(2)
            workers.pop(0).kill()  # with a batch in hand that the store never got
            front.start()
            workers.append(start_worker())
            wait_until_it_flows()

            broker.kill()
            front.kill()
            time.sleep(OUTAGE_S / 2)
            app.kill()  # the spool now has the only copy
            app.wait()
            app = start_load()
            time.sleep(OUTAGE_S / 2)
            waiting = Spool(settings).status().waiting_bytes
            assert min(size for name, size in waiting.items() if name != "local") > 0
            front.start()
            broker.start()
            wait_until_it_flows()

            finish(app)
            again = [nth_event(n, MODEL) for n in (*DELETED, made())]
            run_app(f"for event in {again}: submit(event)\nassert flush(100)", export=export)
            kept = set(range(made() + 1)).difference(DELETED)
            until(lambda: stored(through_kafka) == stored(direct) == served() == kept, timeout=180)
        for worker in workers:
            worker.send_signal(signal.SIGTERM)
        assert [worker.wait(60) for worker in workers] == [0, 0]

        expected = clean_figures(tmp_path / "clean", kept)
        for store in (through_kafka, direct):
            assert_exact(store, engine_settings[-1], expected)
        with open_store(settings) as shared:
            until(lambda: not shared.value("SELECT sum(unpriced) FROM call_sums"))
            assert_exact(shared, load_settings(), expected)

        elsewhere = load_settings({"home": tmp_path / "restored"})
        cli("restore", "backup", env=os.environ | {"VQMON_HOME": str(elsewhere.home)})
        with open_store(elsewhere) as restored:
            backed_up = stored(restored)
        assert before_backup <= backed_up < kept
        expected = clean_figures(tmp_path / "clean-backup", backed_up)
        with open_store(elsewhere) as restored:
            assert_exact(restored, elsewhere, expected)

        status = Spool(settings).status()
        assert not any(status.waiting_bytes.values())
        assert status.drops.keys() <= {"torn_line"}
