"""Sets of five-minute windows, the unit in which jobs redo their work."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from vqmon_engine.store.binding import among
from vqmon_model.encoding import before
from vqmon_model.tasks import WINDOW_S as WINDOW_S
from vqmon_model.tasks import Keys, Task, for_ids, for_times

_FLOORS = {WINDOW_S: "toStartOfFiveMinutes", 3600: "toStartOfHour", 86_400: "toStartOfDay"}
_MOST_RANGES = 16
_MOST_TIMES = 2_000
# Picks a rollup's rows for a period: hourly rows for its whole hours, and five-minute rows for the
# partial hours at its ends.
PERIOD_BUCKETS = """
    bucket >= toStartOfFiveMinutes({start:Time}) AND bucket < {end:Time}
    AND grain IN (300, 3600) AND grain = if(
        toStartOfHour(bucket) >= {start:Time} AND toStartOfHour(bucket) + 3600 <= {end:Time},
        3600, 300)"""


class Windows:
    """The windows, `size` seconds long, that hold the given Unix times."""

    def __init__(self, times: Iterable[float], size: int = WINDOW_S) -> None:
        self.size = size
        self.starts = sorted({int(time) // size * size for time in times})
        # The calls that changed in them, as times in microseconds and ids. None stands for all.
        self.keys: list[tuple[int, str]] | None = None
        self.named: Collection[tuple[int, str]] = ()  # what tasks named, beside whole windows
        self.counts: Counter[int] = Counter()  # how many changed in each, as far as is known

    @classmethod
    def of_calls(cls, keys: Collection[tuple[int, str]]) -> "Windows":
        windows = cls({ts_us // 10**6 for ts_us, _ in keys})
        windows.keys = list(keys)
        return windows

    @classmethod
    def of_tasks(cls, all_keys: Collection[Keys]) -> "Windows":
        named = {key for keys in all_keys for key in zip(keys.times_us, keys.ids, strict=True)}
        windows = cls.of_calls(named)
        if whole := [start for keys in all_keys for start in keys.windows]:
            windows = cls([*windows, *whole])
        windows.named = named
        for keys in all_keys:
            windows.counts.update(dict(zip(keys.windows, keys.counts, strict=False)))
        return windows

    def split(self, most: int) -> Iterator["Windows"]:
        """Parts of at most so many windows, which bound a job's memory."""
        if self.keys or len(self) <= most:
            yield self
            return
        for first in range(0, len(self), most):
            part = Windows(self.starts[first : first + most])
            part.counts.update({start: self.counts[start] for start in part if self.counts[start]})
            part.named = () if first else self.named
            yield part

    def tasks(self, topic: str) -> Iterator[Task]:
        return for_ids(topic, self.keys) if self.keys else for_times(topic, self.starts)

    def __iter__(self) -> Iterator[int]:
        return iter(self.starts)

    def __len__(self) -> int:
        return len(self.starts)

    def ranges(self, join_s: int = 0) -> list[tuple[int, int]]:
        """Runs of windows up to `join_s` apart, as (start, end) with the end left out."""
        runs: list[tuple[int, int]] = []
        for start in self.starts:
            first = runs.pop()[0] if runs and runs[-1][1] + join_s >= start else start
            runs.append((first, start + self.size))
        return runs

    def sql(self, column: str = "ts") -> str:
        """A condition that holds where the time in `column` lies in these windows."""
        runs = self.ranges()
        if len(runs) > _MOST_RANGES:
            starts = ", ".join(map(str, self.starts))
            span = _between(column, runs[0][0], runs[-1][1])
            return f"({span} AND {_FLOORS[self.size]}({column}) IN ({starts}))"
        return "(" + (" OR ".join(_between(column, *run) for run in runs) or "0") + ")"

    def calls(self, id_column: str = "id") -> str:
        """A condition on `ts` and the id that holds for the calls that changed."""
        if not self.keys:
            return self.sql()
        times = {ts_us for ts_us, _ in self.keys}
        tests = [self.sql(), _between("ts", min(times) // 10**6, max(times) // 10**6 + 1)]
        if len(times) <= _MOST_TIMES:  # far cheaper to scan than the ids of a crowded window
            tests.append(among("toUnixTimestamp64Micro(ts)", times))
        return " AND ".join([*tests, among(id_column, {id_ for _, id_ in self.keys})])


def _between(column: str, start: int, end: int) -> str:
    return f"({column} >= toDateTime({max(start, 0)}) AND {before(column, end)})"
