"""What a unit adds to the sums of units and of safety.

Spend counts in the window, the place and under the tags where it happened. The unit itself, with
its ratings, counts in its first window, shared among its places and tags by cost.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from vqmon_engine.pillars.safety import marks
from vqmon_engine.pipeline import tallies
from vqmon_engine.pipeline.linking import bucket_of
from vqmon_engine.pipeline.reading import Rating
from vqmon_engine.pipeline.sums import Addends, AllAddends, label_hash
from vqmon_engine.pipeline.tallies import Head, Member, Slice, Tags, Tree, Vectors
from vqmon_model import facts
from vqmon_model.dimensions import MODEL, NAME, Place, replaced, variants_of
from vqmon_model.facts import Fact, UnitRow

_SPEND_AT = len(facts.TREE_SUMS)
_WHOLE_AT = _SPEND_AT + len(facts.SPEND_SUMS)
_SQUARES = facts.SAFETY_SUMS.index("weight_sq")
_NO_RATING = Rating()
# A window, a tree's place and variants, and the marks of its calls.
TreeKey = tuple[int, Place, tuple[str, ...], tuple[str, ...]]


class UnitLabels(NamedTuple):
    """What every row of a unit carries. If they change, all its rows are written again."""

    user: str
    user_group: int
    segment: str
    experiments: dict[str, str]
    variants: tuple[str, ...]
    mixed_arms: bool
    priced: bool
    has_carbon: bool


def _whole(
    totals: Sequence[float], rating: Rating, texts: tuple[str, ...]
) -> tuple[bool, bool, Sequence[float]]:
    """Whether the unit is priced, whether it has carbon, and its WHOLE_SUMS."""
    (
        calls, errors, slow, unpriced, costed, with_carbon, without_carbon,
        score_total, scores, value_total, valuations, labels, passes,
    ) = totals  # fmt: skip
    scores += rating.scores
    failed = calls > 0 and errors == calls
    rated, valued = scores > 0, valuations + rating.valuations > 0
    score = (score_total + rating.score_total) / scores if rated else 0
    success = rated and score >= 0.5 - 1e-12
    imputable = not valued and not failed
    unserved = (errors + slow) / (calls or 1)
    passed = 2 * passes >= labels
    labelled, cross_checked = labels > 0 and imputable and not rated, labels > 0 and rated
    whole = (
        1, failed, rated, success, score, valued, imputable, *marks.of_unit(texts),
        value_total + rating.value_total > 0, valued and rated, imputable and rated,
        imputable and success, unserved, unserved * rated, unserved * score,
        labelled, labelled and passed, cross_checked, cross_checked * (success - passed),
    )  # fmt: skip
    return not unpriced and (costed > 0 or failed), with_carbon > 0 and not without_carbon, whole


def single_row(f: Fact) -> UnitRow:
    """The one row of a unit that is one call. Nothing else is kept of such a unit."""
    priced, has_carbon, whole = _whole(tallies.totals_of(f), _NO_RATING, (f.mark,))
    piece = label_hash(tallies.piece_of(f.place, f.tags_key))
    return UnitRow(
        bucket_of(f), "r:" + f.id, piece, f.ts_us, f.user, f.user_group, f.place, f.tags,
        f.segment, f.experiments, f.variants, False, priced, has_carbon,
        [*map(float, (*tallies.tree_sums_of(f), *tallies.spend_of(f), *whole))],
    )  # fmt: skip


def describe(head: Head, user: str) -> tuple[UnitLabels, Sequence[float]]:
    priced, has_carbon, whole = _whole(head.totals[1:], head.rating, tuple(sorted(head.marks)))
    experiments = dict(sorted(head.arms, reverse=True))  # of several arms, the first by name
    labels = UnitLabels(
        user, head.user_group, max(head.segments, default=""), experiments,
        variants_of(experiments), len(head.arms) > len(experiments), priced, has_carbon,
    )  # fmt: skip
    return labels, whole


def slice_vectors(part: Slice) -> Vectors:
    rest = [0.0] * len(facts.WHOLE_SUMS)
    vectors = {piece: [*spent[1:], *rest] for piece, spent in part.spent.items()}
    for tree in part.trees.values():
        _share(vectors, tree.weights, tree.loose[1:], 0)
    return vectors


def add_whole(vectors: Vectors, head: Head, whole: Sequence[float]) -> None:
    _share(vectors, head.weights, whole, _WHOLE_AT)
    if head.rating.value_total:
        _share(vectors, head.weights, [head.rating.value_total], _SPEND_AT - 1)


def _share(vectors: Vectors, weights: Vectors, amounts: Sequence[float], at: int) -> None:
    for piece, share in tallies.shares(weights):
        vector = vectors.get(piece) or vectors.setdefault(piece, [0.0] * len(facts.UNIT_SUMS))
        for position, amount in enumerate(amounts, at):
            if amount:
                vector[position] += amount * share


def rows_of(
    unit: str, bucket: int, ts_us: int, labels: UnitLabels, vectors: Vectors, tags: Tags
) -> Iterator[UnitRow]:
    user, user_group, segment, experiments, variants, mixed_arms, priced, has_carbon = labels
    for piece, vector in vectors.items():
        if any(vector):
            yield UnitRow(
                bucket, unit, label_hash(piece), ts_us, user, user_group,
                *tallies.parts_of(piece, tags), segment, experiments, variants, mixed_arms, priced,
                has_carbon, vector,
            )  # fmt: skip


def add_row(units: Addends, groups: Addends, row: UnitRow, sign: int) -> None:
    more = (row.segment, "1" if row.priced else "", "1" if row.has_carbon else "")
    units.add((row.bucket, (row.place, row.variants, more)), row.v, sign)
    labels = (replaced(row.place, NAME, ""), row.variants, (*more, str(row.user_group)))
    groups.add((row.bucket // 3600 * 3600, labels), row.v, sign)


def trees_of(bucket: int, part: Slice) -> Iterator[tuple[TreeKey, int, int]]:
    """Yields each kind of tree, its count, and that count times the slice's number of trees."""
    together = sum(part.singles.values()) + len(part.trees)
    for (_, place, variants, mark), count in part.singles.items():
        yield (bucket, place, variants, (mark,)), count, count * together
    for tree in part.trees.values():
        yield (bucket, *_labels_of(tree), tuple(sorted({m[3] for m in tree.members}))), 1, together


def _labels_of(tree: Tree) -> tuple[Place, tuple[str, ...]]:
    """Those of the root, with the model of a request if it names none."""
    members: list[Member] = sorted(tree.members)
    model = next((member[1][MODEL] for member in members if member[1][MODEL]), "")
    return replaced(members[0][1], MODEL, model), members[0][2]


def add_trees(addends: AllAddends, key: TreeKey, trees: int, neighbours: int) -> None:
    """The turns of a conversation are sampled together and may be alike, so `weight_sq` squares
    their total: an interval then counts them as one observation."""
    bucket, place, variants, texts = key
    more, each = marks.of_tree(texts)
    row, squares = each.copy(), slice(_SQUARES, None, len(facts.SAFETY_SUMS))
    if neighbours != trees:
        row[squares] = [square * neighbours / trees for square in row[squares]]
    addends["safety", len(row)].add((bucket, (place, variants, more)), row, trees)
