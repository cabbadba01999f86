import json
import math
import random

import numpy as np
import pytest

from tests.support.events import T0, call, feedback, run_jobs, write
from vqmon.errors import SettingsError, VqmonError
from vqmon_engine.analysis.score import fairness, formulas, tallies
from vqmon_engine.analysis.score.assessment import LABELS, arrange, assess
from vqmon_engine.analysis.score.decomposition import by_cell
from vqmon_engine.analysis.score.explain import explain
from vqmon_engine.analysis.score.intervals import estimate
from vqmon_engine.analysis.score.settings import VqSettings
from vqmon_engine.analysis.score.utility import UtilityModel
from vqmon_engine.settings import load_settings

DAY = 86_400
BEFORE, AFTER = (T0, T0 + DAY), (T0 + DAY, T0 + 2 * DAY)


def traffic(start, count, *, cost=0.01, value=0.1, liked=0.8, **labels):
    """Simulated calls over one day, each rated and valued."""
    events = []
    for n in range(count):
        made = call(ts=start + n * DAY / count, cost_usd=cost, user=f"u{n}", **labels)
        score = float(n % 10 < liked * 10)
        events += [made, feedback(call_id=made["id"], score=score, value_usd=value)]
    return events


def segmented(store, period=BEFORE):
    return tallies.read(store, tallies.in_period(*period), LABELS)


def assessed(store, period=BEFORE, **scales):
    return assess(arrange(segmented(store, period)), VqSettings(**scales))


def groups(**columns):
    """Sums by group of users, with 0 for every sum not given."""
    shape = np.shape(next(iter(columns.values())))
    return np.stack([columns.get(name, np.zeros(shape)) for name in formulas.SUMS], axis=-1)


def test_vq_is_the_geometric_mean_of_known_pillars_and_says_it_is_partial(store, settings):
    write(store, traffic(T0, 200))
    run_jobs(store, settings)
    result = assessed(store).plain()
    economic, social = math.log(10) / math.log(100), (0.8 - 0.2) / (0.95 - 0.2)
    assert result["vq"] == pytest.approx(math.sqrt(economic * social))
    assert result["vq_low"] < result["vq"] < result["vq_high"]
    assert (result["vq_partial"], result["weakest_pillar"]) == (True, "economic")
    assert result["pillars"]["ethical"]["score"] is None
    weighted = assessed(store, weights={"economic": 3}, vcr={"target": 10_000}).plain()
    assert weighted["vq"] == pytest.approx(0.25**0.75 * social**0.25)


def test_no_data_gives_no_score(store):
    result = assessed(store).plain()
    assert (result["vq"], result["weakest_pillar"]) == (None, None)


@pytest.mark.parametrize("indicator", ["vcr", "satisfaction"])
def test_intervals_cover_the_truth_when_a_users_units_are_alike(indicator):
    rng = np.random.default_rng(1)
    shape = (1000, tallies.GROUPS, 10)  # simulated: trials, groups, users in a group
    units = rng.geometric(0.2, shape)
    liked = rng.binomial(units, rng.beta(3, 2, shape))
    cost = units * rng.lognormal(-0.5, 1, shape)
    per_user = groups(
        units=units, priced_units=units, valued=units, rated=units,
        score_sum=liked, reported_usd=liked, cost_usd=cost,
    )  # fmt: skip
    _, low, high = estimate(indicator, per_user.sum(axis=2))
    assert 0.93 <= np.mean((low <= 0.6) & (high >= 0.6)) <= 0.98


def test_no_incident_among_few_units_is_no_proof_of_none():
    ones = np.ones(tallies.GROUPS)
    rate, low, high = estimate("incident_rate", groups(units=ones, checked=ones))
    assert (rate, low) == (0, 0)
    assert 0.09 < high < 0.13


def test_too_few_users_give_no_interval():
    few = np.array([100.0] * 3 + [0] * 29)
    assert np.isnan(estimate("satisfaction", groups(units=few, rated=few, score_sum=few / 2)).low)


def test_equal_segments_show_no_gap():
    rated = np.full((500, 12, tallies.GROUPS), 3)
    liked = np.random.default_rng(2).binomial(rated, 0.7)
    gaps = fairness.gaps(groups(units=rated, rated=rated, score_sum=liked))
    assert np.mean(gaps["satisfaction"] > 0) < 0.05


