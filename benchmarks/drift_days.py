"""Drift in cost where days differ, on seeded simulated hours. No store is involved.

python -m benchmarks.drift_days null [--runs 10]    # false alarms of one series
python -m benchmarks.drift_days rise [--runs 40]    # a lasting rise of 30%
"""

import argparse
import math

import numpy as np

from benchmarks.simulated_days import DAYS, Days
from vqmon_engine.analysis.drift.baseline import Baseline
from vqmon_engine.analysis.drift.episodes import Episode, follow
from vqmon_engine.analysis.drift.figures import FigureDetector
from vqmon_engine.analysis.drift.hours import GROUPS
from vqmon_engine.analysis.drift.series import FIGURES
from vqmon_engine.analysis.drift.settings import DriftSettings
from vqmon_model.durations import DAY_S, HOUR_S

MONDAY = 1_780_272_000
LEARNING_DAYS, FOUR_MONTHS, HISTORY_DAYS, WATCHED_DAYS = 8, 120, 14, 18


def episodes(days: Days, change: np.ndarray, seed: int, first_hour: int = 1) -> list[Episode]:
    """`change` multiplies each hour's cost. About 100 users come in an hour."""
    rng, hours = np.random.default_rng(seed), np.arange(len(change))
    busy = (1 + 0.6 * np.sin(hours * np.pi / 12)) * np.where(hours // 24 % 7 >= 5, 0.6, 1)
    means = 0.2 * np.cos(hours * np.pi / 12) + np.log(days.levels(rng, len(hours), 24) * change)
    users = rng.poisson(100 / GROUPS * busy[:, None], (len(hours), GROUPS)).astype(float)
    sums = users * means[:, None] + rng.normal(0, 0.7, users.shape) * np.sqrt(users)
    padded = tuple(np.vstack([np.zeros(GROUPS), hourly]) for hourly in (users, sums))
    options, found = DriftSettings(), []
    detector = FigureDetector(FIGURES["cost"], MONDAY - HOUR_S, {"": padded}, options.min_change)
    times = range(MONDAY + first_hour * HOUR_S, MONDAY + len(hours) * HOUR_S, HOUR_S)
    follow(detector, times, Baseline.of(options, ""), found, {})
    return found


def planted(
    days: Days, seed: int, size: float = 1.3, lasts_days: float = math.inf
) -> tuple[int, Episode | None]:
    """When a rise began, in the week after two weeks of history, and its finding."""
    hour = HISTORY_DAYS * 24 + int(np.random.default_rng([seed, 1]).integers(7 * 24))
    since = np.arange(hour + WATCHED_DAYS * 24) - hour
    change = np.where((since >= 0) & (since < lasts_days * 24), size, 1)
    rises = (found for found in episodes(days, change, seed, hour) if found.shift.sign > 0)
    return MONDAY + hour * HOUR_S, next(rises, None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("null", "rise"))
    parser.add_argument("--runs", type=int)
    parser.add_argument("--only", default="", help="Only scenarios with this in their name.")
    options = parser.parse_args()
    runs = options.runs or (10 if options.part == "null" else 40)
    for title, days in DAYS.items():
        if options.only not in title:
            continue
        if options.part == "null":
            steady = np.ones((LEARNING_DAYS + FOUR_MONTHS) * 24)
            alarms = sum(len(episodes(days, steady, seed)) for seed in range(runs))
            print(f"{title:26} {alarms / runs:.2f} in four months ({alarms} in all)", flush=True)
            continue
        trials = [planted(days, seed) for seed in range(runs)]
        found = [(began, episode) for began, episode in trials if episode]
        delays = [(e.ts - began) / DAY_S if e else math.inf for began, e in trials]
        median, slow = np.quantile(delays, [0.5, 0.9], method="higher")
        inside = sum(e.onset.earliest <= began <= e.onset.latest for began, e in found)
        errors = [abs(e.onset.at - began) / HOUR_S for began, e in found] or [math.nan]
        print(
            f"{title:26} found {len(found)} of {runs}, median {median:.1f} days, 90% within "
            f"{slow:.1f}; called recovered {sum(e.outcome == 'recovered' for _, e in found)}; "
            f"onset in its range {inside}, median error {np.median(errors):.0f} h",
            flush=True,
        )


if __name__ == "__main__":
    main()
