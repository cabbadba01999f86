import json
import shutil
import time

import pytest

from tests.support.events import T0, call, feedback, run_jobs, write
from tests.support.serving import client_for
from tests.support.shop import assert_same, compute, customer, figures, killed_at, send
from vqmon_engine.pipeline import fold
from vqmon_engine.pipeline.registry import jobs_in, load_jobs
from vqmon_engine.pipeline.runner import Runner
from vqmon_engine.settings import load_settings
from vqmon_engine.store import journal, open_store
from vqmon_engine.upkeep import damage

FIRING = "SELECT cause FROM alerts WHERE state = 'firing' AND rule = 'damage'"


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """A home with two customers, and its figures."""
    settings = load_settings({"home": tmp_path_factory.mktemp("sound"), "store": None})
    with open_store(settings) as store:
        bolt = customer("bolt", T0 + 86_400)[:-1]
        bolt[4]["output_text"] = "I'm sorry, but I can't help with that."
        send(store, settings, [*customer("acme")[:-1], *bolt])
        compute(store, settings)
        assert "refusal" in store.column("SELECT category FROM findings")
        for table in ("raw_calls", "facts", "sums", "migrations"):
            store.execute(f"OPTIMIZE TABLE {table} FINAL")
        return settings.home, figures(store)


@pytest.fixture
def expected(sound, home):
    shutil.copytree(sound[0], home, symlinks=True)
    return sound[1]


def cut(home, table, share=0.5):
    """Cuts the largest file of each part short, as a failing disk or a bad copy may."""
    for part in (home / "store" / "data" / "vqmon" / table).glob("*_*_*_*"):
        file = max(part.iterdir(), key=lambda path: path.stat().st_size)
        file.write_bytes(file.read_bytes()[: int(file.stat().st_size * share)])


def problems(cli):
    checks = json.loads(cli("doctor", "--json", code=1).stdout)["checks"]
    assert "nothing lost" not in str(checks)
    return " ".join(
        c["message"] for c in checks if (c["topic"], c["level"]) == ("damage", "problem")
    )


def kinds(store):
    return [one.kind for one in damage.check(store, time.time(), in_full=True)]


def watch(store, settings):
    Runner(store, settings, load_jobs(jobs_in("damage", "alerts"))).run_once()
    return store.column(FIRING)


def test_lost_events_show_everywhere_and_their_figures_are_kept(expected, home, settings, cli):
    cut(home, "raw_calls", 0)
    with open_store(settings, serving=True) as store:
        assert store.value("SELECT count() FROM calls") == 0
        [cause] = watch(store, settings)
        assert "raw_calls has" in cause
        assert "The events of 10 calls are gone" in problems(cli)
        assert "The store is damaged" in cli("report", "--from", T0).stdout
        client = client_for(store)
        metrics = client.get("/metrics").text
        assert 'vqmon_store_damage{kind="detached"} 1.0' in metrics
        assert 'vqmon_store_damage{kind="sums"} 0.0' in metrics
        assert "raw_calls has" in client.get("/page/panels/damage?start=0&end=1").text
        assert "The store is damaged" in client.get("/page/pulse").json()["notices"][0]

        said = cli("rebuild", code=1).stdout
        assert "Put back 10 calls" in said
        assert "Cannot be derived again: the text and details of calls" in said
        assert_same(figures(store), expected)
        assert watch(store, settings)

        cli("rebuild", "--accept-loss")
        assert not watch(store, settings)
        send(store, settings, customer("acme")[:-1])
        compute(store, settings)
        assert_same(figures(store), expected)
        assert store.value("SELECT count(input_text) FROM calls") == 2
        cli("doctor")


def test_all_that_is_derived_comes_back(expected, home, settings, cli):
    for table in (
        "facts", "sums", "unit_states", "call_index", "outcome_links", "raw_findings", "scores",
        "day_rates", "tasks", "migrations",
    ):  # fmt: skip
        cut(home, table, 0.9)
    # More broken parts than ClickHouse opens with by default, and files that are not parts.
    folder = home / "store" / "data" / "vqmon" / "unit_rows"
    for n in range(500, 605):
        (folder / f"202606_{n}_{n}_0").mkdir()
    (folder / "format_version.txt").write_text("")
    (folder / "mutation_700.txt").write_text("format vers")
    found = problems(cli)
    assert "sums has 1 part" in found
    assert "unit_rows has 106 parts detached" in found
    assert "today's settings" in cli("rebuild").stdout
    with open_store(settings) as store:
        assert_same(figures(store), expected)
        assert kinds(store) == []


def test_figures_that_are_all_that_is_left_go_only_with_consent(expected, home, settings, cli):
    for table in ("raw_calls", "facts"):
        cut(home, table, 0)
    assert "The sums hold 6 calls of which nothing else is left" in cli("rebuild", code=1).stdout
    total = "SELECT sum(calls) FROM call_sums WHERE grain = 86400"
    assert cli("query", total).stdout.split()[-1] == "6"
    cli("rebuild", "--accept-loss")
    assert cli("query", total).stdout.split()[-1] == "0"


