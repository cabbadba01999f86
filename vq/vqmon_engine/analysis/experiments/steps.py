"""An experiment whose shares changed, as steps within which they did not.

Each call records the chance of the arm that it got. That places it in a step, however late its
process learnt of the change.
"""

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from vqmon_engine.store.binding import literal

WHOLE = 1_000_000  # chances are whole numbers of millionths, so that they can be matched
ROUNDING = 20
_MOST_STEPS = 24
_MOST_ARMS = 6
_NEAREST = 3
_MOST_UNPLACED = 0.02

Split = dict[str, int]  # each arm's chance in one step


class Cell(NamedTuple):
    """The calls that got one arm by one chance, which is 0 if they recorded none."""

    arm: str
    chance: int
    calls: int
    time: float  # their mean


def chance_sql(name: str) -> str:
    """Of a row of `raw_calls`."""
    return f"toUInt32(round(arm_shares[{literal(name)}] * {WHOLE}))"


def have_changed(cells: Iterable[Cell]) -> bool:
    recorded = [cell for cell in cells if cell.chance]
    is_one_each = len(recorded) == len({cell.arm for cell in recorded})
    return not is_one_each or sum(cell.chance for cell in recorded) > WHOLE + ROUNDING


def find(cells: Sequence[Cell]) -> list[Split]:
    """The steps in the order of time. There are none if they cannot be told apart."""
    left = sorted((cell for cell in cells if cell.chance), key=lambda cell: -cell.calls)
    arms = {cell.arm for cell in left}
    if len(arms) > _MOST_ARMS or len(left) > _MOST_STEPS * len(arms):
        return []
    found, unplaced = [], 0
    while left:
        first = left.pop(0)
        partners = _partners(first, left)
        unplaced += first.calls * (partners is None)
        left = [cell for cell in left if cell not in (partners or ())]
        found.append((first, *(partners or ())))
    # With two arms, a cell without a partner is a step in which the other arm had no users. With
    # more arms, such a cell may span several steps, so too many of them make the steps unknown.
    if len(arms) > 2 and unplaced > _MOST_UNPLACED * sum(cell.calls for cell in cells):
        return []
    found.sort(key=lambda step: step[0].time)
    return [{cell.arm: cell.chance for cell in sorted(step)} for step in found]


def _partners(first: Cell, cells: Sequence[Cell]) -> tuple[Cell, ...] | None:
    """The cells of other arms with which its chance adds up to 1, and the nearest such in time."""

    def distance(cell: Cell) -> float:
        return abs(cell.time - first.time)

    rest = WHOLE - first.chance
    choices: dict[str, list[tuple[Cell, ...]]] = {}
    for cell in sorted(cells, key=distance):
        if cell.arm != first.arm:
            own = choices.setdefault(cell.arm, [()])
            if len(own) <= _NEAREST or abs(cell.chance - rest) <= ROUNDING:
                own.append((cell,))
    picks = (sum(pick, ()) for pick in itertools.product(*choices.values()))
    whole = [pick for pick in picks if abs(sum(cell.chance for cell in pick) - rest) <= ROUNDING]
    return min(whole, key=lambda pick: (-len(pick), sum(map(distance, pick))), default=None)
