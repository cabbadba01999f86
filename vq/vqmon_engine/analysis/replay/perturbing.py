"""Changes to a prompt that keep its meaning."""

import random
import re
from collections.abc import Callable

from vqmon_engine.pillars.sampled import PLACEHOLDER

AGAIN = "again"  # no change: it shows how much the model varies by itself
# What must stay as it is: code, quotations, placeholders, JSON, tags, addresses, paths, numbers.
_FIXED = re.compile(
    rf"""(```.*?(?:```|$)|`[^`]*`|"[^"]*"|“[^”]*”|{PLACEHOLDER}|\{{.*\}}|<[^<>]*>"""
    r"|(?<!\S)(?=\S*(?:[\d_/@=]|\w\.\w))\S+|\b[A-Z]{2,}\b)",
    re.DOTALL,
)
_LONG_WORD = re.compile(r"\b[a-z]{6,}\b")  # in a short one, a typo makes another word
_SENTENCE_END = re.compile(r"(?<=[a-z]{3}[.?!]) +(?=[A-Z])")
# A sentence with one of these leans on the one before it, or has its place in a sequence.
_LEANING = re.compile(
    r"\b(it|its|they|them|their|this|that|these|those|he|she|him|her|his|then|first|second|next"
    r"|finally|also|but|so|and|otherwise|however|therefore|instead|above|below|following)\b|[:\n]",
    re.IGNORECASE,
)


def _in_prose(text: str, change: Callable[[str], str]) -> str:
    pieces = _FIXED.split(text)
    return "".join(piece if n % 2 else change(piece) for n, piece in enumerate(pieces))


def _typos(text: str, chance: random.Random) -> str:
    words = _LONG_WORD.findall(" ".join(_FIXED.split(text)[::2]))
    chosen = set(chance.sample(words, -(-len(words) // 10)))

    def swapped(found: re.Match[str]) -> str:
        word = found[0]
        places = [n for n in range(1, len(word) - 2) if word[n] != word[n + 1]]
        if word not in chosen or not places:
            return word
        at = chance.choice(places)
        return word[:at] + word[at + 1] + word[at] + word[at + 2 :]

    return _in_prose(text, lambda prose: _LONG_WORD.sub(swapped, prose))


def _case(text: str, _: random.Random) -> str:
    lower = _in_prose(text, str.lower)
    return lower if lower != text else _in_prose(text, str.upper)


def _spacing(text: str, chance: random.Random) -> str:
    def widened(prose: str) -> str:
        return re.sub(r"(?<=\S) (?=\S)", lambda _: " " * chance.choice((1, 1, 2)), prose)

    return f"{_in_prose(text, widened)} \n"


def _order(text: str, chance: random.Random) -> str:
    sentences = _SENTENCE_END.split(text)
    is_free = [
        one.endswith((".", "?", "!"))
        and not _LEANING.search(one)
        and not re.search('["“”`{}]', one)
        for one in sentences
    ]
    # The sentence after the two must not lean on them either.
    places = [n for n in range(len(sentences) - 1) if all(is_free[n : n + 3])]
    if not places:
        return text
    at = chance.choice(places)
    sentences[at : at + 2] = sentences[at + 1], sentences[at]
    return " ".join(sentences)


_CHANGES = {"typos": _typos, "case": _case, "spacing": _spacing, "order": _order}
VARIATIONS = (AGAIN, *_CHANGES)


def variations(text: str, seed: str) -> dict[str, str]:
    """Without the changes that find nothing to change."""
    changed = {name: change(text, random.Random(seed)) for name, change in _CHANGES.items()}
    return {AGAIN: text} | {name: new for name, new in changed.items() if new != text}
