"""What the evidence says of a rollout's step: roll back, go on, or wait."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

from vqmon_engine.analysis.experiments import resolution
from vqmon_engine.analysis.experiments.analysis import Analysis
from vqmon_engine.analysis.experiments.metrics import metric
from vqmon_engine.analysis.experiments.rollout import Rollout
from vqmon_engine.analysis.experiments.sequential import Difference
from vqmon_engine.analysis.experiments.settings import margin_for
from vqmon_engine.analysis.experiments.verdict import describe, guardrail, veto
from vqmon_engine.times import iso

LEAST_USERS = 100  # of the arm, in each step


class Decision(NamedTuple):
    move: Literal["roll back", "raise", "wait"]
    reason: str


def waiting_for(*needs: str) -> Decision:
    return Decision("wait", f"It waits for {'; for '.join(needs)}.")


def decide(rollout: Rollout, analysis: Analysis, now: float, has_strays: bool = False) -> Decision:
    """`analysis` is of the calls since the rollout began."""
    arm, plan = rollout.arm, analysis.plan
    if arm not in analysis.arms:
        return waiting_for(f"the first users of {arm}, and of an arm to compare it with")
    if analysis.data.is_blurred:
        return waiting_for("a person, as the shares on its calls cannot be sorted into steps")
    found = analysis.arms[arm]
    if failed := veto(plan, arm, found):
        return Decision("roll back", f"{failed}.")
    if rollout.next_percent is None:
        return waiting_for("a person: this is its last step, and `promote` gives it to everyone")

    users = _users_in_step(rollout, analysis)
    needs = ["every app to follow the shares"] * has_strays
    needs += ["a person, as users are not split as was meant"] * analysis.is_broken
    if now < (earliest := rollout.ts + rollout.min_time_s):
        needs.append(f"the step to last until {iso(earliest)}")
    if users < LEAST_USERS:
        needs.append(f"{LEAST_USERS} users of {arm} in this step ({users} so far)")
    margins = _margins(rollout.next_percent, analysis, found)
    needs += _evidence_needed(analysis, found, margins)
    main = found[plan.primary]
    is_worse = main.significant and metric(plan.primary).better * main.difference < 0
    if rollout.next_percent == 100 and is_worse and not main.withheld:
        label, detail = metric(plan.primary).label, describe(plan.primary, main)
        needs.append(f"a person, as {arm} is worse on {label} ({detail})")
    if needs:
        return waiting_for(*needs)
    within = [f"{metric(name).show(m)} on {metric(name).label}" for name, m in margins.items()]
    shown = f"is within these margins of {plan.control}: {', '.join(within)}"
    return Decision(
        "raise",
        f"After {users:,} users at {rollout.percent:g}%, {arm} "
        f"{shown if within else 'has no guardrail to pass'}.",
    )


def _users_in_step(rollout: Rollout, analysis: Analysis) -> int:
    return sum(
        step.enrolled[rollout.arm]
        for step in analysis.data.steps
        if math.isclose(100 * step.shares.get(rollout.arm, 0), rollout.percent or 0, abs_tol=1e-3)
    )


def _margins(percent: float, analysis: Analysis, found: dict[str, Difference]) -> dict[str, float]:
    """What each guardrail must rule out, for the app as a whole to stay within its margin.

    Each margin is divided by the arm's next share. Unscaled margins would keep a rollout at 1%
    until the app had seen a hundred times the users that an experiment needs.
    """
    plan = analysis.plan
    return {
        name: margin_for(margin, found[name].control_value) * 100 / percent
        for name, margin in plan.guardrails.items()
        if plan.guardrails_chosen or guardrail(name, found[name], margin) != "unmeasured"
    }


def _evidence_needed(
    analysis: Analysis, found: dict[str, Difference], margins: dict[str, float]
) -> Iterator[str]:
    for name, margin in margins.items():
        one, of = found[name], metric(name)
        if guardrail(name, one, margin) == "passed" or (of.is_share and margin >= 1):
            continue
        if one.withheld:
            yield f"{of.label} to be comparable, as {one.withheld}"
        elif math.isnan(one.half_width):
            yield f"more users with a known {of.label}"
        else:
            room = margin + of.better * one.difference
            users = analysis.all_users * resolution.growth(one, room, analysis.plan.alpha)
            outlook = f": about {resolution.round_up(users):,} users in all" if users < 1e9 else ""
            yield (
                f"evidence that {of.label} is at most {of.show(margin)} worse "
                f"({describe(name, one)}){outlook}"
            )
