"""What is implausible is set aside, however it comes, and what is plausible breaks nothing."""

import json
import os
import re
from collections import Counter
from pathlib import Path

import pytest

from tests.engine.ingest.test_otlp import CHAT, send, span
from tests.support.events import GPT4O, T0, call, event, feedback, run_jobs, write
from tests.support.extremes import extreme_events
from tests.support.grafana_queries import check_panels
from tests.support.services import ROOT
from tests.support.serving import client_for, run_python
from vqmon import ranges
from vqmon.events import decode
from vqmon_engine.doctor import examine
from vqmon_engine.ingest.events import ingest_lines
from vqmon_engine.ingest.forgetting import forget
from vqmon_engine.ingest.refusals import ingest_around_refusals
from vqmon_engine.ingest.spool import drain_spool
from vqmon_engine.pipeline.runner import Runner
from vqmon_engine.report.build import build_report
from vqmon_engine.report.page import render
from vqmon_engine.settings import load_settings
from vqmon_engine.store import derived, schema
from vqmon_exporters.clickhouse import ClickHouseExporter
from vqmon_model import implausible, tasks
from vqmon_model.encoding import encode_rows, time_text

TEXT = {"input_text": "Hi", "output_text": "Mail ann@her-firm.de"}
SAMPLE = {"pool": "p", "device": "d", "duration_s": 1, "energy_j": 1}
# Each was taken by an earlier release.
POISON = {
    "sample_rate": call(sample_rate=1e-300, **TEXT),
    "scan_rate": call(scan_rate=1e-200, flags=["output:pii:email"]),
    "input_tokens": call(input_tokens=2**32 - 1, output_tokens=0, **GPT4O),
    "output_tokens": call(output_tokens=ranges.OUTPUT_TOKENS + 1, **GPT4O),
    "cost_usd": call(cost_usd=1e15),
    "ttft_s": call(ttft_s=1e8),
    "logprob_mean": call(logprob_mean=-1e6),
    "usage.web_searches": call(usage={"web_searches": 1e6}, input_tokens=1, **GPT4O),
    "experiments": call(experiments={str(n): "a" for n in range(101)}),
    "value_usd": feedback(call_id="sound", name="odd", value_usd=1e15),
    "value_usd ": event("outcome", call_id="sound", value_usd=-1e15),
    "duration_s": event("gpu", **SAMPLE | {"duration_s": 1e8}),
    "energy_j": event("gpu", **SAMPLE | {"energy_j": 1e6}),
    "count": event("drop", reason="spool_full", count=2**52),
}
SOUND = [call(id="sound", cost_usd=0.07), feedback(call_id="sound", value_usd=0.21)]
INBOXES = {"call": "inbox_calls", "outcome": "inbox_outcomes", "drop": "raw_drops"}


def lines(events):
    return [json.dumps(one).encode() for one in events]


def blamed(store):
    reasons = store.column("SELECT reason FROM dead_letters FINAL")
    assert all("is beyond its plausible range: it must be" in reason for reason in reasons)
    return sorted(reason.split("`")[1] for reason in reasons)


def write_unchecked(store, events):
    """As an earlier release did."""
    for one in events:
        table = INBOXES.get(one["type"], f"raw_{one['type']}")
        store.backend.insert(table, encode_rows([one], {"ts": time_text}))
    keys = [(T0 * 10**6, one["id"]) for one in events if one["type"] == "call"]
    store.insert("tasks", tasks.for_ids("calls", keys))


def test_every_way_in_sets_it_aside_with_its_reason(store, settings, cli):
    poison, client = lines(POISON.values()), client_for(store)
    answer = client.post("/v1/events", content=b"\n".join(poison + lines(SOUND)))
    assert answer.json() == {"accepted": 2, "rejected": len(POISON)}
    assert blamed(store) == sorted(map(str.strip, POISON))

    ingest_around_refusals(store, settings, poison[:1], "kafka:events")
    send(client, [span(1, 1, CHAT | {"gen_ai.usage.input_tokens": 2**32 - 1})])
    Path("a.csv").write_text(f"id,ts,duration_s,cost_usd\nx,{T0},1,999999999\n")
    assert "`cost_usd` is beyond" in cli("import", "a.csv", code=1).stderr
    exporter = ClickHouseExporter("clickhouse://127.0.0.1:1/unused", settings)
    exporter._insert = store.backend.insert
    exporter.send(poison[:1])
    app = "import vqmon; vqmon.monitor(lambda: vqmon.record(model='m', input_tokens=2**32 - 1))()"
    run_python("-c", f"{app}; vqmon.outcome(1e12, user='ada')")
    drain_spool(store, settings)
    assert Counter(store.column("SELECT origin FROM dead_letters FINAL")) == {
        "http": len(POISON), "kafka:events": 1, "otlp": 1, "a.csv:2": 1, "clickhouse exporter": 1,
        "spool": 2,
    }  # fmt: skip
    assert store.column("SELECT id FROM calls") == ["sound"]

    run_jobs(store, settings)
    report = build_report(store, settings, T0, T0 + 300, "shop")
    assert report["cost_usd"] == 0.07
    assert any("in no figure: 17 of the events" in note for note in report["notes"])
    [notice] = client.get(f"/page/panels/set-aside?start={T0}&end={T0 + 300}").json()
    assert "in no figure: 18 of" in notice["warning"]
    assert "in no figure: 20 events" in cli("incidents").stderr
    assert any("plausible range" in c.message for c in examine(settings) if c.level == "problem")

    forget(store, settings, "bob")
    exporter.send(lines([call(user="bob", cost_usd=1e9)]))
    run_jobs(store, settings)
    assert not store.value("SELECT count() FROM dead_letters WHERE payload LIKE '%bob%'")


