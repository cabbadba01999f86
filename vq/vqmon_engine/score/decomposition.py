"""Splits a metric's change into parts that add up to it."""

import itertools
import math
from collections.abc import Callable, Mapping

import numpy as np

from vqmon_engine.score.formulas import SUMS, Array

_STEPS = 128
_UNITS = list(SUMS).index("units")


def by_factor(
    metric: Callable[[Mapping[str, float]], float],
    before: Mapping[str, float],
    after: Mapping[str, float],
) -> dict[str, float]:
    """Shapley values: each factor's effect, averaged over every order of changing them."""
    effects = dict.fromkeys(before, 0.0)
    for order in itertools.permutations(before):
        state = dict(before)
        for name in order:
            earlier = metric(state)
            state[name] = after[name]
            effects[name] += (metric(state) - earlier) / math.factorial(len(before))
    return effects


def by_cell(metric: Callable[[Array], Array], before: Array, after: Array) -> tuple[Array, Array]:
    """Each cell's (mix, rate) effects. `before` and `after` have the shape (cells, SUMS).

    A cell's share of the units and its sums per unit move in small steps from one period to the
    other, and each step's change is credited to what moved (Aumann-Shapley). A cell that only one
    period has keeps its rates, so it counts as mix alone.
    """
    units = np.array([before[:, _UNITS], after[:, _UNITS]])
    shares = units / units.sum(axis=1, keepdims=True)
    rates = np.array([before, after]) / np.maximum(units, 1)[..., None]
    rates = np.where(units[..., None] > 0, rates, rates[::-1])

    def at(progress: float) -> tuple[Array, Array]:
        weights = np.array([1 - progress, progress])
        return weights @ shares, np.tensordot(weights, rates, 1)

    effects = np.zeros((2, len(before)))
    for step in range(_STEPS):
        share, rate = at((step + 0.5) / _STEPS)
        moves = np.array(
            [(shares[1] - shares[0])[:, None] * rate, share[:, None] * (rates[1] - rates[0])]
        )
        centre, nudge = share @ rate, moves / (4 * _STEPS)
        parts = 2 * (metric(centre + nudge) - metric(centre - nudge))
        start, end = (metric(np.matmul(*at(edge / _STEPS))) for edge in (step, step + 1))
        # What curvature leaves over goes to the parts in proportion, so that the sum is exact.
        if size := np.abs(parts).sum():
            parts += (end - start - parts.sum()) * np.abs(parts) / size
        effects += parts
    return effects[0], effects[1]
