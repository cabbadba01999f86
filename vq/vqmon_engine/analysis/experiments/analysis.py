"""Analyses one experiment: intervals, guardrails, warnings and a verdict."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, get_args

from vqmon.errors import VqmonError
from vqmon.settings import Settings
from vqmon.settings.validation import unknown
from vqmon_engine.analysis.experiments import resolution, samples, split, worth
from vqmon_engine.analysis.experiments.comparability import Pair, withhold
from vqmon_engine.analysis.experiments.metrics import metric
from vqmon_engine.analysis.experiments.samples import Samples
from vqmon_engine.analysis.experiments.sequential import Difference, compare
from vqmon_engine.analysis.experiments.settings import (
    DEFAULT_GUARDRAILS,
    AbMetric,
    Experiment,
    Experiments,
    margin_for,
)
from vqmon_engine.analysis.experiments.verdict import Plan, Verdict, decide, describe, guardrail
from vqmon_engine.analysis.experiments.worth import Worth
from vqmon_engine.analysis.score.formulas import number
from vqmon_engine.analysis.score.settings import VqSettings
from vqmon_engine.store import Store
from vqmon_engine.times import iso

METRICS: tuple[str, ...] = get_args(AbMetric)
_USUAL_CONTROLS = ("control", "baseline", "default", "original", "off", "old", "a")

Arms = dict[str, dict[str, Difference]]


@dataclass(frozen=True)
class Analysis:
    name: str
    plan: Plan
    data: Samples
    looks: dict[float, Arms]
    worths: dict[str, Worth]
    verdict: Verdict
    warnings: list[str]

    @property
    def arms(self) -> Arms:
        return self.looks[self.data.ended]

    def users(self, time: float | None = None) -> dict[str, int]:
        look = self.data.looks[self.data.ended if time is None else time]
        return {arm: int(sample.users.sum()) for arm, sample in look.items()}

    def resolutions(self, arm: str) -> dict[str, resolution.Resolution]:
        """By metric. The samples are the users of all arms."""
        users, alpha = sum(self.users().values()), self.plan.alpha
        return {k: resolution.of_sequence(one, users, alpha) for k, one in self.arms[arm].items()}

    def figures(self, name: str, found: Difference) -> dict[str, Any]:
        """One metric of one arm, as JSON."""
        margin = self.plan.guardrails.get(name)
        known = ("value", "control_value", "difference", "low", "high")
        return {
            **{key: number(getattr(found, key)) for key in known},
            "significant": found.significant,
            "margin": None if margin is None else number(margin_for(margin, found.control_value)),
            "guardrail": None if margin is None else guardrail(name, found, margin),
            "variance_removed": found.variance_removed,
            "withheld": found.withheld or None,
        }

    def plain(self) -> dict[str, Any]:
        return {
            "experiment": self.name,
            "verdict": self.verdict.call,
            "winner": self.verdict.winner,
            "days_left": self.verdict.days_left,
            "summary": self.verdict.summary,
            "control": self.plan.control,
            "primary": self.plan.primary,
            "from": iso(self.data.started),
            "to": iso(self.data.ended),
            "users": self.users(),
            "crossed_users": self.data.crossed,
            "arms": {
                arm: {
                    name: self.figures(name, metrics[name]) | {"users_needed": one.samples_needed}
                    for name, one in self.resolutions(arm).items()
                }
                for arm, metrics in self.arms.items()
            },
            "monthly": {arm: worth.plain() for arm, worth in self.worths.items()},
            "warnings": self.warnings,
        }


def settings_of(settings: Settings, name: str) -> Experiment:
    return settings.section("experiments", Experiments).get(name, Experiment())


def analyse(
    store: Store,
    settings: Settings,
    name: str,
    start: float = 0,
    end: float | None = None,
    *,
    app: str | None = None,
    chosen: Experiment | None = None,
    history: bool = False,
) -> Analysis:
    chosen = chosen or settings_of(settings, name)
    data = samples.read(
        store, name, start, end, app=app, cuped_days=chosen.cuped_days, history=history
    )
    return judge(name, data, chosen, settings.section("vq", VqSettings))


def judge(name: str, data: Samples, chosen: Experiment, scales: VqSettings) -> Analysis:
    warnings: list[str] = []
    control = _control(chosen, data, warnings)
    left_out = split.left_out(chosen, data, control, warnings)
    compared = [arm for arm in data.enrolled if arm != control and arm not in left_out]
    alpha, days = chosen.alpha / max(len(compared), 1), (data.ended - data.started) / 86_400
    looks: dict[float, Arms] = {time: {} for time in data.looks}
    worths = {}
    for time, look in data.looks.items():
        names = (*METRICS, "user_cost", "user_carbon") if time == data.ended else METRICS
        for arm in compared:
            found = {m: compare(metric(m, scales), look[arm], look[control], alpha) for m in names}
            pair = Pair({arm: look[arm], control: look[control]}, len(compared))
            found, doubts = withhold(pair, found)
            looks[time][arm] = {m: found[m] for m in METRICS}
            if time == data.ended:
                warnings += doubts
                worths[arm] = worth.monthly(found, sum(data.enrolled.values()), days)
    arms = looks[data.ended]
    guardrails = DEFAULT_GUARDRAILS if chosen.guardrails is None else chosen.guardrails
    plan = Plan(
        control=control,
        primary=chosen.primary or _primary(arms, warnings),
        primary_chosen=chosen.primary is not None,
        guardrails={str(name): margin for name, margin in guardrails.items()},
        guardrails_chosen=chosen.guardrails is not None,
        min_effect=chosen.min_effect,
        alpha=alpha,
    )
    verdict = decide(plan, arms, days)
    is_broken = split.is_broken(chosen, data, left_out, warnings)
    if is_broken and verdict.call == "ship":
        verdict = Verdict(
            "don't ship",
            f"Don't ship on this evidence: {verdict.winner} looks better, but the split is not "
            "the one intended, so the arms may hold different kinds of users.",
        )
    elif not is_broken and (verdict.winner or len(compared) == 1):
        arm = verdict.winner or compared[0]
        verdict = replace(verdict, summary=verdict.summary + worths[arm].sentence(arm))
    if data.crossed:
        share = data.crossed / sum(data.enrolled.values())
        warnings.append(f"Users seen in two arms are left out: {data.crossed:,} ({share:.1%}).")
    warnings += _about_metrics(plan, arms, verdict)
    return Analysis(name, plan, data, looks, worths, verdict, warnings)


def _control(chosen: Experiment, data: Samples, warnings: list[str]) -> str:
    arms = list(data.enrolled)
    if chosen.control is not None:
        if chosen.control not in arms:
            raise VqmonError(unknown("control arm", chosen.control, chosen.control, arms))
        return chosen.control
    if "control" in arms:
        return "control"
    # Not a stray name, wherever that falls in the alphabet.
    arms = [arm for arm in arms if arm not in split.left_out(chosen, data, "", [])] or arms
    usual = (arm for word in _USUAL_CONTROLS for arm in arms if arm.lower() == word)
    control = next(usual, arms[0])
    if len(arms) > 1:
        warnings.append(
            f"No arm is named control, so {control} is taken as the control. "
            "Choose one with --control or the `control` setting."
        )
    return control


def _primary(arms: Arms, warnings: list[str]) -> str:
    def is_known(name: str) -> bool:
        both = ((found[name].value, found[name].control_value) for found in arms.values())
        return not all(math.isnan(value) for values in both for value in values)

    if not arms or is_known("net_value"):
        return "net_value"
    hint = "It needs priced calls, and `value_usd` in feedback or the setting `value.success_usd`."
    if is_known("score"):
        warnings.append(f"Value is unknown, so the score decides, and then cost. {hint}")
        return "score"
    warnings.append(f"Value is unknown. {hint} Or let another metric decide, with --primary.")
    return "net_value"


def _about_metrics(plan: Plan, arms: Arms, verdict: Verdict) -> Iterator[str]:
    for name, margin in plan.guardrails.items():
        states = (guardrail(name, found[name], margin) for found in arms.values())
        if "unmeasured" in states:
            yield f"The guardrail on {metric(name).label} has no data, so it was not checked."
    if verdict.winner:
        for name, found in arms[verdict.winner].items():
            if (
                found.significant
                and not found.withheld
                and metric(name).better * found.difference < 0
            ):
                yield (
                    f"{verdict.winner} is worse on {metric(name).label} ({describe(name, found)})."
                )
