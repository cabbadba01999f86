"""Rates with 95% intervals, from a few labels or verdicts."""

import bisect
import functools
import math
from collections.abc import Sequence
from typing import NamedTuple, TypedDict


class Estimate(TypedDict):
    value: float
    low: float
    high: float


class Stratum(NamedTuple):
    """Calls with one prediction: their share of all calls, and the labels of some of them."""

    share: float
    prediction: float
    labels: int
    positives: int


def proportion(hits: float, trials: float) -> Estimate | None:
    """With a mid-p interval, which holds its level at a few trials and at rates near 0 or 1."""
    if trials <= 0:
        return None
    hits = min(max(hits, 0), trials)
    return Estimate(
        value=hits / trials, low=_lowest(hits, trials), high=1 - _lowest(trials - hits, trials)
    )


@functools.lru_cache(maxsize=1024)
def _lowest(hits: float, trials: float) -> float:
    if hits in (0, trials):  # the usual case of a short report, which then needs no scipy
        return 0.05 ** (1 / hits) if hits else 0.0
    from scipy.special import betainc

    def excess(rate: float) -> float:
        at_least = betainc(hits, trials - hits + 1, rate)
        more = betainc(hits + 1, trials - hits, rate)
        return float(at_least + more) / 2 - 0.025

    # By halving, since importing scipy's solvers would take a fifth of a short report's time.
    steps = 1 << 44
    return bisect.bisect_left(range(steps), 0.0, key=lambda step: excess(step / steps)) / steps


def corrected_rate(strata: Sequence[Stratum], calls: float) -> Estimate | None:
    """Stratified prediction-powered inference: the predicted rate plus the mean error.

    None until each stratum has a label. `calls` is the effective number behind the shares.
    """
    value = below = above = 0.0
    rates = []
    for stratum in strata:
        if stratum.share <= 0:
            continue
        rate = proportion(stratum.positives, stratum.labels)
        if rate is None:
            return None
        rectifier = rate["value"] - stratum.prediction
        value += stratum.share * (stratum.prediction + rectifier)
        # The usual normal interval has no width where no label disagrees, so each side is built
        # from the strata's own intervals (the method of variance estimates recovery).
        below += (stratum.share * (rate["value"] - rate["low"])) ** 2
        above += (stratum.share * (rate["high"] - rate["value"])) ** 2
        rates.append((stratum.share, rate["value"]))
    if not rates:
        return None
    of_shares = 1.96**2 * sum(share * (rate - value) ** 2 for share, rate in rates) / calls
    return Estimate(
        value=value,
        low=max(0.0, value - math.sqrt(below + of_shares)),
        high=min(1.0, value + math.sqrt(above + of_shares)),
    )


def kappa(weights: Sequence[float], ours: Sequence[bool], theirs: Sequence[bool]) -> float | None:
    """Cohen's kappa, each pair of answers standing for `weights` calls. None without variety."""
    total = sum(weights)
    if not total:
        return None
    rows = list(zip(weights, ours, theirs, strict=True))
    agreed = sum(weight for weight, a, b in rows if a == b) / total
    first = sum(weight for weight, a, _ in rows if a) / total
    second = sum(weight for weight, _, b in rows if b) / total
    by_chance = first * second + (1 - first) * (1 - second)
    return None if math.isclose(by_chance, 1) else (agreed - by_chance) / (1 - by_chance)
