"""Finds a change of the model that answers to a name, while the app still asks for that name."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from vqmon_engine.store import Store
from vqmon_model.durations import DAY_S, HOUR_S

_MEMORY_S = 28 * DAY_S
_LEAST_BEFORE = 20
_LEAST_AFTER = 3


class VersionChange(NamedTuple):
    ts: int
    app: str
    alias: str
    old: str
    new: str
    share: float  # of the alias's requests, in the last hour


def version_changes(store: Store, start: int, end: int) -> Iterator[VersionChange]:
    """Those that the hourly checks from `start` to `end` find."""
    # A request that failed, or whose reply was not read, has the alias for its model.
    found = store.columns(f"""
        SELECT app, request_model, toUnixTimestamp(bucket) + {HOUR_S} AS ts, model,
            sum(requests) AS served
        FROM call_sums
        WHERE grain = {HOUR_S} AND bucket < toDateTime({end})
            AND bucket >= toDateTime({max(0, start - _MEMORY_S - 2 * DAY_S)})
            AND request_model != '' AND model != request_model
        GROUP BY app, request_model, ts, model HAVING served > 0 ORDER BY ts, model""")
    aliases: dict[tuple[str, str], dict[int, Counter[str]]] = defaultdict(dict)
    for app, alias, ts, model, served in zip(*found.values(), strict=True):
        aliases[app, alias].setdefault(ts, Counter())[model] = served
    for (app, alias), hours in aliases.items():
        if len({model for served in hours.values() for model in served}) > 1:
            for ts, old, new in _changes(hours, start):
                yield VersionChange(ts, app, alias, old, new, hours[ts][new] / hours[ts].total())


def _changes(hours: dict[int, Counter[str]], start: int) -> Iterator[tuple[int, str, str]]:
    times = list(hours)
    for position, ts in enumerate(times):
        if ts < start:
            continue
        for model, served in hours[ts].items():
            if old := _replaced(model, served, ts, hours, times[:position]):
                yield ts, old, model


def _replaced(
    model: str, served: int, ts: int, hours: dict[int, Counter[str]], times: list[int]
) -> str | None:
    """The version before `model`, if this is the hour in which `model` became a change."""
    own = 0
    others: Counter[str] = Counter()
    is_rollback = served >= max(_LEAST_AFTER, 0.9 * hours[ts].total())
    for earlier in reversed(times):
        if earlier < ts - _MEMORY_S:
            break
        own += hours[earlier][model]
        if own >= _LEAST_AFTER:
            return None
        others.update({name: n for name, n in hours[earlier].items() if name != model})
        # A version seen before counts only if it takes over after a day's absence, because routers
        # switch between versions all the time.
        if is_rollback and not own and earlier <= ts - DAY_S and others.total() >= _LEAST_BEFORE:
            return others.most_common(1)[0][0]
    if own + served >= _LEAST_AFTER and others.total() >= _LEAST_BEFORE:
        return others.most_common(1)[0][0]
    return None
