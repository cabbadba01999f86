"""The gap between user segments, as far as the data can show one."""

import numpy as np

from vqmon_engine.analysis.score.formulas import INDICATORS, Array, ratio, scored
from vqmon_engine.analysis.score.intervals import estimate
from vqmon_engine.analysis.score.settings import VqSettings
from vqmon_engine.analysis.score.tallies import named

SIGNALS = ("satisfaction", "refusal_rate", "error_rate")
_AT_FLOOR = 0.25  # taken off satisfaction when the worst segment lags by `gap.floor`
_MOST_PULL = 0.9


def gaps(segments: Array) -> dict[str, Array]:
    """For each signal, the distance between the intervals of the two segments furthest apart.

    `segments` has the shape (..., segments, GROUPS, SUMS). The intervals hold jointly, so equal
    segments give 0 however many there are, and a small segment cannot show a gap by chance.
    """
    if segments.shape[-3] < 2:
        return {signal: np.zeros(segments.shape[:-3]) for signal in SIGNALS}
    found = {}
    for signal in SIGNALS:
        _, low, high = estimate(signal, segments, _miss(segments))
        apart = np.fmax.reduce(low, axis=-1) - np.fmin.reduce(high, axis=-1)
        found[signal] = np.fmax(apart, 0)
    return found


def factor(whole: Array, segments: Array, refusal_gap: Array, settings: VqSettings) -> Array:
    """The factor by which the worst-served segment lowers the social pillar.

    Satisfaction is pulled towards that segment's, but never all the way. A penalty on the gap
    itself would reward serving everyone else as badly.
    """
    left = scored("gap", refusal_gap, settings)
    if segments.shape[-3] < 2:
        return left
    satisfied, scale = INDICATORS["satisfied_share"](named(whole)), settings.gap
    worst = np.fmin.reduce(estimate("satisfied_share", segments, _miss(segments)).high, axis=-1)
    pull = min(_AT_FLOOR / (scale.floor - scale.target), _MOST_PULL)
    lowered = satisfied - pull * np.fmax(satisfied - worst - scale.target, 0)
    kept = ratio(*(scored("satisfaction", amount, settings) for amount in (lowered, satisfied)))
    return np.asarray(left * np.nan_to_num(kept, nan=1))


def _miss(segments: Array) -> Array:
    present = (named(segments)["units"].sum(axis=-1) > 0).sum(axis=-1, keepdims=True)
    return np.asarray(0.05 / np.maximum(present, 1))
