"""Run by benchmarks.experiments: gbstats' sequential test, at its defaults, on the same counts."""

import json
import sys

from gbstats.frequentist.tests import SequentialConfig, SequentialTwoSidedTTest
from gbstats.models.statistics import ProportionStatistic


def finds_lift(run: list[list[list[float]]], kind: str) -> bool:
    config = SequentialConfig(difference_type=kind)
    for look in run:
        sides = [ProportionStatistic(n=int(users), sum=hits) for users, hits in look]
        if SequentialTwoSidedTTest(*sides, config).compute_result().ci[0] > 0:
            return True
    return False


if __name__ == "__main__":
    runs = json.load(sys.stdin)
    shares = {
        f"gbstats {kind}": sum(finds_lift(run, kind) for run in runs) / len(runs)
        for kind in ("relative", "absolute")
    }
    json.dump(shares, sys.stdout)
