"""Threshold rules over each app as a whole."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from vqmon_engine.analysis.alerts import regressions
from vqmon_engine.analysis.alerts.episodes import LOOKBACK_S, Episode, Key, in_words
from vqmon_engine.analysis.alerts.readiness import Readiness
from vqmon_engine.analysis.alerts.settings import Threshold
from vqmon_engine.analysis.alerts.traffic import MAX_APPS, between
from vqmon_engine.analysis.experiments.metrics import COLUMN, metric, read_sums
from vqmon_engine.analysis.score.formulas import SUMS, Array, number
from vqmon_engine.analysis.score.settings import VqSettings
from vqmon_engine.jobs import WINDOW_S, Context
from vqmon_engine.store import Store
from vqmon_engine.store.binding import literal
from vqmon_model.call_measures import ERROR_RATE, MEAN_LATENCY

_OF_CALLS = ("calls", "error_rate", "latency", "latency_p95")


def judged_until(rule: Threshold, ready: Readiness) -> int:
    return ready.until(rule.metric, ready.settled(rule.metric) - _reach(rule) - rule.window)


def _reach(rule: Threshold) -> float:
    return rule.hold + 2 * WINDOW_S


def watch_threshold(
    context: Context, rule: Threshold, ready: Readiness, opened: Collection[Key]
) -> list[Episode]:
    """The apps for which the rule holds now."""
    reach, end = _reach(rule), judged_until(rule, ready)
    found = [e for e in thresholds(context, rule, end - reach, end, opened) if not e.is_over]
    if any(episode.key not in opened for episode in found):  # find out since when
        start = end - reach - LOOKBACK_S
        longer = {e.key: e for e in thresholds(context, rule, start, end) if not e.is_over}
        found = [longer.get(episode.key, episode) for episode in found]
    return found


def thresholds(
    context: Context, rule: Threshold, start: float, end: float, opened: Collection[Key] = ()
) -> list[Episode]:
    """Judges the windows that end from `start` to `end`. The rule held before for `opened`."""
    size = round(rule.window / WINDOW_S)
    first, last = int(start) // WINDOW_S, int(end) // WINDOW_S
    episodes = []
    for app, values, counts in _rolling(context, rule, first - size, last, size):
        beyond = is_beyond(rule, values)
        # A window with some data, but too little, changes nothing.
        speaks = np.flatnonzero((counts >= rule.min_count) | (counts == 0))
        latest = np.searchsorted(speaks, np.arange(len(values)), side="right")
        holds = np.concatenate([[(app, "") in opened], beyond[speaks]])[latest]
        edges = np.flatnonzero(np.diff(np.concatenate([[0], holds, [0]])))
        for began, ended in edges.reshape(-1, 2):
            is_over = ended < len(values)
            since = int(first + began) * WINDOW_S
            through = int(first + ended - (not is_over)) * WINDOW_S
            value = float(values[ended - 1])
            is_new = (app, "") not in opened and rule.metric in ("vq", "vcr", "incident_rate")
            period = since - rule.window, since
            episodes.append(
                Episode(
                    app=app,
                    since=since,
                    raised=since,
                    through=through,
                    is_over=bool(is_over),
                    summary=summary(rule, app, value),
                    cause=regressions.cause(context, rule.metric, app, *period)
                    if is_new and not is_over
                    else "",
                    look=regressions.where_to_look(rule.metric, app, period[0]),
                    value=number(value),
                )
            )
    return episodes


def is_beyond(rule: Threshold, values: Any) -> Any:
    """Whether a number, or each in an array, is beyond the rule's limits. NaN never is."""
    above = np.inf if rule.above is None else rule.above
    return (values > above) | (values < (-np.inf if rule.below is None else rule.below))


