"""Why VQ, VCR or net value moved between two periods."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from vqmon.settings import Settings
from vqmon_engine.analysis.score import decomposition, formulas, tallies
from vqmon_engine.analysis.score.assessment import LABELS, Assessment, arrange, assess
from vqmon_engine.analysis.score.formulas import INDICATORS, SERVED, Array
from vqmon_engine.analysis.score.intervals import Estimate, estimate
from vqmon_engine.analysis.score.settings import VqSettings
from vqmon_engine.analysis.score.tallies import Tallies, named
from vqmon_engine.store import Store
from vqmon_model.measures import DOUBTS
from vqmon_model.where import EVERYTHING, Where

Metric = Literal["vq", "vcr", "net_value", "incident_rate"]
Period = tuple[float, float]

DIMENSIONS = {"app": "u.app", "model": "u.model", "function": "u.name", "segment": "u.segment"}
GAP = "(gap between segments)"
_MOSTLY = 0.5
# Periods differ in length and traffic, so net value is compared per unit.
_INDICATOR = {"net_value": "net_value_per_unit_usd"}


@dataclass(frozen=True)
class Part:
    name: str
    mix: float  # from getting more or less of the traffic
    rate: float  # from doing better or worse itself
    share_before: float
    share_after: float

    @property
    def effect(self) -> float:
        return self.mix + self.rate


@dataclass(frozen=True)
class Explanation:
    """`factors` add up to `change`, and so do the parts of each dimension."""

    metric: Metric
    before: float | None = None
    after: float | None = None
    change: float | None = None
    factors: dict[str, float] = field(default_factory=dict)
    dimensions: dict[str, list[Part]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def headline(self) -> str:
        """The likeliest cause in one sentence. It holds labels, never users' text."""
        if self.change is None:
            return " ".join(self.notes)
        if abs(self.change) < 1e-12:
            return "Nothing changed."
        change = self.change
        factor = max(self.factors, key=lambda name: self.factors[name] / change, default=None)
        through = f", mostly through {factor}" if factor else ""
        return f"{self._where(change)}{through}."

    def _where(self, change: float) -> str:
        def mix(dimension: str) -> float:
            return sum(part.mix for part in self.dimensions[dimension]) / change

        moved = max(self.dimensions, key=mix)
        if mix(moved) >= _MOSTLY:
            part = max(self.dimensions[moved], key=lambda p: p.share_after - p.share_before)
            return (
                f"Traffic moved to {moved} {part.name}, "
                f"from {part.share_before:.0%} to {part.share_after:.0%} of units"
            )
        # A cell stands out when it carries far more of the change than of the traffic.
        excess, dimension, part = max(
            (
                (part.rate / change - part.share_after, dimension, part)
                for dimension, parts in self.dimensions.items()
                for part in parts
            ),
            key=lambda found: found[0],
        )
        if part.name == GAP:
            return "The gap between segments changed"
        if excess >= 0.2:
            return (
                f"The {dimension} {part.name} accounts for {part.rate / change:.0%} of the change"
            )
        return "The change is spread over all traffic"


def explain(
    store: Store,
    settings: Settings,
    metric: Metric,
    before: Period,
    after: Period,
    where: Where = EVERYTHING,
) -> Explanation:
    scales = settings.section("vq", VqSettings)
    sides = [
        tallies.read(store, tallies.in_period(*period, where), DIMENSIONS | LABELS)
        for period in (before, after)
    ]
    old, new = (assess(arrange(side), scales) for side in sides)
    shared = formulas.shared_pillars(*(formulas.pillars(x.sums, scales) for x in (old, new)))

    def measure(sums: Array, fairness: float) -> Array:
        if metric == "vq":
            return formulas.vq(formulas.pillars(named(sums), scales, fairness), scales, shared)
        return INDICATORS[_INDICATOR.get(metric, metric)](named(sums))

    totals = [side.matrix.sum(axis=0) for side in sides]
    gaps = [float(old.fairness), float(new.fairness)]
    start, end = (float(measure(*side)) for side in zip(totals, gaps, strict=True))
    if not np.isfinite([start, end]).all():
        lacking = "either period" if np.isnan([start, end]).all() else "one of the periods"
        note = f"There is no {metric} to compare for {lacking}."
        return Explanation(metric, formulas.number(start), formulas.number(end), notes=[note])
    # The gap is no sum over cells, so its effect stands apart, averaged over both orders.
    gap_effect = float(np.mean([measure(x, gaps[1]) - measure(x, gaps[0]) for x in totals]))
    extra = [Part(GAP, 0.0, gap_effect, 0.0, 0.0)] if gap_effect else []

    def steady(sums: Array) -> Array:
        return (measure(sums, gaps[0]) + measure(sums, gaps[1])) / 2

    return Explanation(
        metric=metric,
        before=start,
        after=end,
        change=end - start,
        factors=_factors(metric, old, new, scales, shared),
        dimensions={name: _parts(steady, name, *sides) + extra for name in DIMENSIONS},
        notes=_notes(metric, old, new, shared),
    )


