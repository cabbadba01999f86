"""From intervals to a decision, in plain words."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

from vqmon_engine.analysis.experiments import resolution
from vqmon_engine.analysis.experiments.metrics import metric
from vqmon_engine.analysis.experiments.sequential import MIN_USERS, Difference
from vqmon_engine.analysis.experiments.settings import DEFAULT_GUARDRAILS, margin_for
from vqmon_engine.wording import listed

Call = Literal["ship", "don't ship", "keep running"]
GuardrailState = Literal["passed", "failed", "undecided", "unmeasured"]
_LONGEST_DAYS = 365
# An arm that ships for its cost alone must be likely to use only this much of the score's margin.
_LEVEL = 0.4
_LIKELY_Z = 1.3


@dataclass(frozen=True)
class Plan:
    """The settings of one experiment, with the gaps filled in from its data."""

    control: str
    primary: str
    primary_chosen: bool
    guardrails: dict[str, float | str]
    guardrails_chosen: bool  # by the user, so that one without data holds up shipping
    min_effect: float | str
    alpha: float  # for one arm


@dataclass(frozen=True)
class Verdict:
    call: Call
    summary: str
    winner: str | None = None
    days_left: float | None = None


class _Judgement(NamedTuple):
    call: Call
    reason: str
    growth: float = math.nan  # the factor by which its data must grow for a decision
    merit: tuple[int, float] = (0, 0)  # which of several arms ships
    is_withheld: bool = False


def guardrail(name: str, found: Difference, margin: float | str) -> GuardrailState:
    if math.isnan(found.value) and math.isnan(found.control_value):
        return "unmeasured"
    if found.withheld:
        return "undecided"
    harm, allowed = -_gain(name, found), margin_for(margin, found.control_value)
    if harm + found.half_width <= allowed:
        return "passed"
    return "failed" if found.significant and harm > allowed else "undecided"


def decide(plan: Plan, arms: dict[str, dict[str, Difference]], days: float) -> Verdict:
    """`arms` holds each arm but the control, after running for `days`."""
    if not arms:
        return Verdict("keep running", f"Keep running: only {plan.control} has had users so far.")
    judged = {arm: _judge(plan, arm, found) for arm, found in arms.items()}
    if ready := [arm for arm, one in judged.items() if one.call == "ship"]:
        best = max(ready, key=lambda arm: judged[arm].merit)
        others = [arm for arm in ready if arm != best]
        also = f" {listed(others)} also beat {plan.control}, by less." if others else ""
        return Verdict("ship", f"Ship {best}: {judged[best].reason}.{also}", winner=best)
    reasons = "; ".join(one.reason for one in judged.values())
    running = [one for one in judged.values() if one.call == "keep running"]
    if not running:
        return Verdict("don't ship", f"Don't ship: {reasons}.")
    if all(one.is_withheld for one in running):
        return Verdict("keep running", f"No verdict: {reasons}.")
    growths = [one.growth for one in running]
    known = [growth for growth in growths if not math.isnan(growth)]
    if not known or days <= 0:
        return Verdict("keep running", f"Keep running: {reasons}.")
    left = (min(known) - 1) * days
    if left > _LONGEST_DAYS:
        summary = f"Keep running, though at this traffic it may take over a year: {reasons}."
        return Verdict("keep running", summary, days_left=left if math.isfinite(left) else None)
    summary = f"Keep running for about {_in_words(left)}: {reasons}."
    return Verdict("keep running", summary, days_left=left)


def describe(name: str, found: Difference) -> str:
    of = metric(name)
    return f"{of.show_change(found.difference)}, between {of.show_change(found.low)} and " + (
        of.show_change(found.high)
    )


def veto(plan: Plan, arm: str, found: dict[str, Difference]) -> str | None:
    """Which guardrails the arm fails, if any."""
    failed = [n for n, m in plan.guardrails.items() if guardrail(n, found[n], m) == "failed"]
    details = listed(f"{metric(n).label} ({describe(n, found[n])})" for n in failed)
    return f"{arm} fails the guardrail on {details}" if failed else None


def _judge(plan: Plan, arm: str, found: dict[str, Difference]) -> _Judgement:
    """What to do with one arm, and why."""
    if failed := veto(plan, arm, found):
        return _Judgement("don't ship", failed)

    main, label = found[plan.primary], metric(plan.primary).label
    if main.withheld:
        return _withheld(arm, plan.primary, main)
    if math.isnan(main.half_width):
        reason = f"{arm} and {plan.control} each need {MIN_USERS} users with a known {label}"
        return _Judgement("keep running", reason)
    gain, detail = _gain(plan.primary, main), f"on {label} ({describe(plan.primary, main)})"
    if main.significant and gain < 0:
        return _Judgement("don't ship", f"{arm} is worse than {plan.control} {detail}")
    if main.significant:
        return _if_safe(plan, arm, found, f"beats {plan.control} {detail}", (1, gain))

    cost = found["cost"]
    is_cheaper = cost.significant and cost.difference < 0 and not cost.withheld
    if plan.primary == "score" and not plan.primary_chosen:
        if cost.withheld:
            return _withheld(arm, "cost", cost)
        if is_cheaper:
            return _judge_cheaper(plan, arm, found)
    least = margin_for(plan.min_effect, main.control_value)
    if gain + main.half_width < least:
        reason = f"{arm} gains nothing that matters over {plan.control} {detail}"
        return _Judgement("don't ship", reason)
    # It ends when the effect seen so far becomes clear, or clearly too small.
    growth = resolution.growth(main, max(abs(gain), least - gain), plan.alpha)
    if gain > 0:
        growth = max([growth, *(g for g in _waiting(plan, found).values() if not math.isnan(g))])
    reason = f"{arm} is not yet apart from {plan.control} {detail}"
    if is_cheaper and plan.primary == "net_value":
        reason += (
            ". It is cheaper, but by less than the doubt about its value "
            "(`--primary cost` decides by cost, within the guardrails)"
        )
    return _Judgement("keep running", reason, growth)


def _judge_cheaper(plan: Plan, arm: str, found: dict[str, Difference]) -> _Judgement:
    """With no value to weigh cost against, an arm must be shown to score no worse."""
    score, cost = found["score"], found["cost"]
    margin = plan.guardrails.get("score", DEFAULT_GUARDRAILS["score"])
    allowed = margin_for(margin, score.control_value)
    cheaper = f"costs less per unit than {plan.control} ({describe('cost', cost)})"
    detail = f"({describe('score', score)})"
    slack = score.difference + _LEVEL * allowed
    if score.low >= -allowed and slack >= _LIKELY_Z * score.error:
        claim = f"{cheaper} and scores no worse {detail}"
        return _if_safe(plan, arm, found, claim, (0, -cost.difference))
    if slack > 0:
        growth = resolution.growth(score, allowed + score.difference, plan.alpha)
        growth = max(growth, (_LIKELY_Z * score.error / slack) ** 2)
    else:
        growth = resolution.growth(score, -score.difference, plan.alpha)
    reason = f"{arm} {cheaper}, but its score is not yet shown to be no worse {detail}"
    return _Judgement("keep running", reason, growth)


def _if_safe(
    plan: Plan, arm: str, found: dict[str, Difference], claim: str, merit: tuple[int, float]
) -> _Judgement:
    """Ships an arm of which `claim` holds, unless a guardrail holds it up."""
    waiting = _waiting(plan, found)
    if doubted := [name for name in waiting if found[name].withheld]:
        return _withheld(arm, doubted[0], found[doubted[0]])
    if waiting:
        pending = listed(metric(name).label for name in waiting)
        reason = f"{arm} {claim}, but is not yet shown to be within the margin on {pending}"
        return _Judgement("keep running", reason, max(waiting.values()))
    passed = [
        metric(name).label
        for name, margin in plan.guardrails.items()
        if name != plan.primary and guardrail(name, found[name], margin) == "passed"
    ]
    safe = f", and is within the margin on {listed(passed)}" if passed else ""
    return _Judgement("ship", f"it {claim}{safe}", 1.0, merit)


def _waiting(plan: Plan, found: dict[str, Difference]) -> dict[str, float]:
    """The guardrails that hold shipping up, with the growth that each needs."""
    waiting = {}
    for name, margin in plan.guardrails.items():
        one, state = found[name], guardrail(name, found[name], margin)
        if state == "passed" or (not plan.guardrails_chosen and _is_excused(plan, name, one)):
            continue
        room = abs(margin_for(margin, one.control_value) + _gain(name, one))
        waiting[name] = resolution.growth(one, room, plan.alpha)
    return waiting


def _is_excused(plan: Plan, name: str, found: Difference) -> bool:
    """Whether a default guardrail need not pass.

    Net value and the score already tell how users fare, so with them it is enough that scores and
    errors look no worse, are likely within the margin, or cannot be told. With cost or a ratio,
    a worse arm may well win.
    """
    if math.isnan(found.value) and math.isnan(found.control_value):
        return True
    if name == "incident_rate" or plan.primary not in ("net_value", "score"):
        return False
    room = margin_for(plan.guardrails[name], found.control_value) - _LIKELY_Z * found.error
    return (
        -_gain(name, found) <= max(0, room) or bool(found.withheld) or math.isnan(found.half_width)
    )


def _withheld(arm: str, name: str, found: Difference) -> _Judgement:
    reason = f"{arm} cannot be judged on {metric(name).label}, as {found.withheld}"
    return _Judgement("keep running", reason, is_withheld=True)


def _gain(name: str, found: Difference) -> float:
    return metric(name).better * found.difference


def _in_words(days: float) -> str:
    if days < 1.5:
        hours = max(1, round(days * 24))
        return f"{hours} more hour{'s' * (hours > 1)}"
    return f"{days:.0f} more days" if days < 28 else f"{days / 7:.0f} more weeks"