def summary(rule: Threshold, whose: str, value: float) -> str:
    is_above = rule.below is None or (rule.above is not None and value > rule.above)
    limit = rule.above if is_above else rule.below
    assert limit is not None
    if rule.metric == "calls":
        label, shown = "The number of calls", [f"{value:,.0f}", f"{limit:,.0f}"]
    else:
        of = metric(rule.metric.removesuffix("_p95"))
        label = {"latency_p95": "p95 latency", "net_value": "net value"}.get(rule.metric, of.label)
        label, shown = f"The {label}", [of.show(value), of.show(limit)]
    return (
        f"{label} of {whose} is {'above' if is_above else 'below'} {shown[1]}: "
        f"{shown[0] if np.isfinite(value) else 'unknown'} over {in_words(rule.window)}."
    )


def _rolling(
    context: Context, rule: Threshold, first: int, last: int, size: int
) -> Iterator[tuple[str, Array, Array]]:
    """For each app, the metric and its count over every `size` windows from `first` to `last`."""
    store = context.store
    own = f"app = {literal(rule.app)}" if rule.app else "true"
    apps = store.rows(f"""
        SELECT app, toUInt32(min(bucket)) AS began FROM call_sums
        WHERE grain = 3600 AND {own} AND {between(first * WINDOW_S - LOOKBACK_S, last * WINDOW_S)}
        GROUP BY app ORDER BY sum(calls) DESC LIMIT {MAX_APPS}""")
    for app, began in (row.values() for row in apps):
        scope = (
            f"grain = {WINDOW_S} AND app = {literal(app)} "
            f"AND {between(first * WINDOW_S, last * WINDOW_S)}"
        )
        position = f"intDiv(toUInt32(bucket), {WINDOW_S}) - {first}"
        if rule.metric not in _OF_CALLS:
            keys, sums = read_sums(store, {"at": position}, f"unit_sums AS u WHERE {scope}")
            sums = _moving(keys[:, 0], sums.reshape(-1, len(SUMS)), last - first, size)
            of = metric(rule.metric, context.settings.section("vq", VqSettings))
            yield app, of.of(sums, sums), sums[:, COLUMN[of.basis]]
            continue
        found = store.columns(f"""
            SELECT {position} AS at, sum(calls), sum(errors), sum(timed), sum(latency_s)
            FROM call_sums WHERE {scope} GROUP BY at""")
        at, *columns = np.array(list(found.values()), dtype=float)
        calls, errors, timed, latency = _moving(at, np.array(columns).T, last - first, size).T
        if rule.metric == "calls":
            has_begun = (first + np.arange(len(calls))) * WINDOW_S >= began + 3600
            enough = np.full(len(calls), rule.min_count)
            most = np.inf if rule.above is None else rule.above
            yield app, np.where(has_begun | (calls > most), calls, np.nan), enough
        elif rule.metric == "latency_p95":
            yield app, _moving_p95(store, scope, position, len(calls), size), timed
        elif rule.metric == "latency":
            yield app, MEAN_LATENCY({"timed": timed, "latency_s": latency}), timed
        else:
            yield app, ERROR_RATE({"calls": calls, "errors": errors}), calls


def _moving(positions: Array, rows: Array, length: int, size: int) -> Array:
    running = np.zeros((length + 1, rows.shape[1]))
    running[positions.astype(int) + 1] = rows
    running = running.cumsum(axis=0)
    return np.asarray(running[size:] - running[:-size])


def _moving_p95(store: Store, scope: str, position: str, length: int, size: int) -> Array:
    quantiles = "quantilesBFloat16%s(0.5, 0.95, 0.99)"
    found = store.columns(f"""
        SELECT n, {quantiles % "Merge"}(spread)[2] AS p95
        FROM (
            SELECT toInt64({position}) AS at, {quantiles % "MergeState"}(latency) AS spread
            FROM call_sums WHERE {scope} GROUP BY at
        )
        ARRAY JOIN range(greatest(at - {size - 1}, 0), least(at + 1, {length})) AS n
        GROUP BY n""")
    values = np.full(length, np.nan)
    values[found["n"]] = np.array(found["p95"], dtype=float)
    return values
