"""What is kept of a unit, so that a call can be added or taken out without reading the others.

A unit is a conversation, or else a root call with all beneath it. Everything here is a sum or a
count, so the order of arrival makes no difference.
"""

import operator
from collections.abc import Hashable, Sequence
from typing import TypeVar

import msgspec

from vqmon_engine.pipeline.reading import Rating
from vqmon_model.dimensions import NAME, PLACE, POOL, Place, replaced
from vqmon_model.facts import Fact

K = TypeVar("K", bound=Hashable)
Piece = tuple[str, ...]  # a place, and the key of its calls' tags if they have any
Tags = dict[str, dict[str, str]]  # by that key
# Each vector starts with its number of calls, and is dropped when that reaches 0.
Vectors = dict[Piece, list[float]]
Member = tuple[bool, Place, tuple[str, ...], str]  # is it a child; its place, variants and mark
_UNPRICED_AT = 4
_MOST_PIECES = 32
_NO_TREE_SUMS = (0, 0, 0, 0, 0)


class _State(msgspec.Struct, array_like=True, gc=False):
    pass


class Tree(_State):
    members: dict[Member, int] = {}
    weights: Vectors = {}
    loose: list[float] = []  # the TREE_SUMS that its requests share
    expects_request: int = 0

    def is_blind(self) -> bool:
        return self.expects_request > 0 and not any(weight[2] for weight in self.weights.values())


class Slice(_State):
    """A unit's calls of one window, and the trees whose roots lie in it."""

    ts_us: int
    spent: Vectors = {}  # TREE_SUMS and SPEND_SUMS
    singles: dict[Member, int] = {}  # calls without parent or child
    trees: dict[str, Tree] = {}

    def is_empty(self) -> bool:
        return not (self.spent or self.singles or self.trees)

    def pieces(self) -> list[Piece]:
        return [*self.spent, *(piece for tree in self.trees.values() for piece in tree.weights)]


class Head(_State):
    """The unit as a whole, with the slice of its first window."""

    home: int
    first: Slice | None = None
    totals: list[float] = []
    weights: Vectors = {}
    marks: dict[str, int] = {}
    segments: dict[str, int] = {}
    arms: dict[tuple[str, str], int] = {}
    rating: Rating = Rating()  # of the conversation itself
    user_group: int = 0

    def pieces(self) -> list[Piece]:
        return [*self.weights, *(self.first.pieces() if self.first else ())]


def unit_of(fact: Fact) -> str:
    return "c:" + fact.conversation if fact.conversation else "r:" + fact.root_id


def piece_of(place: Place, tags_key: str) -> Piece:
    return (*place, tags_key) if tags_key else place


def parts_of(piece: Piece, tags: Tags) -> tuple[Place, dict[str, str]]:
    return (piece, {}) if len(piece) == len(PLACE) else (piece[:-1], tags.get(piece[-1], {}))


def is_single(fact: Fact) -> bool:
    return not (fact.parent_id or fact.has_children)


def _spends(f: Fact) -> bool:
    return f.is_request or f.unpriced or f.cost_usd is not None or f.energy_j is not None


def _expects_request(f: Fact) -> bool:
    """A monitored function that shows no request has most likely made one that was not seen."""
    return f.kind == "function" and not f.parent_id and f.status != "error"


def totals_of(f: Fact) -> Sequence[float]:
    """What decides the unit's own figures: see `unit_sums._whole`."""
    is_root, failed = not f.parent_id, f.status == "error"
    is_blind = _expects_request(f) and not f.has_children and not _spends(f)
    return (
        is_root, is_root and failed, f.slow, f.unpriced or is_blind, f.cost_usd is not None,
        f.carbon_g is not None, f.is_request and f.carbon_g is None and not failed,
        f.score_total, f.scores, f.value_total, f.valuations,
        f.passed is not None, f.passed or 0,
    )  # fmt: skip


def tree_sums_of(f: Fact) -> Sequence[float]:
    if f.parent_id:
        return (0, 0, 0, 0, f.value_total)
    return (1, f.status == "error", f.duration_s is not None, f.duration_s or 0, f.value_total)


def spend_of(f: Fact) -> Sequence[float]:
    energy_j = f.energy_j or 0
    return (
        f.input_tokens or 0, f.output_tokens or 0, f.token_cost_usd or 0, f.gpu_cost_usd or 0,
        f.electricity_cost_usd or 0, energy_j, energy_j if f.place[POOL] else 0,
        f.carbon_g or 0, f.embodied_g or 0,
    )  # fmt: skip


