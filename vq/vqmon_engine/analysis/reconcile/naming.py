"""Matches names, such as `claude-sonnet-4-5-20250929` and `Claude Sonnet 4.5 (Bedrock Edition)`."""

import functools
import re
from collections.abc import Iterable

from vqmon_engine.pillars.cost import catalogue

Key = frozenset[str]

# Dates and revisions, and on a bill the region's code and the kind of tokens.
_NOISE = re.compile(
    r"\d{4}-\d\d-\d\d|\d{8}|(?<![\w.])\d{3,4}(?![\w.])|(?<=preview)-\d\d-\d+|@\w+"
    r"|[-_]v?1:\d\w*$|-v1$|(?<=openai gpt)\d(?= - )"
    r"|:\d\w*$|\b(?:mp:)?(?:us|eu|ap|ca|sa|af|me|il|mx|ug)[a-z]{0,2}\d[-_]|\b1[km] tokens"
    r"|(?:text|image|audio|video) (?=input|output|inp\b|outp\b|opt\b)|(?<=whisper)-1|(?<=tts)-1"
)
_WORD = re.compile(r"\bo\d\b|[a-z]+|\d+(?:\.\d+|-\d\d?(?![\da-z]))*(?:[bo]\b)?")
_SAME = {"embedding": "embed", "embeddings": "embed"}
_IGNORED = frozenset(
    (
        "amazon", "anthropic", "apac", "au", "cohere", "eu", "global", "google", "gov", "instruct",
        "jp", "latest", "meta", "openai", "preview", "regional", "us", "v",
    )
)  # fmt: skip


@functools.lru_cache(maxsize=10_000)
def key_of(name: str) -> Key:
    """The words of a model's name, without what differs between its snapshots and its hosts."""
    name = name.rpartition("/")[2] if " " not in name else name
    name = re.sub(r"^(ft:[^:]+):.*", r"\1", name)
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z]|V\d)", " ", name).lower()
    words = (word.replace("-", ".") for word in _WORD.findall(_NOISE.sub(" ", spaced)))
    return frozenset(_SAME.get(w, w).removesuffix(".0") for w in words) - _IGNORED


class Models:
    """Finds the model that a cloud's description of a charge means."""

    def __init__(self, ours: Iterable[str]) -> None:
        # With the listed ones too, or a bill's `gpt-4o-mini` would pass for our `gpt-4o`.
        listed = catalogue.model_ids("anthropic", "aws", "azure", "google", "openai")
        listed.sort(key=len, reverse=True)  # of a model's names, the shortest stays
        names = {key_of(name): re.sub(r"^(global|regional)\.", "", name) for name in listed}
        names |= {key_of(name): name for name in ours}
        self._names = {key: name for key, name in names.items() if len(key) > 1 or _is_o(key)}
        self.named_in = functools.cache(self._named_in)

    def _named_in(self, description: str) -> str | None:
        words = key_of(description + " ")
        if re.match(r"(?i)(azure openai\b[^-]*- )?\d\.?\d? ", description):  # `5.4 nano Inp Gl`
            words |= {"gpt"}
        fitting = [key for key in self._names if key <= words]
        best = max(fitting, key=lambda k: (len(k), len("".join(k)), sorted(k)), default=None)
        return None if best is None else self._names[best]


def _is_o(key: Key) -> bool:
    return any(re.fullmatch(r"o\d|whisper|tts", word) for word in key)
