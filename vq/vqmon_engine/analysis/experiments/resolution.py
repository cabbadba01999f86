"""Which metrics can tell two candidates apart with the samples so far, and what the others need."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

from vqmon_engine.analysis.experiments.sequential import Difference, boundary

_MOST_GROWTH = 1e9
_MOST_SAMPLES = 1e8  # beyond this, the difference seen is as good as none


class Resolution(NamedTuple):
    """`samples_needed` is None where the candidates are level, or too little is known to say."""

    tells_apart: bool
    samples_needed: int | None = None  # in all, if the difference stays as it is
    is_known: bool = True

    def plain(self) -> dict[str, bool | int | None]:
        return {"tells_apart": self.tells_apart, "samples_needed": self.samples_needed}


def of_interval(difference: float, half_width: float, samples: int) -> Resolution:
    """For an interval that is read once, and so narrows with the root of the sample size."""
    return _resolve(difference, half_width, samples, lambda: (half_width / difference) ** 2)


def of_sequence(found: Difference, samples: int, alpha: float) -> Resolution:
    """For an anytime-valid interval, which narrows a little more slowly."""
    if found.withheld:
        return Resolution(False, is_known=False)
    seen = abs(found.difference)
    return _resolve(seen, found.half_width, samples, lambda: growth(found, seen, alpha))


def growth(found: Difference, half_width: float, alpha: float) -> float:
    """By what factor the data must grow for an anytime-valid interval to shrink to `half_width`."""
    if math.isnan(found.half_width):
        return math.nan
    error = found.half_width / boundary(found.units, alpha)

    def after(factor: float) -> float:
        """The doubt about rare events falls faster than the rest."""
        variance = (1 - found.imagined) / factor + found.imagined / factor**2
        return error * math.sqrt(variance) * boundary(found.units * factor, alpha)

    factor = 1.0
    while after(factor) > half_width:
        factor *= 1.05
        if factor > _MOST_GROWTH:
            return math.inf
    return factor


def sentences(resolutions: Mapping[str, Resolution], noun: str) -> list[str]:
    """`resolutions` are by the metrics' labels, and `noun` names the samples, such as "users"."""
    apart = [label for label, one in resolutions.items() if one.tells_apart]
    others = {label: one for label, one in resolutions.items() if label not in apart}
    needs = sorted((one.samples_needed, k) for k, one in others.items() if one.samples_needed)
    level = [label for label, one in others.items() if one.is_known and not one.samples_needed]
    lists = {
        "Told apart at this sample size": apart or ["nothing"],
        f"{noun.capitalize()} needed in all, if the differences hold": [
            f"{label} {samples:,}" for samples, label in needs
        ],
        "Level so far": level,
        "Too little comparable data to say": [k for k, one in others.items() if not one.is_known],
    }
    return [f"{heading}: {'; '.join(items)}." for heading, items in lists.items() if items]


def round_up(samples: float) -> int:
    """To two significant digits, as it is only an estimate."""
    step = 10 ** max(math.floor(math.log10(max(samples, 1))) - 1, 0)
    return int(math.ceil(round(samples / step, 6)) * step)


def _resolve(
    difference: float, half_width: float, samples: int, factor: Callable[[], float]
) -> Resolution:
    if math.isnan(difference) or not math.isfinite(half_width):
        return Resolution(False, is_known=False)
    if abs(difference) > half_width:
        return Resolution(True)
    is_level = abs(difference) * _MOST_GROWTH <= half_width
    needed = math.inf if is_level else max(samples * factor(), samples + 1)
    return Resolution(False, round_up(needed) if needed <= _MOST_SAMPLES else None)
