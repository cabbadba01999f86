"""Runs every series' checks over a stretch of hours, and stores their scores and findings."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from vqmon_engine.analysis.changes.onset import Floats
from vqmon_engine.analysis.drift import lasting, topics
from vqmon_engine.analysis.drift.baseline import Baseline
from vqmon_engine.analysis.drift.episodes import (
    NEW_NORMAL_S,
    SILENCE_S,
    Check,
    Detector,
    Episode,
    Shift,
    follow,
)
from vqmon_engine.analysis.drift.features import Embeddings, HashedWords
from vqmon_engine.analysis.drift.figures import FigureDetector
from vqmon_engine.analysis.drift.findings import Findings
from vqmon_engine.analysis.drift.hours import GROUPS
from vqmon_engine.analysis.drift.series import FIGURES, TOPICS, VERSION
from vqmon_engine.analysis.drift.settings import DriftSettings
from vqmon_engine.store import Store
from vqmon_model.durations import DAY_S, HOUR_S

# An app is checked for this long after its last call, which lets its findings end.
_AFTERMATH_S = SILENCE_S + 2 * DAY_S
_RUN_S = lasting.RUNS_S[-1] + DAY_S
_STRETCH_S = 28 * DAY_S  # bounds memory, and the work that a kill can lose


def next_stretch(store: Store, start: int, end: int) -> tuple[int, int] | None:
    """The first and last check of the next run from `start` on, past any time without traffic."""
    hour = store.value(
        f"SELECT minOrNull(hour) FROM drift_hours WHERE {_between(start - _AFTERMATH_S, end)}"
    )
    if hour is None or start > end:
        return None
    first = max(start, int(hour) + HOUR_S)
    return first, min(end, first + _STRETCH_S)


def check(store: Store, options: DriftSettings, start: int, end: int) -> None:
    """Do, or do again, the checks at each hour from `start` to `end`."""
    findings = Findings(store, options, start)
    scores: dict[tuple[str, str], dict[int, float]] = defaultdict(dict)
    for app, series, ts, score in _earlier_scores(store, start, findings):
        scores[app, series][ts] = score
    last_hours = store.columns(f"""
        SELECT app, toUnixTimestamp(max(hour)) AS last FROM drift_hours FINAL
        WHERE {_between(start - _AFTERMATH_S, end)} GROUP BY app ORDER BY app""")
    unfinished = {key for key in findings.unfinished() if key[1] != VERSION}
    rows = []
    for app, last in zip(*last_hours.values(), strict=True):
        baseline = Baseline.of(options, app)
        times = range(start, min(end, last + _AFTERMATH_S) + 1, HOUR_S)
        detectors = dict(_detectors(store, options, app, baseline, times))
        for series in {*detectors, *(series for its_app, series in unfinished if its_app == app)}:
            own = [ts for ts in times if series not in TOPICS or ts % topics.EVERY_S == 0]
            episodes = findings.episodes(app, series)
            detect = detectors.get(series, _Gone())
            checks = follow(detect, own, baseline, episodes, scores[app, series])
            judged = {check.ts for check in checks if check.score is not None}
            findings.update(app, series, episodes, judged)
            rows += [
                {"app": app, "series": series}
                | {name: getattr(c, name) for name in ("ts", "state", "score", "value", "expected")}
                for c in checks
            ]
    findings.update_versions(end)
    store.replace_rows("drift_checks", _between(start, end + 1, "ts"), rows)
    findings.save()


def _earlier_scores(
    store: Store, start: int, findings: Findings
) -> Iterator[tuple[str, str, int, float]]:
    if findings.unfinished():
        found = store.columns(f"""
            SELECT app, series, toUnixTimestamp(ts) AS at, score FROM drift_scores
            WHERE {_between(start - SILENCE_S, start, "ts")} AND score IS NOT NULL""")
        yield from zip(*found.values(), strict=True)


def _detectors(
    store: Store, options: DriftSettings, app: str, baseline: Baseline, times: range
) -> Iterator[tuple[str, Detector]]:
    # A frozen baseline lies further back than a rolling one.
    reach = (baseline.days + 3) * DAY_S + NEW_NORMAL_S + _RUN_S
    origin = (times[0] - reach) // DAY_S * DAY_S
    hours = _between(origin, times[-1])
    if baseline.pinned:
        origin = min(baseline.start, times[0] - _RUN_S)
        recent = _between(times[0] - _RUN_S, times[-1])
        hours = f"({_between(baseline.start, min(baseline.end, times[-1]))} OR {recent})"
    origin -= HOUR_S
    for name, parts in _hours(store, app, hours, origin, times[-1]).items():
        if name not in options.ignore:
            yield name, FigureDetector(FIGURES[name], origin, parts, options.min_change)
    if any(ts % topics.EVERY_S == 0 for ts in times):
        for name in TOPICS.keys() - options.ignore:
            features = Embeddings(options.embeddings) if options.embeddings else HashedWords()
            if detector := topics.TopicDetector(store, app, name, hours, features):
                yield name, detector


def _hours(
    store: Store, app: str, hours: str, origin: int, end: int
) -> dict[str, dict[str, tuple[Floats, Floats]]]:
    rows = store.rows(
        f"""
        SELECT series, part, groupArray(toUnixTimestamp(hour)) AS starts,
            groupArrayArray(users) AS all_users, groupArrayArray(sums) AS all_sums
        FROM drift_hours FINAL WHERE app = {{app:String}} AND {hours}
        GROUP BY series, part ORDER BY series, part""",
        app=app,
    )
    found: dict[str, dict[str, tuple[Floats, Floats]]] = defaultdict(dict)
    for row in rows:
        users, sums = np.zeros((2, (end - origin) // HOUR_S, GROUPS))
        positions = (np.array(row["starts"]) - origin) // HOUR_S
        users[positions] = np.reshape(row["all_users"], (-1, GROUPS))
        sums[positions] = np.reshape(row["all_sums"], (-1, GROUPS))
        found[row["series"]][row["part"]] = users, sums
    return found


class _Gone:
    """The detector for a series that has no data any more, so that its open finding ends."""

    def __call__(self, times: Sequence[int], baseline: Baseline) -> Iterator[Check]:
        return (Check(ts, "too few users") for ts in times)

    def onset(self, shift: Shift, baseline: Baseline) -> None:
        return None

    def is_back(self, episode: Episode, ts: int, baseline: Baseline) -> bool:
        return False


def _between(start: int, end: int, column: str = "hour") -> str:
    return f"({column} >= toDateTime({max(start, 0)}) AND {column} < toDateTime({max(end, 0)}))"
