"""95% intervals from a delete-one-group jackknife over groups of users."""

from typing import Any, NamedTuple

import numpy as np

from vqmon_engine.analysis.score.formulas import INDICATORS, Array, Sums, number, ratio
from vqmon_engine.analysis.score.tallies import named
from vqmon_model import measures
from vqmon_model.intervals import WILSON

MIN_GROUPS = 5
_USUAL_MISS = 0.05
# Student's t for that, by degrees of freedom from 1. Importing scipy costs a tenth of a report.
_USUAL_T = np.array([
    12.706204736175, 4.302652729749, 3.182446305284, 2.776445105198, 2.570581835636,
    2.446911851145, 2.364624251593, 2.306004135204, 2.262157162798, 2.228138851986,
    2.200985160092, 2.178812829667, 2.160368656463, 2.144786687918, 2.13144954556,
    2.119905299221, 2.109815577833, 2.100922040241, 2.093024054408, 2.085963447266,
    2.079613844728, 2.073873067904, 2.068657610419, 2.063898561628, 2.059538552753,
    2.055529438643, 2.05183051648, 2.048407141795, 2.045229642133, 2.042272456301,
    2.039513446396,
])  # fmt: skip
# Shares, and the count that each rests on. They get Wilson's interval, which stays honest at 0 and
# 1, where every group agrees.
_SHARES = {
    "satisfaction": "rated",
    "satisfied_share": "rated",
    "success_rate": "rated",
    "error_rate": "calls",
    "incident_rate": "checked",
    "incidents_per_served_unit": "checked",
    "refusal_rate": "text_checked",
}
_BASES = _SHARES | {name: "carbon_units" for name in INDICATORS if name.startswith("carbon_g")}


class Estimate(NamedTuple):
    value: Array
    low: Array
    high: Array

    def plain(self, name: str) -> dict[str, float | None]:
        return dict(zip((name, f"{name}_low", f"{name}_high"), map(number, self), strict=True))


def student_t(freedom: Any, miss: Any) -> Array:
    if miss is _USUAL_MISS and np.all(freedom <= len(_USUAL_T)):
        return np.asarray(_USUAL_T[freedom - 1])
    from scipy.special import stdtrit

    return np.asarray(stdtrit(freedom, 1 - miss / 2))


def estimate(indicator: str, groups: Array, miss: Any = _USUAL_MISS) -> Estimate:
    """`groups` has the shape (..., GROUPS, SUMS). With too few users the bounds are NaN."""
    formula = INDICATORS[indicator]
    total = groups.sum(axis=-2)
    point = formula(named(total))
    left_out = formula(named(total[..., None, :] - groups))
    filled = (groups != 0).any(axis=-1)
    count = filled.sum(axis=-1)
    mean = ratio(np.where(filled, left_out, 0).sum(axis=-1), count)
    squares = np.where(filled, (left_out - mean[..., None]) ** 2, 0).sum(axis=-1)
    variance = squares * ratio(count - 1, count)
    basis = _BASES.get(indicator, "priced_units")
    informative = (named(groups)[basis] > 0).sum(axis=-1)
    t = np.where(informative >= MIN_GROUPS, student_t(np.maximum(informative - 1, 1), miss), np.nan)
    sums = named(total)
    if indicator in _SHARES:
        return _wilson(np.clip(point, 0, 1), variance, sums[basis], t)
    # Where every unit agrees there is no variance, yet a few in the next sample may differ.
    margin = np.maximum(t * np.sqrt(variance), np.abs(point) * t**2 / (sums[basis] + t**2))
    # Ratios of skewed amounts err upwards, which a logarithmic interval follows better.
    spread = np.exp(np.minimum(ratio(margin, point), 1))
    is_positive = margin < point
    low = np.where(is_positive, point / spread, point - margin)
    high = np.where(is_positive, point * spread, point + margin)
    if indicator == "vcr":
        low, high = _with_imputed(Estimate(point, low, high), sums, t)
    return Estimate(point, *(np.where(low < high, end, np.nan) for end in (low, high)))


def allowing_for_doubt(indicator: str, found: Estimate, sums: Sums) -> Estimate:
    """Where feedback looks unlike the traffic, widens the interval to the extremes possible."""
    one_sided = measures.RATINGS_ARE_ONE_SIDED(sums) > 0
    if indicator == "satisfied_share":
        ends, is_doubted = (measures.LEAST_SATISFIED, measures.MOST_SATISFIED), one_sided
    elif indicator == "vcr":
        # Without ratings, a few sales among many visits are nothing odd.
        sparse = (measures.VALUE_IS_SPARSE(sums) > 0) & (sums["rated"] > 0)
        ends, is_doubted = (measures.LEAST_VCR, measures.MOST_VCR), one_sided | sparse
    else:
        return found
    least, most = (np.where(is_doubted, end(sums), found.value) for end in ends)
    return Estimate(found.value, np.minimum(found.low, least), np.maximum(found.high, most))


def _with_imputed(vcr: Estimate, sums: Sums, t: Array) -> tuple[Array, Array]:
    """Widens VCR's interval by Wilson's for the success rate behind imputed value.

    The jackknife alone finds no variance in a success rate of 0 or 1.
    """
    rate = np.clip(measures.OPEN_SUCCESS_RATE(sums), 0, 1)
    by_ratings = measures.OPEN_RATINGS(sums)
    by_ratings = np.where(by_ratings > 0.5, by_ratings, sums["rated"])
    by_labels = (measures.LABEL_WEIGHT(sums) == 1) | (by_ratings == 0)
    bounds = _wilson(rate, np.array(np.nan), np.where(by_labels, sums["labelled"], by_ratings), t)
    reach = ratio(measures.OPEN_VALUE(sums), sums["cost_usd"])
    down, up = (np.nan_to_num(reach * (end - rate)) for end in bounds[1:])
    return np.minimum(vcr.low, vcr.value + down), np.maximum(vcr.high, vcr.value + up)


def _wilson(share: Array, variance: Array, count: Array, t: Array) -> Estimate:
    # Clustering and sampling weights make the data worth fewer independent units than it has.
    effective = np.fmin(count, ratio(share * (1 - share), variance))
    amounts = {"share": share, "trials": np.where(effective > 0, effective, np.nan), "z": t}
    low, high = WILSON.low(amounts), WILSON.high(amounts)
    is_known = np.isfinite(low + high)
    return Estimate(share, np.where(is_known, low, np.nan), np.where(is_known, high, np.nan))
