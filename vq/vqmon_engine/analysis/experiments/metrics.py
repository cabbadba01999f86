"""The figures that experiments and alerts compare, as functions of additive sums."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vqmon_engine.analysis.score import formulas
from vqmon_engine.analysis.score.formulas import SUMS, Array, Sums
from vqmon_engine.analysis.score.settings import VqSettings
from vqmon_engine.analysis.score.tallies import named
from vqmon_engine.store import Store
from vqmon_model import notation
from vqmon_model.measures import MEASURES

COLUMN = {name: position for position, name in enumerate(SUMS)}
UNITS = COLUMN["units"]
_PATH = (np.arange(32) + 0.5) / 32
_STEP = 1e-6
_OF_VALUE = ("vcr", "vq", "net_value_per_unit_usd")


@dataclass(frozen=True)
class Metric:
    label: str
    indicator: str
    basis: str  # the sum that counts the data behind it
    better: int  # 1 if more is better, -1 if less is
    pattern: str
    is_share: bool = False  # of `basis`, so between 0 and 1
    per_user: bool = False  # then the number of users follows SUMS on the last axis
    scales: VqSettings | None = None

    def of(self, sums: Array, other: Array) -> Array:
        """The metric of `sums`, made comparable with that of `other`. The last axis is SUMS."""
        own, others = named(sums[..., : len(SUMS)]), named(other[..., : len(SUMS)])
        if self.indicator in _OF_VALUE:
            own, others = _valued_alike(own, others), _valued_alike(others, own)
        if self.per_user:
            return np.asarray(MEASURES[self.indicator](own) * own["units"] / sums[..., -1])
        if self.indicator != "vq":
            return MEASURES[self.indicator](own)
        assert self.scales is not None
        theirs = formulas.pillars(others, self.scales)
        shared = {
            name: np.where(np.isfinite(theirs[name]), score, np.nan)
            for name, score in formulas.pillars(own, self.scales).items()
        }
        return formulas.vq(shared, self.scales)

    def gradient(self, sums: Array, other: Array) -> Array:
        return self._slopes(sums, _STEP * np.abs(sums), other)

    def secant(self, start: Array, end: Array) -> Array:
        """The mean gradient between two points.

        Pillars are flat beyond their floor and target, so a gradient at either end can miss the
        very thing that moved.
        """
        points = start + _PATH[:, None] * (end - start)
        steps = np.maximum(np.abs(end - start) / (2 * len(_PATH)), _STEP * np.abs(points))
        # A point in between has every pillar that either end has, so hide what one end lacks.
        other = np.where((start != 0) & (end != 0), end, 0)
        for name in ("valued", "reported_usd"):
            other[COLUMN[name]] = start[COLUMN[name]] + end[COLUMN[name]]
        return np.asarray(self._slopes(points, steps, other).mean(axis=0))

    def show(self, amount: float) -> str:
        return ("-" if amount < 0 else "") + self.pattern.format(_rounded(abs(amount), self))

    def show_change(self, amount: float) -> str:
        return ("+" if amount >= 0 else "") + self.show(amount)

    def _slopes(self, points: Array, steps: Array, other: Array) -> Array:
        nudges = steps[..., None, :] * np.eye(points.shape[-1])
        up, down = self.of(points[..., None, :] + np.stack([nudges, -nudges]), other)
        return np.asarray(np.nan_to_num((up - down) / np.where(steps > 0, 2 * steps, np.nan)))


def _decisive(name: str, indicator: str, basis: str, **how: Any) -> Metric:
    label, better, pattern = notation.METRICS[name]
    return Metric(label, indicator, basis, better, pattern, **how)


_METRICS = {
    "net_value": _decisive("net_value", "net_value_per_unit_usd", "priced_units", per_user=True),
    "vcr": _decisive("vcr", "vcr", "priced_units"),
    "vq": _decisive("vq", "vq", "units"),
    "score": _decisive("score", "satisfaction", "rated", is_share=True),
    "cost": _decisive("cost", "cost_per_unit_usd", "priced_units"),
    "latency": _decisive("latency", "latency_s", "timed"),
    "carbon": _decisive("carbon", "carbon_g_per_unit", "carbon_units"),
    "incident_rate": _decisive("incident_rate", "incident_rate", "checked", is_share=True),
    "error_rate": _decisive("error_rate", "error_rate", "calls", is_share=True),
    # These serve checks and estimates. None can be a primary metric or a guardrail.
    "user_cost": Metric(
        "cost per user", "cost_per_unit_usd", "priced_units", -1, "${}", per_user=True
    ),
    "user_carbon": Metric(
        "carbon per user", "carbon_g_per_unit", "carbon_units", -1, "{} g", per_user=True
    ),
    "rated_share": Metric("share rated", "served_rated_share", "units", 1, "{}%", is_share=True),
    "praised": Metric("share rated well", "praised_share", "units", 1, "{}%", is_share=True),
    "blamed": Metric("share rated badly", "blamed_share", "units", -1, "{}%", is_share=True),
    "priced": Metric("priced", "coverage", "units", 1, "{}%", is_share=True),
    "with_carbon": Metric("of known carbon", "carbon_unit_share", "units", 1, "{}%", is_share=True),
}


def metric(name: str, scales: VqSettings | None = None) -> Metric:
    """`scales` are needed to compute VQ, but not to show it."""
    return replace(_METRICS[name], scales=scales)


def read_sums(store: Store, keys: dict[str, str], source: str) -> tuple[Array, Array]:
    """SUMS grouped by numeric `keys`. `source` follows FROM, and names the units `u`."""
    columns = [f"toFloat64({sql}) AS key_{name}" for name, sql in keys.items()]
    columns += [f"toFloat64(assumeNotNull({sql})) AS sum_{name}" for name, sql in SUMS.items()]
    groups = ", ".join(f"key_{name}" for name in keys)
    raw = store.execute(
        f"SELECT {', '.join(columns)} FROM {source} GROUP BY {groups} FORMAT RowBinary"
    )
    table = np.frombuffer(raw, dtype="<f8").reshape(-1, len(columns))
    return table[:, : len(keys)], table[:, len(keys) :]


def _valued_alike(own: Sums, other: Sums) -> dict[str, Array]:
    """Counts missing value as zero, if this side imputes none and the other side reports some."""
    earns_nothing = (other["valued"] > 0) & (own["imputing_units"] == 0)
    return {**own, "valued": own["valued"] + earns_nothing}


def _rounded(amount: float, of: Metric) -> str:
    amount *= 100 if of.pattern.endswith("%") else 1
    if amount >= 1000:
        return f"{amount:,.0f}"
    return np.format_float_positional(round(amount, 10), 3, fractional=False, trim="-")
