"""What a metric is expected to be at each hour of the day, and how much it strays by itself."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vqmon_engine.analysis.experiments.metrics import COLUMN, UNITS, Metric
from vqmon_engine.analysis.score.formulas import Array

DAYS = 14
_MIN_BASIS = 50
_PRIOR_UNITS = 20  # a thinly covered hour leans on the mean of all hours
_BLOCK_HOURS = np.array([1, 2, 4, 8, 24])
_CLIP = 4


@dataclass(frozen=True)
class Baseline:
    mean: Array  # the sums of an average unit
    profile: Array  # the same for each hour of the day
    support: Array  # how many units stand behind each of those
    excess: Array  # each hour's sums, less what was to be expected
    units_per_hour: float
    busy_hours: int
    freedom: int

    def variance(self, slope: Array, units: Array, hours: Array) -> tuple[Array, Array]:
        """Of `slope` times the mean sums of a span's units, if nothing has changed.

        `slope` points towards worse. The second is the variance's degrees of freedom.
        """
        harm = self.excess @ slope
        # Clip bad hours, or one would make the rule less sensitive for weeks. Good hours are not
        # clipped, since they raise the baseline.
        for _ in range(2):
            harm = np.minimum(harm, _CLIP * np.sqrt(harm @ harm / self.busy_hours))
        running = np.concatenate([[0], np.cumsum(harm)])
        sizes = _BLOCK_HOURS[: np.searchsorted(_BLOCK_HOURS, len(harm) / 3, side="right")]
        squares = [np.mean((running[size:] - running[:-size]) ** 2) / size for size in sizes]
        dispersions = np.maximum.accumulate(squares) / self.units_per_hour
        dispersions *= self.busy_hours / self.freedom
        # What longer blocks add may be shocks that hit all users, which no traffic averages out.
        added = np.interp(hours, sizes, dispersions) - dispersions[0]
        usual = np.minimum(units, self.units_per_hour * hours)
        own, shared = dispersions[0] / units, added / usual
        # Satterthwaite: what whole days share is known from only as many days as there are.
        blocks = np.maximum(1.5 * self.busy_hours / np.minimum(hours, sizes[-1]) - 1, 2)
        part = shared / np.maximum(own + shared, 1e-300)
        freedom = 1 / np.maximum(part**2 / blocks, 1 / self.freedom)
        return np.asarray(own + shared), np.asarray(freedom)


def fit(metric: Metric, hourly: Array, hour_of_day: NDArray[np.int64]) -> Baseline | None:
    """None if the hours hold too little."""
    total = hourly.sum(axis=0)
    if total[COLUMN[metric.basis]] < _MIN_BASIS or np.isnan(metric.of(total, total)):
        return None
    mean, units = total / total[UNITS], hourly[:, UNITS]
    by_hour = (hour_of_day == np.arange(24)[:, None]) @ hourly + _PRIOR_UNITS * mean
    profile = by_hour / by_hour[:, UNITS, None]
    # A single day cannot tell the daily cycle from noise, so both count as noise.
    busy, fitted = int(np.count_nonzero(units)), len(np.unique(hour_of_day[units > 0]))
    is_young = busy < 1.9 * fitted
    freedom = busy - (1 if is_young else fitted)
    if freedom < 3:
        return None
    excess = hourly - units[:, None] * (mean if is_young else profile[hour_of_day])
    return Baseline(mean, profile, by_hour[:, UNITS], excess, units.mean(), busy, freedom)
