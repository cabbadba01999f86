"""Which arms count, and whether the users are split between them as was meant."""

from typing import Any

from vqmon_engine.analysis.experiments.samples import Samples
from vqmon_engine.analysis.experiments.sequential import MIN_USERS, split_is_off
from vqmon_engine.analysis.experiments.settings import Experiment

_SPLIT_ALPHA = 0.001
_STRAY_SHARE = 0.01


def left_out(chosen: Experiment, data: Samples, control: str, warnings: list[str]) -> list[str]:
    """Arms that are switched off, and junk names with a few users, as tracking often leaves."""
    weights, total = chosen.weights or {}, sum(data.enrolled.values())
    meant = weights or data.shares
    reasons = {}
    for arm, users in data.enrolled.items():
        few, rare = users < MIN_USERS, users < _STRAY_SHARE * total
        if weights.get(arm) == 0:
            reasons[arm] = "has the weight 0"
        elif arm not in meant and ((few or rare) if meant else few and rare):
            reasons[arm] = "looks like a stray name"
    reasons.pop(control, None)
    # With no plan to go by, the only other arm is no stray, however small.
    if not meant and len(reasons) == len(data.enrolled) - 1:
        return []
    for arm, reason in reasons.items():
        size = f"{data.enrolled[arm]:,} user{'s' * (data.enrolled[arm] != 1)}"
        warnings.append(f"The arm {arm} ({size}) {reason}, so it is left out.")
    return list(reasons)


def is_broken(chosen: Experiment, data: Samples, left_out: list[str], warnings: list[str]) -> bool:
    """Whether the users are split in a way that is known not to be the intended one."""
    counts = {arm: users for arm, users in data.enrolled.items() if arm not in left_out}
    if data.steps:
        return _has_a_broken_step(data, left_out, warnings)
    if chosen.weights:
        shares = {arm: weight for arm, weight in chosen.weights.items() if weight}
        if unknown := counts.keys() - chosen.weights.keys():
            warnings.append(f"Sample-ratio mismatch: {', '.join(sorted(unknown))} has no weight.")
            return True
    elif data.is_blurred:
        warnings.append(
            "The arms' weights changed while it ran, in ways that cannot be sorted into steps. So "
            "arms cover different times and the split is not tested. Use --from to read only the "
            "time since the last change."
        )
        return False
    elif data.shares.keys() >= counts.keys():
        shares = _with_rest({arm: least for arm, (least, _) in data.shares.items()})
    else:
        if split_is_off(list(counts.values()), [1] * len(counts), _SPLIT_ALPHA):
            warnings.append(
                f"Sample-ratio mismatch, if an even split was meant: {_split(counts)}. "
                "If it was not, state the split in the `weights` setting."
            )
        return False
    return _is_off(counts, shares, _SPLIT_ALPHA, warnings)


def _has_a_broken_step(data: Samples, left_out: list[str], warnings: list[str]) -> bool:
    alone = [step for step in data.steps if len(step.shares) == 1 and max(step.shares.values()) < 1]
    if alone and len(data.steps) > 1:
        users = sum(sum(step.enrolled.values()) for step in alone)
        warnings.append(
            "The arms' weights changed while it ran. Users whose weights no user of another arm "
            f"shared are left out: {users:,}."
        )
    broken = False
    for step in data.steps:
        shares = {k: share for k, share in _with_rest(step.shares).items() if k not in left_out}
        if step.shares and len(shares) > 1:
            broken |= _is_off(step.enrolled, shares, _SPLIT_ALPHA / len(data.steps), warnings)
    return broken


def _with_rest(shares: dict[str, float]) -> dict[str, float]:
    rest = 1 - sum(shares.values())
    return shares | {"(arms with no users)": rest} if rest > 1e-3 else shares


def _is_off(
    counts: dict[str, int], shares: dict[str, float], alpha: float, warnings: list[str]
) -> bool:
    counts = {arm: counts.get(arm, 0) for arm in shares}
    if not split_is_off(list(counts.values()), list(shares.values()), alpha):
        return False
    warnings.append(
        f"Sample-ratio mismatch: users are split {_split(counts)}, where {_split(shares)} was "
        "meant. Look for calls that one arm fails to record."
    )
    return True


def _split(amounts: dict[str, Any]) -> str:
    total = sum(amounts.values())
    return ", ".join(f"{arm} {amount / total:.1%}" for arm, amount in sorted(amounts.items()))
