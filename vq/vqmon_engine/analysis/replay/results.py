"""What a replay found: as JSON, and in the words that the command and the page both show."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec

from vqmon._calls.text import storable
from vqmon_engine.analysis.experiments import resolution
from vqmon_engine.analysis.replay import comparing
from vqmon_engine.analysis.replay.comparing import METRICS, Comparison, Metric
from vqmon_engine.analysis.replay.contenders import MOST_SYSTEM_CHARS, Target
from vqmon_engine.analysis.replay.perturbing import AGAIN
from vqmon_engine.analysis.replay.running import Replay
from vqmon_engine.analysis.replay.sample import REASONS, is_doubt
from vqmon_engine.pillars.quality.chat import endpoint_of
from vqmon_engine.pillars.sampled import PLACEHOLDER
from vqmon_engine.times import iso
from vqmon_engine.wording import UNKNOWN, percent

MOST_SHOWN = 100  # pairs of answers on the page
_PREFERENCES = {1: "candidate", 0: "tie", -1: "baseline", None: ""}
_PERSONAL = re.compile(r"^((?:user|conversation|tags\..*?)=).+", re.DOTALL)
Table = dict[str, Any]


def left_out(replay: Replay) -> Iterator[str]:
    total, with_doubtful = replay.census.total(), replay.spec.drawing.with_doubtful
    for reason, count in replay.census.most_common():
        if reason and not (with_doubtful and is_doubt(reason)):
            yield f"Left out: {count:,} of {total:,} requests {REASONS[reason]}."
    if not with_doubtful and any(map(is_doubt, replay.census)):
        yield "--unfaithful also sends those whose prompt is stored only in part."


class Results:
    def __init__(self, replay: Replay, state: str) -> None:
        self._replay, self.state = replay, state
        self._by_call = comparing.cases_of(replay.ledger.answers.values())
        self._cases = list(self._by_call.values())
        self._is_judged = bool(replay.judges) or any(case.verdicts for case in self._cases)
        wanted = {"preferred": self._is_judged, "unstable": any(c.varied for c in self._cases)}
        self.metrics = {
            name: comparing.compare(self._cases, metric)
            for name, metric in METRICS.items()
            if wanted.get(name, True)
        }
        self.names = _name(replay.spec.baseline), _name(replay.spec.candidate)
        paid = [one for one in replay.ledger.answers.values() if one.spent_usd is not None]
        self.spent_usd = replay.ledger.spent_usd if paid else None

    def plain(self) -> dict[str, Any]:
        replay = self._replay
        return {
            "id": replay.id,
            "state": self.state,
            "started": iso(replay.started),
            **dict(zip(comparing.SIDES, self.names, strict=True)),
            "calls": len(self._cases),
            "spent_usd": self.spent_usd,
            "metrics": {name: found.plain() for name, found in self.metrics.items()},
            "problems": comparing.problems(self._cases),
            "judge": comparing.judging(self._cases) if self._is_judged else None,
            "perturbations": comparing.perturbations(self._cases),
            "cannot_replay": {reason: count for reason, count in replay.census.items() if reason},
            "notes": self.notes(),
        }

    def summary(self) -> str:
        found = {
            METRICS[name].label: _result(METRICS[name], one) for name, one in self.metrics.items()
        }
        clear = (
            f"{label}: {word}." for label, word in found.items() if word in ("better", "worse")
        )
        return " ".join(clear) or "No clear difference."

    def tables(self) -> list[Table]:
        rows = [_row(METRICS[name], found) for name, found in self.metrics.items()]
        problems = [
            {"Problem": name, **{side.title(): f"{count:,}" for side, count in counts.items()}}
            for name, counts in comparing.problems(self._cases).items()
        ]
        perturbed = [
            {
                "Prompt": "unchanged, again" if row["variation"] == AGAIN else row["variation"],
                "Side": row["side"],
                "Prompts": f"{row['prompts']:,}",
                "Outcome changed": percent(row["changed"]),
                "95% interval": f"{percent(row['low'])} to {percent(row['high'])}",
                "A check changed": percent(row["checks_changed"]),
            }
            for row in comparing.perturbations(self._cases)
        ]
        titled = {"For each call": rows, "Problems": problems, "Perturbations": perturbed}
        return [{"title": title, "rows": own} for title, own in titled.items() if own]

    def notes(self) -> list[str]:
        resolutions = {METRICS[name].label: one.resolution for name, one in self.metrics.items()}
        return [
            *resolution.sentences(resolutions, "calls"),
            *self._on_figures(),
            *self._on_prompts(),
            *left_out(self._replay),
        ]

    def _on_figures(self) -> Iterator[str]:
        replay, answers = self._replay, self._replay.ledger.answers.values()
        if self._is_judged:
            found = comparing.judging(self._cases)
            yield (
                f"The judge saw {found['asked']:,} pairs in both orders. Verdicts that turned with "
                f"the order ({found['turned_with_order']:,}) and identical answers "
                f"({found['identical']:,}) are ties. Pairs without a verdict "
                f"({found['not_understood']:,}) are left out."
            )
        else:
            yield "No judge compared the answers, so this does not say which are better."
        if not self.metrics["broke_rule"].pairs:
            yield "No rule of [quality.rules] applies to these answers."
        if self.metrics["cost_usd"].pairs:
            yield "Cost is at today's standard prices without a cache, on both sides."
        if self.metrics["carbon_g"].pairs:
            yield "Carbon is estimated for hosted models, at their zone's yearly average."
        elif self._cases:
            yield "Carbon is known only for the hosted models that EcoLogits lists."
        if replay.spec.baseline is None:
            yield (
                "The stored answers all succeeded, and were timed elsewhere and earlier. --against "
                "asks the baseline again, for a fair latency and error rate, and to perturb it too."
            )
        if lost := sum(answer.state == "sent" for answer in answers):
            yield f"Requests under way at a kill ({lost:,}) count as paid, and are left out."
        failures = Counter((one.side, one.problem) for one in answers if one.has_outcome)
        for (side, problem), count in failures.most_common():
            if problem:
                yield f"For {count:,} requests, the {side} {problem}."
        yield from replay.caveats()
        yield from replay.grader.problems

    def _on_prompts(self) -> Iterator[str]:
        spec, calls = self._replay.spec, self._replay.calls
        doubts = Counter(doubt for case in self._cases for doubt in case.doubts)
        for doubt, count in doubts.most_common():
            yield f"Not faithful: {count:,} of the replayed calls {REASONS[doubt]}."
        if doubts and spec.baseline is None:
            yield "Those are left out of cost, latency, carbon and tokens. --against keeps them in."
        texts = (call.system_text + call.input_text for call in calls if call.id in self._by_call)
        if redacted := sum(bool(re.search(PLACEHOLDER, text)) for text in texts):
            yield f"{redacted:,} prompts were sent with placeholders for redacted values."
        if spec.candidate.system and (systems := len({call.system_text for call in calls})) > 1:
            yield f"Your system prompt took the place of {systems:,} different ones."
        if spec.drawing.as_golden:
            yield "A golden set is rich in calls that went wrong, which favours any other answer."
        if len(calls) < spec.drawing.size:
            yield f"There are only {len(calls):,} different prompts to replay."

    def _shown_calls(self) -> list[dict[str, Any]]:
        """First those where the candidate has a new problem, then those that it lost."""

        def interest(id_: str) -> tuple[bool, bool, bool, str]:
            case = self._by_call[id_]
            old, new = (set(comparing.problems_of(case.plain[side])) for side in comparing.SIDES)
            return not new - old, case.preference() != -1, case.is_identical, id_

        return [
            {
                "id": id_,
                "preferred": _PREFERENCES[case.preference()] * self._is_judged,
                "doubts": [REASONS[doubt] for doubt in sorted(case.doubts)],
                "changed": [
                    [side, one.variation]
                    for side, varied in case.varied.items()
                    for one in varied
                    if case.has_changed(one)[1]
                ],
            }
            for id_ in sorted(self._by_call, key=interest)[:MOST_SHOWN]
            for case in [self._by_call[id_]]
        ]

    def save(self) -> None:
        replay, spec, store = self._replay, self._replay.spec, self._replay.context.store
        shown = {"tables": self.tables(), "notes": self.notes(), "calls": self._shown_calls()}
        system = spec.candidate.system
        row = {
            "id": replay.id,
            "started": replay.started,
            "period_start": spec.scope.start,
            "period_end": spec.scope.end,
            **dict(zip(comparing.SIDES, self.names, strict=True)),
            # Without what could name a person, as `forget` would not find it here.
            "filters": ", ".join(_PERSONAL.sub(r"\1…", text) for text in spec.scope.where.texts()),
            "system_text": system and storable(system, MOST_SYSTEM_CHARS),
            "state": self.state,
            "calls": len(self._cases),
            "spent_usd": self.spent_usd,
            "summary": self.summary(),
            "shown": msgspec.json.encode(shown).decode(),
            "version": store.new_version("replays"),
        }
        store.insert("replays", [row])


def _name(target: Target | None) -> str:
    if target is None:
        return "the stored answers"
    brief = ", with a new system prompt" * bool(target.system)
    return f"{target.model or 'the same model'} at {endpoint_of(target.url)}{brief}"


def _result(metric: Metric, found: Comparison) -> str:
    if found.interval is None:
        return "too little data" if found.pairs else "not known"
    if not found.resolution.tells_apart:
        return "no clear change"
    is_higher = found.interval.value > 0
    if metric.higher_is_better is None:
        return "higher" if is_higher else "lower"
    return "better" if is_higher == metric.higher_is_better else "worse"


def _row(metric: Metric, found: Comparison) -> dict[str, str]:
    def signed(amount: float) -> str:
        return ("+" if amount > 0 else "-" if amount < 0 else "") + metric.show(abs(amount))

    ends = [signed(end) for end in found.interval or ()]
    return {
        "Metric": metric.label,
        "Baseline": metric.show(found.baseline),
        "Candidate": metric.show(found.candidate),
        "Difference": ends[0] if ends else UNKNOWN,
        "95% interval": " to ".join(ends[1:]) or UNKNOWN,
        "Pairs": f"{found.pairs:,}",
        "Result": _result(metric, found),
    }
