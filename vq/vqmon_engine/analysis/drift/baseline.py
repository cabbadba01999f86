"""Which earlier windows a window is compared with: the same hours, whole days before."""

import calendar
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from vqmon_engine.analysis.drift.settings import DriftSettings
from vqmon_model.durations import DAY_S

LEAST_DAYS = 3
NEVER = 2**40


class Earlier(NamedTuple):
    """A row for each window, and a column for each earlier day."""

    ends: NDArray[np.int64]
    usable: NDArray[np.bool_]
    same_weekday: NDArray[np.bool_]


@dataclass(frozen=True)
class Baseline:
    days: int
    weekly: bool
    pinned: bool = False
    start: int = 0
    end: int = NEVER  # a rolling baseline has none, until an episode freezes it
    skipped: tuple[tuple[int, int], ...] = ()
    calm_from: int = 0  # the end of the last episode that has ended
    in_episode: bool = False

    @classmethod
    def of(cls, options: DriftSettings, app: str) -> Self:
        pin = options.pinned.get(app) or options.pinned.get("*")
        if pin is None:
            return cls(options.baseline_days, options.weekly)
        start, end = (calendar.timegm(day.timetuple()) for day in (pin.start, pin.end))
        return cls((end - start) // DAY_S, options.weekly, pinned=True, start=start, end=end)

    @property
    def needs_weekday(self) -> bool:
        """Whether to wait for the same day of the week. A short pin would wait for ever."""
        return self.weekly and not self.pinned

    @property
    def news_from(self) -> int:
        """No new change can have begun before this."""
        return max(self.calm_from, self.end if self.pinned else 0)

    def earlier(self, times: NDArray[np.int64], length: int, first_seen: int) -> Earlier:
        """For windows of `length` seconds that end at `times`."""
        nearest = np.maximum(1, -((self.end - times) // DAY_S))
        days_back = nearest[:, None] + np.arange(self.days)
        ends = times[:, None] - days_back * DAY_S
        usable = self.holds(ends, length, first_seen)
        if self.pinned:
            usable &= (times > self.end)[:, None]
        return Earlier(ends, usable, usable & (days_back % 7 == 0) & self.weekly)

    def holds(self, ends: NDArray[np.int64], length: int, first_seen: int) -> NDArray[np.bool_]:
        inside = (ends - length >= max(self.start, first_seen)) & (ends <= self.end)
        for start, end in self.skipped:
            inside &= (ends <= start) | (ends - length >= end)
        return inside
