"""Sequential change detection: a window-limited scan against a baseline with a daily cycle.

Every five minutes, each of several spans that end then is screened against the baseline, from the
rollups alone. One that stands out is tested again with the variance between its own users, so
that one busy or unlucky user cannot raise an alarm.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from vqmon_engine.analysis.alerts import baseline
from vqmon_engine.analysis.alerts.baseline import Baseline
from vqmon_engine.analysis.alerts.watches import Shift, Watch
from vqmon_engine.analysis.changes import onset, recovery
from vqmon_engine.analysis.changes.onset import Onset
from vqmon_engine.analysis.experiments.metrics import COLUMN, UNITS, Metric
from vqmon_engine.analysis.experiments.sequential import MIN_USERS, effective_count, widened
from vqmon_engine.analysis.experiments.settings import margin_for
from vqmon_engine.analysis.score.formulas import Array
from vqmon_engine.jobs import WINDOW_S

Positions = NDArray[np.int64]

_HOUR, _DAY = 12, 288  # in windows
_SHORT = np.array([3, 6, 9, 12, 15, 18, 24, 30, 36])
# These end on the hour only. Where days differ much, it takes several to show a change.
_LONG = _HOUR * np.array([4, 5, 6, 8, 12, 18, 24, 36, 48, 72, 120, 168])
# The spans overlap so much that each check counts as one test; benchmarks/alerts.py bears it out.
_TESTS_A_MONTH = 30 * _DAY
_MIN_UNITS = 20
_SHORT_SPAN_DOUBT = 4 / 3  # widens the error of short spans, which get more tries at recovery
_ROUNDING = 1e-9
_INCIDENTS = COLUMN["incidents"]

FINE_S = int(_SHORT[-1]) * WINDOW_S
REACH_S = (int(_LONG[-1]) + (baseline.DAYS + 1) * _DAY) * WINDOW_S


def threshold(false_alarms_per_month: float) -> float:
    """The z at which all of one series' tests in a month add up to that many false alarms."""
    return float(-ndtri(false_alarms_per_month / _TESTS_A_MONTH))


@dataclass
class Traffic:
    """One app's sums from `origin`, a midnight, for whole hours, with a row for each window.

    More than FINE_S before the first time to judge, an hour may lie wholly in its first row.
    """

    origin: int
    windows: Array
    by_group: Callable[[int, int], Array]  # the sums of groups of users between two times
    running: Array = field(init=False)
    hourly: Array = field(init=False)

    def __post_init__(self) -> None:
        self.running = _running(self.windows)
        self.hourly = self.windows.reshape(-1, _HOUR, self.windows.shape[1]).sum(axis=1)

    def position(self, time: float) -> int:
        return int(time - self.origin) // WINDOW_S

    def time(self, position: int) -> int:
        return self.origin + int(position) * WINDOW_S


class _Spans(NamedTuple):
    starts: Positions
    ends: Positions
    seen: Array
    expected: Array
    variance: Array
    doubt: Array  # the factor by which the baseline's own error raises a variance
    freedom: Array  # of `variance`


