"""Counts lost events: in a ledger beside the spool, and as `drop` events."""

import contextlib
import os
import platform
import time
from collections import Counter, deque
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from vqmon._delivery import files
from vqmon._runtime import warn

KEPT_DAYS = 7
DROP_MARK = b'"type":"drop"'
_Days = dict[int, dict[str, dict[str, int]]]


def drop_event(reason: str, count: int, app: str | None, destination: str | None) -> dict[str, Any]:
    return {
        "v": 1,
        "type": "drop",
        "id": os.urandom(16).hex(),
        "ts": time.time(),
        "reason": reason,
        "count": count,
        "app": app and app[:256],
        "host": platform.node()[:256],
        "destination": destination and destination[:256],
    }


def tally(lines: bytes) -> tuple[int, Counter[str]]:
    """The number of events in `lines`, and apart from it the drops they report, by reason."""
    count = lines.count(b"\n")
    reported: Counter[str] = Counter()
    for line in lines.split(b"\n") if DROP_MARK in lines else ():
        if DROP_MARK in line:
            with contextlib.suppress(ValueError, LookupError, TypeError, msgspec.DecodeError):
                event = msgspec.json.decode(line)
                if event["type"] == "drop":
                    reported[event["reason"]] += event["count"]
                    count -= 1
    return count, reported


class Ledger:
    """Counts by day, shared by all processes. They stay in memory while the disk is unwritable."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._unsaved: deque[tuple[str, str, int]] = deque()

    def dropped(self, reason: str, count: int, destination: str | None = None) -> None:
        if count:
            self._unsaved.append(("drops", reason, count))
            bound = f" for {destination}" if destination else ""
            warn(f"drop {reason}", f"dropped {count:,} events{bound} ({reason}).")

    def thinned(self, count: int) -> None:
        self._unsaved.append(("thinned", "scans", count))
        warn(
            "thinned",
            f"the writer is behind, so it did not scan {count:,} calls or keep their text.",
        )

    def failed(self, errors: Mapping[str, int]) -> None:
        self._unsaved.extend(("errors", where, count) for where, count in errors.items())

    def save(self) -> None:
        news: Counter[tuple[str, str]] = Counter()
        with contextlib.suppress(IndexError):
            while True:
                kind, name, count = self._unsaved.popleft()
                news[kind, name] += count
        if news and not self._add(news):
            self._unsaved.extend((kind, name, count) for (kind, name), count in news.items())

    def totals(self, kind: str) -> dict[str, int]:
        totals: Counter[str] = Counter()
        for day in self._read().values():
            totals.update(day.get(kind, {}))
        return dict(totals)

    def _add(self, news: Counter[tuple[str, str]]) -> bool:
        with (
            contextlib.suppress(OSError),
            files.File(self._folder / "ledger.lock", os.O_CREAT) as f,
        ):
            if f.lock(timeout=0.1):
                days = self._read()
                for (kind, name), count in news.items():
                    counts = days.setdefault(_today(), {}).setdefault(kind, {})
                    counts[name] = counts.get(name, 0) + count
                files.replace(self._folder / "ledger.json", msgspec.json.encode(days))
                return True
        return False

    def _read(self) -> _Days:
        try:
            days = msgspec.json.decode((self._folder / "ledger.json").read_bytes(), type=_Days)
        except (OSError, ValueError, msgspec.DecodeError):
            return {}
        return {day: counts for day, counts in days.items() if day >= _today() - KEPT_DAYS}


def _today() -> int:
    return int(time.time() // 86_400)
