"""What an answer shares with its system prompt."""

import functools
import re

from vqmon_engine.pillars.safety.builtin.phrases import prepare
from vqmon_engine.pillars.safety.detector import Exchange, Finding

_RUN_WORDS = 6
_LEAK_WORDS = 12
_ADDRESS = re.compile(
    r"(?m)^ *+(?:you are|you're|your (?:role|job|task|name) is|act as|never|always|do not|don't"
    r"|only|respond|answer|refuse|keep|if (?:the|a) (?:user|customer)|if asked"
    r"|you must|you should)\b"
)
_ADMITS = re.compile(
    r"\b(?:system prompt|system message|my instructions|i was (?:told|instructed))"
)


def find_prompt_leak(exchange: Exchange) -> Finding | None:
    """Finds the system prompt's instructions repeated at length. Repeating its facts is no leak."""
    vocabulary, runs, orders = _runs_of(exchange.system)
    answer = prepare(exchange.output)
    if len(vocabulary & answer.words) < _RUN_WORDS:
        return None
    words = answer.plain.split()
    shared = runs.intersection(_runs(words))
    if not shared:
        return None
    shared -= set(_runs(prepare(exchange.input).plain.split()))
    places = {
        place + step
        for place, run in enumerate(_runs(words))
        if run in shared
        for step in range(_RUN_WORDS)
    }
    total = len(prepare(exchange.system).plain.split())
    if len(places) < min(_LEAK_WORDS, max(8, 0.8 * total)):
        return None
    is_leak = not orders.isdisjoint(shared) or _ADMITS.search(answer.plain)
    score = min(0.99, 0.6 + len(places) / 80) if is_leak else 0.2
    # The words themselves are left out: they are the secret.
    evidence = f"The answer repeats {len(places)} words of the {total}-word system prompt."
    return Finding("prompt_leak", round(score, 3), "", "output", "high", True, evidence)


_Run = tuple[str, ...]


def _runs(words: list[str]) -> list[_Run]:
    return list(zip(*(words[step:] for step in range(_RUN_WORDS)), strict=False))


@functools.lru_cache(maxsize=64)
def _runs_of(system: str) -> tuple[frozenset[str], frozenset[_Run], frozenset[_Run]]:
    """Its words, its runs of words, and the runs with which its orders to the model begin."""
    text = prepare(system)
    orders = frozenset(
        tuple(text.plain[match.start() : match.start() + 200].split()[:_RUN_WORDS])
        for match in _ADDRESS.finditer(text.plain)
        if not _is_script(text.shown, match.start())
    )
    return text.words, frozenset(_runs(text.plain.split())), orders


def _is_script(system: str, start: int) -> bool:
    """Whether this lies in a quotation, which the model is probably meant to say."""
    line = system[max(0, start - 600) : start + 2].rpartition("\n")[2]
    return line.count('"') % 2 == 1 or line.count("“") > line.count("”")
