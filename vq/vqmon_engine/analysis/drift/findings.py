"""Keeps episodes in the store, as findings with a summary and examples."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from vqmon_engine.analysis.changes.arrivals import began_at
from vqmon_engine.analysis.changes.onset import Onset
from vqmon_engine.analysis.drift.episodes import Episode, Shift
from vqmon_engine.analysis.drift.hours import rows_of
from vqmon_engine.analysis.drift.series import FIGURES, VERSION, Figure, describe_topic
from vqmon_engine.analysis.drift.settings import DriftSettings
from vqmon_engine.analysis.drift.versions import version_changes
from vqmon_engine.jobs import Windows
from vqmon_engine.store import Store
from vqmon_model.durations import DAY_S, HOUR_S

_EXAMPLES = 5
_ONSET = ("onset", "since_earliest", "since_latest")
_Row = dict[str, Any]


class Findings:
    """The stored findings, as they stood before the check at `start`, and what a run changes."""

    def __init__(self, store: Store, options: DriftSettings, start: int) -> None:
        self._store, self._options, self._start = store, options, start
        self._stored: dict[tuple[str, str], list[_Row]] = defaultdict(list)
        self._changed: list[_Row] = []
        columns = "* EXCEPT (arrived, version, deleted)"
        for row in store.rows(f"SELECT {columns} FROM drift_episodes FINAL ORDER BY ts"):
            times = {
                name: row[name] and int(row[name]) for name in ("ts", "since", "ended", *_ONSET)
            }
            self._stored[row["app"], row["series"]].append(row | times)

    def unfinished(self) -> list[tuple[str, str]]:
        """The apps and series with a finding that checks from `start` on can change."""
        return [key for key, rows in self._stored.items() if any(map(self._is_unfinished, rows))]

    def episodes(self, app: str, series: str) -> list[Episode]:
        return [
            Episode(
                row["ts"],
                row["since"],
                Shift(
                    0,
                    0,
                    row["strength"],
                    row["value"],
                    row["expected"],
                    row["part"],
                    tuple(row["examples"]),
                ),
                None if self._is_unfinished(row) else row["ended"],
                "" if self._is_unfinished(row) else row["outcome"],
                id=row["id"],
                onset=Onset(*(row[name] for name in _ONSET)) if row["onset"] else None,
            )
            for row in self._stored[app, series]
            if row["ts"] < self._start
        ]

    def update(self, app: str, series: str, episodes: list[Episode], judged: set[int]) -> None:
        """`judged` holds the times of the checks that had enough to go on."""
        stored = {row["id"]: row for row in self._stored[app, series]}
        replayed = [row for row in stored.values() if row["ts"] >= self._start]
        for episode in episodes:
            # Late data may move an episode a little. It keeps its id, so that it alerts once.
            twin = next((row for row in replayed if _overlap(row, episode)), None)
            if twin and not episode.id:
                replayed.remove(twin)
                episode.id = twin["id"]
            row = stored.get(episode.id) or {"id": _id(app, series, episode.ts)}
            row = row | {name: getattr(episode, name) for name in ("ts", "since", "ended")}
            row |= {"app": app, "series": series, "outcome": episode.outcome}
            if episode.shift.end:
                row |= self._description(app, series, episode.shift)
                row |= self._beginning(app, episode)
            if row != stored.get(episode.id):
                self._changed.append(row)
        # Keep an ended finding that could not be checked again, as when its texts have expired.
        gone = [row for row in replayed if row["ts"] in judged or row["ended"] is None]
        self._changed += [row | {"deleted": 1} for row in gone]

    def update_versions(self, end: int) -> None:
        """A change of version is over at once. It stays open for a day, for people to see it."""
        rows = [row for key, rows in self._stored.items() if key[1] == VERSION for row in rows]
        stored = {row["id"]: row for row in rows if self._is_unfinished(row)}
        found = {id_: row for id_, row in stored.items() if row["ts"] < self._start}
        watched = VERSION not in self._options.ignore
        for change in version_changes(self._store, self._start, end) if watched else ():
            part = f"{change.alias}\n{change.new}"
            twins = (
                id_
                for id_, row in stored.items()
                if (row["app"], row["part"]) == (change.app, part)
                and abs(row["ts"] - change.ts) < DAY_S
            )
            id_ = next(twins, _id(change.app, part, change.ts))
            examples = self._store.column(
                f"""
                SELECT id FROM call_events
                WHERE {Windows([change.ts - HOUR_S], HOUR_S).sql()} AND app = {{app:String}}
                    AND request_model = {{alias:String}} AND model = {{new:String}}
                ORDER BY sampled DESC, ts, id LIMIT {_EXAMPLES}""",
                **change._asdict(),
            )
            found[id_] = {
                "id": id_, "ts": change.ts, "since": change.ts - HOUR_S, "app": change.app,
                "series": VERSION, "part": part, "strength": 1, "examples": examples,
                "size": change.share, "value": change.share, "expected": 0, "cause": "",
                **dict.fromkeys(_ONSET[:2], change.ts - HOUR_S), "since_latest": change.ts,
                "summary": f"The model behind {change.alias} changed from {change.old} to "
                f"{change.new} ({change.share:.0%} of its requests in that hour)",
            }  # fmt: skip
        for id_, row in found.items():
            ended = row["ts"] + DAY_S if row["ts"] + DAY_S <= end else None
            row = row | {"ended": ended, "outcome": "new normal" if ended else ""}
            if row != stored.get(id_):
                self._changed.append(row)
        self._changed += [row | {"deleted": 1} for id_, row in stored.items() if id_ not in found]

    def save(self) -> None:
        if self._changed:
            version = self._store.new_version("drift_episodes")
            rows = ({**row, "version": version} for row in self._changed)
            self._store.insert("drift_episodes", rows)

    def _is_unfinished(self, row: _Row) -> bool:
        return bool(row["ended"] is None or row["ended"] >= self._start)

    def _description(self, app: str, series: str, shift: Shift) -> _Row:
        examples: Iterable[str] = shift.examples
        if figure := FIGURES.get(series):
            summary, size = figure.describe(shift.part, shift.value, shift.expected)
            examples = self._extremes(app, figure, shift)
        else:
            summary, size = describe_topic(series, shift.value, shift.expected)
        facts = {name: getattr(shift, name) for name in ("part", "strength", "value", "expected")}
        return facts | {"summary": summary, "size": size, "examples": list(examples)}

    def _beginning(self, app: str, episode: Episode) -> _Row:
        if episode.onset is None:
            return dict.fromkeys(_ONSET) | {"cause": ""}
        cause = began_at(self._store, app, episode.onset, episode.shift.end)
        return dict(zip(_ONSET, episode.onset, strict=True)) | {"cause": cause}

    def _extremes(self, app: str, figure: Figure, shift: Shift) -> list[str]:
        """Calls of different users that lie furthest in the direction of the shift."""
        hours = Windows(range(shift.start, shift.end, HOUR_S), HOUR_S)
        before = "log({expected:Float64})" if figure.kind == "amount" else "{expected:Float64}"
        return self._store.column(
            f"""
            SELECT id, {shift.sign} * ({figure.parts[shift.part]} - {before}) AS beyond
            FROM ({rows_of(figure, self._options, hours)})
            WHERE app = {{app:String}} AND id != '' AND beyond > 0
            ORDER BY sampled DESC, beyond DESC, id LIMIT 1 BY author LIMIT {_EXAMPLES}""",
            app=app,
            expected=shift.expected,
        )


def _overlap(row: _Row, episode: Episode) -> bool:
    return bool(row["since"] < (episode.ended or 2**40) and episode.since < (row["ended"] or 2**40))


def _id(app: str, series: str, ts: int) -> str:
    return hashlib.sha256(f"{app}\n{series}\n{ts}".encode()).hexdigest()[:12]
