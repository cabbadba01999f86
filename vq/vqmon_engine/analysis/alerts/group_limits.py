"""Threshold rules with `by` or `where`, or on net value. Each look is one breakdown.

The plain rules of `limits` follow every window of an app, which 10,000 customers would not allow.
"""

import math
from collections.abc import Collection

import numpy as np

from vqmon_engine.analysis.alerts import crowds
from vqmon_engine.analysis.alerts.episodes import LOOKBACK_S, Episode, Key
from vqmon_engine.analysis.alerts.limits import is_beyond, summary
from vqmon_engine.analysis.alerts.settings import Threshold
from vqmon_engine.analysis.experiments.metrics import metric
from vqmon_engine.analysis.score import formulas
from vqmon_engine.analysis.score.settings import VqSettings
from vqmon_engine.jobs import WINDOW_S, Context
from vqmon_engine.store.binding import bind
from vqmon_model import breakdown
from vqmon_model.expressions import Expr, term
from vqmon_model.measures import MEASURES
from vqmon_model.sums import SUMS
from vqmon_model.where import key_sql

_MOST_VALUES = 100_000
_AS_IN_THE_REPORT = {"net_value": "net_value_usd", "vcr": "vcr", "calls": "calls"}


def takes(rule: Threshold) -> bool:
    return bool(rule.by or rule.where or rule.metric == "net_value")


def watch(context: Context, rule: Threshold, end: float, opened: Collection[Key]) -> list[Episode]:
    """Those for which the rule holds over the window up to `end`, the furthest beyond first."""
    found = _holding(context, rule, end, opened)
    before = end - math.ceil(rule.hold / WINDOW_S) * WINDOW_S
    is_any_new = before < end and not found.keys() <= set(opened)
    earlier = _holding(context, rule, before, ()) if is_any_new else {}
    return [
        _episode(rule, key, value, before if key in earlier else end, end)
        for key, value in found.items()
    ]


def replay(context: Context, rule: Threshold, start: float, end: float) -> list[Episode]:
    def look(at: float, opened: Collection[Key]) -> list[Episode]:
        found = _holding(context, rule, at, opened)
        return [_episode(rule, key, value, at, at) for key, value in found.items()]

    return crowds.replay(look, start, end)


def _episode(rule: Threshold, key: Key, value: float, since: float, end: float) -> Episode:
    return Episode(
        app=key[0],
        subject=key[1],
        since=since,
        raised=since,
        through=end,
        summary=summary(rule, crowds.name_of(rule, key), value),
        look=crowds.look_at(rule, key, since - rule.window),
        value=formulas.number(value),
    )


def _holding(
    context: Context, rule: Threshold, end: float, opened: Collection[Key]
) -> dict[Key, float]:
    start = max(end - rule.window, 0)
    measured = _measure(context, rule, start, end)
    if rule.metric == "calls" and rule.below is not None:
        # Judge the values that had calls before: a value that went quiet has no row now, and a
        # value that has only just appeared must not count as quiet.
        usual = _measure(context, rule, max(start - LOOKBACK_S, 0), start)
        high = {k: m for k, m in measured.items() if rule.above is not None and m[0] > rule.above}
        measured = high | {key: measured.get(key, (0, 0)) for key in usual}
    found = {}
    for label, (value, count) in measured.items():
        key = crowds.key_of(rule, rule.by or "app", label)
        # With some data but less than `min_count`, the alert keeps its state.
        speaks = rule.metric == "calls" or count >= rule.min_count or count == 0
        if is_beyond(rule, value) if speaks else key in opened:
            found[key] = value

    def excess(key: Key) -> float:
        over = -math.inf if rule.above is None else found[key] - rule.above
        return max(over, -math.inf if rule.below is None else rule.below - found[key])

    return {key: found[key] for key in sorted(found, key=excess, reverse=True)}


def _measure(
    context: Context, rule: Threshold, start: float, end: float
) -> dict[str, tuple[float, float]]:
    """For each value: the metric, and how many calls or units it rests on."""
    by, where = rule.by or "app", crowds.where_of(rule, context.settings)
    if rule.metric == "latency_p95":
        sql = bind(
            f"""
            SELECT {key_sql(by, "facts")} AS key, count() AS size,
                quantileBFloat16(0.95)(assumeNotNull(duration_s)) AS amount
            FROM facts FINAL
            WHERE ts >= {{start:Time}} AND ts < {{end:Time}} AND {where.sql("facts")}
                AND parent_id = '' AND duration_s IS NOT NULL
            GROUP BY key""",
            {"start": start, "end": end},
        )
    else:
        sql = breakdown.table(by, where, start, end, _columns(rule))
    found = context.store.columns(
        f"SELECT * FROM ({sql}) WHERE key != '' ORDER BY size DESC, key LIMIT {_MOST_VALUES}"
    )
    keys = found.pop("key")
    figures = {name: np.array(column, dtype=float) for name, column in found.items()}
    if rule.metric == "vq":
        scales = context.settings.section("vq", VqSettings)
        figures["amount"] = formulas.vq(formulas.pillars(figures, scales), scales)
    pairs = zip(figures["amount"].tolist(), figures["size"].tolist(), strict=True)
    return dict(zip(keys, pairs, strict=True))


def _columns(rule: Threshold) -> dict[str, Expr]:
    sums = {name: term(name, sql) for name, sql in SUMS.items()}
    if rule.metric == "vq":
        return sums | {"size": sums["units"]}
    size = sums["calls" if rule.metric == "calls" else metric(rule.metric).basis]
    if rule.metric in _AS_IN_THE_REPORT:
        return {"amount": breakdown.COLUMNS[_AS_IN_THE_REPORT[rule.metric]], "size": size}
    return {"amount": MEASURES[metric(rule.metric).indicator], "size": size}
