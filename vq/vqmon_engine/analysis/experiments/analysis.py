"""Analyses one experiment: intervals, guardrails, warnings and a verdict."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, get_args

from vqmon.errors import VqmonError
from vqmon.settings import Settings
from vqmon.settings.validation import unknown
from vqmon_engine.analysis.experiments import resolution, rollout, samples, split, worth
from vqmon_engine.analysis.experiments.comparability import Pair, withhold
from vqmon_engine.analysis.experiments.metrics import UNITS, metric
from vqmon_engine.analysis.experiments.samples import NoSuchExperimentError, Samples
from vqmon_engine.analysis.experiments.sequential import Difference, Sample, compare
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
from vqmon_model.where import EVERYTHING, Where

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
    is_broken: bool = False  # the split is not the one intended

    @property
    def arms(self) -> Arms:
        return self.looks[self.data.ended]

    def users(self, time: float | None = None) -> dict[str, int]:
        look = self.data.looks[self.data.ended if time is None else time]
        return {arm: int(sample.users.sum()) for arm, sample in look.items()}

    @property
    def all_users(self) -> int:
        return sum(self.data.enrolled.values()) - self.data.crossed

    def resolutions(self, arm: str) -> dict[str, resolution.Resolution]:
        """By metric. The samples are the users of all arms."""
        users, alpha = self.all_users, self.plan.alpha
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
            "steps": [{"shares": step.shares, "users": step.enrolled} for step in self.data.steps],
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
    where: Where = EVERYTHING,
    chosen: Experiment | None = None,
    history: bool = False,
) -> Analysis:
    """Without a `start`, an experiment with a rollout is read from the start of the latest.

    What came before may be of an arm that has since been mended.
    """
    chosen = chosen or settings_of(settings, name)
    latest = rollout.current(store, name)
    if latest and latest.percent is not None:
        chosen = chosen.model_copy(update={"weights": None})
    read = functools.partial(
        samples.read,
        store,
        name,
        end=end,
        where=where,
        cuped_days=chosen.cuped_days,
        history=history,
        by_step=bool(latest),
    )
    try:
        data = read(start or (latest.started if latest else 0))
    except NoSuchExperimentError:
        if start or not latest:
            raise
        data = read(0)
    scales = settings.section("vq", VqSettings)
    analysis = judge(name, data, chosen, scales, latest.arm if latest else None)
    if latest and end is None:
        analysis.warnings.extend(rollout.strays(store, latest, data.ended))
    return analysis


def judge(
    name: str, data: Samples, chosen: Experiment, scales: VqSettings, rolled_out: str | None = None
) -> Analysis:
    warnings: list[str] = []
    control = _control(chosen, data, rolled_out, warnings)
    left_out = split.left_out(chosen, data, control, warnings)
    compared = [arm for arm in data.enrolled if arm != control and arm not in left_out]
    alpha, days = chosen.alpha / max(len(compared), 1), (data.ended - data.started) / 86_400
    looks: dict[float, Arms] = {time: {} for time in data.looks}
    worths = {}
    for time in data.looks:
        names = (*METRICS, "user_cost", "user_carbon") if time == data.ended else METRICS
        for arm in compared:
            own, usual = data.pair(time, arm, control)
            found = {m: compare(metric(m, scales), own, usual, alpha) for m in names}
            found, doubts = withhold(Pair({arm: own, control: usual}, len(compared)), found)
            looks[time][arm] = {m: found[m] for m in METRICS}
            if time == data.ended:
                warnings += doubts
                worths[arm] = worth.monthly(found, _users_like(usual, data), days)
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
    return Analysis(name, plan, data, looks, worths, verdict, warnings, is_broken)


def _users_like(compared: Sample, data: Samples) -> float:
    """How many users like those compared would make all the traffic.

    In steps, a figure per user is for a user's units within one step.
    """
    if not data.steps:
        return sum(data.enrolled.values())
    units = sum(sample.sums[:, UNITS].sum() for sample in data.looks[data.ended].values())
    return float(units * compared.users.sum() / (compared.sums[:, UNITS].sum() or 1))


def _control(chosen: Experiment, data: Samples, rolled_out: str | None, warnings: list[str]) -> str:
    arms = list(data.enrolled)
    if chosen.control is not None:
        if chosen.control not in arms:
            raise VqmonError(unknown("control arm", chosen.control, chosen.control, arms))
        return chosen.control
    arms = [arm for arm in arms if arm != rolled_out] or arms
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
