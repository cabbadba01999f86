"""Tests a series of numbers against its baseline.

The noise has two parts. One comes from who happened to call: it is measured between groups of
users, so that any number of like calls by one user count as one. The other hits all users at
once, as a slow afternoon at the provider does: it is measured between the baseline's days.
Where days differ much, only a run of them shows a change.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vqmon_engine.analysis.changes import onset, recovery
from vqmon_engine.analysis.changes.onset import Floats, Onset, Times
from vqmon_engine.analysis.drift import lasting
from vqmon_engine.analysis.drift.baseline import LEAST_DAYS, Baseline
from vqmon_engine.analysis.drift.episodes import Check, Episode, Shift
from vqmon_engine.analysis.drift.series import Figure
from vqmon_model.durations import DAY_S, HOUR_S

_WINDOWS_S = (DAY_S, 3 * HOUR_S)
_Z = 4.8  # against the same weekday; about 30,000 tests in four months must all stay under it
_Z_ALL_DAYS = 3.5  # against all days, lest an odd day last week be taken for the rule
_HELD_BACK_SCORE = 0.75
_LEAST_GROUPS = 10
_LEAST_POINTS = 0.01
_SHARED_NOISE_MARGIN = 3  # its variance is known from only a few days


class _Windows(NamedTuple):
    """For the window that ends at each hour."""

    users: Floats
    mean: Floats
    spread: Floats  # the variance of the mean, times `users`
    enough: NDArray[np.bool_]


class _Test(NamedTuple):
    enough: NDArray[np.bool_]
    ready: NDArray[np.bool_]
    score: Floats
    strength: Floats
    value: Floats
    expected: Floats


class FigureDetector:
    """`parts` holds users and sums, by hour from `origin` and by group. Hour 0 must be empty."""

    def __init__(
        self, figure: Figure, origin: int, parts: dict[str, tuple[Floats, Floats]], least: float
    ) -> None:
        self._figure = figure
        self._parts = {
            part: _Part(figure.kind == "share", origin, *hours, least)
            for part, hours in parts.items()
        }

    def __call__(self, times: Sequence[int], baseline: Baseline) -> Iterator[Check]:
        # Skip multi-day runs during an episode: they would include its days long after it ends.
        runs = () if baseline.in_episode else lasting.RUNS_S
        keys = [(length, part) for length in (*_WINDOWS_S, *runs) for part in self._parts]
        with np.errstate(divide="ignore", invalid="ignore"):
            tests = [
                self._parts[part].test(np.array(times), length, baseline) for length, part in keys
            ]
        scores = np.array([np.where(test.ready, test.score, -1) for test in tests])
        strengths = np.where(scores >= 1, [test.strength for test in tests], -1)
        daily = scores[: len(self._parts)].argmax(axis=0)
        plain = math.exp if self._figure.kind == "amount" else float
        for at, (ts, score) in enumerate(zip(times, scores.max(axis=0).tolist(), strict=True)):
            day = tests[daily[at]]
            value = plain(day.value[at]) if day.enough[at] else None
            if score < 0:
                yield Check(ts, "learning" if day.enough[at] else "too few users", value=value)
                continue
            shift = None
            if score >= 1:
                best = strengths[:, at].argmax()
                (length, part), test = keys[best], tests[best]
                figures = plain(test.value[at]), plain(test.expected[at])
                shift = Shift(ts - length, ts, float(test.strength[at]), *figures, part)
            expected = plain(day.expected[at]) if day.ready[at] else None
            yield Check(ts, "steady", score, value, expected, shift)

    def onset(self, shift: Shift, baseline: Baseline) -> Onset | None:
        return self._parts[shift.part].onset(shift, baseline)

    def is_back(self, episode: Episode, ts: int, baseline: Baseline) -> bool:
        shift = episode.shift
        if shift.part not in self._parts:
            return False
        scale = math.log if self._figure.kind == "amount" else float
        size = abs(scale(shift.value) - scale(shift.expected))
        with np.errstate(divide="ignore", invalid="ignore"):
            return any(
                self._parts[shift.part].is_back(ts, length, baseline, shift.sign, size)
                for length in (DAY_S, *lasting.RUNS_S)
                if ts - length >= episode.ts
            )


class _Part:
    def __init__(
        self, is_share: bool, origin: int, users: Floats, sums: Floats, least: float
    ) -> None:
        self._is_share, self._origin, self._least = is_share, origin, least
        self._users, self._sums = users.sum(axis=1), sums.sum(axis=1)
        self._means = self._sums / np.maximum(self._users, 1)
        self._first_seen = origin + HOUR_S * int((self._users > 0).argmax())
        self._windows = {
            length: _windows(users, sums, length // HOUR_S)
            for length in (*_WINDOWS_S, *lasting.RUNS_S)
        }

    def test(self, times: Times, length: int, baseline: Baseline) -> _Test:
        return (self._test_run if length > DAY_S else self._test_window)(times, length, baseline)

    def onset(self, shift: Shift, baseline: Baseline) -> Onset | None:
        starts = self._origin + HOUR_S * np.arange(len(self._users))
        first = max(shift.end - lasting.RUNS_S[-1] - DAY_S, baseline.news_from)
        usual = baseline.holds(starts + HOUR_S, HOUR_S, self._first_seen)
        usual &= baseline.pinned | (starts >= first - baseline.days * DAY_S)
        weights = self._users * (usual | (starts >= first)) * (starts < shift.end)
        rises = shift.sign * self._means
        first = max(first, self._first_seen + LEAST_DAYS * DAY_S)
        return onset.estimate(starts, rises, weights, (first, shift.end), cycles=True)

    def is_back(self, ts: int, length: int, baseline: Baseline, sign: int, size: float) -> bool:
        run = self._run(np.array([ts]), length, baseline)
        excess, least = sign * (run.value - run.expected), self._least_change(run.expected)
        error = recovery.widened(run.error, run.freedom)
        shown = recovery.is_back(excess, error, least, size)
        return bool(shown & (run.baseline_days >= LEAST_DAYS))

    def _test_run(self, times: Times, length: int, baseline: Baseline) -> _Test:
        run = self._run(times, length, baseline)
        ready = (run.baseline_days >= lasting.LEAST_DAYS) & (times - length >= baseline.news_from)
        change = abs(run.value - run.expected)
        strength = run.z() / lasting.NEEDED[length // DAY_S]
        score = np.minimum(strength, change / self._least_change(run.expected))
        return _Test(ready, ready & np.isfinite(score), score, strength, run.value, run.expected)

    def _run(self, times: Times, length: int, baseline: Baseline) -> lasting.Run:
        days, whole, count = self._windows[DAY_S], self._windows[length], length // DAY_S
        earlier = baseline.earlier(times - length + DAY_S, DAY_S, self._first_seen)
        ends = np.hstack([times[:, None] - DAY_S * np.arange(count), earlier.ends])
        at, now = self._index(ends), self._index(times)
        known = days.enough[at]
        known[:, count:] &= (
            earlier.usable & known[:, :1] & (known[:, :count].mean(1) > 0.6)[:, None]
        )
        # What each day would have shown had its traffic come at the usual hours.
        hours = np.maximum(at[:, :, None] - np.arange(1, 25), 0)
        users = self._users[hours]
        seen = (users[:, count:] > 0) & known[:, count:, None]
        by_hour = (self._means[hours[:, count:]] * seen).sum(axis=1) / seen.sum(axis=1)
        by_hour = np.where(np.isnan(by_hour), days.mean[now, None], by_hour)
        mixed = np.einsum("tdh,th->td", users, by_hour) / np.maximum(days.users[at], 1)
        usual = (mixed * known).sum(axis=1) / known.sum(axis=1)
        # Days do not average out a user who is there on each of them.
        spread = whole.spread[now]
        if self._is_share:
            shares = np.stack([whole.mean[now], usual]).clip(0, 1)
            spread = np.maximum(spread, (shares * (1 - shares)).max(axis=0))
        weekdays = (times[:, None] - ends) // DAY_S % 7 if baseline.weekly else None
        levels = days.mean[at] - mixed + usual[:, None]
        run = lasting.compare(levels, known, count, weekdays, spread / whole.users[now])
        if self._is_share:
            return run._replace(value=run.value.clip(0, 1), expected=run.expected.clip(0, 1))
        return run

    def _least_change(self, expected: Floats) -> Floats:
        if self._is_share:
            return np.maximum(self._least * np.minimum(expected, 1 - expected), _LEAST_POINTS)
        return np.full_like(expected, math.log1p(self._least))

    def _test_window(self, times: Times, length: int, baseline: Baseline) -> _Test:
        windows, now = self._windows[length], self._index(times)
        earlier = baseline.earlier(times, length, self._first_seen)
        then = self._index(earlier.ends)
        known = earlier.usable & windows.enough[then]
        same_weekday = known & earlier.same_weekday
        has_weekday = same_weekday.sum(axis=1) > 0
        ready = windows.enough[now] & (known.sum(axis=1) >= LEAST_DAYS)
        if baseline.needs_weekday:
            ready &= has_weekday
        alike = np.where(has_weekday[:, None], same_weekday, known)

        value, users = windows.mean[now], windows.users[now]
        usual_spread = np.average(windows.spread[then], 1, known * windows.users[then] + 1e-12)
        shared = _SHARED_NOISE_MARGIN * self._shared_noise(earlier.ends, length, baseline)
        hours_back = np.arange(1, length // HOUR_S + 1)
        hours_then = np.maximum(then[:, :, None] - hours_back, 0)
        users_then = self._users[hours_then] * known[:, :, None]
        by_hour = (self._sums[hours_then] * known[:, :, None]).sum(axis=1) / users_then.sum(axis=1)
        by_hour = np.where(np.isnan(by_hour), value[:, None], by_hour)
        hourly_mix = self._users[np.maximum(now[:, None] - hours_back, 0)] / users[:, None]

        def against(days: NDArray[np.bool_]) -> tuple[Floats, Floats]:
            weights = days * windows.users[then]
            others = weights.sum(axis=1)
            expected = (weights * windows.mean[then]).sum(axis=1) / others
            # What those days would have shown had their traffic come at today's hours.
            usual_mix = (users_then * days[:, :, None]).sum(axis=1) / others[:, None]
            expected += ((hourly_mix - usual_mix) * by_hour).sum(axis=1)
            noise = shared * (1 + (weights**2).sum(axis=1) / others**2)
            spreads = windows.spread[now], usual_spread
            if self._is_share:
                expected = expected.clip(0, 1)
                return expected, _z_of_shares(value, users, expected, others, *spreads, noise)
            variance = np.maximum(*spreads) / users + usual_spread / others + noise
            return expected, (value - expected) / np.sqrt(variance + 1e-8)

        (expected, z), (_, z_all_days) = against(alike), against(known)
        # The other days can hold a finding back, but not end one: a weekend that has become like
        # a weekday has not recovered.
        agreement = (np.sign(z) * z_all_days / _Z_ALL_DAYS).clip(min=_HELD_BACK_SCORE)
        strength = np.minimum(abs(z) / _Z, agreement)
        score = np.minimum(strength, abs(value - expected) / self._least_change(expected))
        return _Test(windows.enough[now], ready, score, strength, value, expected)

    def _shared_noise(self, earlier: Times, length: int, baseline: Baseline) -> Floats:
        """The variance between windows, a day or a week apart, that their users do not explain."""
        windows = self._windows[length]
        hours = np.arange(len(windows.users))
        ends = self._origin + HOUR_S * hours
        good = windows.enough & baseline.holds(ends, length, self._first_seen)
        own = np.where(good, windows.spread / windows.users, 0)
        last = self._index(earlier[:, 0])
        estimates = []
        for lag in (24, 168):
            before = np.maximum(hours - lag, 0)
            pairs = good & good[before]
            excess = ((windows.mean - windows.mean[before]) ** 2 - own - own[before]) / 2
            weight = pairs * np.minimum(windows.users, windows.users[before])
            first = np.minimum(self._index(earlier[:, -1]) + lag, last)
            running: Floats = np.cumsum([pairs, weight, weight * excess], axis=1)
            count, total, weighted = running[:, last] - running[:, first]
            estimates.append(np.where(count >= (24 if lag == 24 else 72), weighted / total, np.nan))
        # A weekend makes days differ, but not weeks.
        least: Floats = np.nan_to_num(np.fmin(*estimates)).clip(min=0)
        return least

    def _index(self, ends: Times) -> Times:
        return np.maximum((ends - self._origin) // HOUR_S, 0)


def _windows(users: Floats, sums: Floats, hours: int) -> _Windows:
    def trailing(hourly: Floats) -> Floats:
        running = np.concatenate([np.zeros((hours, hourly.shape[1])), hourly.cumsum(axis=0)])
        before = np.concatenate([running[:1], running[:-hours]])
        within: Floats = running[hours - 1 :] - before
        return within

    users, sums = trailing(users), trailing(sums)
    total, groups = users.sum(axis=1), (users > 0).sum(axis=1)
    mean = sums.sum(axis=1) / np.maximum(total, 1)
    # The jackknife: how far the mean moves when one group is left out.
    moves = (sums - mean[:, None] * users) / np.maximum(total[:, None] - users, 1)
    spread = (moves**2).sum(axis=1) * total * (1 - 1 / np.maximum(groups, 1))
    return _Windows(total, mean, spread, groups >= _LEAST_GROUPS)


def _z_of_shares(
    value: Floats,
    users: Floats,
    expected: Floats,
    others: Floats,
    spread: Floats,
    usual_spread: Floats,
    noise: Floats,
) -> Floats:
    """By the likelihood ratio, as rare events are far from normal."""
    value = value.clip(0, 1)
    pooled = (value * users + expected * others) / (users + others)
    deviance = users * _divergence(value, pooled) + others * _divergence(expected, pooled)
    likeness = np.maximum.reduce(
        [
            np.ones_like(value),
            spread / (value * (1 - value) + 1 / users),
            usual_spread / (expected * (1 - expected) + 1 / others),
        ]
    )
    likeness += noise / (pooled * (1 - pooled) * (1 / users + 1 / others) + 1e-12)
    z: Floats = np.sign(value - expected) * np.sqrt(2 * deviance.clip(min=0) / likeness)
    return z


def _divergence(p: Floats, q: Floats) -> Floats:
    p, q = p.clip(1e-9, 1 - 1e-9), q.clip(1e-9, 1 - 1e-9)
    return p * np.log(p / q) + (1 - p) * np.log((1 - p) / (1 - q))
