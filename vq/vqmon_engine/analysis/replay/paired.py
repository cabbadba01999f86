"""95% intervals for the mean difference within pairs, candidate minus baseline."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from vqmon_model.intervals import WILSON, Z_95


class Interval(NamedTuple):
    value: float
    low: float
    high: float

    @property
    def reach_to_zero(self) -> float:
        """Its half-width, on the side that decides whether it leaves out zero."""
        return self.value - self.low if self.value > 0 else self.high - self.value


def of_amounts(differences: Sequence[float]) -> Interval:
    """Student's t."""
    from scipy.special import stdtrit

    mean, size = statistics.fmean(differences), len(differences)
    margin = float(stdtrit(size - 1, 0.975)) * statistics.stdev(differences) / math.sqrt(size)
    return Interval(mean, mean - margin, mean + margin)


def of_share(hits: int, size: int) -> Interval:
    amounts = {"share": hits / size, "trials": size, "z": Z_95}
    return Interval(hits / size, float(WILSON.low(amounts)), float(WILSON.high(amounts)))


def of_flags(differences: Sequence[float]) -> Interval:
    """For differences of 1, 0 and -1. It keeps its width when no pair differs.

    It joins Wilson's intervals for the shares of 1 and of -1, which exclude each other.
    """
    up, down = (of_share(differences.count(sign), len(differences)) for sign in (1, -1))
    both = up.value * down.value
    opposition = both and math.sqrt(both / ((1 - up.value) * (1 - down.value)))

    def joined(one: float, other: float) -> float:
        return math.sqrt(one**2 + other**2 + 2 * opposition * one * other)

    value = up.value - down.value
    return Interval(
        value,
        value - joined(up.value - up.low, down.high - down.value),
        value + joined(up.high - up.value, down.value - down.low),
    )
