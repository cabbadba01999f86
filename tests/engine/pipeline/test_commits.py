"""The fold on a store: clocks, rivals, older senders, and what it costs in statements."""

import msgspec
import pytest

from tests.support.events import GPT4O, T0, call, feedback, run_jobs, write
from vqmon.events import decode
from vqmon_engine.jobs import Context
from vqmon_engine.pillars.cost.pricing import Pricer
from vqmon_engine.pipeline import fold
from vqmon_engine.pipeline.batch import Deriver
from vqmon_engine.pipeline.runner import Runner
from vqmon_engine.report import traffic
from vqmon_engine.store import Store, derived
from vqmon_model.encoding import encode_events
from vqmon_model.where import EVERYTHING

TOTALS = "SELECT [toFloat64(sum(calls)), sum(cost_usd)] FROM call_sums WHERE grain = 86400"


def test_a_clock_that_was_fast_freezes_nothing(store, settings):
    write(store, [call(cost_usd=1) for _ in range(10)])
    run_jobs(store, settings, "score", now=T0 + 7200)
    # As an engine whose clock was years ahead left them.
    for table in ("scores", "day_rates", "state"):
        store.execute(
            f"INSERT INTO {table} SELECT * REPLACE (toUInt64(4e15) AS version) FROM {table}"
        )
    write(store, [call(cost_usd=1) for _ in range(990)])
    run_jobs(store, settings, "score", now=T0)
    assert store.value(TOTALS) == [1000, 1000]
    assert store.value("SELECT max(units) FROM vq_scores") == 1000


def test_of_two_engines_with_the_same_batch_the_slower_is_dropped(store, settings, monkeypatch):
    slow, quick = (Store(store.backend, "server") for _ in range(2))
    derive = Deriver.derive

    def overtaken(self, own, *arguments):
        result = derive(self, own, *arguments)
        if own is slow:
            monkeypatch.setattr(Deriver, "derive", derive)
            write(store, [call(cost_usd=2)])
            fold.job.tick(Context(quick, settings, T0))
        return result

    write(store, [call(cost_usd=1)])
    monkeypatch.setattr(Deriver, "derive", overtaken)
    run_jobs(slow, settings)
    assert store.value(TOTALS) == [2, 3]
    write(store, [call(cost_usd=4)])
    run_jobs(slow, settings)
    assert store.value(TOTALS) == [3, 7]


def test_what_the_first_releases_exporter_writes_still_counts(store, settings):
    def send(table, topic, event):
        store.backend.insert(table, encode_events([decode(msgspec.json.encode(event))]))
        store.insert("changes", [{"topic": topic, "bucket": T0, "n": 1, "rows": 1}])
        run_jobs(store, settings)

    send("inbox_calls", "calls", call(id="a", conversation="c", cost_usd=1))
    send("raw_feedback", "feedback", feedback(call_id="a", value_usd=2))
    send("raw_feedback", "feedback", feedback(conversation="c", value_usd=3))
    assert store.value(TOTALS) == [1, 1]
    assert store.value("SELECT sum(reported_usd) FROM unit_sums WHERE grain = 300") == 5


def test_a_new_call_takes_few_statements(store, settings, monkeypatch):
    runner = Runner(store, settings, [fold.job])
    write(store, [call(**GPT4O, input_tokens=9, output_tokens=9)])
    runner.run_once()
    write(store, [call(**GPT4O, input_tokens=9, output_tokens=9)])
    statements = []
    for name in ("run", "insert"):
        send = getattr(store.backend, name)
        monkeypatch.setattr(
            store.backend, name, lambda *given, send=send: statements.append(given) or send(*given)
        )
    runner.run_once()
    assert 4 < len(statements) <= 12  # of which three are `run_once`'s own


def test_environments_and_releases_are_summed_apart(store, settings):
    write(store, [call(environment=e, release=r, cost_usd=usd) for e, r, usd in (
        ("production", "v1", 1), ("production", "v2", 2), ("staging", "v2", 4),
    )])  # fmt: skip
    run_jobs(store, settings)
    for view, cost in (("call_sums", "cost_usd"), ("unit_sums", "token_usd")):
        assert store.column(f"""
            SELECT sum({cost}) FROM {view} WHERE grain = 3600
            GROUP BY environment, release ORDER BY environment, release""") == [1, 2, 4]


def test_a_part_of_a_window_is_summed_like_a_whole_one(store, settings):
    used = {"input_tokens": 900, "cache_read_tokens": 100, "output_tokens": 50, "ttft_s": 0.2}
    root = call(ts=T0 + 9, input_text="Hello", flags=[], duration_s=2.5)
    write(store, [
        root, call(ts=T0 + 10, parent_id=root["id"], **GPT4O, **used),
        call(ts=T0 + 11, **GPT4O, **used, status="error"), call(ts=T0 + 12, model="nonesuch"),
    ])  # fmt: skip
    run_jobs(store, settings)
    whole, part = (traffic.call_sums(T0 + cut, T0 + 300, EVERYTHING) for cut in (0, 1))
    assert traffic.totals(store, part) == pytest.approx(traffic.totals(store, whole))
    assert traffic.totals(store, whole)["calls"] == 3
    assert [m["unpriced"] for m in traffic.models(store, part)] == [
        m["unpriced"] for m in traffic.models(store, whole)
    ]


def test_the_derived_tables_change_only_with_a_migration():
    """Add a migration, even an empty one, and only then put the new value here."""
    assert derived.fingerprint() == "74a95fdbd96c3005"


def test_no_odd_call_holds_up_the_others(store, settings, monkeypatch):
    def price(self, call, price=Pricer.price):
        return 1 / 0 if call.model == "odd" else price(self, call)

    monkeypatch.setattr(Pricer, "price", price)
    tiny = {"sample_rate": 1e-6, "scan_rate": 1e-6, "flags": [], "input_text": "Hi"}
    write(store, [call(id="a", cost_usd=1, **tiny), call(model="odd", input_tokens=1)])
    run_jobs(store, settings)
    write(store, [feedback(call_id="a", score=1), call(id="it's \\ {x:String}\n", cost_usd=2)])
    run_jobs(store, settings)
    assert store.value(TOTALS) == [3, 3]
    reason = "SELECT unpriced_reason FROM calls WHERE model = 'odd'"
    assert store.value(reason) == "pricing raised ZeroDivisionError"


def test_a_call_in_the_last_second_of_a_window_is_found(store, settings):
    write(store, [call(id="a", ts=T0 + 299.56, cost_usd=1, flags=["output:pii:card"])])
    run_jobs(store, settings, "safety")
    assert store.value(TOTALS) == [1, 1]
    assert store.value("SELECT sum(incidents) FROM unit_sums WHERE grain = 300") == 1