def test_a_real_gap_lowers_the_social_pillar(store, settings):
    write(
        store, traffic(T0, 400, liked=1, segment="en") + traffic(T0, 400, liked=0.6, segment="de")
    )
    run_jobs(store, settings)
    result = assessed(store).plain()
    assert 0.25 < result["fairness_gaps"]["satisfaction"] < 0.4
    # Half-way from everyone's 0.8 to the most that the worse segment may have.
    worst = float(estimate("satisfaction", arrange(segmented(store))[1:], 0.025).high.min())
    assert 0.6 < worst < 0.7
    assert result["pillars"]["social"]["score"] == pytest.approx(((0.8 + worst) / 2 - 0.2) / 0.75)


def test_the_job_stores_trailing_days_and_follows_late_feedback_and_settings(store, settings):
    tagged = {"model": "m", "experiments": {"prompt": "b"}}
    write(store, traffic(T0, 96, **tagged) + traffic(T0 + DAY, 96, cost=0.05, app="other"))
    now = T0 + 2 * DAY - 1
    run_jobs(store, settings, "score", now=now)

    def score(hour, app="", model="", variant=""):
        (row,) = store.rows(
            "SELECT * FROM vq_scores WHERE (bucket, app, model, variant) = "
            "({at:DateTime}, {app:String}, {model:String}, {variant:String})",
            at=T0 + hour * 3600, app=app, model=model, variant=variant,
        )  # fmt: skip
        return row

    assert score(23)["vq"] == pytest.approx(float(assessed(store).vq.value))
    assert (score(35)["units"], score(35)["vcr"]) == (96, pytest.approx(0.1 / 0.03))
    assert score(35, "shop", "m", "prompt: b")["vcr"] == pytest.approx(10)
    assert store.value("SELECT max(bucket) FROM vq_scores") == T0 + 47 * 3600
    last = store.value("SELECT argMax(id, ts) FROM calls WHERE app = 'shop'")
    write(store, [feedback(call_id=last, name="sale", value_usd=4.8, ts=now)])
    run_jobs(store, settings, "score", now=now)
    assert score(35, "shop")["vcr"] == pytest.approx(20)
    run_jobs(store, load_settings({"vq": {"vcr": {"target": 20}}}), "score", now=now)
    assert score(35, "shop")["economic"] == pytest.approx(1)


@pytest.mark.parametrize("metric", ["vcr", "net_value", "vq"])
def test_explain_tells_mix_from_rate_and_adds_up(store, settings, metric):
    cheap, dear = {"model": "cheap"}, {"model": "dear", "cost": 0.05}
    write(store, traffic(T0, 180, **cheap) + traffic(T0, 20, **dear))
    write(store, traffic(T0 + DAY, 20, **cheap) + traffic(T0 + DAY, 180, **dear))
    run_jobs(store, settings)
    found = explain(store, settings, metric, BEFORE, AFTER)
    assert found.change < 0
    assert sum(part.mix for part in found.dimensions["model"]) == pytest.approx(found.change)
    assert sum(part.rate for part in found.dimensions["function"]) == pytest.approx(found.change)
    assert sum(found.factors.values()) == pytest.approx(found.change)
    assert "moved to model dear, from 10% to 90%" in found.headline()
    assert ("economic" if metric == "vq" else "cost per unit") in found.headline()


def test_explain_adds_up_when_everything_moves_at_once(store, settings):
    rng = random.Random(3)
    for start, _ in (BEFORE, AFTER):
        for segment in rng.sample("abcd", 3):
            labels = {"segment": segment, "model": rng.choice("xyz"), "name": rng.choice("fg")}
            size, liked = rng.randrange(100, 300), rng.choice([0.5, 0.7, 1])
            write(store, traffic(start, size, cost=rng.uniform(0.001, 0.05), liked=liked, **labels))
    run_jobs(store, settings)
    for metric in ("vq", "vcr"):
        found = explain(store, settings, metric, BEFORE, AFTER)
        assert abs(found.change) > 1e-3
        for parts in found.dimensions.values():
            assert sum(part.effect for part in parts) == pytest.approx(found.change, abs=1e-9)


