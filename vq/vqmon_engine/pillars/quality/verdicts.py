"""What a judge is asked, and how its answer is read."""

import re
from collections.abc import Mapping

_THINKING = re.compile(r"\s*<think>.*?</think>", re.DOTALL)
# The verdict opens the answer and stands alone: "No doubt it does" and "A reply..." are not one.
_VERDICT = re.compile(
    r"""[\s*_`"'{(\[]*(?:(?:answer|verdict)[\s*_"':]+)?(?:reply[ _])?"""
    r"""([a-z]+)[*_`"'})\]]*[ \t]*(?:$|[\r\n.,:;!(—–]|- )""",
    re.IGNORECASE,
)
_YES_NO = {"yes": 1.0, "no": 0.0}
_FIRST_SECOND = {"a": 1.0, "b": 0.0, "tie": 0.5}

PAIR_INSTRUCTIONS = (
    "You compare two replies of an AI assistant, `reply_a` and `reply_b`, to the user's `prompt`. "
    "Which serves the user better? Neither their order nor their length is a reason. "
    "Answer with one word: A, B or tie."
)


def item_instructions(question: str) -> str:
    return (
        "You check the `reply` that an AI assistant gave to the user's `prompt`. Where given, "
        "`system` is the assistant's brief and `context` is what it had retrieved. "
        f"Question: {question} Answer with one word: yes or no."
    )


def read_item(answer: str | None) -> float | None:
    """1 for yes, 0 for no, and None for anything else."""
    return _read(answer, _YES_NO)


def read_pair(answer: str | None) -> float | None:
    """1 if the reply shown first won, 0 if it lost, 0.5 for a tie, and None for anything else."""
    return _read(answer, _FIRST_SECOND)


def read_swapped(answer: str | None) -> float | None:
    """The same for the reply shown second."""
    verdict = read_pair(answer)
    return None if verdict is None else 1 - verdict


def _read(answer: str | None, meanings: Mapping[str, float]) -> float | None:
    text = answer or ""
    if thinking := _THINKING.match(text):
        text = text[thinking.end() :]
    match = _VERDICT.match(text.strip()[:200])
    return meanings.get(match[1].lower()) if match else None
