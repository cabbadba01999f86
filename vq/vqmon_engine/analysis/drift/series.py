"""What is watched, and how a change in it is put into words."""

import math
from dataclasses import dataclass
from typing import Literal

from vqmon.fields import CUT_OFF_REASONS, TOOL_CALL_REASONS
from vqmon_model.notation import DRIFT_PATTERNS

# Providers name the same reasons differently, and a change of provider is not a change of reason.
_REASONS = {
    "length": sorted(CUT_OFF_REASONS),
    "tool_calls": list(TOOL_CALL_REASONS),
    "content_filter": [
        "content_filter", "content_filtered", "refusal", "safety", "guardrail_intervened",
        "prohibited_content", "recitation",
    ],
}  # fmt: skip
_PLAIN_STOPS = ["stop", "end_turn", "stop_sequence", "eos", "completed"]


@dataclass(frozen=True)
class Figure:
    """A series of numbers. An amount is averaged as a logarithm; a share lies in [0, 1]."""

    name: str
    title: str
    kind: Literal["amount", "share"]
    # For each part, SQL for a row's value, which is null where the row has none.
    parts: dict[str, str]

    def show(self, value: float) -> str:
        if self.name == "feedback":
            return f"{value:.2f}"
        if self.kind == "share":
            return f"{value:.1%}"
        digits = max(0, 2 - math.floor(math.log10(value)))
        return DRIFT_PATTERNS[self.name].format(f"{value:,.{digits}f}")

    def describe(self, part: str, value: float, expected: float) -> tuple[str, float]:
        """A sentence, and the size of the change."""
        size = value / expected - 1 if self.kind == "amount" else value - expected
        change = f"{size:+.0%}" if self.kind == "amount" else f"{100 * size:+.1f} points"
        verb = "rose" if size > 0 else "fell"
        moved = f"{verb} from {self.show(expected)} to {self.show(value)}"
        return f"{self.title.format(part)} {moved} ({change})", size


def _amount(name: str, title: str, column: str, rows: str) -> Figure:
    value = f"if({rows} AND status = 'ok' AND {column} > 0, log({column}), NULL)"
    return Figure(name, title, "amount", {"": value})


def _finish_reasons() -> dict[str, str]:
    tests = {part: f"has({names}, lower(finish_reason))" for part, names in _REASONS.items()}
    known = [name for names in (*_REASONS.values(), _PLAIN_STOPS) for name in names]
    tests["other"] = f"NOT has({known}, lower(finish_reason))"
    return {part: f"if(finish_reason = '', NULL, {test})" for part, test in tests.items()}


# These read `call_facts`, with `was_checked` and `was_refused` beside it.
OF_CALLS = (
    _amount("input_tokens", "Typical input per request", "input_tokens", "is_request"),
    _amount("output_tokens", "Typical output per request", "output_tokens", "is_request"),
    _amount("latency", "Typical latency", "duration_s", "is_root"),
    _amount("ttft", "Typical time to first token", "ttft_s", "is_root"),
    _amount("cost", "Typical cost per request", "cost_usd", "is_request"),
    Figure("refusals", "Refusals", "share", {"": "if(was_checked, was_refused, NULL)"}),
    Figure("finish_reasons", "Replies with the finish reason '{}'", "share", _finish_reasons()),
)
FEEDBACK = Figure("feedback", "The mean feedback score", "share", {"": "score"})
FIGURES = {figure.name: figure for figure in (*OF_CALLS, FEEDBACK)}
TOPICS = {"prompt_topics": "input_text", "output_topics": "output_text"}
VERSION = "model_version"


def describe_topic(series: str, value: float, expected: float) -> tuple[str, float]:
    texts = "prompts" if series == "prompt_topics" else "replies"
    size = value - expected
    if expected < value / 10:
        moved = f"A new topic makes up {value:.1%} of {texts}, against {expected:.1%} before"
    else:
        verb = "grew" if size > 0 else "shrank"
        moved = f"A topic {verb} from {expected:.1%} to {value:.1%} of {texts}"
    return f"{moved} ({100 * size:+.1f} points)", size
