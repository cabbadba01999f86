"""For jobs that read a whole hour at a time: puts off busy hours until enough has changed.

A busy hour is redone once a fiftieth of its calls have changed, or an hour after the first change.
That keeps the cost in proportion to the new data.
"""

from collections import Counter
from collections.abc import Iterator

from vqmon_engine.jobs.job import Context
from vqmon_engine.jobs.windows import WINDOW_S, Windows
from vqmon_model.durations import HOUR_S

SMALL_CALLS = 50_000
_CHANGED_SHARE = 0.02
_BATCH_CALLS = 500_000


def is_ripe(changed: float, size: float, waited_s: float, small: int = SMALL_CALLS) -> bool:
    return size < small or changed >= _CHANGED_SHARE * size or not 0 <= waited_s < HOUR_S


def _load(context: Context, name: str) -> dict[int, list[float]]:
    """For each hour: how many calls changed, and when the first did."""
    return {int(hour): entry for hour, entry in (context.store.load_state(name) or {}).items()}


def note(context: Context, job: str, windows: Windows) -> None:
    hours = _load(context, f"{job}.hours")
    counts = windows.counts + Counter(us // 10**6 // WINDOW_S * WINDOW_S for us, _ in windows.named)
    for start in windows:
        entry = hours.setdefault(start // HOUR_S * HOUR_S, [0, context.now])
        entry[0] += counts.get(start, 1e12)  # no count: take the whole window as changed
    context.store.save_state(f"{job}.hours", hours)


def ripe_hours(context: Context, job: str, before: float = 2**32) -> Iterator[Windows]:
    """The hours to redo, in batches, oldest first. Asking for the next batch marks one as done."""
    hours = _load(context, f"{job}.hours")
    due = Windows((hour for hour in hours if hour < before), HOUR_S)
    if not due:
        return
    found = context.store.columns(f"""
        SELECT toUInt32(bucket), sum(greatest(calls, requests)) FROM call_sums
        WHERE grain = {HOUR_S} AND {due.sql("bucket")} GROUP BY bucket""")
    sizes = dict(zip(*found.values(), strict=True))
    ripe = [h for h in due if is_ripe(hours[h][0], sizes.get(h, 0), context.now - hours[h][1])]
    while ripe:
        batch, size = [], 0
        while ripe and size < _BATCH_CALLS:
            batch.append(ripe.pop(0))
            size += sizes.get(batch[-1], 0)
        yield Windows(batch, HOUR_S)
        for hour in batch:
            del hours[hour]
        context.store.save_state(f"{job}.hours", hours)
