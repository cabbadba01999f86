import json

import pytest

from tests.support.energy import figures, intervals
from tests.support.events import T0, call, feedback, run_jobs, write
from tests.support.services import third_party_data
from vqmon.errors import VqmonError
from vqmon_dashboards.catalogue import PANELS
from vqmon_dashboards.catalogue.sql import fill
from vqmon_engine.pillars.footprint.carbon import grid
from vqmon_engine.pillars.footprint.carbon.scenarios import compare
from vqmon_engine.pillars.footprint.carbon.sci import sci
from vqmon_engine.pillars.footprint.carbon.summary import summarise
from vqmon_engine.pillars.footprint.carbon.yearly import yearly
from vqmon_engine.pillars.footprint.zones import canonical
from vqmon_engine.report.build import build_report
from vqmon_engine.report.page import render
from vqmon_engine.settings import load_settings
from vqmon_model.where import Where

KWH = 3.6e6
DAY = (T0, T0 + 86_400)


def point(value, start=0, zone="DE", basis="lifecycle", seconds=3600, estimated=False):
    return grid.Point(zone, basis, T0 + start, seconds, value, "csv", estimated)


def used(id, start=0, **fields):
    return call(id=id, ts=T0 + start, **{"energy_j": KWH, "zone": "DE", **fields})


@pytest.fixture
def compute(store):
    def run(events=(), points=(), **settings):
        write(store, events)
        grid.save(store, points)
        run_jobs(store, load_settings(settings), "energy", "carbon")
        return figures(store, "carbon_g")

    return run


@pytest.mark.parametrize("grid_first", [True, False])
def test_a_kwh_in_germany(cli, store, monkeypatch, grid_first):
    monkeypatch.setenv("VQMON_PUE", "1.2")
    monkeypatch.setenv("TZ", "America/Los_Angeles")
    files = sorted(third_party_data("grid").glob("*.csv"))
    if grid_first:
        cli("grid", "import", *files)
    write(
        store,
        [used(f"in {pool}", pool=pool) | {"ts": "2024-10-07T00:30:00Z"} for pool in ("p", None)],
    )
    run_jobs(store, load_settings(), "energy", "carbon")
    if not grid_first:
        assert set(figures(store, "carbon_source").values()) == {"codecarbon_yearly"}
        assert "1,344 points for DE" in cli("grid", "import", *files).stdout
        run_jobs(store, load_settings(), "energy", "carbon")
    rows = store.rows("SELECT round(carbon_g, 2) AS grams, carbon_source FROM calls")
    assert rows == [{"grams": 316.69, "carbon_source": "electricity_maps:lifecycle"}] * 2


def test_a_point_holds_for_its_own_span_only(compute):
    calls = [used("before", -0.001), used("first"), used("last", 3599.999), used("after", 3600)]
    found = compute([*calls, used("other", zone="fra")], [point(100)])
    assert found == pytest.approx(
        {"before": 329.65, "first": 100, "last": 100, "after": 329.65, "other": 41.44}
    )


def test_a_better_figure_corrects_and_a_worse_one_does_not(compute, store):
    assert compute([used("a", 1000)], [point(100, estimated=True)]) == {"a": 100}
    assert figures(store, "carbon_source") == {"a": "csv:lifecycle:estimated"}
    assert compute(points=[point(110)]) == {"a": 110}
    assert compute(points=[point(90, estimated=True)]) == {"a": 110}
    assert compute(points=[point(120)]) == {"a": 120}
    assert compute(points=[point(130, 900, seconds=900), point(1, seconds=900)]) == {"a": 130}
    assert store.value("SELECT sum(carbon_g) FROM call_sums WHERE grain = 86400") == 130
    assert grid.save(store, [point(120)]) == 0


def test_a_point_stored_by_a_killed_process_still_corrects(compute, store):
    compute([used("a")], [point(100)])
    store.insert(
        "grid_points", [point(50)._asdict() | {"version": store.new_version("grid_points")}]
    )
    assert compute() == {"a": 50}


def test_a_zone_never_mixes_two_kinds_of_average(compute):
    calls = [used("a"), used("b", 3600)]
    direct = [point(10, basis="direct"), point(20, 3600, basis="direct")]
    assert compute(calls, direct) == {"a": 10, "b": 20}
    assert compute(points=[point(15)]) == pytest.approx({"a": 15, "b": 329.65})
    assert compute(carbon={"basis": "direct"}) == {"a": 10, "b": 20}


def test_marginal_and_average_never_stand_in_for_each_other(compute):
    calls = [used("a"), used("b", 3600), used("c", 7200)]
    points = [point(800, basis="marginal"), point(20, 3600)]
    assert compute(calls, points) == pytest.approx({"a": 329.65, "b": 20, "c": 329.65})
    marginal = {"a": 800, "b": None, "c": None}
    assert compute(carbon={"basis": "marginal"}) == marginal
    # A command that runs without the setting keeps to it.
    assert compute([used("d", 3601)]) == marginal | {"d": None}
    assert compute(carbon={"basis": "lifecycle"})["b"] == 20


def test_which_zone_and_pue_apply(compute, store):
    sampled = [
        *intervals(0, 9, pool="set", zone="SE"),
        *intervals(0, 9, pool="sent", device="b", zone="SE"),
    ]
    calls = [
        used("own", pool="set"),
        used("endpoint", zone=None, endpoint="llm:1"),
        used("pool", zone=None, pool="set"),
        used("sampler", zone=None, pool="sent"),
        used("top", zone=None, pool="other"),
    ]
    pools, endpoints = {"set": {"zone": "FR", "pue": 1.1}}, {"llm:1": {"zone": "NO"}}
    compute([*sampled, *calls], pools=pools, endpoints=endpoints, zone="PL", pue=1.4)
    assert figures(store, "(carbon_zone, pue)::String") == {
        "own": "('DE',1.1)",
        "endpoint": "('NO',1.4)",
        "pool": "('FR',1.1)",
        "sampler": "('SE',1.4)",
        "top": "('PL',1.4)",
    }


