"""From additive sums to indicators, pillars and VQ.

Every function takes numbers or equally shaped arrays, and gives NaN for what is unknown. Since the
sums add up, callers can resample, difference or differentiate them. The indicators are the
measures of `vqmon_model.measures`.
"""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vqmon_engine.analysis.score.settings import LOG_SCALES, VqSettings
from vqmon_model.expressions import NOTHING
from vqmon_model.measures import MEASURES
from vqmon_model.sums import SUMS as SUMS

Array = NDArray[np.float64]
Sums = Mapping[str, Any]

INDICATORS = MEASURES


class Pillar(NamedTuple):
    indicator: str
    scale: str  # its setting under [vq]
    basis: str  # the count of units that it rests on


PILLARS = {
    "economic": Pillar("vcr", "vcr", "priced_units"),
    "social": Pillar("satisfied_share", "satisfaction", "rated"),
    "ethical": Pillar("incidents_per_served_unit", "incident_rate", "checked"),
    "environmental": Pillar("carbon_g_per_served_unit", "carbon_g_per_unit", "carbon_units"),
}
_BY_TOKEN = Pillar("carbon_g_per_1k_tokens", "carbon_g_per_1k_tokens", "carbon_units")
# Not a pillar, but passed along with their scores: without ratings, the share of units served is
# all that is known of the social pillar.
SERVED = "served"
_BEND = 0.1
_USUAL = VqSettings()


def definitions(settings: VqSettings) -> dict[str, Pillar]:
    return PILLARS if settings.carbon_per == "unit" else PILLARS | {"environmental": _BY_TOKEN}


def ratio(top: Any, bottom: Any) -> Array:
    bottom = np.asarray(bottom, dtype=float)
    return np.asarray(top / np.where(bottom > NOTHING, bottom, np.nan))


def scored(setting: str, amount: Any, settings: VqSettings) -> Array:
    """From 0 to 1 on the scale of that name.

    Near a default floor or target the line bends, and only approaches 0 or 1, so that worse always
    scores lower. An end that the user has moved is reached, and so is a target of 0.
    """
    scale, usual = getattr(settings, setting), getattr(_USUAL, setting)
    points = [np.asarray(point, dtype=float) for point in (amount, scale.floor, scale.target)]
    if setting in LOG_SCALES:
        least = min(scale.floor, scale.target) / 1e6
        points = [np.log(np.maximum(point, least)) for point in points]
    amount, floor, target = points
    line = (amount - floor) / (target - floor)
    score = np.clip(line, 0, 1)
    if scale.floor == usual.floor:
        beyond = np.maximum(1 - line / _BEND, 0)
        score = np.where(beyond > 0, _BEND / (1 + beyond / 2) ** 2, score)
    if scale.target == usual.target != 0:
        beyond = np.maximum(1 - (1 - line) / _BEND, 0)
        score = np.where(beyond > 0, 1 - _BEND / (1 + beyond), score)
    return np.asarray(score)


def pillar(name: str, amount: Any, settings: VqSettings, fairness: Any = 1) -> Array:
    """A pillar's score from its indicator. `fairness` is what segments leave of the social one."""
    score = scored(definitions(settings)[name].scale, amount, settings)
    return score * fairness if name == "social" else score


def pillars(s: Sums, settings: VqSettings, fairness: Any = 1) -> dict[str, Array]:
    """What `vq` needs: each pillar's score, and SERVED."""
    scores = {
        name: pillar(name, INDICATORS[of.indicator](s), settings, fairness)
        for name, of in definitions(settings).items()
    }
    return scores | {SERVED: INDICATORS["served_share"](s)}


def shared_pillars(*sides: Mapping[str, Array]) -> list[str]:
    """The pillars that every side has: the only ones that a comparison may use."""
    return [name for name in PILLARS if all(np.isfinite(side[name]).all() for side in sides)]


def vq(scores: Mapping[str, Any], settings: VqSettings, only: Collection[str] = PILLARS) -> Array:
    """The weighted geometric mean of the pillars that are known, among `only`.

    It is unknown with neither value nor ratings, as doing nothing would then score best.
    """
    weights = dict(settings.weights)
    known = {name: np.isfinite(scores[name]) & (name in only) for name in PILLARS}
    product: Any = 1.0
    total: Any = 0.0
    for name in PILLARS:
        weight = weights[name] * known[name]
        product = product * np.where(known[name], scores[name], 1) ** weight
        total = total + weight
    served = np.where(known["social"], 1, np.nan_to_num(scores.get(SERVED, 1), nan=1))
    score = product ** ratio(1, total) * served ** (weights["social"] / sum(weights.values()))
    has_use = known["economic"] | known["social"] | (weights["economic"] + weights["social"] == 0)
    return np.where((total > 0) & has_use, score, np.nan)


def number(amount: Any) -> float | None:
    """A plain float, or None for unknown."""
    return float(amount) if np.isfinite(amount) else None