def tally(head: Head, own: Slice, roots: Slice, f: Fact, sign: int, tags: Tags) -> None:
    """Add a call, or take it out. `own` is the slice of its window, and `roots` of its root's."""
    piece = piece_of(replaced(f.place, NAME, f.root_name), f.tags_key)
    spends = _spends(f)
    weight = (not f.parent_id, spends, f.unpriced, f.cost_usd or 0)
    head.totals = _moved(head.totals, totals_of(f), sign)
    _move(head.weights, _among(head.weights, piece, sign, tags), weight, sign)
    _count(head.marks, f.mark, sign)
    if f.segment:
        _count(head.segments, f.segment, sign)
    for arm in f.experiments.items():
        _count(head.arms, arm, sign)
    if sign > 0 and f.ts_us < own.ts_us:
        own.ts_us = f.ts_us
    member = (bool(f.parent_id), f.place, f.variants, f.mark)
    if is_single(f):
        _count(own.singles, member, sign)
        _move(own.spent, piece, (*tree_sums_of(f), *spend_of(f)), sign)
        return
    tree = roots.trees.get(f.root_id) or roots.trees.setdefault(f.root_id, Tree())
    was_blind = tree.is_blind()
    tree.expects_request += sign * _expects_request(f)
    _count(tree.members, member, sign)
    _move(tree.weights, piece, weight, sign)
    tree.loose = _moved(tree.loose, tree_sums_of(f), sign)
    if head.totals:
        head.totals[_UNPRICED_AT] += tree.is_blind() - was_blind
    if not tree.members:
        del roots.trees[f.root_id]
    if spends:
        _move(own.spent, piece, (*_NO_TREE_SUMS, *spend_of(f)), sign)


def _among(weights: Vectors, piece: Piece, sign: int, tags: Tags) -> Piece:
    """A tag that differs in every turn must not make the head grow with the conversation.

    Past a limit, a call weighs with the piece of its place that has the most tags like its own.
    """
    if piece in weights or (sign > 0 and len(weights) < _MOST_PIECES):
        return piece
    place, own = parts_of(piece, tags)
    alike = [
        (len(own.items() & parts[1].items()), other)
        for other in weights
        if (parts := parts_of(other, tags))[0] == place
    ]
    return max(alike, default=(0, piece))[1]


def shares(weights: Vectors) -> list[tuple[Piece, float]]:
    """How a unit or a tree is divided among its pieces.

    By cost where that is all known, else by requests, else by root calls, else by calls.
    """
    if len(weights) == 1:
        return [(piece, 1.0) for piece in weights]
    calls, roots, requests, unpriced, cost = zip(*weights.values(), strict=True)
    bases = ((() if any(unpriced) else cost), requests, roots, calls)
    basis = next(b for b in bases if sum(b) > 0 and min(b) >= 0)
    # In whole millionths or so, which add up exactly in floating point.
    parts = [round(2**20 * amount / sum(basis)) for amount in basis]
    parts[max(zip(parts, weights, range(len(parts)), strict=True))[2]] += 2**20 - sum(parts)
    return [(piece, part / 2**20) for piece, part in zip(weights, parts, strict=True) if part]


def _count(counts: dict[K, int], key: K, sign: int) -> None:
    if (count := counts.get(key, 0) + sign) > 0:
        counts[key] = count
    else:
        counts.pop(key, None)


def _move(vectors: Vectors, piece: Piece, amounts: Sequence[float], sign: int) -> None:
    if moved := _moved(vectors.get(piece), amounts, sign):
        vectors[piece] = moved
    else:
        vectors.pop(piece, None)


def _moved(before: list[float] | None, amounts: Sequence[float], sign: int) -> list[float]:
    if not before:
        return [1.0, *map(float, amounts)] if sign > 0 else []
    if sign > 0:
        return [*map(operator.add, before, (1, *amounts))]
    if before[0] <= 1:
        return []
    # When an amount is taken out in full, set any rounding error that remains to zero.
    pairs = zip(before, (1, *amounts), strict=True)
    return [0.0 if abs(a - b) < 1e-12 * abs(b) else a - b for a, b in pairs]
