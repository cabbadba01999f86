"""Draws a day's texts and a matching sample of the baseline's, and compares their topics."""

from collections.abc import Iterator, Sequence

import numpy as np

from vqmon_engine.analysis.changes import onset, recovery
from vqmon_engine.analysis.changes.onset import Onset
from vqmon_engine.analysis.drift.baseline import LEAST_DAYS, Baseline
from vqmon_engine.analysis.drift.clusters import (
    LEAST_POINTS,
    Positions,
    most_changed,
    sharpest_edge,
)
from vqmon_engine.analysis.drift.episodes import Check, Episode, Shift
from vqmon_engine.analysis.drift.features import Features
from vqmon_engine.store import Store
from vqmon_model.durations import DAY_S, HOUR_S

EVERY_S = 6 * HOUR_S
_MOST_RECENT = 600
_LEAST_TEXTS = 30
_EXAMPLES = 10
_READ_AT_ONCE = 20_000
_ONSET_DAYS = 3
_MOST_DATED = 2_400


class TopicDetector:
    """`hours` is a condition on `hour` that covers the checks and their baselines."""

    def __init__(self, store: Store, app: str, series: str, hours: str, features: Features) -> None:
        self._store, self._features = store, features
        self._values = {"app": app, "series": series}
        self._rows = f"""
            FROM drift_texts FINAL
            WHERE app = {{app:String}} AND series = {{series:String}} AND {hours}
                AND text IS NOT NULL"""
        # In random order, so that the first few of any selection are a fair sample of it.
        found = store.columns(
            f"SELECT draw, toUnixTimestamp(hour) AS start, author {self._rows} ORDER BY draw",
            **self._values,
        )
        self._draws, self._hours, self._authors = (
            np.array(column, dtype=np.int64) for column in found.values()
        )
        # Read when first needed. A text that is erased before then stays empty.
        self._ids, self._texts = np.full((2, len(self._draws)), "", dtype=object)

    def __bool__(self) -> bool:
        return len(self._draws) > 0

    def __call__(self, times: Sequence[int], baseline: Baseline) -> Iterator[Check]:
        earlier = baseline.earlier(np.array(times), DAY_S, int(self._hours.min()))
        for ts, ends, usable, same_weekday in zip(times, *earlier, strict=True):
            days_back = (ts - HOUR_S - self._hours) // DAY_S
            recent = self._one_each(days_back == 0, days_back)[:_MOST_RECENT]
            if len(recent) < _LEAST_TEXTS:
                yield Check(ts, "too few users")
                continue
            days = (ts - ends) // DAY_S
            past = self._one_each(np.isin(days_back, days[usable]), days_back)
            on_weekday = np.isin(days_back[past], days[same_weekday])
            most = self._features.most_baseline
            weekday = self._at_same_hours(past[on_weekday], recent, most // 3)
            if len(weekday) < _LEAST_TEXTS // 2:
                weekday = weekday[:0]
            other = self._at_same_hours(past[~on_weekday], recent, most - len(weekday))
            if (
                len(np.unique(days_back[past])) < LEAST_DAYS
                or len(other) < _LEAST_TEXTS
                or (baseline.needs_weekday and not len(weekday))
            ):
                yield Check(ts, "learning")
            else:
                yield self._compare(ts, recent, weekday, other)

    def onset(self, shift: Shift, baseline: Baseline) -> Onset | None:
        first = max(shift.end - _ONSET_DAYS * DAY_S, baseline.news_from)
        start = max(first - DAY_S, baseline.calm_from)
        rows = self._between(start, shift.end)[:_MOST_DATED]
        window = self._between(shift.start, shift.end)[:_MOST_RECENT]
        found = self._in_topic(shift, window, self._usual(shift.end, baseline, window), rows)
        if found is None:
            return None
        starts, hour = np.unique(self._hours[rows], return_inverse=True)
        texts = np.bincount(hour).astype(float)
        rises = shift.sign * np.bincount(hour, found[-1]) / texts
        return onset.estimate(starts, rises, texts, (first, shift.end))

    def is_back(self, episode: Episode, ts: int, baseline: Baseline) -> bool:
        began = max(episode.ts - DAY_S, min(episode.onset.at, episode.ts) if episode.onset else 0)
        then = self._between(began, max(episode.ts, began + EVERY_S))[:_MOST_RECENT]
        for start in range(ts - DAY_S, episode.ts - 1, -DAY_S)[:_ONSET_DAYS]:
            now = self._between(start, ts)[:_MOST_RECENT]
            found = self._in_topic(episode.shift, then, self._usual(ts, baseline, now), now)
            if found is None:
                return False
            raised, usual, latest = (episode.shift.sign * inside.mean() for inside in found)
            # Add one imagined text inside the topic and one outside, so that a share of 0 or 1
            # still has a standard error above zero.
            shares = [((inside.sum() + 1) / (len(inside) + 2), len(inside)) for inside in found[1:]]
            error = sum(share * (1 - share) / texts for share, texts in shares) ** 0.5
            if recovery.is_back(latest - usual, error, LEAST_POINTS, raised - usual):
                return True
        return False

    def _in_topic(self, shift: Shift, *groups: Positions) -> list[np.ndarray] | None:
        """Which texts are like the shift's examples, by the cut-off that best splits two groups.

        The cut-off comes from the first two `groups`, and is applied to all of them.
        """
        draws = self._store.column(
            f"SELECT draw {self._rows} AND has({{ids:Array(String)}}, call_id)",
            ids=list(shift.examples),
            **self._values,
        )
        examples = np.flatnonzero(np.isin(self._draws, draws))
        if not all(map(len, (examples, *groups))):
            return None
        rows = np.unique(np.concatenate([examples, *groups]))
        self._read(rows[self._ids[rows] == ""])
        centres = rows.searchsorted(examples)
        near = self._features(self._texts[rows].tolist())(centres).mean(axis=0)
        nears = [near[rows.searchsorted(group)] for group in groups]
        edge = sharpest_edge(*nears[:2][:: shift.sign])
        return [own >= edge for own in nears]

    def _between(self, start: int, end: int) -> Positions:
        days_back = (end - HOUR_S - self._hours) // DAY_S
        return self._one_each((self._hours >= start) & (self._hours < end), days_back)

    def _usual(self, ts: int, baseline: Baseline, like: Positions) -> Positions:
        """A sample of the baseline's texts."""
        earlier = baseline.earlier(np.array([ts]), DAY_S, int(self._hours.min()))
        days_back = (ts - HOUR_S - self._hours) // DAY_S
        days = (ts - earlier.ends[earlier.usable]) // DAY_S
        past = self._one_each(np.isin(days_back, days), days_back)
        return self._at_same_hours(past, like, self._features.most_baseline) if len(like) else like

    def _compare(self, ts: int, *groups: Positions) -> Check:
        rows = np.concatenate(groups)
        self._read(rows[self._ids[rows] == ""])
        texts = self._texts[rows].tolist()
        recent, weekday, other = np.split(
            np.arange(len(rows)), np.cumsum([len(group) for group in groups[:2]])
        )
        score, value, expected, members = most_changed(
            self._features(texts), recent, weekday, other, self._features.most_centres
        )
        if score < 1:
            return Check(ts, "steady", score)
        distinct: dict[str, str] = {}
        for row in rows[members]:
            distinct.setdefault(self._texts[row], self._ids[row])
        examples = tuple(distinct.values())[:_EXAMPLES]
        shift = Shift(ts - DAY_S, ts, score, value, expected, examples=examples)
        return Check(ts, "steady", score, value, expected, shift)

    def _one_each(self, wanted: np.ndarray, days_back: np.ndarray) -> Positions:
        """Of the wanted rows, one for each user and day: a user's texts are alike."""
        rows = np.flatnonzero(wanted)
        _, first = np.unique((days_back[rows] << 32) + self._authors[rows], return_index=True)
        return rows[np.sort(first)]

    def _at_same_hours(self, rows: Positions, recent: Positions, most: int) -> Positions:
        """Up to `most` of `rows`, spread over the day roughly as the recent ones are."""
        own, theirs = (self._hours[group] % DAY_S // (3 * HOUR_S) for group in (rows, recent))
        # A little slack, or chance differences between the hours would thin out a small baseline.
        quotas = np.bincount(theirs, minlength=8) * min(most, 1.2 * len(rows)) / len(recent)
        kept = [rows[own == block][: round(quota)] for block, quota in enumerate(quotas)]
        return np.sort(np.concatenate(kept))

    def _read(self, rows: Positions) -> None:
        if not len(rows):
            return
        chosen = "1" if len(self._draws) <= _READ_AT_ONCE else "draw IN {draws:Array(UInt64)}"
        found = self._store.columns(
            f"SELECT draw, call_id, text {self._rows} AND {chosen}",
            draws=self._draws[rows].tolist(),
            **self._values,
        )
        _, ours, theirs = np.intersect1d(self._draws, found["draw"], return_indices=True)
        self._ids[ours] = np.array(found["call_id"], dtype=object)[theirs]
        self._texts[ours] = np.array(found["text"], dtype=object)[theirs]