class Detector:
    """Advances a Watch. The result is the same in one step as in many."""

    def __init__(
        self, traffic: Traffic, watch: Watch, metric: Metric, min_change: float | str, z: float
    ) -> None:
        self._traffic, self._watch, self._metric = traffic, watch, metric
        self._min_change, self._z = min_change, z
        self._is_rate = metric.is_share and metric.better < 0
        self._baselines: dict[int, Baseline | None] = {}
        self._gradients: dict[bytes, Array] = {}  # a baseline serves a week's spans
        hours = np.flatnonzero(traffic.hourly[:, UNITS])
        hours = hours[hours * _HOUR >= traffic.position(watch.floor)]
        self._first = int(hours[0]) * _HOUR if len(hours) else len(traffic.windows)

    def advance(self, until: int) -> None:
        traffic, watch = self._traffic, self._watch
        last = traffic.position(until)
        now = max(traffic.position(watch.cursor), 0)
        while now < last:
            stop = min(now + _DAY, last)
            step = self._recover if watch.open else self._detect
            now = step(now, stop) or stop
        watch.cursor = max(watch.cursor, until)
        if shift := watch.open:
            self._measure(shift, last)

    def _detect(self, after: int, last: int) -> int | None:
        """Opens a shift at the first alarm among the spans that end in (after, last]."""
        traffic, watch = self._traffic, self._watch
        calm = traffic.position(watch.shifts[-1].ended or 0) if watch.shifts else 0
        earliest = max(self._first + _DAY, calm, traffic.position(watch.news_from))
        starts, ends = _spans_ending(after, last, earliest)
        parts = [
            self._spans(starts[starts // _DAY == day], ends[starts // _DAY == day], fitted)
            for day in np.unique(starts // _DAY)
            if (fitted := self._baseline(day * _DAY))
        ]
        if not parts:
            return None
        spans = _Spans(*map(np.concatenate, zip(*parts, strict=True)))
        values, usual, harm = self._harm(spans)
        variance = spans.variance
        if self._is_rate:
            # Counts vary at least as independent events do, even after a baseline with none.
            middle = np.clip((values + usual) / 2, 0, 0.5)
            counted = np.maximum(spans.seen[:, COLUMN[self._metric.basis]], 1)
            variance = np.maximum(variance, middle * (1 - middle) / counted * spans.doubt)
        z = harm / np.sqrt(np.maximum(variance, 1e-300))
        matters = harm >= margin_for(self._min_change, usual)
        stands_out = np.flatnonzero((z >= self._z) & matters & (harm > _ROUNDING * np.abs(usual)))
        for row in stands_out[np.lexsort((-z[stands_out], spans.ends[stands_out]))]:
            start, end = int(spans.starts[row]), int(spans.ends[row])
            if z[row] < widened(self._z, spans.freedom[row]):
                continue
            retry_at, retry_z = watch.retries.get(end - start, (0, 0.0))
            if traffic.time(end) < retry_at and z[row] < retry_z:
                continue
            strength, dispersion = self._confirm(spans, row)
            if strength >= 1:
                since, *within = self._onset(start, end, earliest)
                since = since if self._baseline(traffic.position(since)) else traffic.time(start)
                shift = Shift(since, traffic.time(end), dispersion, shown_from=traffic.time(start))
                shift.earliest, shift.latest = min(since, *within), max(since, *within)
                watch.shifts.append(shift)
                watch.retries.clear()
                self._measure(watch.shifts[-1], end)
                return end
            # Confirming reads every unit, so wait until the span has moved on or got worse.
            watch.retries[end - start] = (
                traffic.time(end + (end - start) // 4),
                float(z[row] / max(strength, 0.5)),
            )
        return None

    def _confirm(self, spans: _Spans, row: int) -> tuple[float, float]:
        """The evidence in the span, 1 being enough, and the dispersion among its users."""
        metric, traffic = self._metric, self._traffic
        start, end, units = spans.starts[row], spans.ends[row], spans.seen[row, UNITS]
        fitted = self._baseline(start)
        assert fitted is not None
        # Use the mean slope between the baseline and the span, so that a bend in the metric's
        # formula cannot exaggerate the change.
        mean, usual = spans.seen[row] / units, spans.expected[row] / units
        slope = -metric.better * metric.secant(usual, mean)
        harm = float((mean - usual) @ slope)

        def strength(variance: Array | float, needed: float) -> float:
            return float(harm / np.sqrt(max(variance * spans.doubt[row], 1e-300)) / needed)

        # Incidents vary at least as a count does, whatever the baseline saw of them.
        counting = slope[_INCIDENTS] ** 2 * (mean + usual)[_INCIDENTS] / 2 / units
        variance, freedom = fitted.variance(slope, units, (end - start) / _HOUR)
        calm = min(
            strength(variance, widened(self._z, float(freedom))),
            strength(counting * (1 - min(mean[_INCIDENTS], 1)), self._z),
        )
        if calm < 1:
            return calm, 0.0
        groups = traffic.by_group(traffic.time(start), traffic.time(end))
        basis = groups[:, COLUMN[metric.basis]]
        if np.count_nonzero(basis) < MIN_USERS:
            return 0.0, 0.0
        pulls = groups @ slope - groups[:, UNITS] * (mean @ slope)
        dispersion = float(pulls @ pulls / units)
        variance = dispersion / units
        if self._is_rate:
            # A rate's variance grows with it. Taken halfway, z is near the likelihood ratio's.
            variance *= float(1 + metric.of(usual, mean) / metric.of(mean, usual)) / 2
        return strength(variance, widened(self._z, max(effective_count(basis) - 1, 1))), dispersion

    def _onset(self, start: int, end: int, earliest: int) -> Onset:
        """Of the change that the span from `start` to `end` shows."""
        traffic, fitted = self._traffic, self._baseline(start)
        assert fitted is not None
        first = max(end - int(_LONG[-1]), earliest)
        before = max(first - baseline.DAYS * _DAY, self._first)
        times = traffic.origin + WINDOW_S * np.arange(before, end)
        units = traffic.windows[before:end, UNITS] * self._is_calm(times, WINDOW_S)
        harm = self._window_harm(fitted, before, end, start, end) / np.maximum(units, 1e-9)
        span = traffic.time(start), traffic.time(end)
        found = onset.estimate(times, harm, units, (traffic.time(first), span[1]))
        if found and self._is_rate:
            rows = traffic.windows[first:end]
            counted = rows[:, COLUMN[self._metric.basis]]
            both = np.stack([rows, self._expected(fitted, first, end)])
            events, expected = np.nan_to_num(self._metric.of(both, both[::-1])) * counted
            return onset.of_events(found, times[first - before :], events, expected, counted)
        return found or Onset(span[0], *span)

    def _recover(self, after: int, last: int) -> int | None:
        """Ends the open shift once a span is shown to be back near the old baseline."""
        traffic, shift = self._traffic, self._watch.open
        assert shift is not None
        since, raised = traffic.position(shift.since), traffic.position(shift.raised)
        fitted = self._baseline(since)
        if fitted is None:  # its data is gone, so there is nothing left to compare with
            shift.ended = traffic.time(last)
            return last
        spans = self._spans(*_spans_ending(after, last, raised), fitted)
        _, usual, harm = self._harm(spans)
        # Its users differ as much as in the shift, even after a baseline in which none did.
        variance = np.maximum(spans.variance, shift.dispersion / spans.seen[:, UNITS])
        error = recovery.widened(np.sqrt(variance), spans.freedom)
        error *= np.where(spans.ends - spans.starts < _DAY, _SHORT_SPAN_DOUBT, 1)
        # The onset may have been fitted to a last burst, which would overstate the change.
        first = min(since, traffic.position(shift.shown_from or shift.since))
        seen, expected = self._totals(fitted, first, raised)
        then = self._metric.of(expected, seen)
        size = np.nan_to_num(abs(self._metric.of(seen, expected) - then))
        # A proportional change is smaller in the hours in which the figure itself is smaller.
        size = size * np.minimum(abs(usual / then), 1) if then else size
        least = margin_for(self._min_change, usual)
        back = np.flatnonzero(recovery.is_back(harm, error, least, size))
        if not len(back):
            return None
        start, end = int(spans.starts[back[0]]), int(spans.ends[back[0]])
        shift.ended = traffic.time(end)
        self._measure(shift, start)
        self._baselines.clear()
        return end

    def _measure(self, shift: Shift, end: int) -> None:
        since = self._traffic.position(shift.since)
        if fitted := self._baseline(since):
            seen, expected = self._totals(fitted, since, end)
            value, usual = self._metric.of(seen, expected), self._metric.of(expected, seen)
            if np.isfinite([value, usual]).all():
                shift.value, shift.baseline = float(value), float(usual)

    def _baseline(self, position: int) -> Baseline | None:
        """From the latest hours before that day in which no shift was under way."""
        cut = max(position // _DAY * _DAY, self._first + _DAY)
        if cut not in self._baselines:
            traffic = self._traffic
            hours = np.arange(self._first // _HOUR, min(cut // _HOUR, len(traffic.hourly)))
            hours = hours[self._is_calm(traffic.origin + 3600 * hours, 3600)][-24 * baseline.DAYS :]
            self._baselines[cut] = baseline.fit(self._metric, traffic.hourly[hours], hours % 24)
        return self._baselines[cut]

    def _is_calm(self, times: Positions, length_s: int) -> NDArray[np.bool_]:
        is_calm = np.ones(len(times), dtype=bool)
        for shift in self._watch.shifts:
            is_calm &= (times + length_s <= shift.since) | (times >= (shift.ended or math.inf))
        return is_calm

    def _spans(self, starts: Positions, ends: Positions, fitted: Baseline) -> _Spans:
        traffic = self._traffic
        enough = traffic.running[ends, UNITS] - traffic.running[starts, UNITS] >= _MIN_UNITS
        starts, ends = starts[enough], ends[enough]
        first, last = (int(starts.min()), int(ends.max())) if len(starts) else (0, 0)
        seen = traffic.running[ends] - traffic.running[starts]
        expected = _running(self._expected(fitted, first, last))
        hour = np.arange(first, last) // _HOUR
        leaning = _running(
            traffic.windows[first:last, UNITS]
            * (traffic.hourly[hour, UNITS] / fitted.support[hour % 24])
        )
        units, length = seen[:, UNITS], ends - starts
        if (key := fitted.mean.tobytes()) not in self._gradients:
            self._gradients[key] = self._metric.gradient(fitted.mean, fitted.mean)
        slope = -self._metric.better * self._gradients[key]
        doubt = (leaning[ends - first] - leaning[starts - first]) / units
        doubt = 1 + doubt * np.maximum(length / _DAY, np.minimum(length / _HOUR, 1))
        variance, freedom = fitted.variance(slope, units, length / _HOUR)
        return _Spans(
            starts,
            ends,
            seen,
            expected[ends - first] - expected[starts - first],
            variance * doubt,
            doubt,
            freedom,
        )

    def _harm(self, spans: _Spans) -> tuple[Array, Array, Array]:
        both = np.stack([spans.seen, spans.expected])
        values, usual = self._metric.of(both, both[::-1])
        return values, usual, self._metric.better * (usual - values)

    def _expected(self, fitted: Baseline, start: int, end: int) -> Array:
        units = self._traffic.windows[start:end, UNITS, None]
        return np.asarray(units * fitted.profile[np.arange(start, end) // _HOUR % 24])

    def _totals(self, fitted: Baseline, start: int, end: int) -> tuple[Array, Array]:
        seen = self._traffic.windows[start:end].sum(axis=0)
        return seen, self._expected(fitted, start, end).sum(axis=0)

    def _window_harm(self, fitted: Baseline, start: int, end: int, *along: int) -> Array:
        """Each window's additive part in a change of the kind seen over the span `along`."""
        seen, expected = self._totals(fitted, *along)
        units = max(seen[UNITS], 1)
        slope = -self._metric.better * self._metric.secant(expected / units, seen / units)
        excess = self._traffic.windows[start:end] - self._expected(fitted, start, end)
        return np.asarray(excess @ slope)


def _spans_ending(after: int, last: int, earliest: int) -> tuple[Positions, Positions]:
    """Starts and ends, ordered by end."""
    ends = np.arange(after + 1, last + 1)[:, None]
    lengths = np.concatenate([_SHORT, _LONG])
    chosen = ((lengths <= _SHORT[-1]) | (ends % _HOUR == 0)) & (ends - lengths >= earliest)
    return (ends - lengths)[chosen], np.broadcast_to(ends, chosen.shape)[chosen]


def _running(rows: Array) -> Array:
    running = np.zeros((len(rows) + 1, *rows.shape[1:]))
    np.cumsum(rows, axis=0, out=running[1:])
    return running
