"""When a step in a series began, by profile likelihood."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import kl_div

from vqmon_model.durations import DAY_S, HOUR_S

Floats = NDArray[np.float64]
Times = NDArray[np.int64]

_BLOCKS_S = (1, HOUR_S, 4 * HOUR_S, DAY_S)
# A change point's 95% range is within -2 log(1 - sqrt(0.95)) of the best deviance.
_DEVIANCE = 7.35


class Onset(NamedTuple):
    at: int
    earliest: int
    latest: int


def estimate(
    starts: Times, rises: Floats, weights: Floats, between: tuple[int, int], cycles: bool = False
) -> Onset | None:
    """Estimates when a step up began. It lasts to the end of the data, which is `between[1]`.

    `rises` holds the means of the periods that begin at `starts`, oldest first, and `weights` how
    much each rests on. With `cycles`, each hour of the day and the weekend have their own level.
    """
    starts, rises, weights = starts[weights > 0], rises[weights > 0], weights[weights > 0]
    roots = np.sqrt(weights)
    levels = [starts >= 0]
    if cycles:
        levels += [starts // HOUR_S % 24 == hour for hour in range(1, 24)]
        levels.append((starts // DAY_S + 3) % 7 >= 5)
    usual, sizes, _ = np.linalg.svd(roots[:, None] * np.transpose(levels), full_matrices=False)
    usual = usual[:, sizes > 1e-9 * sizes.max(initial=0)]

    def unusual(values: Floats) -> Floats:
        return np.asarray(roots * values - usual @ (usual.T @ (roots * values)))

    # For a step at each start: its part in the data, and how much of it the levels leave to see.
    seen = _from_each(roots * unusual(rises))
    visible = _from_each(weights) - (_from_each(roots[:, None] * usual) ** 2).sum(axis=1)
    possible = (starts >= between[0]) & (visible > 1e-9 * weights.sum())
    gains = np.where(possible & (seen > 0), seen**2 / np.maximum(visible, 1e-300), -np.inf)
    if not np.isfinite(gains).any():
        return None
    best = int(gains.argmax())
    left = roots * unusual(rises - seen[best] / visible[best] * (starts >= starts[best]))
    noise = max(
        *(_dispersion(starts // size, left, weights) for size in _BLOCKS_S),
        # A rare event varies more once it is less rare.
        float(np.mean(left[best:] ** 2 / weights[best:])),
    )
    near = np.flatnonzero(gains >= gains[best] - _DEVIANCE * noise)
    # The step may lie within the period before the first that shows it, or within the last.
    edges = np.append(starts, between[1])
    return Onset(int(starts[best]), int(edges[max(near[0] - 1, 0)]), int(edges[near[-1] + 1]))


def of_events(
    rough: Onset, starts: Times, events: Floats, expected: Floats, trials: Floats
) -> Onset:
    """Moves an estimate to where counts of events fit best, and widens its range to match.

    Least squares takes a burst for the start of a rise from near zero, though the lone events
    before it say more. `expected` is each period's count without the rise.
    """
    seen = _from_each(events)
    # Even a baseline without events allows for a stray one in as many trials as these.
    usual = _from_each(np.maximum(expected, trials / max(trials.sum(), 1)))
    gains = np.where(seen > usual, 2 * kl_div(seen, usual), 0)
    if not gains.any():
        return rough
    at = int(starts[np.flatnonzero(gains == gains.max())[-1]])
    earliest = int(starts[np.argmax(gains >= gains.max() - _DEVIANCE)])
    return Onset(at, min(rough.earliest, earliest), max(rough.latest, at))


def _from_each(rows: Floats) -> Floats:
    return np.cumsum(rows[::-1], axis=0)[::-1]


def _dispersion(blocks: Times, residuals: Floats, weights: Floats) -> float:
    """The variance of a mean times its weight. Longer blocks show what all users share."""
    _, block = np.unique(blocks, return_inverse=True)
    squares = np.bincount(block, residuals) ** 2 / np.bincount(block, weights)
    return float(squares.sum() / max(len(squares) - 3, 1))