def test_the_manual_states_every_bound():
    manual = (ROOT / "docs" / "events.md").read_text().partition("## Ranges")[2]
    bounds = [*vars(ranges).values(), *ranges.USAGE.values()]
    stated = {int(found.replace(",", "")) for found in re.findall(r"-?\d[\d,]*", manual)}
    assert {bound for bound in bounds if type(bound) is int} - stated == {ranges.LAST_TS}


def test_a_rate_that_weighs_nothing_is_no_poison():
    assert decode(*lines([call(sample_rate=1e-9)])).sample_rate == 1e-9


@pytest.mark.parametrize("is_counted", [False, True])
def test_what_an_earlier_release_stored_is_set_aside_too(store, settings, is_counted):
    if is_counted:  # the check is put up by the upgrade
        for table in implausible.TABLES.values():
            store.execute(f"DROP TABLE {table}_to_check")
        write_unchecked(store, [POISON["input_tokens"]])
        run_jobs(store, settings)
        assert store.value("SELECT max(cost_usd) FROM call_sums") > 10_000
    write(store, SOUND)
    write_unchecked(store, POISON.values())
    if is_counted:
        derived.refresh(store, lambda statement: schema._adapt(statement, store.replicated))
    run_jobs(store, settings, "safety", "energy")
    assert blamed(store) == sorted(map(str.strip, POISON))
    report = build_report(store, settings, T0, T0 + 300)
    figures = [report[name] for name in ("calls", "cost_usd", "value_usd")]
    assert figures == [1, pytest.approx(0.07), 0.21]
    assert any(f"in no figure: {len(POISON)} of" in note for note in report["notes"])
    for view in ("findings", "outcomes", "raw_gpu", "raw_drops"):
        assert not store.value(f"SELECT count() FROM {view}")

    # Nothing is lost: the letter, mended, counts under its own id.
    letter = store.value("SELECT payload FROM dead_letters WHERE reason LIKE '`input_tokens`%'")
    ingest_lines(store, settings, lines([json.loads(letter) | {"input_tokens": 10**6}]), "mended")
    run_jobs(store, settings)
    assert build_report(store, settings, T0, T0 + 300)["cost_usd"] == pytest.approx(2.57)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(int(os.environ.get("VQMON_TEST_SEEDS", "1"))))
def test_no_batch_of_valid_events_breaks_a_job_report_or_panel_or_costs_much(
    store, seed, monkeypatch
):
    now, count = T0 + 12 * 3600, 100
    pools = {"a": {"gpu_usd_per_hour": 2, "zone": "DE"}}
    settings = load_settings({"pools": pools, "value": {"success_usd": 1, "incident_usd": 9}})
    work, run, insert = Counter(), store.backend.run, store.backend.insert

    def counted_run(sql, read_only):
        reply = run(sql, read_only)
        work.update(statements=1, bytes=len(sql) + len(reply))
        return reply

    def counted_insert(table, rows, *more):
        work.update(statements=1, bytes=len(rows), rows=rows.count(b"\n"))
        insert(table, rows, *more)

    monkeypatch.setattr(store.backend, "run", counted_run)
    monkeypatch.setattr(store.backend, "insert", counted_insert)
    batch = lines(extreme_events(seed, count, now))
    assert ingest_lines(store, settings, batch, "test").rejected == 0
    assert Runner(store, settings, clock=lambda: now).run_once() == {}
    # The dearest event, a day on a pool, has a few rows in each of its 288 windows.
    assert work["statements"] < 500 + 5 * count
    assert work["rows"] < 200 * count
    assert work["bytes"] < 100_000 * count
    assert not store.value("SELECT count() FROM dead_letters")  # the SQL agrees on what is valid

    for period in ((now - 86_400, now), (0, ranges.LAST_TS)):
        render(report := build_report(store, settings, *period))
        json.dumps(report, allow_nan=False)
    assert report["calls"] > count / 10
    list(examine(settings))
    assert client_for(store).get("/metrics").status_code == 200
    check_panels(store, now - 14 * 86_400, now)
