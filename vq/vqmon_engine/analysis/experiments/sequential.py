"""Anytime-valid comparisons of two arms: they hold however often one looks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, ndtr, stdtrit

from vqmon_engine.analysis.experiments.metrics import COLUMN, UNITS, Metric
from vqmon_engine.analysis.score.formulas import Array

# Users are dealt into this many groups by a hash. Groups are as independent as users are, so the
# variance is the same, and memory does not grow with the experiment.
GROUPS = 2048
MIN_USERS = 10
_MIN_CUPED_USERS = 50
# A mixture of two normal mixtures: a weight, and the number of units at which it is tightest.
_MIXTURE = ((0.9, 14_000), (0.1, 500))


@dataclass(frozen=True)
class Sample:
    """One arm, with a row for each of GROUPS."""

    users: Array
    sums: Array
    earlier: Array | None = None  # the same users' sums from before the experiment


@dataclass(frozen=True)
class Difference:
    """Arm minus control. NaN stands for unknown."""

    value: float
    control_value: float
    difference: float
    half_width: float = math.nan
    units: float = 0  # the size of an even split that would be as informative
    variance_removed: float = 0  # by CUPED
    error: float = math.nan  # the standard error
    withheld: str = ""  # why the arms cannot be compared on it
    imagined: float = 0  # the part of the variance that is for events not yet seen

    @property
    def low(self) -> float:
        return self.difference - self.half_width

    @property
    def high(self) -> float:
        return self.difference + self.half_width

    @property
    def significant(self) -> bool:
        return abs(self.difference) > self.half_width


def boundary(units: float, alpha: float) -> float:
    """The |z| that a test of no effect ever reaches with a chance of at most `alpha`."""
    tuning = -2 * math.log(alpha) + math.log(1 - 2 * math.log(alpha))
    parts = []
    for weight, tightest_at in _MIXTURE:
        spread = units * tuning / tightest_at
        parts.append((weight / math.sqrt(1 + spread), spread / (2 + 2 * spread)))
    # Solves sum(a * exp(b * z**2)) = 1 / alpha. It is convex, so Newton descends from above.
    square = min(-math.log(alpha * a) / b for a, b in parts)
    for _ in range(6):
        terms = [(a * math.exp(b * square), b) for a, b in parts]
        total = sum(term for term, _ in terms)
        square -= math.log(alpha * total) * total / sum(term * b for term, b in terms)
    return math.sqrt(square)


def widened(z: float, freedom: float) -> float:
    """The quantile of Student's t that leaves as much in its tail as `z` does."""
    return float(-stdtrit(freedom, ndtr(-min(z, 30)))) if z < 30 else math.inf


def effective_count(amounts: Array) -> float:
    """How many equal groups would carry as much information (Kish)."""
    squares = float(amounts @ amounts)
    return float(amounts.sum()) ** 2 / squares if squares else 0.0


def compare(metric: Metric, arm: Sample, control: Sample, alpha: float) -> Difference:
    sides = [_with_users(side) if metric.per_user else side for side in (arm, control)]
    totals = np.array([np.ones(len(side.sums)) @ side.sums for side in sides])
    value, control_value = map(float, metric.of(totals, totals[::-1]))
    difference = value - control_value
    bases = [side.sums[:, COLUMN[metric.basis]] for side in sides]
    counts = [effective_count(basis) for basis in bases]
    if math.isnan(difference) or min(np.count_nonzero(basis) for basis in bases) < MIN_USERS:
        return Difference(value, control_value, difference)

    # The delta method: how much each group moves its arm's figure.
    gradients = metric.gradient(totals, totals[::-1, None, :])
    pulls = [side.sums @ gradient for side, gradient in zip(sides, gradients, strict=True)]
    users = [float(side.users.sum()) for side in sides]
    raw = _variance(pulls, users)
    shift, pulls = _cuped(metric, sides, pulls)
    variance = _variance(pulls, users)
    removed = 1 - variance / raw if raw else 0.0
    if metric.indicator == "vq":
        variance = max(variance, _secant_variance(metric, sides, totals) * (1 - removed))

    units = 4 / float((1 / totals[:, UNITS]).sum())
    z = widened(boundary(units, alpha), max(min(counts) - 1, 1))
    seen = variance
    if metric.is_share:
        # As in Agresti-Coull, add a few imagined users at the far end, so that a share with no
        # events still has a variance above zero.
        variance += sum(
            min(z, 10) ** 2 / 4 * _user_weight(basis, n) ** 2
            for basis, n in zip(bases, users, strict=True)
        )
    difference -= shift
    # A constant metric has no variance, so a rounding error would count as significant.
    if abs(difference) <= 1e-9 * max(abs(value), abs(control_value)):
        difference = 0.0
    half_width = z * math.sqrt(variance) if math.isfinite(z) else math.nan
    error, imagined = math.sqrt(variance), 1 - seen / variance if variance else 0.0
    return Difference(
        value, control_value, difference, half_width, units, removed, error, imagined=imagined
    )


