"""Moves units by the calls that changed: each unit's old rows go out, and its new ones come in."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

import msgspec

from vqmon_engine.pipeline import reading, tallies, unit_sums
from vqmon_engine.pipeline.ledger import Change
from vqmon_engine.pipeline.linking import bucket_of
from vqmon_engine.pipeline.sums import AllAddends
from vqmon_engine.pipeline.tallies import Head, Slice, Tags
from vqmon_engine.pipeline.unit_sums import TreeKey, UnitLabels
from vqmon_engine.store import Store
from vqmon_engine.store.binding import among
from vqmon_model.dimensions import APP
from vqmon_model.facts import Fact, UnitRow, UnitState

_HEAD = 0  # in place of a window
_NEVER_US = 2**62
_encode = msgspec.msgpack.Encoder().encode
_decode_head = msgspec.msgpack.Decoder(Head).decode
_decode_slice = msgspec.msgpack.Decoder(Slice).decode


@dataclass(slots=True)
class _Unit:
    key: str
    head: Head
    user: str = ""
    tags: Tags = field(default_factory=dict)
    labels: UnitLabels | None = None  # as stored; None for a new unit
    slices: dict[int, Slice] = field(default_factory=dict)  # those loaded or made in this batch
    apart: set[int] = field(default_factory=set)  # of those, the ones with a row of their own


class Units:
    def __init__(self, store: Store, version: int) -> None:
        self._store = store
        self._version = version
        self.states: list[UnitState] = []
        self._before: dict[tuple[int, str, int], UnitRow] = {}
        self._after: list[UnitRow] = []
        # Keyed by sign too, since the sums count additions and removals separately.
        self._trees: dict[tuple[TreeKey, int], list[int]] = defaultdict(lambda: [0, 0])

    def move(self, changes: Sequence[Change], rated: Collection[str]) -> None:
        """`rated` are the conversations whose own feedback or outcomes have changed."""
        moves: dict[str, list[tuple[Fact, int]]] = defaultdict(list)
        for sign, side in ((-1, 0), (1, 1)):
            for change in changes:
                if (fact := change[side]) is None:
                    continue
                if fact.conversation or not tallies.is_single(fact):
                    moves[tallies.unit_of(fact)].append((fact, sign))
                else:
                    self._note([unit_sums.single_row(fact)], sign)
                    count = self._trees[
                        (fact.root_bucket, fact.place, fact.variants, (fact.mark,)), sign
                    ]
                    count[0] += 1
                    count[1] += 1
        rated_units = {"c:" + conversation for conversation in rated}
        units = self._load(moves, rated_units)
        for key, own in moves.items():
            unit = units.get(key) or units.setdefault(key, _Unit(key, Head(_HEAD)))
            for fact, sign in own:
                _tally(unit, fact, sign)
        to_rate = [
            key[2:]
            for key, unit in units.items()
            if key in rated_units or (unit.labels is None and key[0] == "c")
        ]
        ratings = reading.ratings(self._store, to_rate, of_calls=False)
        for conversation in to_rate:
            units["c:" + conversation].head.rating = ratings.get(conversation) or reading.Rating()
        self._save(units)

    def close(self, addends: AllAddends) -> list[UnitRow]:
        """Adds the changes to the sums, and returns the rows to write."""
        units, groups = addends["units", 0], addends["groups", 0]
        written = []
        for row in self._after:
            old = self._before.pop((row.bucket, row.unit, row.piece), None)
            if old != row:
                if old is not None:
                    unit_sums.add_row(units, groups, old, -1)
                unit_sums.add_row(units, groups, row, 1)
                written.append(row)
        for old in self._before.values():
            unit_sums.add_row(units, groups, old, -1)
            old.deleted = 1
            written.append(old)
        for row in written:
            row.version = self._version
        for (key, sign), count in self._trees.items():
            if self._trees.get((key, -sign)) != count:
                unit_sums.add_trees(addends, key, sign * count[0], sign * count[1])
        return written

    def _note(self, rows: Iterator[UnitRow] | list[UnitRow], sign: int) -> None:
        if sign > 0:
            self._after += rows
        else:
            self._before.update(((row.bucket, row.unit, row.piece), row) for row in rows)

    def _note_slice(
        self, unit: _Unit, bucket: int, labels: UnitLabels, whole: Sequence[float], sign: int
    ) -> None:
        part = unit.slices[bucket]
        vectors = unit_sums.slice_vectors(part)
        if whole and bucket == unit.head.home:
            unit_sums.add_whole(vectors, unit.head, whole)
        ts_us = _time_of(part, bucket)
        self._note(unit_sums.rows_of(unit.key, bucket, ts_us, labels, vectors, unit.tags), sign)
        for key, trees, neighbours in unit_sums.trees_of(bucket, part):
            count = self._trees[key, sign]
            count[0] += trees
            count[1] += neighbours

    def _load(self, moves: dict[str, list[tuple[Fact, int]]], rated: set[str]) -> dict[str, _Unit]:
        """Each unit's head and the slices that its calls touch, whose rows are taken out."""
        if not moves and not rated:
            return {}
        wanted = {
            (key, bucket)
            for key, own in moves.items()
            for fact, _ in own
            for bucket in (bucket_of(fact), fact.root_bucket)
        }
        buckets = {_HEAD, *(bucket for _, bucket in wanted)}
        states = self._states(f"{among('unit', rated.union(moves))} AND {among('bucket', buckets)}")
        units = {}
        for state in states:
            if state.bucket == _HEAD:
                head = _decode_head(state.state)
                unit = units[state.unit] = _Unit(state.unit, head, state.user, state.tags)
                assert head.first is not None
                unit.slices[head.home] = head.first
                unit.labels, whole = unit_sums.describe(head, unit.user)
                self._note_slice(unit, head.home, unit.labels, whole, -1)
        self._take(units, [state for state in states if (state.unit, state.bucket) in wanted])
        return units

    def _states(self, where: str) -> list[UnitState]:
        latest = {(s.unit, s.bucket): s for s in reading.stored(self._store, UnitState, where)}
        return [state for state in latest.values() if not state.deleted]

    def _take(self, units: dict[str, _Unit], states: Sequence[UnitState]) -> None:
        for state in states:
            unit = units.get(state.unit)
            if unit and unit.labels and state.bucket != _HEAD and state.bucket not in unit.slices:
                unit.slices[state.bucket] = _decode_slice(state.state)
                unit.tags |= state.tags
                unit.apart.add(state.bucket)
                self._note_slice(unit, state.bucket, unit.labels, (), -1)

    def _save(self, units: dict[str, _Unit]) -> None:
        described = {
            key: unit_sums.describe(unit.head, unit.user)
            for key, unit in units.items()
            if unit.head.totals
        }
        # Only new labels, or the loss of its first window, reach a unit's other slices.
        if shaken := [
            key
            for key, (labels, _) in described.items()
            if (unit := units[key]).labels
            and (labels != unit.labels or unit.slices[unit.head.home].is_empty())
        ]:
            self._take(units, self._states(among("unit", shaken)))
        for key, unit in units.items():
            head, kept = unit.head, {b: s for b, s in unit.slices.items() if not s.is_empty()}
            if key not in described or not kept:
                self._state(unit, _HEAD, None)
                kept = {}
            else:
                labels, whole = described[key]
                head.home = min(kept)
                for bucket in kept:
                    self._note_slice(unit, bucket, labels, whole, 1)
                head.first = kept.pop(head.home)
                self._state(unit, _HEAD, head)
            for bucket in unit.apart.union(kept):
                self._state(unit, bucket, kept.get(bucket))

    def _state(self, unit: _Unit, bucket: int, state: Head | Slice | None) -> None:
        row = UnitState(unit.key, bucket, 0, "", "", {}, b"", self._version, int(state is None))
        if state is not None:
            row.state = _encode(state)
        if state is not None and unit.tags:
            row.tags = {p[-1]: unit.tags[p[-1]] for p in state.pieces() if p[-1] in unit.tags}
        if isinstance(state, Head) and state.first:
            row.ts_us, row.user = _time_of(state.first, state.home), unit.user
            row.app = min(state.first.spent or state.weights)[APP]
        self.states.append(row)


def _time_of(part: Slice, bucket: int) -> int:
    return bucket * 10**6 if part.ts_us == _NEVER_US else part.ts_us


def _tally(unit: _Unit, fact: Fact, sign: int) -> None:
    head, slices = unit.head, unit.slices
    own, roots = (
        slices.get(bucket) or slices.setdefault(bucket, Slice(_NEVER_US))
        for bucket in (bucket_of(fact), fact.root_bucket)
    )
    # The user and the tags are kept outside the tallies, in columns from which they can be erased.
    if fact.tags:
        unit.tags[fact.tags_key] = fact.tags
    if sign > 0 and (fact.user > unit.user or (not head.totals and not unit.user)):
        unit.user, head.user_group = fact.user, fact.user_group
    elif sign > 0 and not unit.user and not fact.parent_id:
        head.user_group = fact.user_group
    tallies.tally(head, own, roots, fact, sign, unit.tags)
