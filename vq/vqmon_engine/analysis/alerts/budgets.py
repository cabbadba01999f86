"""Budget rules, and the forecast of a period's end."""

import math
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from vqmon_engine.analysis.alerts import crowds
from vqmon_engine.analysis.alerts.episodes import Episode, Key
from vqmon_engine.analysis.alerts.settings import Budget
from vqmon_engine.jobs import WINDOW_S, Context
from vqmon_engine.store.binding import among
from vqmon_engine.times import iso
from vqmon_model.dimension_days import listed, unit_figures
from vqmon_model.durations import DAY_S
from vqmon_model.sums import ROW_CARBON, ROW_COST
from vqmon_model.where import Where, key_sql

# All that was spent, even by units that are not priced in full; of that, what the calls spent
# themselves; and how to show an amount.
_SPENDING = {
    "cost_usd": (ROW_COST, "u.token_usd + u.gpu_usd + u.electricity_usd", "${:,.2f}"),
    "carbon_g": (ROW_CARBON, "u.operational_g + u.embodied_g", "{:,.0f} g"),
    "energy_j": ("u.energy_j", "u.energy_j", "{:,.0f} J"),
}
_MOST_VALUES = 100_000
# An alert on a forecast lasts down to this share of its mark, so that it does not flap.
_CLEARS_AT = 0.9


class Standing(NamedTuple):
    value: str  # of the rule's `by`
    spent: float
    forecast: float | None
    unknown_share: float  # of the units, those whose amount is missing or too low


def show(rule: Budget, amount: float) -> str:
    return _SPENDING[rule.metric][2].format(amount)


def standings(context: Context, rule: Budget, at: float, least: float = 0) -> list[Standing]:
    """Spending in the period that holds `at`, the highest first.

    Values below `least` are left out: by their forecast if the rule uses one, else by spending.

    The forecast goes on at the mean rate since midnight a week ago, or a day ago for a daily
    budget. It needs calls from a seventh of that time.
    """
    began, ends = _period(rule, at)
    reach = DAY_S if rule.period == "day" else 7 * DAY_S
    recent = max(at - reach, 0) // DAY_S * DAY_S
    apps = Where.parse((), rule.app).sql("sums")
    first = context.store.value(
        f"SELECT minOrNull(bucket) FROM unit_rollup WHERE grain = 3600 AND {apps}"
    )
    seen_s = at - max(recent, first or at)
    amount = _SPENDING[rule.metric][0]
    in_period = f"u.bucket >= toDateTime({int(began)})"
    ahead = f"sumIf({amount}, u.bucket >= toDateTime({int(recent)})) * {ends - at} / {seen_s or 1}"
    is_known = "u.priced" if rule.metric == "cost_usd" else "u.has_carbon"
    rows = context.store.rows(f"""
        SELECT {_value(rule)} AS value, sumIf({amount}, {in_period}) AS spent,
            if({seen_s >= reach / 7}, spent + {ahead}, NULL) AS forecast,
            sumIf(u.units, {in_period} AND NOT {is_known})
                / greatest(sumIf(u.units, {in_period}), 1e-9) AS unknown_share
        FROM {_units(context, rule, min(began, recent), at)}
        GROUP BY value
        HAVING ({"coalesce(forecast, spent)" if rule.forecast else "spent"} AS level) >= {least}
            AND countIf({in_period}) > 0
        ORDER BY level DESC, value LIMIT {_MOST_VALUES}""")
    return [Standing(**row) for row in rows]


def watch(context: Context, rule: Budget, at: float, opened: Collection[Key] = ()) -> list[Episode]:
    """What has reached the mark by `at`, or is forecast to. The highest comes first."""
    began, _ = _period(rule, at)
    mark, of_period = rule.limit * rule.at, f"{rule.period} of {iso(began)[:10]}"

    def key(one: Standing) -> Key:
        app, subject = crowds.key_of(rule, rule.by, one.value)
        return app, of_period + f": {subject}" * bool(subject)

    found = [
        one
        for one in standings(context, rule, at, mark * (_CLEARS_AT if rule.forecast else 1))
        if max(one.spent, one.forecast or 0) >= mark or key(one) in opened
    ]
    # With `by`, read the history only of the values that can get a new alert of their own.
    wanted = [one.value for one in found if not (rule.by and key(one) in opened)]
    histories = _histories(context, rule, began, at, wanted[: rule.max_alerts])
    episodes = []
    for one in found:
        since, cause = histories.get(one.value, (at, ""))
        own = crowds.key_of(rule, rule.by, one.value)
        episodes.append(
            Episode(
                app=own[0],
                subject=key(one)[1],
                since=since,
                raised=since,
                through=at,
                summary=_summary(rule, crowds.name_of(rule, own), one),
                cause=cause,
                look=crowds.look_at(rule, own, began),
                value=one.spent,
                baseline=rule.limit,
            )
        )
    return episodes


