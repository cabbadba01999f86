"""Value from partial feedback, on simulated traffic whose truth is known."""

import random

import pytest

from tests.support.events import T0, call, feedback, run_jobs, write
from vqmon_dashboards.catalogue import PANELS, sql
from vqmon_engine.doctor import examine
from vqmon_engine.pillars.quality.review import Review
from vqmon_engine.report.build import build_report
from vqmon_engine.report.tables import tables
from vqmon_engine.settings import load_settings
from vqmon_model.measures import NO_VQ

DAY, UNITS = 86_400, 1000
IMPUTING = {"success_usd": 0.5}


def app(name, success, *, rates=(0.3, 0.3), reports=0.0, together=False, **fields):
    """A success is worth $0.50 and a call costs $0.005, so the true VCR is 100 × `success`.

    `rates` are the chances that a failure and a success are rated, and `reports` the chance that a
    success reports its value: only with its rating, if `together`.
    """
    rng, events = random.Random(name), []
    for n in range(UNITS):
        won = n % 100 < 100 * success
        target = f"{name}-{n}"
        events.append(call(id=target, app=name, ts=T0 + n, user=f"u{n}", cost_usd=0.005, **fields))
        if is_rated := rng.random() < rates[won]:
            events.append(feedback(call_id=target, score=float(won)))
        if won and rng.random() < reports and (is_rated or not together):
            events.append(feedback(call_id=target, name="sale", value_usd=0.5))
    return events


def reported(store, **value):
    settings = load_settings({"value": value})
    run_jobs(store, settings)
    report = build_report(store, settings, T0, T0 + DAY)
    return report, {row["app"]: row for row in report["by_app"]}


def panel(store, name, **labels):
    return store.rows(sql.fill(PANELS[name].sql, T0, T0 + DAY, labels))


def test_one_sided_ratings_are_named_and_the_interval_holds_the_truth(store, settings):
    write(store, app("angry", 0.85, rates=(0.5, 0)) + app("glad", 0.4, rates=(0, 0.5)))
    write(store, app("fair", 0.85))
    report, apps = reported(store, **IMPUTING)
    for name, truth in (("angry", 85), ("glad", 40)):
        row = apps[name]
        assert row["vcr_low"] <= row["least_vcr"] < truth < row["most_vcr"] <= row["vcr_high"]
        assert row["pillars"]["social"]["high"] - row["pillars"]["social"]["low"] > 0.8
        assert panel(store, "vcr", app=name)[0]["warning"] == "Ratings are one-sided"
    fair = apps["fair"]
    assert (fair["doubts"], fair["value_is_open"]) == ([], True)
    assert 75 < fair["vcr_low"] < 85 < fair["vcr_high"] < 95
    warnings = (
        report["notes"],
        [row["warning"] for row in panel(store, "value-doubts")],
        [check.message for check in examine(settings)],
    )
    for said in warnings:
        assert sum(text.startswith("angry, glad: Ratings are one-sided") for text in said) == 1


def test_reported_value_is_not_imputed_again(store):
    write(store, app("all", 0.45, reports=1) + app("half", 0.45, rates=(1, 1), reports=0.5))
    write(store, app("raters", 0.45, reports=1, together=True))
    write(store, app("eager", 0.45, rates=(0.2, 0.4), reports=1))
    _, apps = reported(store, **IMPUTING)
    assert [apps[name]["vcr"] for name in ("all", "half", "eager")] == pytest.approx([45] * 3)
    assert apps["all"]["net_value_usd"] == pytest.approx(225 - 5)
    assert apps["raters"]["vcr"] == pytest.approx(45, abs=6)
    assert apps["raters"]["vcr_low"] < 45 < apps["raters"]["vcr_high"]


def test_users_say_whether_reported_value_is_complete_or_a_sample(store):
    write(store, app("shop", 0.85, reports=0.02))
    unsaid, _ = reported(store)
    assert unsaid["vcr"] < 3 < 85 < unsaid["vcr_high"]
    assert unsaid["valued_share"] == pytest.approx(0.017, abs=0.01)
    assert any("shop: Few units report a value" in note for note in unsaid["notes"])
    assert "  open range" in [row[0] for table in tables(unsaid) for row in table.rows]
    sample, _ = reported(store, reported="sample")
    assert 75 < sample["vcr_low"] < 85 < sample["vcr_high"] < 95
    complete, _ = reported(store, **IMPUTING, apps={"shop": {"reported": "complete"}})
    assert complete["vcr"] == unsaid["vcr"] < complete["vcr_high"] < 5
    assert (sample["doubts"], complete["doubts"], complete["value_is_open"]) == ([], [], False)


