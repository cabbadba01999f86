"""Reads an experiment's units, summed by step, by arm and by group of users."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vqmon.errors import VqmonError
from vqmon.settings.validation import unknown
from vqmon_engine.analysis.experiments import steps
from vqmon_engine.analysis.experiments.metrics import read_sums
from vqmon_engine.analysis.experiments.sequential import GROUPS, Sample, aligned
from vqmon_engine.analysis.score.formulas import Array
from vqmon_engine.analysis.score.tallies import between
from vqmon_engine.jobs import WINDOW_S
from vqmon_engine.store import Store
from vqmon_engine.store.binding import bind, literal
from vqmon_model.durations import DAY_S
from vqmon_model.where import EVERYTHING, Where

MAX_ARMS = 20
WHO = "cityHash64(if(u.user = '', u.unit, u.user))"
_MOST_LOOKS = 24


class NoSuchExperimentError(VqmonError):
    """No unit in the period is tagged with the experiment."""


Looks = dict[float, dict[str, Sample]]  # by time and arm, each from the start up to that time


@dataclass(frozen=True)
class Step:
    """The units that got their arm by one set of shares."""

    shares: dict[str, float]  # empty for those that recorded none
    looks: Looks
    enrolled: dict[str, int]


@dataclass(frozen=True)
class Samples:
    started: float
    ended: float
    looks: Looks  # a user who moved between steps counts in both arms
    enrolled: dict[str, int]  # users by the arm they met first, the crossed ones included
    crossed: int
    shares: dict[str, tuple[float, float]]  # the least and greatest chance that an arm was given
    steps: Sequence[Step] = ()  # where the shares changed, or a rollout sets them

    @property
    def is_blurred(self) -> bool:
        """Whether the shares changed, and steps could not be told apart."""
        return not self.steps and any(most - least > 2e-6 for least, most in self.shares.values())

    def pair(self, time: float, arm: str, control: str) -> tuple[Sample, Sample]:
        """The two, made comparable."""
        if not self.steps:
            return self.looks[time][arm], self.looks[time][control]
        return aligned([(s.looks[time][arm], s.looks[time][control]) for s in self.steps])


class _Placing(NamedTuple):
    """SQL that places the unit `u`."""

    arm: str  # its position among the arms
    crossed: str  # whether it had two arms
    step: str = "0"
    join: str = ""


def read(
    store: Store,
    name: str,
    start: float = 0,
    end: float | None = None,
    *,
    where: Where = EVERYTHING,
    cuped_days: float = 0,
    history: bool = False,
    by_step: bool = False,
) -> Samples:
    """With `by_step` there are steps even if the shares did not change within the period."""
    arm = f"u.experiments[{literal(name)}]"
    tagged = f"{arm} != '' AND {where.sql('units', 'u')}"
    found = store.rows(f"""
        SELECT {arm} AS arm, min(u.ts) AS began, max(u.mixed_arms) AS mixed,
            minIfOrNull(u.ts, chosen) AS first, maxIfOrNull(u.ts, chosen) AS last
        FROM (
            SELECT *, {between(start, end or 2**32 - 1)} AS chosen
            FROM units AS u WHERE {_days_with(store, name)} AND {tagged}
        ) AS u
        GROUP BY arm ORDER BY arm""")
    arms = [row["arm"] for row in found if row["first"] is not None]
    if not arms:
        raise NoSuchExperimentError(_why_none(store, name))
    if len(arms) > MAX_ARMS:
        raise VqmonError(f"{name!r} has {len(arms):,} arms, and at most {MAX_ARMS} are compared")
    started = min(row["first"] for row in found if row["arm"] in arms)
    ended = max(row["last"] for row in found if row["arm"] in arms)
    times = [*(_earlier_looks(started, ended) if history else []), ended]
    scope = f"{tagged} AND {between(started, ended + 1e-6)}"

    # Units can be tagged after this point by a running engine; they wait for the next reading.
    scope += f" AND {arm} IN {literal(arms)}"
    cells = [cell for cell in _cells(store, name, started, ended) if cell.arm in arms]
    splits = steps.find(cells) if by_step or steps.have_changed(cells) else []
    mixed = _mixed(name, started) if any(row["mixed"] for row in found) else "false"
    place = _Placing(f"indexOf({literal(arms)}, {arm}) - 1", mixed)
    if splits:
        place = _by_step(name, arms, splits, place.arm, started, ended)
    look = f"arrayCount(t -> t <= toUnixTimestamp(u.bucket), {literal([0, *map(int, times[:-1])])})"
    users = f"""
        SELECT {WHO} AS who, {place.step} AS step, argMin({place.arm}, u.ts) AS arm,
            min({look}) - 1 AS look, min(u.ts) AS since,
            min({place.arm}) != max({place.arm}) OR max({place.crossed}) AS crossed
        FROM units AS u {place.join} WHERE {scope} GROUP BY who, step"""

    counts = _count(store, users)
    crossed = int(counts[:, 5].sum() - counts[:, 4].sum())
    if crossed:
        scope += (
            f" AND ({WHO}, {place.step}) NOT IN (SELECT who, step FROM ({users}) WHERE crossed)"
        )
    keys = {"step": place.step, "look": f"{look} - 1", "arm": place.arm, "bin": f"{WHO} % {GROUPS}"}
    sums = np.hstack(read_sums(store, keys, f"unit_figures AS u {place.join} WHERE {scope}"))
    # From before anyone was treated, wherever the period asked for begins.
    earlier = _earlier(store, users, min(row["began"] for row in found), cuped_days)

    def of_step(number: int, split: steps.Split) -> Step:
        own = counts[counts[:, 0] == number]
        before = None if earlier is None else earlier[earlier[:, 0] == number]
        looks = _looks(times, arms, own, sums[sums[:, 0] == number], before)
        shares = {arm: chance / steps.WHOLE for arm, chance in split.items()}
        return Step(shares, looks, _enrolled(arms, own))

    in_steps = [of_step(n, s) for n, s in enumerate([*splits, {}]) if splits and n in counts[:, 0]]
    if in_steps:
        counts, earlier = _count_once(store, users), None
    looks = _looks(times, arms, counts, sums, earlier)
    return Samples(
        started, ended, looks, _enrolled(arms, counts), crossed, _shares(cells), in_steps
    )


def names(store: Store) -> list[str]:
    return store.column("""
        SELECT DISTINCT arrayJoin(mapKeys(experiments)) AS name FROM units ORDER BY name""")


def _why_none(store: Store, name: str) -> str:
    known = names(store)
    if name in known:
        return f"the experiment {name!r} has no calls in that period or app, or under that filter"
    if known:
        return unknown("experiment", name, name, known)
    return "no call is in an experiment yet: use vqmon.variant, or `experiments` in the events"


def _days_with(store: Store, name: str) -> str:
    """Narrows the units to read, by way of the daily rollup."""
    first = store.value(
        f"""
        SELECT minOrNull(bucket) FROM unit_rollup
        WHERE grain = {DAY_S} AND arrayExists(v -> startsWith(v, {{prefix:String}}), variants)""",
        prefix=f"{name}: ",
    )
    return f"u.bucket >= toDateTime({int(first or 0)})"


def _earlier_looks(started: float, ended: float) -> list[float]:
    least = (ended - started) / _MOST_LOOKS
    steps = (WINDOW_S, 900, 3600, 3 * 3600, 6 * 3600, 12 * 3600)
    step = next((s for s in steps if s >= least), math.ceil(least / DAY_S) * DAY_S)
    return list(range((int(started) // step + 1) * step, int(ended), step))


def _mixed(name: str, started: float) -> str:
    """A unit only records that some experiment changed arms within it, not which."""
    arm = f"experiments[{literal(name)}]"
    return f"""u.mixed_arms AND (length(u.experiments) = 1 OR u.unit IN (
        SELECT concat('c:', conversation) FROM raw_calls
        WHERE ts >= toDateTime({int(started)}) AND conversation != '' AND {arm} != ''
        GROUP BY conversation HAVING min({arm}) != max({arm})))"""


def _by_step(
    name: str, arms: list[str], splits: list[steps.Split], own_arm: str, start: float, end: float
) -> _Placing:
    """A unit counts for the step and the arm of its first call.

    Leaving out the conversations in which the share rose would take the long ones from the control.
    """
    cells = [(arm, chance, n) for n, split in enumerate(splits) for arm, chance in split.items()]
    codes = [(arms.index(arm) + 1) * 2 * steps.WHOLE + chance for arm, chance, _ in cells]
    numbers = literal([number + 1 for *_, number in cells])
    code = f"toInt64(position) * {2 * steps.WHOLE} + {steps.chance_sql(name)}"
    root = "if(parent_id = '', id, parent_id)"  # a deeper call's arm is on its root as well
    unit = f"if(conversation != '', 'c:' || conversation, 'r:' || {root})"
    join = f"""
        LEFT JOIN (
            SELECT unit_key, argMin(position, ts) AS first_arm, argMin(number, ts) AS first_step,
                min(number) = max(number) AND min(position) != max(position) AS two_arms
            FROM (
                SELECT ts, cityHash64({unit}) AS unit_key,
                    indexOf({literal(arms)}, toString(experiments[{literal(name)}])) AS position,
                    arrayElement({numbers}, indexOf({literal(codes)}, {code})) AS number
                FROM raw_calls WHERE {_calls_between(start, end)} AND position > 0
            )
            GROUP BY unit_key
        ) AS placed ON placed.unit_key = cityHash64(u.unit)"""
    return _Placing(
        f"if(placed.first_arm > 0, placed.first_arm - 1, {own_arm})",
        "placed.two_arms",
        f"if(placed.first_step > 0, placed.first_step - 1, {len(splits)})",
        join,
    )


# The tables below have the columns step, look, arm and group, and then their amounts.


def _count(store: Store, users: str) -> Array:
    """The users who are kept, and all who met that arm first."""
    return _table(
        store,
        f"""
        SELECT step, look, arm, who % {GROUPS} AS bin, countIf(NOT crossed) AS kept, count() AS met
        FROM ({users}) GROUP BY step, look, arm, bin""",
    )


def _count_once(store: Store, users: str) -> Array:
    """Like `_count`, but counts a user once, however many steps they came in."""
    return _table(
        store,
        f"""
        SELECT 0 AS step, first_look, arm, who % {GROUPS} AS bin, sum(is_kept) AS kept,
            countIf(first_step = earliest) AS met
        FROM (
            SELECT who, arm, min(look) AS first_look, max(NOT crossed) AS is_kept,
                min((since, step)) AS first_step,
                min(first_step) OVER (PARTITION BY who) AS earliest
            FROM ({users}) GROUP BY who, arm
        )
        GROUP BY first_look, arm, bin""",
    )


def _table(store: Store, select: str) -> Array:
    return np.array(list(store.columns(select).values()), dtype=float).T


def _earlier(store: Store, users: str, began: float, days: float) -> Array | None:
    period = f"u.user != '' AND {between(began - days * DAY_S, began)}"
    if not store.value(f"SELECT 1 FROM units AS u WHERE {period} LIMIT 1"):
        return None
    source = f"""
        (SELECT *, {WHO} AS who FROM unit_figures AS u WHERE {period}) AS u
        INNER JOIN (SELECT who, step, arm, look FROM ({users}) WHERE NOT crossed) AS p
            ON p.who = u.who"""
    keys = {"step": "p.step", "look": "p.look", "arm": "p.arm", "bin": f"u.who % {GROUPS}"}
    return np.hstack(read_sums(store, keys, source))


def _looks(
    times: list[float], arms: list[str], counts: Array, sums: Array, earlier: Array | None
) -> Looks:
    def running(table: Array) -> list[Array]:
        """Looks without news share one array, so that steps cost little more memory."""
        totals = [np.zeros((len(arms), GROUPS, table.shape[1] - 4))]
        for look in range(len(times)):
            own = table[table[:, 1] == look]
            totals.append(totals[-1].copy() if len(own) else totals[-1])
            np.add.at(totals[-1], tuple(own[:, 2:4].astype(int).T), own[:, 4:])
        return totals[1:]

    users, totals = running(counts), running(sums)
    before = None if earlier is None else running(earlier)
    return {
        time: {
            arm: Sample(users[t][a, :, 0], totals[t][a], before[t][a] if before else None)
            for a, arm in enumerate(arms)
        }
        for t, time in enumerate(times)
    }


def _enrolled(arms: list[str], counts: Array) -> dict[str, int]:
    met = np.bincount(counts[:, 2].astype(int), counts[:, 5], len(arms))
    return dict(zip(arms, map(int, met), strict=True))


def _calls_between(start: float, end: float) -> str:
    return bind("ts >= {start:Time} AND ts <= {end:Time}", {"start": start, "end": end})


def _cells(store: Store, name: str, start: float, end: float) -> list[steps.Cell]:
    rows = store.rows(f"""
        SELECT experiments[{literal(name)}] AS arm, {steps.chance_sql(name)} AS chance,
            count() AS calls, avg(toFloat64(ts)) AS time
        FROM raw_calls WHERE {_calls_between(start, end)} AND arm != ''
        GROUP BY arm, chance ORDER BY arm, chance""")
    return [steps.Cell(**row) for row in rows]


def _shares(cells: list[steps.Cell]) -> dict[str, tuple[float, float]]:
    shares: dict[str, list[float]] = {}
    for cell in cells:
        if cell.chance:
            shares.setdefault(cell.arm, []).append(cell.chance / steps.WHOLE)
    return {arm: (min(own), max(own)) for arm, own in shares.items()}
