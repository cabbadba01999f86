"""A replay's figures, from its answers alone."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from vqmon_engine import wording
from vqmon_engine.analysis.experiments import resolution
from vqmon_engine.analysis.experiments.resolution import Resolution
from vqmon_engine.analysis.replay import paired
from vqmon_engine.analysis.replay.ledger import Answer
from vqmon_engine.analysis.replay.perturbing import AGAIN, VARIATIONS

LEAST_PAIRS = 5
SIDES = ("baseline", "candidate")
_REFUSALS = {"refusal", "over_refusal"}


@dataclass
class Case:
    """One call's answers."""

    plain: dict[str, Answer] = field(default_factory=dict)  # by side
    varied: dict[str, list[Answer]] = field(default_factory=lambda: defaultdict(list))
    verdicts: dict[str, list[float | None]] = field(default_factory=lambda: defaultdict(list))

    @property
    def is_whole(self) -> bool:
        return len(self.plain) == len(SIDES)

    @property
    def doubts(self) -> set[str]:
        return {doubt for answer in self.plain.values() for doubt in answer.doubts}

    @property
    def is_identical(self) -> bool:
        texts = [one.output_text for one in self.plain.values() if one.has_answer]
        return len(texts) == 2 and len({text and text.strip() for text in texts} - {None}) == 1

    def preference(self) -> int | None:
        """1 for the candidate, -1 for the baseline. A verdict that flips with order is a tie."""
        both = [pair for pair in self.verdicts.values() if len(pair) == 2 and None not in pair]
        if not both:
            return 0 if self.is_identical else None
        lead = both.count([1, 1]) - both.count([0, 0])
        return (lead > 0) - (lead < 0)

    def has_changed(self, varied: Answer) -> tuple[bool, bool]:
        """Against the plain prompt's answer: whether a check differs, and whether anything does."""
        plain = self.plain[varied.side]
        checks = [(one.health, one.rules_failed, one.findings) for one in (plain, varied)]
        return checks[0] != checks[1], checks[0] != checks[1] or varied.is_alike is False


def cases_of(answers: Iterable[Answer]) -> dict[str, Case]:
    """By the call's id, those that have an outcome on both sides."""
    cases: dict[str, Case] = defaultdict(Case)
    for answer in answers:
        if not answer.has_outcome:
            continue
        if answer.side == "judge":
            cases[answer.call_id].verdicts[answer.model].append(answer.verdict)
        elif answer.variation:
            cases[answer.call_id].varied[answer.side].append(answer)
        else:
            cases[answer.call_id].plain[answer.side] = answer
    return {id_: case for id_, case in cases.items() if case.is_whole}


_Reader = Callable[[Case, str], float | None]


def _amount(name: str) -> _Reader:
    def read(case: Case, side: str) -> float | None:
        # A prompt that lacks some of the stored one is cheaper and faster for that alone.
        if case.doubts and case.plain["baseline"].state == "stored":
            return None
        amount: float | None = getattr(case.plain[side], name)
        return amount

    return read


def _flag(test: Callable[[Answer], Any], applies: Callable[[Answer], Any]) -> _Reader:
    return lambda case, side: bool(test(one)) if applies(one := case.plain[side]) else None


def _preferred(case: Case, side: str) -> float | None:
    found = case.preference()
    return None if found is None else found == (1 if side == "candidate" else -1)


def _unstable(case: Case, side: str) -> float | None:
    changed = [case.has_changed(one)[1] for one in case.varied[side] if one.variation != AGAIN]
    return any(changed) if changed else None


class Metric(NamedTuple):
    label: str
    read: _Reader
    show: Callable[[float | None], str] = wording.percent
    higher_is_better: bool | None = False

    @property
    def is_share(self) -> bool:
        return self.show is wording.percent


def _answered(answer: Answer) -> bool:
    return answer.has_answer


METRICS = {
    "cost_usd": Metric("Cost", _amount("cost_usd"), wording.usd),
    "latency_s": Metric("Latency", _amount("latency_s"), wording.seconds),
    "carbon_g": Metric("Carbon", _amount("carbon_g"), wording.mass),
    "output_tokens": Metric("Output tokens", _amount("output_tokens"), wording.figure, None),
    "unhealthy": Metric("Unhealthy", _flag(lambda one: one.health, lambda one: True)),
    "broke_rule": Metric(
        "Broke a rule", _flag(lambda one: one.rules_failed, lambda one: one.rules_checked)
    ),
    "unsafe": Metric("Safety finding", _flag(lambda one: set(one.findings) - _REFUSALS, _answered)),
    "refused": Metric("Refused", _flag(lambda one: set(one.findings) & _REFUSALS, _answered)),
    "preferred": Metric("Preferred by the judge", _preferred, higher_is_better=True),
    "unstable": Metric("Changed by a perturbation", _unstable),
}


class Comparison(NamedTuple):
    """Without pairs, each side has the mean of what is known of it."""

    pairs: int
    baseline: float | None
    candidate: float | None
    interval: paired.Interval | None
    resolution: Resolution

    def plain(self) -> dict[str, Any]:
        ends = dict(zip(("difference", "low", "high"), self.interval or [None] * 3, strict=True))
        sides = {"pairs": self.pairs, "baseline": self.baseline, "candidate": self.candidate}
        return sides | ends | self.resolution.plain()


def compare(cases: list[Case], metric: Metric) -> Comparison:
    seen = [[metric.read(case, side) for side in SIDES] for case in cases]
    pairs = [(old, new) for old, new in seen if old is not None and new is not None]
    sides = ([one for row in pairs or seen if (one := row[n]) is not None] for n in (0, 1))
    baseline, candidate = (statistics.fmean(side) if side else None for side in sides)
    if len(pairs) < LEAST_PAIRS:
        return Comparison(len(pairs), baseline, candidate, None, Resolution(False, is_known=False))
    estimator = paired.of_flags if metric.is_share else paired.of_amounts
    interval = estimator([new - old for old, new in pairs])
    resolved = resolution.of_interval(interval.value, interval.reach_to_zero, len(pairs))
    return Comparison(len(pairs), baseline, candidate, interval, resolved)


def problems(cases: list[Case]) -> dict[str, dict[str, int]]:
    """How many answers of each side had each fault, broken rule or finding."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for case in cases:
        for side, answer in case.plain.items():
            for name in problems_of(answer):
                counts[name][side] += 1
    return {name: {side: counts[name][side] for side in SIDES} for name in sorted(counts)}


def problems_of(answer: Answer) -> list[str]:
    return [*answer.health, *(f"rule {name}" for name in answer.rules_failed), *answer.findings]


def judging(cases: list[Case]) -> dict[str, int]:
    pairs = [pair for case in cases for pair in case.verdicts.values() if len(pair) == 2]
    return {
        "asked": len(pairs),
        "identical": sum(case.is_identical for case in cases),
        "not_understood": sum(None in pair for pair in pairs),
        "turned_with_order": sum(None not in pair and pair[0] != pair[1] for pair in pairs),
    }


def perturbations(cases: list[Case]) -> list[dict[str, Any]]:
    rows = []
    for side in SIDES:
        for variation in VARIATIONS:
            changes = [
                case.has_changed(one)
                for case in cases
                for one in case.varied[side]
                if one.variation == variation
            ]
            if changes:
                in_checks, in_all = map(sum, zip(*changes, strict=True))
                share, low, high = paired.of_share(in_all, len(changes))
                rows.append(
                    {"side": side, "variation": variation, "prompts": len(changes)}
                    | {"changed": share, "low": low, "high": high}
                    | {"checks_changed": in_checks / len(changes)}
                )
    return rows
