"""Tests a run of days together, which finds a lasting change that no single day shows.

Each day is one observation, and the noise is how days differ.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtr

from vqmon_engine.analysis.changes.onset import Floats
from vqmon_engine.analysis.changes.recovery import widened
from vqmon_model.durations import DAY_S

# The z that a run of so many days needs. Long runs overlap so much that they make few tests.
NEEDED = {2: 4.5, 3: 4.2, 5: 3.9, 7: 3.7, 10: 3.6}
RUNS_S = tuple(days * DAY_S for days in NEEDED)
_USUAL_Z = 4
LEAST_DAYS = 7  # in the baseline, so that it has seen a weekend


class Run(NamedTuple):
    value: Floats
    expected: Floats
    error: Floats
    freedom: Floats
    baseline_days: NDArray[np.int64]

    def z(self) -> Floats:
        """Student's t, as the normal quantile that is as rare."""
        t = abs(self.value - self.expected) / self.error
        return np.asarray(-ndtri(stdtr(self.freedom, -t).clip(min=1e-300)))


def compare(
    days: Floats,
    known: NDArray[np.bool_],
    count: int,
    weekdays: NDArray[np.int64] | None,
    least_variance: Floats,
) -> Run:
    """In each row, the first `count` days against the others.

    Days are matched by weekday where that makes the test sharper.
    """
    plain = _compare(days, known, count, np.zeros(days.shape, np.int64), least_variance)
    if weekdays is None:
        return plain
    matched = _compare(days, known, count, weekdays, least_variance)
    is_sharper = np.less(*(widened(run.error, run.freedom, _USUAL_Z) for run in (matched, plain)))
    return Run(*(np.where(is_sharper, *both) for both in zip(matched, plain, strict=True)))


def _compare(
    days: Floats, known: NDArray[np.bool_], count: int, kinds: NDArray[np.int64], least: Floats
) -> Run:
    """Least squares, with a level for each kind of day and a step for the run."""
    cells = kinds + 7 * np.arange(len(days))[:, None]
    counts = np.bincount(cells.ravel(), known.ravel(), 7 * len(days))

    def centred(values: Floats) -> Floats:
        sums = np.bincount(cells.ravel(), (known * values).ravel(), len(counts))
        return np.asarray(known * (values - (sums / np.maximum(counts, 1))[cells]))

    in_run = known & (np.arange(days.shape[1]) < count)
    values, step = centred(days), centred(in_run.astype(float))
    weight = (step**2).sum(axis=1)
    difference = (step * values).sum(axis=1) / weight
    freedom = known.sum(axis=1) - np.count_nonzero(counts.reshape(-1, 7), axis=1) - 1.0
    noise = ((values - difference[:, None] * step) ** 2).sum(axis=1) / freedom
    error = np.sqrt(np.maximum(noise, least * in_run.sum(axis=1)) / weight + 1e-8)
    value = (days * in_run).sum(axis=1) / in_run.sum(axis=1)
    return Run(value, value - difference, error, freedom, known[:, count:].sum(axis=1))