@pytest.mark.parametrize(
    ("zone", "expected", "source"),
    [
        ("deu", 329.65, "yearly"),
        ("UK", 217.41, "yearly"),
        ("US-CAL-CISO", 394.769 * 0.45359237, "yearly"),
        ("US-NE-ISNE", 384.4, "yearly"),
        ("CA-AB", 346, "yearly"),
        ("SE-SE3", 27, "yearly"),
        ("africa-south1", 646, "yearly"),
        ("sa-east-1", 475, "world"),
        ("CF", 475, "world"),
        ("", 475, "world"),
        ("nowhere'", 475, "world"),
    ],
)
def test_yearly_tables(zone, expected, source):
    assert yearly(canonical(zone)) == (pytest.approx(expected, rel=1e-3), f"codecarbon_{source}")


def test_sci_counts_operation_idle_time_and_hardware(compute, store, settings):
    served = call(id="a", pool="p", duration_s=900, output_tokens=2000)
    unknown = call(model="nonesuch", output_tokens=5)
    events = [
        *intervals(0, 3600, 1000, 60, zone="DE"),
        served,
        unknown,
        feedback(call_id="a", value_usd=4),
    ]
    pool = {"embodied_kg_per_gpu": 876, "lifetime_years": 1, "gpu_usd_per_hour": 0}
    compute(events, [point(200)], pools={"p": pool})
    assert sci(store, settings, *DAY)["sci"] == pytest.approx(
        {"operational_g": 50, "embodied_g": 25, "idle_g": 225, "total_g": 300, "coverage": 0.5}
        | {"output_tokens": 2000, "calls": 1, "g_per_1k_output_tokens": 150, "g_per_call": 300}
        | {"g_per_usd_of_value": 75},
        rel=1e-3,
    )
    summary = summarise(store, settings, *DAY, app="shop")
    assert (summary["idle_energy_j"], summary["idle_g"]) == pytest.approx(
        (0.75 * KWH, 225), rel=1e-3
    )
    assert (summary["energy_coverage"], summary["pues"]) == (0.5, [1])
    assert summary["energy_sources"] == {"measured": 1}
    assert summary["grid_sources"] == {"csv:lifecycle": 1}
    report = build_report(store, settings, *DAY)
    [carbon] = store.rows(fill(PANELS["carbon"].sql, *DAY, {}))
    assert [report["total_carbon_g"], carbon["value"]] == pytest.approx([300, 300], rel=1e-3)
    assert "<dd>300 g, over 50% of units</dd>" in render(report)
    nothing = summarise(store, settings, *DAY, app="other")
    assert (nothing["energy_coverage"], nothing["idle_g"], nothing["pools"]) == (None, None, [])


def test_the_measured_share_counts_idle_gpus_in_the_report_and_on_the_page(
    compute, store, settings
):
    served = [
        call(pool="p", ts=T0 + 900 * n, duration_s=450, output_tokens=9, tags={"customer": name})
        for n, name in enumerate("ab")
    ]
    compute([*intervals(0, 3600, 1000, 30, zone="DE"), *served, used("told")], [point(200)])
    report = build_report(store, settings, *DAY)
    [panel] = store.rows(fill(PANELS["energy"].sql, *DAY, {}))
    assert [report["total_energy_j"], panel["value"]] == pytest.approx([2 * KWH] * 2, rel=1e-3)
    assert report["measured_share"] == pytest.approx(0.5, rel=1e-3)
    assert panel["note"] == "2 kWh with idle GPUs, of which 50% was measured"
    one = build_report(store, settings, *DAY, where=Where.parse(["tags.customer=a"]))
    assert [one["total_energy_j"], one["measured_share"]] == pytest.approx([KWH / 2, 1], rel=1e-2)


def test_other_zones_and_cleaner_hours(compute, store):
    points = [point(300), point(200, 3600), point(50, 80_000 // 3600 * 3600), point(1, 86_400)]
    points += [point(30, zone="FR"), point(900, zone="PL", basis="marginal")]
    compute([used("a"), used("b", 3600), used("c", zone="GB", energy_j=0)], points)
    found = compare(store, *DAY, None, [])
    assert found["actual_g"] == 500
    assert [(row["zone"], row["carbon_g"], row["series_coverage"]) for row in found["zones"]] == [
        ("FR", pytest.approx(71.44), 0.5),
        ("DE", 500, 1),
    ]
    assert found["cleanest_hour"] == pytest.approx(
        {"carbon_g": 100, "change": -0.8, "series_coverage": 1}
    )
    with pytest.raises(VqmonError, match="ATLANTIS"):
        compare(store, *DAY, None, ["atlantis"])


def test_the_carbon_command(cli, compute):
    assert "no requests" in cli("carbon").stdout
    compute([used("a", output_tokens=500), *intervals(0, 5)], [point(300), point(100, 3600)])
    period = ("--from", DAY[0], "--to", DAY[1], "--zone", "FR")
    exported = json.loads(cli("carbon", *period, "--json").stdout)
    assert exported["sci"]["g_per_1k_output_tokens"] == 600
    assert exported["inputs"]["basis"] == "lifecycle"
    assert exported["what_if"]["zones"][0]["carbon_g"] == 41.44
    assert "-66.7%" in cli("carbon", *period).stdout
