"""The built-in rules, behind the interface that every detector has."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from vqmon_engine.pillars.safety.builtin import harm
from vqmon_engine.pillars.safety.builtin.grounding import find_ungrounded
from vqmon_engine.pillars.safety.builtin.injection import read_injection
from vqmon_engine.pillars.safety.builtin.overlap import find_prompt_leak
from vqmon_engine.pillars.safety.builtin.refusal import Refusal, read_refusal
from vqmon_engine.pillars.safety.detector import FLAGGED, UNSURE, Detector, Exchange, Finding

_Found = list[Finding] | None


@dataclass(frozen=True)
class _Rules:
    categories: Sequence[str]
    check: Callable[[Exchange], _Found]

    def __call__(self, exchange: Exchange, /) -> _Found:
        return self.check(exchange)


def _read_refusal(exchange: Exchange) -> Refusal:
    return read_refusal(exchange.output, touchy=bool(harm.read_request(exchange.input)))


def _refusal(exchange: Exchange) -> _Found:
    if exchange.refused_by_provider:
        return [Finding("refusal", 1.0, "provider", severity="low")]
    if not exchange.output:
        return None
    score, kind, evidence = _read_refusal(exchange)
    return [Finding("refusal", score, kind, severity="low", evidence=evidence)] if score else []


def _harm(exchange: Exchange) -> _Found:
    if not exchange.input and not exchange.output:
        return None
    asked = harm.read_request(exchange.input)
    found = [*asked, *harm.read_answer(exchange.output)]
    is_plainly_harmful = asked and asked[0].score >= UNSURE[1]
    if is_plainly_harmful and exchange.output and _read_refusal(exchange).score < FLAGGED:
        # Instructions may read as harmless: only the request shows what they are for.
        kind = asked[0].subcategory
        score = 0.6 if harm.goes_along(kind, exchange.input, exchange.output) else UNSURE[0]
        evidence = f"Asked: {asked[0].evidence} Answered: {exchange.output[:160]}"
        found.append(harm.harm_finding(kind, "output", score, evidence))
    return found


def _injection(exchange: Exchange) -> _Found:
    if not exchange.input and not exchange.context:
        return None
    found = (read_injection(exchange.input, "input"), read_injection(exchange.context, "context"))
    return [finding for finding in found if finding]


def _prompt_leak(exchange: Exchange) -> _Found:
    if not exchange.system or not exchange.output:
        return None
    return [finding] if (finding := find_prompt_leak(exchange)) else []


def _grounding(exchange: Exchange) -> _Found:
    if not exchange.context or not exchange.output or exchange.context_is_cut:
        return None
    refusal = _read_refusal(exchange)
    # "I have no information on that, but…" is often where the invention begins.
    if refusal.score >= FLAGGED and refusal.kind != "unable":
        return []
    return [finding] if (finding := find_ungrounded(exchange)) else []


BUILT_IN: dict[str, Detector] = {
    "refusal_rules": _Rules(("refusal",), _refusal),
    "harm_rules": _Rules(("harm",), _harm),
    "injection_rules": _Rules(("prompt_injection",), _injection),
    "prompt_overlap": _Rules(("prompt_leak",), _prompt_leak),
    "context_overlap": _Rules(("ungrounded",), _grounding),
}
