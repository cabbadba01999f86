"""Moves the sums by what a batch adds and takes back."""

import functools
import hashlib
import itertools
import operator
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from vqmon_engine.jobs import WINDOW_S
from vqmon_engine.pipeline import reading
from vqmon_engine.store import Store
from vqmon_engine.store.binding import among
from vqmon_model import facts
from vqmon_model.facts import Sum

GRAINS = {
    "calls": (WINDOW_S, 3600, 86_400),
    "units": (WINDOW_S, 3600, 86_400),
    "safety": (WINDOW_S, 3600, 86_400),
    "groups": (3600,),
}
# From this entry on, a zero is a known value and counts as a term. Before it, a zero does not.
_NULLABLE_FROM = {"calls": facts.CALL_SUMS.index(facts.CALL_TOKENS[0])}
_MOST_CACHED = 30_000
_NOTHING = 1e-9

Labels = tuple[tuple[str, ...], tuple[str, ...], tuple[str, ...]]  # place, variants, more
Cell = tuple[int, Labels]  # with its window


class Counts(NamedTuple):
    """The parts of a sum that have no fixed entries."""

    tallies: dict[Any, Any]
    latency: dict[Any, Any]
    ttft: dict[Any, Any]
    lags: list[float]


class Addends:
    """Rows to add to, or take from, the sums of one kind."""

    def __init__(self) -> None:
        self.cells: dict[Cell, int] = {}
        self._places: list[int] = []
        self._rows: list[Sequence[float | None]] = []
        self._times: list[int] = []
        self.counts: dict[int, Counts] = {}

    def add(self, cell: Cell, row: Sequence[float | None], times: int) -> int:
        """A negative `times` takes it back. Returns the cell's number."""
        place = self.cells.setdefault(cell, len(self.cells))
        self._places.append(place)
        self._rows.append(row)
        self._times.append(times)
        return place

    def totals(self, nullable_from: int | None) -> NDArray[np.float64]:
        """For each cell, the change in its entries and then that in their terms."""
        rows = np.array(self._rows, dtype=float)
        known = np.isfinite(rows)
        rows[~known] = 0
        known[:, :nullable_from] &= rows[:, :nullable_from] != 0
        both = np.hstack([rows, known]) * np.array(self._times)[:, None]
        return _by_group(both, np.array(self._places), len(self.cells))


AllAddends = dict[tuple[str, int], Addends]  # by kind and, where that varies, the rows' length


def _by_group(rows: NDArray[np.float64], groups: NDArray[Any], size: int) -> NDArray[np.float64]:
    return np.stack([np.bincount(groups, column, size) for column in rows.T], axis=1)


@functools.lru_cache(maxsize=65_536)
def label_hash(labels: object) -> int:
    return int.from_bytes(hashlib.blake2b(msgspec.json.encode(labels), digest_size=8).digest()) >> 2


class Book:
    """The sums as the latest batch left them. Those that were written lately are not read again."""

    def __init__(self) -> None:
        self._cached: dict[int, Sum] = {}

    def move(self, store: Store, addends: AllAddends, version: int) -> list[Sum]:
        moves = [
            move for (kind, _), own in addends.items() if own.cells for move in _moves(kind, own)
        ]
        known = self._read(store, [blank for blanks, _, _ in moves for blank in blanks])
        written = []
        for blanks, deltas, counts in moves:
            olds = [known.get(blank.key) for blank in blanks]
            width = deltas.shape[1] // 2
            if found := [n for n, old in enumerate(olds) if old]:
                deltas[found] += [old.v + old.terms for old in olds if old]
            terms = np.maximum(deltas[:, width:], 0).round().astype(np.int64)
            values = np.where(terms > 0, deltas[:, :width], 0)
            rows = zip(blanks, olds, values.tolist(), terms.tolist(), counts, strict=True)
            for new, old, its_values, its_terms, its_counts in rows:
                new.v, new.terms = its_values, its_terms
                if its_counts:
                    _count(new, old, its_counts)
                new.version, new.deleted = version, int(not any(new.terms))
                written.append(new)
        if len(self._cached) > _MOST_CACHED:
            self._cached = {}
        self._cached.update((row.key, row) for row in written[-_MOST_CACHED:])
        for row in written[:-_MOST_CACHED]:
            self._cached.pop(row.key, None)
        return written

    def _read(self, store: Store, wanted: Sequence[Sum]) -> dict[int, Sum]:
        known = {row.key: self._cached[row.key] for row in wanted if row.key in self._cached}
        missing = [row for row in wanted if row.key not in known]
        if missing:
            buckets = defaultdict(set)
            for row in missing:
                buckets[row.grain].add(row.bucket)
            times = " OR ".join(
                f"grain = {grain} AND bucket IN {sorted(own)}" for grain, own in buckets.items()
            )
            where = f"kind IN {list(GRAINS)} AND ({times}) AND "
            where += among("key", [row.key for row in missing])
            known.update((row.key, row) for row in reading.stored(store, Sum, where))
        return known


def _moves(
    kind: str, addends: Addends
) -> Iterator[tuple[list[Sum], NDArray[np.float64], list[list[Counts]]]]:
    """For each grain: the rows that change, still empty, and what to add to each."""
    totals = addends.totals(_NULLABLE_FROM.get(kind))
    # A check of a call's text, say, takes the call out of most sums and puts the same back.
    # But a unit's new user or tag must give its day a new version: see `dimension_days`.
    moves = (np.abs(totals).max(axis=1) > 0) | (kind == "units")
    for number, own in addends.counts.items():
        moves[number] = moves[number] or any(any(counts.values()) for counts in own[:3])
    cells = list(itertools.compress(enumerate(addends.cells), moves.tolist()))
    totals = totals[moves]
    hashes = {number: label_hash((kind, labels)) for number, (_, labels) in cells}
    for grain in GRAINS[kind] if cells else ():
        places: dict[int, int] = {}
        blanks: list[Sum] = []
        counts: list[list[Counts]] = []
        groups = []
        for number, (window, labels) in cells:
            bucket = window // grain * grain
            key = hashes[number] ^ (bucket << 17 | grain)
            if (place := places.setdefault(key, len(places))) == len(blanks):
                blanks.append(Sum(kind, grain, bucket, key, *labels, [], [], {}, {}, {}))
                counts.append([])
            groups.append(place)
            if number in addends.counts:
                counts[place].append(addends.counts[number])
        yield blanks, _by_group(totals, np.array(groups), len(blanks)), counts


def _count(new: Sum, old: Sum | None, counts: Sequence[Counts]) -> None:
    before = old or new
    new.tallies = _merged(before.tallies, map(operator.itemgetter(0), counts))
    new.latency = _merged(before.latency, map(operator.itemgetter(1), counts))
    new.ttft = _merged(before.ttft, map(operator.itemgetter(2), counts))
    # A maximum cannot be subtracted, so it stays even if the late call is taken out.
    new.longest_lag_s = max(before.longest_lag_s, *(own.lags[0] for own in counts))


def _merged(before: dict[Any, Any], changes: Iterable[dict[Any, Any]]) -> dict[Any, Any]:
    total = before.copy()
    for change in changes:
        for key, amount in change.items():
            if (after := total.get(key, 0) + amount) > _NOTHING:
                total[key] = after
            elif after > -_NOTHING:
                total.pop(key, None)
            else:  # another cell of the same row may yet add to it
                total[key] = after
    if total and min(total.values()) < 0:
        return {key: amount for key, amount in total.items() if amount > 0}
    return total
