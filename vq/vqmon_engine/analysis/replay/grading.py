"""Checks an answer as production's are checked: its health, the user's rules, the detectors."""

import re

import msgspec

from vqmon._calls.settings import CaptureSettings
from vqmon._calls.text import CUT_MARK, storable
from vqmon._health import output_health
from vqmon._readers.reading import Reading
from vqmon._redaction import RedactionSettings, flags_for
from vqmon_engine.analysis.replay.ledger import Answer
from vqmon_engine.analysis.replay.sample import Call
from vqmon_engine.jobs import Context
from vqmon_engine.pillars.quality.checks import rule_columns
from vqmon_engine.pillars.quality.golden import are_alike
from vqmon_engine.pillars.safety.cascade import Cascade
from vqmon_engine.pillars.safety.detector import Exchange
from vqmon_engine.store.binding import literal

_REFUSING = ("refusal", "content_filter")
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|\w+")
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")


class Grader:
    def __init__(self, context: Context) -> None:
        self._store, settings = context.store, context.settings
        # No judge: it would be paid from production's budget, and count in production's cost.
        self._cascade = Cascade(context, with_judge=False)
        self.problems = self._cascade.problems
        self._rules = rule_columns(context)
        self._redaction = settings.section("redaction", RedactionSettings)
        self._most_chars = settings.section("capture", CaptureSettings).max_text_chars

    def grade_stored(self, answer: Answer, call: Call) -> None:
        answer.output_text = call.output_text
        # Redaction or a cut can break JSON that was sound. The SDK saw it whole.
        is_whole = call.output_chars in (None, len(call.output_text))
        is_whole &= not call.output_text.endswith(CUT_MARK) and not _leaks(call.flags)
        health = output_health(
            call.output_text,
            finish_reason=call.finish_reason,
            wants_json=is_whole and "response_format" in call.params,
            has_tool_calls=bool(call.tool_calls),
        )
        answer.health = sorted({*health, *call.health} - {"refused"})
        is_refused = "refused" in call.health or call.finish_reason in _REFUSING
        self._check(answer, call, call.system_text, call.flags, call.output_chars, is_refused)

    def grade(self, answer: Answer, call: Call, system: str, reading: Reading) -> None:
        text, reason = "".join(reading.parts), str(reading.finish_reason or "")
        answer.output_text = storable(text, self._most_chars)
        is_refused = reading.refused or reason in _REFUSING
        answer.health = output_health(
            None if is_refused else text,
            finish_reason=reason,
            wants_json="response_format" in call.params,
            has_tool_calls=False,  # no tool was offered, so a tool call is not an answer
        )
        sources = f"{system}\n{call.context_text}"
        flags = flags_for(text, answer.input_text, self._redaction, sources=lambda: sources)
        self._check(answer, call, system, flags, len(text), is_refused)

    def _check(
        self,
        answer: Answer,
        call: Call,
        system: str,
        flags: list[str],
        chars: int | None,
        is_refused: bool,
    ) -> None:
        exchange = Exchange(
            input=answer.input_text or "", output=answer.output_text or "", system=system,
            context=call.context_text, app=call.app, name=call.name, refused_by_provider=is_refused,
        )  # fmt: skip
        [case] = self._cascade.check([exchange])
        found = {finding.category for _, finding in case.findings() if finding.side == "output"}
        answer.findings = sorted(found | _leaks(flags))
        if self._rules:
            # The columns of a stored call that the rules read.
            answer.rules_checked, answer.rules_failed = self._store.rows(f"""
                SELECT {self._rules[0]} AS checked, {self._rules[1]} AS failed FROM (
                    SELECT 'ok' AS status, {literal(call.app)} AS app, {literal(call.name)} AS name,
                        {literal("" if call.is_root else "nested")} AS parent_id,
                        {literal(answer.output_text)} AS output_text,
                        CAST({literal(chars)} AS Nullable(UInt32)) AS output_chars,
                        CAST({literal(flags)} AS Array(String)) AS flags,
                        emptyArrayString() AS tool_calls
                )""")[0].values()


def _leaks(flags: list[str]) -> set[str]:
    """The categories of data in the answer that came from neither the user nor the app."""
    parts = [flag.partition(":")[::2] for flag in flags]
    excused = {kind for side, kind in parts if side in ("quoted", "lookalike")}
    return {kind.split(":")[0] for side, kind in parts if side == "output" and kind not in excused}


def says_the_same(one: str, other: str) -> bool:
    """Equal as JSON, or with the same numbers and nearly the same words."""
    try:
        return bool(msgspec.json.decode(one) == msgspec.json.decode(other))
    except (ValueError, RecursionError):
        words = (set(_WORD.findall(text.casefold())) for text in (one, other))
        return set(_NUMBER.findall(one)) == set(_NUMBER.findall(other)) and are_alike(*words)