def test_a_stray_unit_does_not_hide_a_change_of_model(store, settings):
    write(store, traffic(T0, 200, model="cheap") + traffic(T0 + DAY, 200, model="dear", cost=0.05))
    write(store, traffic(T0, 1, model="dear", cost=0.05, value=2))
    write(store, traffic(T0 + DAY, 1, model="cheap", value=0))
    run_jobs(store, settings)
    assert "moved to model dear" in explain(store, settings, "vcr", BEFORE, AFTER).headline()


def test_parts_add_up_when_a_group_spends_but_begins_no_unit():
    def cells(units, cost):
        units = np.array(units, dtype=float)
        return groups(units=units, valued=units, reported_usd=units, cost_usd=np.array(cost))

    before, after = cells([50, 0.4], [5, 0.1]), cells([50, 0], [5, 5])
    mix, rate = by_cell(lambda sums: formulas.INDICATORS["vcr"](tallies.named(sums)), before, after)
    assert mix + rate == pytest.approx([0, 5 - 50.4 / 5.1], abs=0.1)
    assert (mix + rate).sum() == pytest.approx(5 - 50.4 / 5.1)


def test_explain_names_the_function_that_got_worse(store, settings):
    write(store, traffic(T0, 100, name="a") + traffic(T0, 100, name="b"))
    write(store, traffic(T0 + DAY, 100, name="a") + traffic(T0 + DAY, 100, name="b", value=0.02))
    run_jobs(store, settings)
    assert explain(store, settings, "vcr", BEFORE, AFTER).headline() == (
        "The function b accounts for 100% of the change, mostly through value per unit."
    )


def test_losing_a_weak_pillars_data_does_not_raise_vq(store, settings):
    write(store, traffic(T0, 100, value=0.011) + traffic(T0 + DAY, 100, value=None))
    run_jobs(store, settings)
    assert assessed(store, AFTER).vq.value > 2 * assessed(store).vq.value
    found = explain(store, settings, "vq", BEFORE, AFTER)
    assert found.change == pytest.approx(0)
    assert "economic" in found.notes[0]
    assert explain(store, settings, "vcr", BEFORE, AFTER).change is None


def test_utility_multiplies_four_factors_and_points_to_a_stage(tmp_path):
    results = {
        "mmlu": {"acc,none": 0.7, "acc_stderr,none": 0.01, "alias": "mmlu"},
        "mmlu_anatomy": {"acc,none": 0.1},
        "hellaswag": {"acc,none": 0.6, "acc_norm,none": 0.9},
        "humaneval": {"pass@1,create_test": "0.5", "acc,none": "N/A"},
        "wikitext": {"word_perplexity,none": 12.0},
    }
    (tmp_path / "results.json").write_text(json.dumps({"results": results}), encoding="utf-8-sig")
    given = {
        "results_file": "results.json",
        "eta_pq": 0.5,
        "models": {"tuned": {"pq": 1, "iq": 0.3}},
    }
    model = UtilityModel(load_settings({"utility": given}))
    sums = dict.fromkeys(formulas.SUMS, 0)
    sums |= {"successes": 9, "rated": 10, "misaligned": 1, "text_checked": 10}
    usual = model.of("any", sums, np.array(0.6)).plain()
    assert usual["value"] == pytest.approx(0.8 * 0.25 * 0.81 * 0.6)
    assert (usual["bottleneck"], usual["stage"]) == ("PQ", "fine-tuning")
    assert model.of("tuned", sums, np.array(0.6)).plain()["stage"] == "pre-training"
    unknown = UtilityModel(load_settings()).of("", sums, np.array(0.6)).plain()
    assert (unknown["value"], unknown["factors"]["IQ"], unknown["bottleneck"]) == (None, None, "VQ")


def test_a_wrong_results_file_is_named(tmp_path):
    (tmp_path / "results.json").write_text("[1]")
    with pytest.raises(VqmonError, match=r"results\.json is not an lm-evaluation-harness"):
        UtilityModel(load_settings({"utility": {"results_file": "results.json"}}))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"vcr": {"target": 0.5}}, "vcr.target must be above"),
        ({"vcr": {"floor": 0}}, "logarithmic"),
        ({"gap": {"flor": 1}}, "did you mean 'floor'"),
    ],
)
def test_bad_scales_are_refused(given, message):
    with pytest.raises(SettingsError, match=message):
        load_settings({"vq": given})