def test_labels_correct_the_success_rate_and_a_judge_that_passes_all_does_no_harm(store, settings):
    sampled = {"sample_rate": 1, "input_text": "Hello?", "output_text": "Hello."}
    write(store, app("judged", 0.85, rates=(0.5, 0)) + app("flattered", 0.6))
    write(store, app("reviewed", 0.4, rates=(0, 0.5), **sampled))
    verdicts = [
        {"ts": T0 + n, "call_id": f"{name}-{n}", "item": item, "judge": "j", "weight": 1,
         "verdict": float(name == "flattered" or item == "clear" or n % 100 < 85)}
        for name in ("judged", "flattered")
        for n in range(0, UNITS, 3)
        for item in ("clear", "relevant")
    ]  # fmt: skip
    store.insert("judge_verdicts", verdicts)
    assert reported(store, **IMPUTING)[1]["reviewed"]["vcr"] == pytest.approx(100)
    review = Review(store, settings, T0, T0 + DAY, "reviewed")
    for drawn in (samples := review.samples("unhelpful", 50)):
        review.label(drawn["call_id"], "unhelpful", int(drawn["call_id"][9:]) % 100 >= 40)
    _, apps = reported(store, **IMPUTING)
    for name, truth, reach in (("judged", 85, 5), ("flattered", 60, 8), ("reviewed", 40, 15)):
        row = apps[name]
        assert row["vcr"] == pytest.approx(truth, abs=reach) == 100 * row["success_rate"]
        assert row["vcr_low"] < truth < row["vcr_high"]
        assert row["pillars"]["social"]["indicator_value"] == pytest.approx(row["success_rate"])
        assert row["doubts"] == []
    for drawn in samples:
        review.undo(drawn["call_id"], "unhelpful")
    assert reported(store, **IMPUTING)[1]["reviewed"]["vcr"] == pytest.approx(100)


def test_no_interval_has_zero_width(store):
    for name, worth in (("same", 0.5), ("nothing", 0)):
        made = [call(app=name, user=f"u{n}", cost_usd=0.005) for n in range(60)]
        write(store, made + [feedback(call_id=one["id"], value_usd=worth) for one in made])
    write(store, app("glad", 1, rates=(1, 1)) + app("angry", 0, rates=(0.005, 0)))
    _, apps = reported(store, **IMPUTING)
    for name in ("same", "glad"):
        for figure in ("vcr", "vq"):
            assert apps[name][f"{figure}_low"] < apps[name][figure] < apps[name][f"{figure}_high"]
    assert apps["angry"]["vcr"] == 0 < 20 < apps["angry"]["vcr_high"]
    assert (apps["nothing"]["vcr"], apps["nothing"]["vcr_high"]) == (0, None)


def test_failed_and_slow_calls_are_unsatisfied(store):
    turns = [
        call(app="chat", conversation="c", cost_usd=1, status=status, duration_s=seconds)
        for status, seconds in (("ok", 1), ("ok", 3), ("ok", 9), ("error", 9))
    ]
    alone = [call(id=f"s{seconds}", cost_usd=1, duration_s=seconds) for seconds in (1, 3)]
    ratings = [feedback(conversation="c", score=0.8), feedback(call_id="s3", score=1)]
    write(store, turns + alone + ratings)
    _, apps = reported(store, latency_objective_s=2, apps={"chat": {"latency_objective_s": 5}})
    social = {name: row["pillars"]["social"]["indicator_value"] for name, row in apps.items()}
    assert social == pytest.approx({"chat": 0.4, "shop": 0.5})
    assert apps["chat"]["satisfaction"] == pytest.approx(0.8)


def test_with_neither_value_nor_ratings_it_says_what_to_send(store, settings):
    write(store, app("shop", 1, rates=(0, 0), flags=[])[:50])
    run_jobs(store, settings, "score", now=T0 + DAY)
    report = build_report(store, settings, T0, T0 + DAY)
    assert (report["vq"], report["pillars"]["ethical"]["score"]) == (None, 1)
    assert NO_VQ in report["notes"]
    for name in ("vq", "bottleneck"):
        assert panel(store, name) == [{"value": None, "note": "", "warning": ""}]
        assert PANELS[name].empty == NO_VQ
