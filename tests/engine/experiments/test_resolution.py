import math

import pytest

from benchmarks.verdicts import USUAL, against, analyse
from vqmon_engine.analysis.experiments import resolution


def test_an_interval_read_once_needs_the_square_of_its_excess():
    found = {
        "cost": resolution.of_interval(-3, 1, 50),
        "latency": resolution.of_interval(0.5, 1.5, 50),
        "health": resolution.of_interval(0, 0, 50),
        "carbon": resolution.of_interval(1, math.nan, 50),
    }
    assert resolution.sentences(found, "prompts") == [
        "Told apart at this sample size: cost.",
        "Prompts needed in all, if the differences hold: latency 450.",
        "Level so far: health.",
        "Too little comparable data to say: carbon.",
    ]


def test_with_the_users_needed_the_interval_is_as_narrow_as_the_difference_seen():
    arms = against(USUAL, satisfied=0.83, cost=0.002)
    early = analyse(arms, 1500, seed=1)
    found = early.resolutions("new")
    assert found["cost"].tells_apart
    assert not found["score"].tells_apart
    later = analyse(arms, found["score"].samples_needed // 2, seed=1)
    seen = abs(early.arms["new"]["score"].difference)
    assert later.arms["new"]["score"].half_width == pytest.approx(seen, rel=0.15)
    assert early.plain()["arms"]["new"]["score"]["users_needed"] == found["score"].samples_needed


def test_the_doubt_about_rare_events_is_known_to_fall_quickly():
    early, later = (analyse(against(USUAL), users, seed=1) for users in (100, 1000))
    wanted = later.arms["new"]["incident_rate"].half_width
    assert 6 < resolution.growth(early.arms["new"]["incident_rate"], wanted, 0.05) < 14
