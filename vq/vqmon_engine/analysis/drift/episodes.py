"""Turns a series' checks into episodes: one finding for each, however long it lasts."""

import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Protocol

from vqmon_engine.analysis.changes.onset import Onset
from vqmon_engine.analysis.drift.baseline import Baseline
from vqmon_model.durations import DAY_S, HOUR_S

SILENCE_S = 3 * DAY_S
# By this age an episode spans seven whole days, enough for a new baseline.
NEW_NORMAL_S = 8 * DAY_S
_CALM_S = 12 * HOUR_S
_CALM_SCORE = 0.5


@dataclass(frozen=True)
class Shift:
    """What moved, in the window from `start` to `end`."""

    start: int
    end: int
    strength: float
    value: float
    expected: float
    part: str = ""
    examples: tuple[str, ...] = ()

    @property
    def sign(self) -> int:
        return 1 if self.value > self.expected else -1


@dataclass(frozen=True)
class Check:
    ts: int
    state: Literal["learning", "too few users", "steady", "drifting"]
    score: float | None = None
    value: float | None = None
    expected: float | None = None
    shift: Shift | None = None  # where the score is 1 or more


@dataclass
class Episode:
    ts: int
    since: int  # where its baseline ends
    shift: Shift
    ended: int | None = None
    outcome: Literal["", "recovered", "new normal", "no traffic"] = ""
    id: str = ""  # empty until it is stored
    onset: Onset | None = None


class Detector(Protocol):
    def __call__(self, times: Sequence[int], baseline: Baseline) -> Iterator[Check]: ...

    def onset(self, shift: Shift, baseline: Baseline) -> Onset | None: ...

    def is_back(self, episode: Episode, ts: int, baseline: Baseline) -> bool:
        """Whether traffic since the episode was raised shows that it is over."""


def follow(
    detect: Detector,
    times: Sequence[int],
    baseline: Baseline,
    episodes: list[Episode],
    scores: dict[int, float],
) -> list[Check]:
    """Check at each of `times`, adding to `episodes` and to `scores`, which are by time.

    A check depends only on what came before it, so a replay finds what a live run did.
    """
    checks: list[Check] = []
    while len(checks) < len(times):
        # An episode that opens or ends changes the baseline, so the rest is checked anew.
        current = _after(baseline, episodes)
        for check in detect(times[len(checks) :], current):
            if check.score is not None:
                scores[check.ts] = check.score
            turned = _step(detect, check, episodes, scores, current)
            lasts = bool(episodes) and episodes[-1].ended is None
            checks.append(
                replace(check, state="drifting") if lasts and check.score is not None else check
            )
            if turned:
                break
    return checks


def _after(baseline: Baseline, episodes: list[Episode]) -> Baseline:
    """The baseline without the traffic of episodes, or only with that since a new normal."""
    for episode in episodes:
        calm_from = episode.ended or baseline.calm_from
        baseline = replace(baseline, calm_from=calm_from, in_episode=episode.ended is None)
        if baseline.pinned:
            continue
        if episode.ended is None:
            baseline = replace(baseline, end=episode.since)
        elif episode.outcome == "new normal":
            baseline = replace(baseline, start=episode.ts, skipped=())
        else:
            skipped = (*baseline.skipped, (episode.since, episode.ended))
            baseline = replace(baseline, skipped=skipped)
    return baseline


def _step(
    detect: Detector,
    check: Check,
    episodes: list[Episode],
    scores: dict[int, float],
    baseline: Baseline,
) -> bool:
    """Whether the check opens or ends an episode."""
    if not episodes or episodes[-1].ended is not None:
        if shift := check.shift:
            onset = detect.onset(shift, baseline)
            since = min(shift.start, onset.at) if onset else shift.start
            episodes.append(Episode(check.ts, since, shift, onset=onset))
        return shift is not None
    episode = episodes[-1]
    # The window that raised it may have held only the beginning, so the first day may say more.
    is_early = check.ts <= episode.ts + DAY_S
    if is_early and check.shift and check.shift.strength > episode.shift.strength:
        episode.shift = check.shift
        episode.onset = detect.onset(check.shift, baseline) or episode.onset
    times = sorted(scores)
    latest = [scores[ts] for ts in times[bisect.bisect_left(times, check.ts - _CALM_S) :]]
    is_calm = check.score is not None and len(latest) > 2 and max(latest) < _CALM_SCORE
    if is_calm and detect.is_back(episode, check.ts, baseline):
        episode.outcome = "recovered"
    elif not times or times[-1] <= check.ts - SILENCE_S:
        episode.outcome = "no traffic"
    elif not baseline.pinned and check.ts >= episode.ts + NEW_NORMAL_S:
        episode.outcome = "new normal"
    else:
        return False
    episode.ended = check.ts
    return True