def aligned(pairs: Sequence[tuple[Sample, Sample]]) -> tuple[Sample, Sample]:
    """An arm and the control from each step, added up so that both have the same mix of steps.

    Pooling would give the arm more of the late steps, and so of their hours. Here a step weighs by
    how much it tells (Mantel and Haenszel), and one that lacks either side weighs nothing.
    """
    users = np.array([[side.users.sum() for side in pair] for pair in pairs], dtype=float)
    weights = users.prod(axis=1) / np.maximum(users.sum(axis=1), 1)
    sides = []
    for side, counts in enumerate(users.T):
        factors = weights / np.maximum(counts, 1)
        # Scaled to as many equal users as would tell as much, which is what the variance goes by.
        factors *= weights.sum() / (factors**2 @ counts or 1)
        sides.append(_added([pair[side] for pair in pairs], factors.tolist()))
    return sides[0], sides[1]


def split_is_off(counts: Sequence[float], shares: Sequence[float], alpha: float) -> bool:
    """An anytime-valid test of the split: a Dirichlet mixture against the intended shares."""
    seen, meant = np.array(counts, dtype=float), np.array(shares) / np.sum(shares)
    prior = 100 * meant
    evidence = (gammaln(prior + seen) - gammaln(prior)).sum() - seen @ np.log(meant)
    evidence -= gammaln(prior.sum() + seen.sum()) - gammaln(prior.sum())
    return bool(evidence > -math.log(alpha))


def _added(samples: Sequence[Sample], factors: Sequence[float]) -> Sample:
    def total(field: str) -> Array:
        parts = (f * getattr(sample, field) for sample, f in zip(samples, factors, strict=True))
        return np.asarray(sum(parts))

    has_earlier = samples[0].earlier is not None
    return Sample(total("users"), total("sums"), total("earlier") if has_earlier else None)


def _with_users(side: Sample) -> Sample:
    earlier = None if side.earlier is None else np.column_stack([side.earlier, side.users])
    return Sample(side.users, np.column_stack([side.sums, side.users]), earlier)


def _variance(pulls: Sequence[Array], users: Sequence[float]) -> float:
    """The larger of the separate and the pooled estimate.

    With skewed data, a small arm that has yet to see a rare large value looks both low and sure
    of itself; the pooled estimate guards against that. The separate one guards against the
    opposite: one large value that makes the arm look high.
    """
    own = [float(pull @ pull) for pull in pulls]
    per_user = sum(v * n * n for v, n in zip(own, users, strict=True)) / sum(users)
    return max(sum(own), per_user * sum(1 / n for n in users))


def _secant_variance(metric: Metric, sides: Sequence[Sample], totals: Array) -> float:
    means = totals / totals[:, UNITS, None]
    slope = metric.secant(means[1], means[0])
    pulls = [
        (side.sums @ slope - side.sums[:, UNITS] * (mean @ slope)) / total[UNITS]
        for side, mean, total in zip(sides, means, totals, strict=True)
    ]
    return _variance(pulls, [float(side.users.sum()) for side in sides])


def _user_weight(basis: Array, users: float) -> float:
    """A typical user's share of the basis. Random groups differ by as much as users add up to."""
    shares = basis / basis.sum()
    return max(float(shares @ shares) - 1 / GROUPS, 1 / users)


def _cuped(
    metric: Metric, sides: Sequence[Sample], pulls: list[Array]
) -> tuple[float, list[Array]]:
    """The part of the difference that users' earlier behaviour predicts, and the pulls left."""
    earlier = [side.earlier for side in sides if side.earlier is not None]
    if len(earlier) < len(sides):
        return 0.0, pulls
    total = np.sum([np.ones(len(sums)) @ sums for sums in earlier], axis=0)
    # Each group's pull on the earlier figure. It is 0 for users who are new.
    before = [sums @ metric.gradient(total, total) for sums in earlier]
    if min(np.count_nonzero(pull) for pull in before) < _MIN_CUPED_USERS:
        return 0.0, pulls
    users = [float(side.users.sum()) for side in sides]
    means = [float(pull.sum()) / n for pull, n in zip(before, users, strict=True)]
    centred = [b - side.users * mean for b, side, mean in zip(before, sides, means, strict=True)]
    # A slope that rests on a few outliers would fit them, and hide their noise.
    if effective_count(np.concatenate(centred) ** 2) < MIN_USERS:
        return 0.0, pulls
    slope = sum(n * float(p @ c) for n, p, c in zip(users, pulls, centred, strict=True))
    slope /= sum(float(c @ c) for c in centred)
    left = [p - slope * c / n for p, c, n in zip(pulls, centred, users, strict=True)]
    return slope * (means[0] - means[1]), left
