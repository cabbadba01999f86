"""Verdicts with the default settings, on simulated users whose truth is known."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.verdicts import BETTER, NO_VALUE, USUAL, WORSE, against, analyse
from vqmon_engine.analysis.experiments.analysis import judge
from vqmon_engine.analysis.experiments.sequential import Sample
from vqmon_engine.analysis.experiments.settings import Experiment
from vqmon_engine.analysis.score.settings import VqSettings


@pytest.mark.parametrize("name", WORSE)
def test_a_worse_arm_is_not_shipped(name):
    assert "ship" not in {analyse(WORSE[name], users, 0).verdict.call for users in (1500, 9000)}


@pytest.mark.parametrize("name", [name for name in BETTER if "$0.01" not in name])
def test_a_better_arm_is_shipped(name):
    assert analyse(BETTER[name], 9000, 0).verdict.call == "ship"


def test_a_ratio_would_ship_what_net_value_and_the_guardrails_refuse():
    found = analyse(WORSE["cheaper, satisfaction 90% to 29%"], 1500, 0)
    assert found.arms["new"]["vcr"].low > 0 > found.arms["new"]["net_value"].high
    for primary in (None, "vcr", "cost"):
        verdict = judge("test", found.data, Experiment(primary=primary), VqSettings()).verdict
        assert verdict.summary.startswith("Don't ship: new fails the guardrail on score")


def test_who_rates_withholds_only_what_it_can_explain():
    led = analyse(WORSE["the same, more happy users rate"], 3000, 0)
    assert led.verdict.summary.startswith("No verdict: new cannot be judged on net value per user")
    assert not led.arms["new"]["cost"].withheld
    loathed = analyse(against(USUAL, satisfied=0.3, unhappy_rate=0.8), 1500, 0)
    assert any("rated at different rates" in warning for warning in loathed.warnings)
    assert loathed.verdict.call == "don't ship"


def test_the_months_worth_holds_the_truth():
    users, month = 2 * 9000, 15
    better = analyse(against(USUAL, satisfied=0.9), 9000, 0)
    worth = better.worths["new"].net_value_usd
    assert 0 < worth.low < users * month * 0.99 * 0.1 * 0.5 < worth.high
    assert "In a month, new for everyone would change net value by +$1" in better.verdict.summary
    cheaper = analyse(against(NO_VALUE, cost=0.002), 9000, 0).worths["new"]
    assert cheaper.net_value_usd is None
    assert cheaper.cost_usd.low < users * month * 0.99 * -0.008 < cheaper.cost_usd.high < 0


def test_users_who_come_back_more_often_are_worth_more():
    data = analyse(against(USUAL), 3000, 0).data
    (look,) = data.looks.values()
    again = Sample(look["new"].users, look["new"].sums + np.flip(look["new"].sums, 0) * 0.5)
    data = replace(data, looks={data.ended: look | {"new": again}})
    found = judge("test", data, Experiment(), VqSettings()).arms["new"]
    assert found["net_value"].value / found["net_value"].control_value == pytest.approx(
        1.5, rel=0.1
    )
    assert (found["net_value"].significant, found["vcr"].significant) == (True, False)


def test_three_guardrails_read_as_a_list():
    summary = analyse(against(USUAL, satisfied=0.95), 9000, 0).verdict.summary
    assert "within the margin on incident rate, score and error rate." in summary