def test_a_table_that_does_not_load_is_named(expected, home, cli):
    definition = home / "store" / "metadata" / "vqmon" / "raw_gpu.sql"
    definition.write_text(definition.read_text()[:200])
    said = cli("doctor", code=1).stdout
    assert "raw_gpu does not load" in said
    assert "vqmon restore" in said
    for command in (["report"], ["query", "SELECT 1"], ["compute"], ["rebuild"]):
        assert "raw_gpu does not load" in " ".join(cli(*command, code=2).stderr.split())


@pytest.mark.parametrize("length", [200, 0])
def test_a_definition_that_is_damaged_while_serving_is_found(home, settings, cli, length):
    with open_store(settings, serving=True) as store:
        definition = home / "store" / "metadata" / "vqmon" / "raw_gpu.sql"
        whole = definition.read_text()
        definition.write_text(whole[:length])
        assert "definition of raw_gpu is damaged" in cli("backup", "backup", code=1).stderr
        assert store.column("SELECT subject FROM damage") == ["raw_gpu.sql"]
        assert "raw_gpu" in cli("rebuild", code=1).stdout
        definition.write_text(whole)
        assert damage.check(store, T0, in_full=True) == []


def test_a_copy_that_followed_links_opens(sound, home, settings):
    shutil.copytree(sound[0], home, symlinks=False)
    with open_store(settings) as store:
        assert_same(figures(store), sound[1])
    assert not any(path.is_file() for path in (home / "store" / "data").rglob("*"))


def test_rows_that_vanish_without_a_trace_are_missed(store, settings, cli):
    events = [call(id=f"c{n}", ts=T0 + n * 400, cost_usd=1) for n in range(6)]
    write(store, [*events, feedback(call_id="c0", value_usd=12)])
    run_jobs(store, settings)
    store.execute("""
        INSERT INTO sums SELECT * REPLACE (arrayMap(x -> 2 * x, v) AS v) FROM sums FINAL
        WHERE kind = 'calls' AND grain = 300""")
    store.execute("""
        INSERT INTO raw_calls (ts, id, arrived) VALUES ('2026-06-02', 'x', now() - 3600)""")
    assert kinds(store) == ["sums", "uncounted"]

    # Killed with the tables half emptied. The next command carries on.
    with killed_at(journal, "commit"):
        cli("rebuild")
    cli("compute")
    assert kinds(store) == []
    assert store.value("SELECT sum(calls) FROM call_sums WHERE grain = 300") == 7

    store.execute("TRUNCATE TABLE raw_feedback")
    assert kinds(store) == ["unrated"]
    assert "$12.00 of value" in cli("rebuild", code=1).stdout
    assert store.value("SELECT sum(reported_usd) FROM unit_sums WHERE grain = 300") == 12


def test_work_under_way_and_retention_are_no_damage(store, settings, monkeypatch):
    write(store, [call(id="a", cost_usd=1), call(id="a", ts=T0 + 400, cost_usd=1)])
    run_jobs(store, settings)
    write(store, [call(cost_usd=2), feedback(call_id="a", score=1)])
    for table, column in (("raw_calls", "arrived"), ("tasks", "posted")):  # an hour's backlog
        store.execute(f"ALTER TABLE {table} UPDATE {column} = {column} - 3600 WHERE 1")
    assert kinds(store) == []

    # Between the commit of a batch and each of its tables.
    insert, seen = store.backend.insert, []

    def watched(table, *more):
        insert(table, *more)
        if table in ("tasks", *journal.TABLES.values()):
            seen.append(kinds(store))

    with monkeypatch.context() as patch:
        patch.setattr(store.backend, "insert", watched)
        Runner(store, settings, [fold.job]).run_once()
    assert len(seen) >= 4
    assert not any(seen)

    # A day's first calls expire before the sums that later calls have touched.
    for table in ("raw_calls", "facts", "call_index"):
        store.execute(f"ALTER TABLE {table} UPDATE arrived = now() - 500 * 86400 WHERE id = 'a'")
    run_jobs(store, settings, "retention")
    assert store.value("SELECT count() FROM calls") == 1
    assert kinds(store) == []


def test_an_idle_engine_seldom_reads_the_store_in_full(store, settings, monkeypatch):
    write(store, [call(cost_usd=1)])
    run_jobs(store, settings, "damage", now=T0)
    statements, run = [], store.backend.run
    monkeypatch.setattr(store.backend, "run", lambda *a: statements.append(a[0]) or run(*a))
    damage.job.tick(damage.Context(store, settings, T0 + 300))
    assert len(statements) == 4
    damage.job.tick(damage.Context(store, settings, T0 + 1800))
    assert any(sql.startswith("CHECK") for sql in statements)
