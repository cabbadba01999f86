"""When a change is over. That takes evidence of recovery, not just weaker evidence of change."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, stdtrit

Z = 3

Amounts = NDArray[np.float64] | float


def widened(error: Amounts, freedom: Amounts, z: float = Z) -> NDArray[np.float64]:
    """Widens a standard error that rests on few days, by Student's t at the tail of `z`."""
    return np.asarray(-stdtrit(freedom, ndtr(-z)) / z * error)


def is_back(excess: Amounts, error: Amounts, least: Amounts, size: Amounts) -> NDArray[np.bool_]:
    """Whether an estimate is near its baseline, and shown to be so.

    `excess` is how far it lies towards the change, with the standard error `error`. `least` is
    the smallest change that matters, and `size` that of the change.
    """
    is_near = excess <= np.maximum(least / 2, np.minimum(error, size / 10))
    # A change that barely mattered must be shown to have shrunk, not only to be under `least`.
    most = np.clip(least, size / 2, size * 3 / 4)
    return np.asarray(is_near & (excess + Z * error <= most))
