"""The rollout of an experiment as it stands, and the apps whose calls do not follow it."""

from collections.abc import Iterator
from itertools import groupby
from typing import Literal

import msgspec

from vqmon_engine.analysis.experiments.steps import ROUNDING, WHOLE, chance_sql
from vqmon_engine.store import Row, Store
from vqmon_engine.store.binding import bind, literal
from vqmon_engine.times import iso

Action = Literal["started", "raised", "shipped", "rolled back", "stopped", "released"]
REACH_S = 30  # by when every app should have a new share
_LOOKBACK_S = 86_400
_LATEST_S = 600  # only each app's latest calls count, so that a fixed app is soon cleared
_ADVICE = (
    "It needs `vqmon.variant`, and the engine's VQMON_HOME or the URL of `vqmon serve`: "
    "see docs/rollouts.md."
)


class Rollout(msgspec.Struct, frozen=True, kw_only=True):
    """A row of `rollout_log`: the state after one decision."""

    experiment: str
    number: int
    ts: float
    action: Action
    arm: str
    percent: float | None  # None once the app's own weights apply again
    steps: tuple[float, ...]
    min_time_s: float
    started: float
    actor: str
    reason: str
    decided_at: float = 0  # when the experiment's latest decision was taken, even if overruled

    @property
    def is_running(self) -> bool:
        return self.action in ("started", "raised")

    @property
    def next_percent(self) -> float | None:
        return next((step for step in self.steps if step > (self.percent or 0)), None)


def load(store: Store, name: str | None = None, *, history: bool = False) -> list[Rollout]:
    """The latest decision of each experiment, or with `history` all, oldest first."""
    own = "true" if name is None else f"experiment = {literal(name)}"
    order = "number" if history else "number DESC LIMIT 1 BY experiment"
    rows = store.rows(f"SELECT * FROM rollout_steps WHERE {own} ORDER BY experiment, {order}")
    return msgspec.convert(rows, list[Rollout])


def current(store: Store, name: str) -> Rollout | None:
    return next(iter(load(store, name)), None)


def strays(store: Store, rollout: Rollout, now: float) -> list[str]:
    """A sentence for each app that lacks the arm, or that has not taken up its share."""
    if rollout.percent is None:
        return []
    name = rollout.experiment
    since = bind("ts >= {start:Time}", {"start": max(rollout.ts, now - _LOOKBACK_S)})
    rows = store.rows(f"""
        SELECT app, experiments[{literal(name)}] AS arm, {chance_sql(name)} AS chance,
            max(ts) AS last
        FROM raw_calls WHERE {since} AND arm != ''
        GROUP BY app, arm, chance ORDER BY app, last DESC""")
    by_app = groupby(rows, lambda row: row["app"])
    return [found for _, own in by_app for found in _of_app(rollout, list(own))]


def _of_app(rollout: Rollout, rows: list[Row]) -> Iterator[str]:
    app, wanted = rows[0]["app"], round((rollout.percent or 0) / 100 * WHOLE)
    rows = [row for row in rows if row["last"] >= rows[0]["last"] - _LATEST_S]
    others = {row["arm"]: row["chance"] for row in reversed(rows) if row["arm"] != rollout.arm}
    is_absent = wanted > 0 and all(row["arm"] != rollout.arm for row in rows)
    leaves_none = is_absent and sum(others.values()) >= WHOLE - ROUNDING
    if leaves_none and len(others) > 1:
        yield (
            f"The app {app} gives nobody the arm {rollout.arm}: all its users get "
            f"{' or '.join(sorted(others)[:20])}. Check the arm's name, and that the app "
            "gets the shares."
        )
        return
    for row in rows:
        excess = row["chance"] - (wanted if row["arm"] == rollout.arm else WHOLE - wanted)
        is_off = (abs(excess) if row["arm"] == rollout.arm else excess) > ROUNDING
        if (is_off or not row["chance"]) and row["last"] >= rollout.ts + REACH_S:
            share = f"{row['chance'] * 100 / WHOLE:g}% of users" if row["chance"] else "a user"
            lacks = f" It may have no arm named {rollout.arm}." * leaves_none
            yield (
                f"The app {app} does not follow the rollout's {rollout.percent:g}% for "
                f"{rollout.arm}: at {iso(row['last'])} it gave {row['arm']} to {share}"
                f"{' by other means' * (not row['chance'])}.{lacks} {_ADVICE}"
            )
            return
