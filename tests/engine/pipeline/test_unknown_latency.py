import json

import pytest

from tests.support.events import GPT4O, T0, call, event, run_jobs, write
from vqmon_dashboards.catalogue import PANELS, sql
from vqmon_engine.settings import load_settings
from vqmon_model import call_measures, measures

USAGE = {"input_tokens": 1000, "output_tokens": 200}


def test_history_without_durations_counts_in_all_but_latency(cli, store, tmp_path):
    rows = [f"{T0 + n},gpt-4o,1000,200,0.5,{'' if n else 4}" for n in range(4)]
    file = tmp_path / "history.csv"
    file.write_text("\n".join(["ts,model,input_tokens,output_tokens,cost_usd,duration_s", *rows]))
    done = cli("import", file)
    assert "4 loaded, 0 rejected" in done.stdout
    assert "latency is unknown: 3" in done.stderr
    # A rating under a name that we do not know must not pass for a call.
    rating = f"ts,conversation,stars\n{T0},c,5\n"
    assert "`type` is missing" in cli("import", "-", input=rating, code=1).stderr
    run_jobs(store, load_settings())
    period = ("--from", T0, "--to", T0 + 600)
    report = json.loads(cli("report", *period, "--json").stdout)
    assert (report["calls"], report["cost_usd"], report["input_tokens"]) == (4, 2, 4000)
    assert (report["latency_p50_s"], report["latency_coverage"]) == (4, 0.25)
    assert store.column("SELECT duration_s FROM calls ORDER BY ts") == [4, None, None, None]
    assert store.value(f"SELECT {measures.LATENCY} FROM unit_figures AS u") == 4
    assert store.value(f"SELECT {call_measures.MEAN_LATENCY} FROM call_sums AS c") == 4
    assert "known for 25" in cli("report", *period).stdout
    assert "without `duration_s`: 3" in " ".join(cli("doctor", code=1).stdout.split())


def test_an_unknown_latency_neither_shrinks_an_estimate_nor_takes_gpu_energy(store):
    settings = load_settings({"value": {"latency_objective_s": 2}})
    write(store, [
        call(id="hosted", duration_s=None, **GPT4O, **USAGE),
        call(id="slow", duration_s=1000, **GPT4O, **USAGE),
        call(id="timed", ts=T0 + 5, pool="p", **USAGE),
        call(id="untimed", ts=T0 + 5.5, duration_s=None, pool="p", **USAGE),
        event("gpu", ts=T0 + 5, pool="p", device="d", duration_s=1, energy_j=300),
    ])  # fmt: skip
    run_jobs(store, settings, "energy", "drift", "safety")
    joules = dict(zip(*store.columns("SELECT id, energy_j FROM calls").values(), strict=True))
    assert joules["hosted"] == joules["slow"] > 0
    assert (joules["timed"], joules["untimed"]) == (pytest.approx(300), None)
    assert store.column("SELECT id FROM facts FINAL WHERE slow") == ["slow"]


@pytest.mark.parametrize(("app", "is_noted"), [("shop", True), ("other", False)])
def test_the_report_and_the_page_say_what_an_objective_could_not_judge(
    cli, store, tmp_path, app, is_noted
):
    (tmp_path / "vqmon.toml").write_text(f"[value.apps.{app}]\nlatency_objective_s = 2")
    calls = [call(duration_s=duration, **GPT4O, **USAGE) for duration in (1, None, None, None)]
    write(store, [*calls, event("feedback", call_id=calls[0]["id"], score=1, value_usd=1)])
    run_jobs(store, load_settings())
    notes = json.loads(cli("report", "--from", T0, "--to", T0 + 600, "--json").stdout)["notes"]
    assert any("Latency is unknown for 75% of calls" in note for note in notes) == is_noted, notes
    shown = store.column(sql.fill(PANELS["untimed"].sql, T0, T0 + 600, {}))
    assert shown == [f"shop: {call_measures.UNTIMED.format('75%')}"] * is_noted
