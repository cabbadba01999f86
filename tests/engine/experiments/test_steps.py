import json

import numpy as np
import pytest

from tests.support.events import T0, call, run_jobs, write
from tests.support.traffic import DAY, HOUR
from vqmon_engine.analysis.experiments import steps
from vqmon_engine.analysis.experiments.analysis import analyse
from vqmon_engine.analysis.experiments.steps import WHOLE, Cell


def turn(name, user, share, ts, **fields):
    """Users have the arm in the order of their number, out of 1,000."""
    arm = "new" if user % 1000 < 1000 * share else "control"
    chance = share if arm == "new" else 1 - share
    return call(
        ts=ts, user=f"u{user}", experiments={name: arm}, arm_shares={name: chance}, **fields
    )


def ramp(name, slower=0.0, lost=0.0):
    """Replies take 1 s at night and 3 s by day, and the share rises as the day does."""
    rng = np.random.default_rng(0)
    for step, share in enumerate((0.1, 0.5, 0.9)):
        for user in rng.integers(2000, size=700).tolist():
            ts = T0 + (step + rng.random()) * 4 * HOUR
            is_late = ts % (4 * HOUR) < 0.5 * HOUR and step  # some processes hear of it late
            event = turn(name, user, (0.1, 0.5, 0.9)[step - 1] if is_late else share, ts)
            is_new = event["experiments"][name] == "new"
            busy = 2 - np.cos(2 * np.pi * (ts - T0) / DAY)
            event["duration_s"] = busy + rng.uniform(0, 0.5) + slower * is_new
            if not (is_new and step == 1 and rng.random() < lost):
                yield event


def test_arms_are_compared_within_steps_where_pooling_is_wrong(store, settings, cli):
    same = list(ramp("same"))
    talk = [
        turn("same", 300, share, T0 + 4 * HOUR + late, conversation="long", duration_s=1.7)
        for share, late in ((0.1, -60), (0.5, 60))
    ]
    twice = [turn("slower", n, 0.5, T0 + 5 * HOUR) | {"user": "both"} for n in (1, 999)]
    write(store, [*same, *talk, *twice, *ramp("slower", slower=0.3), *ramp("lossy", lost=0.6)])
    run_jobs(store, settings, "experiments")

    new, control = (
        np.mean([e["duration_s"] for e in same if e["experiments"]["same"] == arm])
        for arm in ("new", "control")
    )
    assert new - control > 0.6
    result = json.loads(cli("ab", "same", "--json").stdout)
    latency = result["arms"]["new"]["latency"]
    assert latency["low"] < 0 < latency["high"] < 0.25
    assert [step["shares"]["new"] for step in result["steps"]] == [0.1, 0.5, 0.9]
    assert result["crossed_users"] == 0
    assert [w for w in result["warnings"] if "mismatch" in w or "left out" in w] == []
    on_page = "SELECT difference FROM experiment_results WHERE metric = 'latency' AND experiment ="
    assert store.value(f"{on_page} 'same'") == pytest.approx(latency["difference"])
    everyone = len({event["user"] for event in same + talk})
    assert store.value("SELECT users FROM experiments WHERE experiment = 'same'") == everyone
    assert "control 50% (" in cli("ab", "same").stdout

    slower = analyse(store, settings, "slower")
    assert 0 < slower.arms["new"]["latency"].low < 0.3 < slower.arms["new"]["latency"].high
    assert slower.data.crossed == 1
    [mismatch] = [w for w in analyse(store, settings, "lossy").warnings if "mismatch" in w]
    assert "where control 50.0%, new 50.0% was meant" in mismatch


def cells(*splits):
    return [
        Cell(arm, round(share * WHOLE), round(1000 * share), time)
        for time, split in enumerate(splits)
        for arm, share in split.items()
    ]


def test_steps_of_three_arms_are_found_or_given_up():
    splits = [
        {"a": 0.495, "b": 0.495, "c": 0.01},
        {"a": 0.25, "b": 0.25, "c": 0.5},
        {"a": 0.5, "b": 0.5},
    ]
    found = steps.find(cells(*splits))
    assert [{arm: n / WHOLE for arm, n in split.items()} for split in found] == splits
    # Nothing says which of a's calls belong beside which of the others.
    assert steps.find(cells({"a": 0.5, "b": 0.4, "c": 0.1}, {"b": 0.3, "c": 0.2})) == []
