"""Detects an arm whose calls are failing, from the latest raw calls.

The analysis of a whole rollout waits for the fold, and a long good record would hide new failures.
"""

import numpy as np
from numpy.typing import NDArray

from vqmon_engine.analysis.experiments import steps
from vqmon_engine.analysis.experiments.metrics import COLUMN, metric
from vqmon_engine.analysis.experiments.rollout import Rollout
from vqmon_engine.analysis.experiments.sequential import GROUPS, Sample, aligned, compare
from vqmon_engine.analysis.experiments.settings import DEFAULT_GUARDRAILS, Experiment
from vqmon_engine.analysis.experiments.verdict import guardrail
from vqmon_engine.analysis.score.formulas import SUMS, Array
from vqmon_engine.store import Store
from vqmon_engine.store.binding import bind, literal

LATEST_USERS = 150
# Every few seconds it tests other users, so each test must be far stricter than an experiment's.
_ALPHA = 1e-4
_SPANS_S = (60, 600, 6000)  # tried first, so that busy apps cost no long read
_WHO = "cityHash64(multiIf(user != '', user, conversation != '', conversation, id))"
_Rows = NDArray[np.bool_]


def check(store: Store, rollout: Rollout, chosen: Experiment) -> str | None:
    """Why the arm must be rolled back, if it must."""
    arm = f"experiments[{literal(rollout.experiment)}]"
    step = bind("ts >= {start:Time}", {"start": rollout.started})
    calls = f"raw_calls WHERE {step} AND parent_id = '' AND {arm} != ''"
    since = _since(store, f"{calls} AND {arm} = {literal(rollout.arm)}")
    if since is None:
        return None
    found = store.columns(f"""
        SELECT {arm} AS arm, {steps.chance_sql(rollout.experiment)} AS chance,
            {_WHO} % {GROUPS} AS bin, uniqExact({_WHO}) AS users, uniqExact(id) AS calls,
            uniqExactIf(id, status = 'error') AS errors, avg(toFloat64(ts)) AS time
        FROM {calls} AND arrived >= toDateTime({since})
        GROUP BY arm, chance, bin""")
    return judge(_pairs(rollout.arm, found), rollout.arm, chosen)


def judge(pairs: list[tuple[Sample, Sample]], arm: str, chosen: Experiment) -> str | None:
    """`pairs` holds the arm's latest users and everyone else's, for each step."""
    if not pairs:
        return None
    of = metric("error_rate")
    found = compare(of, *aligned(pairs), _ALPHA)
    margin = (chosen.guardrails or {}).get("error_rate", DEFAULT_GUARDRAILS["error_rate"])
    if guardrail("error_rate", found, margin) != "failed":
        return None
    users = sum(int(own.users.sum()) for own, _ in pairs)
    return (
        f"{arm} failed about {of.show(found.value)} of the calls of its latest {users:,} users, "
        f"against {of.show(found.control_value)} for everyone else."
    )


def _since(store: Store, calls: str) -> int | None:
    """When the calls of the arm's latest users began to arrive.

    It goes by arrival, since a call that fails slowly has a start time long past.
    """
    for span in (*_SPANS_S, None):
        recent = f"arrived >= now() - {span}" if span else "true"
        users, since = store.rows(f"""
            SELECT count() AS users, toUInt32(min(last)) AS since FROM (
                SELECT max(arrived) AS last FROM {calls} AND {recent}
                GROUP BY {_WHO} ORDER BY last DESC LIMIT {LATEST_USERS}
            )""")[0].values()
        if users == LATEST_USERS:
            break
    return since if users else None


def _pairs(arm: str, found: dict[str, list[object]]) -> list[tuple[Sample, Sample]]:
    table = {name: np.array(column) for name, column in found.items()}

    def rows_of(name: str, chance: int) -> _Rows:
        return np.asarray((table["arm"] == name) & (table["chance"] == chance))

    def sample(rows: _Rows) -> Sample:
        def total(column: str) -> Array:
            return np.bincount(table["bin"][rows], table[column][rows], GROUPS).astype(float)

        sums = np.zeros((GROUPS, len(SUMS)))
        for name, column in (("units", "calls"), ("calls", "calls"), ("errors", "errors")):
            sums[:, COLUMN[name]] = total(column)
        return Sample(total("users"), sums)

    cells = []
    for name, chance in set(zip(table["arm"].tolist(), table["chance"].tolist(), strict=True)):
        rows = rows_of(name, chance)
        calls = table["calls"][rows]
        time = float(np.average(table["time"][rows], weights=calls))
        cells.append(steps.Cell(name, chance, int(calls.sum()), time))
    groups = [
        np.any([rows_of(*cell) for cell in split.items()], axis=0) for split in steps.find(cells)
    ]
    # What cannot be sorted into steps is still worth comparing.
    groups = [*groups, table["chance"] == 0] if groups else [table["chance"] >= 0]
    is_own = table["arm"] == arm
    return [(sample(rows & is_own), sample(rows & ~is_own)) for rows in groups if rows.any()]
