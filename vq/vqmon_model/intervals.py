"""Wilson's interval for a share, for SQL and Python alike."""

from typing import NamedTuple

from vqmon_model.expressions import Expr, Operand, clip, term, when

Z_95 = 1.96


class Bounded(NamedTuple):
    value: Expr
    low: Expr
    high: Expr


def wilson(share: Expr, trials: Expr, z: Operand = Z_95) -> Bounded:
    """Unlike the normal interval, Wilson's does not shrink to nothing at a share of 0 or 1."""
    square = z * z
    centre = trials * share + square / 2
    margin = (square * (trials * share * (1 - share) + square / 4)) ** 0.5
    # Rounding must not lift the lower bound off 0, or drop the upper one below 1.
    low = when(share > 0, clip((centre - margin) / (trials + square)), share)
    high = when(share < 1, clip((centre + margin) / (trials + square), 0, 1), share)
    return Bounded(share, low, high)


def weighted_share(hits: Expr, weight: Expr, squared_weight: Expr) -> Bounded:
    """The share in a weighted sample, with 95% bounds at Kish's effective sample size."""
    return wilson(clip(hits / weight, 0, 1), effective_size(weight, squared_weight))


def effective_size(weight: Expr, squared_weight: Expr) -> Expr:
    return weight**2 / squared_weight


# For amounts that Python already holds: WILSON.low({"share": …, "trials": …, "z": …}).
WILSON = wilson(*(term(name, name) for name in ("share", "trials", "z")))