def _parts(metric: Callable[[Array], Array], dimension: str, *sides: Tallies) -> list[Part]:
    names = sorted({name for side in sides for name in side.labels[dimension]})
    position = {name: row for row, name in enumerate(names)}
    cells = np.zeros((2, len(names), len(formulas.SUMS)))
    for period, side in zip(cells, sides, strict=True):
        np.add.at(period, [position[name] for name in side.labels[dimension]], side.matrix)
    units = named(cells)["units"]
    shares = np.nan_to_num(formulas.ratio(units, units.sum(axis=1, keepdims=True)))
    columns = (*decomposition.by_cell(metric, *cells), *shares)
    parts = [
        Part(name or "(none)", *map(float, figures))
        for name, *figures in zip(names, *columns, strict=True)
    ]
    return sorted(parts, key=lambda part: -abs(part.effect))


def _factors(
    metric: Metric, old: Assessment, new: Assessment, scales: VqSettings, shared: list[str]
) -> dict[str, float]:
    if metric == "vq":
        missing = dict.fromkeys(formulas.PILLARS, np.nan)
        sides = [{name: float(x.pillars[name].value) for name in shared} for x in (old, new)]
        if "social" not in shared:
            for scores, side in zip(sides, (old, new), strict=True):
                scores[SERVED] = float(INDICATORS["served_share"](side.sums))
        effects = decomposition.by_factor(
            lambda scores: float(formulas.vq(missing | dict(scores), scales)), *sides
        )
        served = effects.pop(SERVED, 0)
        found = {f"the {name} pillar": effect for name, effect in effects.items()}
        return found | ({"failed and slow calls": served} if served else {})
    if metric in ("vcr", "net_value") and old.sums["priced_units"] * new.sums["priced_units"]:
        names = {"value per unit": "value_per_unit_usd", "cost per unit": "cost_per_unit_usd"}
        combine = operator.truediv if metric == "vcr" else operator.sub
        return decomposition.by_factor(
            lambda each: combine(each["value per unit"], each["cost per unit"]),
            *(
                {name: float(INDICATORS[key](side.sums)) for name, key in names.items()}
                for side in (old, new)
            ),
        )
    return {}


def _estimate(metric: Metric, side: Assessment) -> Estimate:
    return side.vq if metric == "vq" else estimate(_INDICATOR.get(metric, metric), side.groups)


def _notes(metric: Metric, old: Assessment, new: Assessment, shared: list[str]) -> list[str]:
    notes = []
    if metric == "vq" and (lacking := [name for name in formulas.PILLARS if name not in shared]):
        notes.append(f"Left out, as a period has no data for it: {', '.join(lacking)}.")
    for name in shared:
        earlier, later = float(old.coverage[name]), float(new.coverage[name])
        if abs(later - earlier) > 0.1 and metric in ("vq", formulas.PILLARS[name].scale):
            notes.append(f"Coverage of the {name} pillar went from {earlier:.0%} to {later:.0%}.")
    first, second = (_estimate(metric, side) for side in (old, new))
    if not (first.low > second.high or second.low > first.high):
        notes.append("The data does not set the two periods clearly apart: this may be chance.")
    if metric != "incident_rate":
        notes += [text for text, holds in DOUBTS.items() if holds(old.sums) or holds(new.sums)]
    return notes