def replay(context: Context, rule: Budget, start: float, end: float) -> list[Episode]:
    """An episode for each period from that of `start` on in which the rule came to hold."""
    if rule.forecast:
        return crowds.replay(lambda at, opened: watch(context, rule, at, opened), start, end)
    episodes: list[Episode] = []
    while start < end:
        start = _period(rule, start)[1]
        found = watch(context, rule, min(start - 1e-3, end))
        episodes += [replace(e, through=min(start, end), is_over=start <= end) for e in found]
    return episodes


def _summary(rule: Budget, whose: str, one: Standing) -> str:
    summary = (
        f"{whose} spent {show(rule, one.spent)}, {one.spent / rule.limit:.0%} of the "
        f"{rule.period}'s budget of {show(rule, rule.limit)}."
    )
    if one.forecast is not None and (rule.forecast or rule.period == "month"):
        summary += f" The forecast for the {rule.period}'s end is {show(rule, one.forecast)}."
    if one.unknown_share >= 0.005:
        summary += f" For {one.unknown_share:.0%} of units the amount is unknown, and missing here."
    return summary


def _histories(
    context: Context, rule: Budget, began: float, at: float, values: list[str]
) -> dict[str, tuple[float, str]]:
    """For each value: when it reached the mark, and what accounts for most."""
    if not values:
        return {}
    amount, direct, _ = _SPENDING[rule.metric]
    # Sums by user or tag know no model.
    knows_model = Where(dict.fromkeys(_dimensions(context, rule), ())).fits_sums(of_units=True)
    part = "'The model ', u.model, ' in '" if knows_model else "'The app '"
    rows = context.store.rows(f"""
        SELECT {_value(rule)} AS value, toUInt32(toStartOfHour(u.bucket)) AS hour,
            concat({part}, u.app) AS part,
            sum({amount}) AS spent, sum({direct}) AS direct
        FROM {_units(context, rule, began, at, 3600)} AND {among("value", values)}
        GROUP BY value, hour, part HAVING spent > 0 ORDER BY value, hour""")
    found = {}
    for value, group in groupby(rows, itemgetter("value")):
        own = list(group)
        running = np.cumsum([row["spent"] for row in own])
        reached = int(np.searchsorted(running, rule.limit * rule.at * (1 - 1e-12)))
        parts: dict[str, float] = defaultdict(float)
        for row in own:
            parts[row["part"]] += row["direct"]
            parts["Shared overhead"] += row["spent"] - row["direct"]
        largest = max(parts, key=parts.__getitem__)
        since = own[reached]["hour"] if reached < len(own) and not rule.forecast else at
        found[value] = since, f"{largest} accounts for {parts[largest] / running[-1]:.0%}."
    return found


def _value(rule: Budget) -> str:
    return f"toString({key_sql(rule.by, 'units', 'u')})" if rule.by else "materialize('')"


def _dimensions(context: Context, rule: Budget) -> list[str]:
    return [*crowds.where_of(rule, context.settings).values, *filter(None, [rule.by])]


def _units(context: Context, rule: Budget, start: float, at: float, step_s: int = DAY_S) -> str:
    """What follows FROM, with its WHERE. Calls without a value of `by` are left out."""
    end = math.ceil(at / WINDOW_S) * WINDOW_S
    source = unit_figures(start, end, listed(_dimensions(context, rule)), step_s)
    chosen = crowds.where_of(rule, context.settings).sql("units", "u")
    return f"{source} AS u WHERE {chosen}" + f" AND {_value(rule)} != ''" * bool(rule.by)


def _period(rule: Budget, time: float) -> tuple[float, float]:
    """The UTC day, week from Monday, or month that holds `time`."""
    start = datetime.fromtimestamp(time, UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    if rule.period == "month":
        start = start.replace(day=1)
        return start.timestamp(), (start + timedelta(days=32)).replace(day=1).timestamp()
    days = 7 if rule.period == "week" else 1
    start -= timedelta(days=start.weekday() % days)
    return start.timestamp(), (start + timedelta(days=days)).timestamp()
