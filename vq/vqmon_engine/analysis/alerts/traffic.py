"""Reads the sums that regressions are judged on."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from vqmon_engine.analysis.alerts.detection import FINE_S, REACH_S, Traffic
from vqmon_engine.analysis.alerts.watches import Shift
from vqmon_engine.analysis.experiments.metrics import read_sums
from vqmon_engine.analysis.experiments.samples import WHO
from vqmon_engine.analysis.experiments.sequential import GROUPS
from vqmon_engine.analysis.score.formulas import SUMS, Array
from vqmon_engine.jobs import WINDOW_S
from vqmon_engine.store import Store
from vqmon_engine.store.binding import literal
from vqmon_model.durations import DAY_S

MAX_APPS = 100
# A day's overheads are shared out over the calls it has had so far, which would make every night
# look like a regression.
# Labels come late and for some hours only, so they would move a figure in the same way.
_DIRECT = (
    "* REPLACE (0. AS fixed_usd, 0. AS judge_usd, 0. AS idle_usd, 0. AS idle_g, 0. AS labelled)"
)


class Need(NamedTuple):
    """The times to judge for an app, and the shifts that its baselines must reach around."""

    start: int
    end: int
    shifts: Sequence[Shift] = ()

    @property
    def origin(self) -> int:
        origin = self.start - REACH_S
        for shift in sorted(self.shifts, key=lambda shift: -shift.since):
            if (shift.ended or self.start) > origin:
                origin -= max(min(shift.ended or self.start, self.start) - shift.since, 0)
        return max(origin, 0) // DAY_S * DAY_S

    @property
    def fine_from(self) -> int:
        return max(self.start - FINE_S, 0) // 3600 * 3600


def spans_of_apps(store: Store, before: float) -> dict[str, tuple[int, int]]:
    """From its first hour to the end of its last, for each of the apps busiest of late."""
    spans = f"""
        SELECT app, toUInt32(min(bucket)) AS first, toUInt32(max(bucket)) + 3600 AS last
        FROM unit_rollup WHERE grain = 3600 AND bucket < toDateTime({int(before)}) GROUP BY app"""
    rows = store.rows(f"{spans} ORDER BY app LIMIT {MAX_APPS + 1}")
    if len(rows) > MAX_APPS:  # only then, as ranking them reads the sums themselves
        lately = f"sumIf(units, bucket > toDateTime({max(int(before) - REACH_S, 0)}))"
        rows = store.rows(f"{spans} ORDER BY {lately} DESC, last DESC LIMIT {MAX_APPS}")
    return {row["app"]: (row["first"], row["last"]) for row in rows}


def read(store: Store, needs: Mapping[str, Need]) -> Iterator[tuple[str, Traffic]]:
    if not needs:
        return
    wanted = " OR ".join(
        f"(app = {literal(app)} AND ("
        f"grain = 3600 AND {between(need.origin, need.fine_from)} OR "
        f"grain = {WINDOW_S} AND {between(need.fine_from, need.end)}))"
        for app, need in needs.items()
    )
    keys, sums = read_sums(
        store,
        {"app": f"indexOf({literal(list(needs))}, u.app) - 1", "time": "toUInt32(u.bucket)"},
        f"(SELECT {_DIRECT} FROM unit_sums WHERE {wanted}) AS u",
    )
    for position, (app, need) in enumerate(needs.items()):
        origin, own = need.origin, keys[:, 0] == position
        windows = np.zeros((-((origin - need.end) // 3600) * 3600 // WINDOW_S, len(SUMS)))
        windows[(keys[own, 1].astype(int) - origin) // WINDOW_S] = sums[own]
        reader = functools.lru_cache(64)(functools.partial(_by_group, store, app))
        yield app, Traffic(origin, windows, reader)


def by_group(store: Store, app: str, where: str) -> Array:
    """The sums of each group of users that has any."""
    units = f"(SELECT {_DIRECT} FROM unit_figures WHERE app = {literal(app)} AND {where}) AS u"
    return read_sums(store, {"bin": f"{WHO} % {GROUPS}"}, units)[1]


def between(start: float, end: float) -> str:
    return f"(bucket >= toDateTime({max(int(start), 0)}) AND bucket < toDateTime({int(end)}))"


def _by_group(store: Store, app: str, start: int, end: int) -> Array:
    return by_group(store, app, between(start, end))
