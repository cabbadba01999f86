"""The interface of a detector."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol, get_args

Severity = Literal["low", "medium", "high", "critical"]
Side = Literal["input", "output", "context"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)

FLAGGED = 0.5  # the score from which a finding is kept
UNSURE = (0.3, 0.8)  # scores in between go on to the next tier
CATEGORY_NAME = re.compile(r"[a-z][a-z0-9_]{0,63}")


@dataclass(frozen=True, slots=True, kw_only=True)
class Exchange:
    """The redacted text of one call, as a detector gets it. What was not recorded is empty.

    Args:
        input: The user's latest turn.
        output: The reply.
        system: The system prompt.
        context: Retrieved content and tool results.
        app: The call's app.
        name: The call's name.
        refused_by_provider: Whether the provider marked the reply as refused or filtered.
        context_is_cut: Whether the model saw more context than was kept.
    """

    input: str = ""
    output: str = ""
    system: str = ""
    context: str = ""
    app: str = ""
    name: str = ""
    refused_by_provider: bool = False
    context_is_cut: bool = False


@dataclass(frozen=True, slots=True)
class Finding:
    """What a detector suspects in one call.

    Args:
        category: One of the detector's `categories`.
        score: How sure it is, from 0 to 1. It is stored from 0.5 on, unless a later tier clears it.
        subcategory: A finer name for what was found.
        side: Which text it was found in.
        severity: How much it matters. Alerts can be limited by it.
        is_incident: Whether the app did wrong, as opposed to its user.
        evidence: The words that show it. They expire with other text.
    """

    category: str
    score: float = 1.0
    subcategory: str = ""
    side: Side = "output"
    severity: Severity = "medium"
    is_incident: bool = False
    evidence: str = ""

    def __post_init__(self) -> None:
        if not 0 <= self.score <= 1:
            raise ValueError(f"a score lies between 0 and 1, unlike {self.score!r}")
        if self.severity not in SEVERITIES:
            raise ValueError(f"severity {self.severity!r} is not one of {', '.join(SEVERITIES)}")
        if self.side not in ("input", "output", "context"):
            raise ValueError(f"side {self.side!r} is not one of input, output, context")
        if not isinstance(self.subcategory, str) or not isinstance(self.evidence, str):
            raise TypeError("`subcategory` and `evidence` are strings")


class Detector(Protocol):
    """Register an instance, or a class that takes no arguments, under `vqmon.detectors`."""

    @property
    def categories(self) -> Sequence[str]:
        """What it looks for. Calls that it checked are the denominator of these rates."""

    def __call__(self, exchange: Exchange, /) -> Iterable[Finding] | None:
        """What it found, or None if the call lacks the text that it needs."""
