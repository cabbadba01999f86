"""`vqmon.variant`: assigns users to the arms of an experiment."""

import math
from collections.abc import Mapping, Sequence
from typing import TypeVar

from vqmon._calls import config
from vqmon._calls.frames import OUTSIDE, Frame, here
from vqmon._calls.identity import fraction
from vqmon._calls.scopes import Scope
from vqmon._calls.values import label, number
from vqmon._delivery.following import share_of
from vqmon.shares import Share

T = TypeVar("T")


def variant(
    experiment: str, arms: Sequence[T] | Mapping[T, float], weights: Sequence[float] | None = None
) -> T:
    """The current user's arm, which is the same in every process. Later calls are tagged with it.

    Without a user it goes by the conversation. With neither it is the first arm, and nothing is
    tagged. While `vqmon rollout` sets an arm's share, the other arms divide the rest.

    Args:
        experiment: The name by which `vqmon ab` and `vqmon rollout` know it.
        arms: The choices, or a dict of the choices and their weights.
        weights: Each arm's part of the users. They need not add up to 1, and are equal by default.
    """
    if isinstance(arms, str) or not (choices := list(arms)):
        raise ValueError(f"the experiment {experiment!r} needs a list of at least one arm")
    if weights is None and isinstance(arms, Mapping):
        weights = list(arms.values())
    shares, name = _shares(weights, len(choices)), label(experiment)
    if shares is None or name is None:
        config.warn(
            f"everyone gets the first arm of the experiment {experiment!r}: it needs a name, and "
            "one weight for each arm, with none below 0 and one above"
        )
        return choices[0]
    frame = here.get()
    scope = frame.scope.over(frame.call.scope) if frame.call else frame.scope
    unit = scope.user or scope.conversation
    rollout = share_of(name)
    if rollout and (rolled := _rolled_out(name, choices, rollout)):
        position, chance = _in_rollout(name, unit, shares, *rolled)
    elif unit is None:
        return choices[0]
    else:
        position = _pick(fraction(name, unit), shares)
        chance = shares[position]
    if unit is not None and (arm := label(choices[position])):
        _tag(frame, Scope(scope.user, scope.conversation, arms={name: (arm, chance)}))
    return choices[position]


def _rolled_out(name: str, choices: Sequence[object], rollout: Share) -> tuple[int, float] | None:
    """The position of the rollout's arm and its share, if the app's weights give way to it."""
    if rollout.share is None or len(choices) == 1:
        return None
    for position, choice in enumerate(choices):
        if label(choice) == rollout.arm:
            return position, rollout.share
    if rollout.share:
        config.warn(f"the rollout of {name!r} is ignored: this app has no arm {rollout.arm!r}")
    return None


def _in_rollout(
    name: str, unit: str | None, shares: list[float], rolled: int, share: float
) -> tuple[int, float]:
    """A unit's arm, and the chance of getting that arm.

    Units join the rolled-out arm in a fixed order, so a larger share removes nobody from it. First
    come those that the app's weights put there. The rest keep their arm until their turn.
    """
    others = [0.0 if position == rolled else own for position, own in enumerate(shares)]
    if not any(others):
        others[int(rolled == 0)] = 1.0
    if unit is None:
        return rolled if share == 1 else int(rolled == 0), 1.0
    point = fraction(name, unit)
    position = _pick(point, shares)
    depth = (point - sum(shares[:position])) / shares[position]
    first = shares[rolled]
    place = depth * first if position == rolled else first + depth * (1 - first)
    if place < share or share == 1:
        return rolled, share
    rest = [own / math.fsum(others) for own in others]
    if position == rolled:
        position = _pick(fraction(name, unit, "others"), rest)
    return position, (1 - share) * rest[position]


def _shares(weights: Sequence[float] | None, arms: int) -> list[float] | None:
    try:
        sizes = [1.0] * arms if weights is None else [number(weight) for weight in weights]
    except TypeError:
        return None
    valid = [size for size in sizes if size is not None]
    whole = math.fsum(valid)
    return [size / whole for size in valid] if len(sizes) == len(valid) == arms and whole else None


def _pick(point: float, shares: list[float]) -> int:
    edge = 0.0
    for position, share in enumerate(shares):
        edge += share
        if point < edge:
            return position
    return max(position for position, share in enumerate(shares) if share)  # lost to rounding


def _tag(innermost: Frame, assigned: Scope) -> None:
    """Tag the running calls, and the enclosing blocks that are for the same user."""
    arms = Scope(arms=assigned.arms)
    unit = assigned.user or assigned.conversation
    frame: Frame | None = innermost
    while frame is not None and frame is not OUTSIDE:
        if frame is innermost or unit == (frame.scope.user or frame.scope.conversation):
            frame.scope = arms.over(frame.scope)
        frame = frame.outer
    call = innermost.call
    while call is not None and call.status is None:
        if assigned.may_be(call.scope):
            call.scope = arms.over(call.scope)
        call = call.parent
