"""`vqmon check`: whether a rollout may go on."""

import math
from dataclasses import dataclass

import numpy as np

from vqmon_engine.analysis.alerts import lifecycle, regressions, traffic
from vqmon_engine.analysis.alerts.lifecycle import Alert
from vqmon_engine.analysis.alerts.readiness import Readiness
from vqmon_engine.analysis.alerts.settings import AlertSettings, Regression
from vqmon_engine.analysis.alerts.watched import metric
from vqmon_engine.analysis.experiments.metrics import UNITS
from vqmon_engine.analysis.experiments.sequential import Sample, compare
from vqmon_engine.analysis.experiments.settings import margin_for
from vqmon_engine.analysis.score.formulas import number
from vqmon_engine.analysis.score.settings import VqSettings
from vqmon_engine.jobs import WINDOW_S, Context
from vqmon_model.durations import DAY_S
from vqmon_model.where import Where

_BLOCKING = ("regression", "guardrail", "threshold", "finding")
_ALPHA = 0.01
BASELINE_DAYS = 7


@dataclass(frozen=True)
class Comparison:
    rule: str
    app: str
    metric: str
    state: str  # "regressed", "ok" or "too little data"
    value: float | None
    baseline: float | None
    low: float | None  # of the difference
    high: float | None
    cause: str


@dataclass(frozen=True)
class Result:
    alerts: list[Alert]
    comparisons: list[Comparison]
    alerts_left_out: int = 0

    @property
    def is_ok(self) -> bool:
        return not self.alerts and all(found.state != "regressed" for found in self.comparisons)

    @property
    def is_blind(self) -> bool:
        return self.is_ok and all(found.state != "ok" for found in self.comparisons)


def check(context: Context, start: float, end: float, where: Where, with_alerts: bool) -> Result:
    """Alerts cover whole apps, so they are ignored under any filter other than `app`."""
    alerts = _blocking_alerts(context, where) if with_alerts else []
    comparisons = _comparisons(context, start, end, where)
    if where.values.keys() <= {"app"}:
        return Result(alerts, comparisons)
    return Result([], comparisons, alerts_left_out=len(alerts))


def _blocking_alerts(context: Context, where: Where) -> list[Alert]:
    """Those that say the app got worse, unless silenced."""
    silences = lifecycle.silences(context.store, context.now)
    return [
        alert
        for alert in lifecycle.load(context.store, "state = 'firing'")
        if alert.kind in _BLOCKING
        and (not alert.app or _is_chosen(alert.app, where))
        and not (alert.kind == "threshold" and alert.subject)  # of one customer, say
        and not lifecycle.is_silenced(alert, silences)
    ]


def _is_chosen(app: str, where: Where) -> bool:
    return app in where.values.get("app", [app])


def _comparisons(context: Context, start: float, end: float, where: Where) -> list[Comparison]:
    """The period against the time before, by a test that may be repeated as the period grows."""
    rules = context.settings.section("alerts", AlertSettings).enabled
    spans = traffic.spans_of_apps(context.store, end)
    series = [
        (name, rule, own)
        for own, (_, last) in spans.items()
        for name, rule in rules.items()
        if isinstance(rule, Regression) and last > start and rule.app in (None, own)
        if _is_chosen(own, where)
    ]
    ready, scales = Readiness(context), context.settings.section("vq", VqSettings)
    start = start // WINDOW_S * WINDOW_S
    samples: dict[tuple[str, str], Sample] = {}

    def sample(own: str, times: str) -> Sample:
        if (own, times) not in samples:
            sums = traffic.by_group(context.store, own, f"{times} AND {where.sql('units')}")
            # Groups stand in for users, which errs on the side of wider intervals.
            samples[own, times] = Sample(np.minimum(sums[:, UNITS], 1), sums)
        return samples[own, times]

    found = []
    for name, rule, own in series:
        of, until = metric(rule.metric, scales), min(end, ready.until(rule.metric, start))
        after = sample(own, traffic.between(start, until))
        for before in _baselines(start, until):
            result = compare(of, after, sample(own, before), _ALPHA / len(series))
            if not math.isnan(result.half_width):
                break
        harm = -of.better * result.difference
        state = "too little data" if math.isnan(result.half_width) else "ok"
        if result.significant and harm > margin_for(rule.least_change, result.control_value):
            state = "regressed"
        cause = (
            regressions.cause(context, rule.metric, own, start, until, where)
            if state == "regressed"
            else ""
        )
        value, usual = number(result.value), number(result.control_value)
        low, high = number(result.low), number(result.high)
        found.append(Comparison(name, own, rule.metric, state, value, usual, low, high, cause))
    return found


def _baselines(start: float, end: float) -> list[str]:
    """The same hours of the days before; failing that, all of those days."""
    week = traffic.between(start - BASELINE_DAYS * DAY_S, start)
    if end - start >= DAY_S:
        return [week]
    first, last = start // 3600 * 3600, math.ceil(end / 3600) * 3600
    days = [day * DAY_S for day in range(1, BASELINE_DAYS + 1)]
    hours = " OR ".join(traffic.between(first - shift, last - shift) for shift in days)
    return [f"{week} AND ({hours})", week]
