"""What a call's `usage` adds to the price that its tokens would have as text."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from vqmon_engine.pillars.cost.rates import Rates

_MEDIA = ("audio", "image", "video")
# Parts of the token counts, which are priced with them.
_PARTS = re.compile(
    r"(input|output)_(text|audio|image|video)_tokens|cache_(text|audio|image|video)_read_tokens"
    r"|compaction_\w+"
)
# Another measure of what the tokens count. A model is billed by one or the other.
_MEASURES = frozenset(("audio_seconds", "input_audio_seconds", "input_characters"))
_LISTED_AS = {
    "input_audio_seconds": "audio_seconds",
    "output_audio_seconds": "audio_seconds",
    "citation_tokens": "output_citation_tokens",
}
_LEAST_WHISPER_S = 10  # at Groq


class Counts(NamedTuple):
    inputs: int
    reads: int
    outputs: int


class Extra(NamedTuple):
    usd: float
    saving_usd: float
    problem: str


def price_units(
    rates: Rates, tier: int, counts: Counts, usage: Mapping[str, float], billing: Mapping[str, str]
) -> Extra:
    """Raises ValueError if the parts of the token counts are more than the counts."""
    units = rates.units[tier]
    usd, saving, problem = _price_media(rates, tier, counts, usage)
    is_counted = False
    for name, amount in usage.items():
        if "@" in name or _PARTS.fullmatch(name):
            is_counted |= name.startswith(("input_", "output_")) and "@" not in name
            continue
        rate = units.get(name, units.get(_LISTED_AS.get(name, "")))
        if name == "input_document_pages" and billing.get("pages") == "annotated":
            rate = units.get("input_annotated_document_pages", rate)
        if name.endswith("put_audio_seconds") and "audio_seconds" in usage:
            continue  # already counted in `audio_seconds`
        if rate is not None:
            usd += _billed(rates, name, amount) * rate
            is_counted |= not name.endswith(("searches", "executions")) or name == "rerank_searches"
        elif amount and not _is_free(rates, name, counts, usage):
            problem = problem or f"no rate for {name}"
    has_token_rates = any(rates.tiers[tier])
    if rates.is_for_media and not rates.model and any(counts):
        problem = problem or "no rate for tokens"  # an unlisted model, with an override of units
    elif rates.is_for_media and not is_counted:
        problem = problem or ("no counts by modality" if has_token_rates else "not priced by token")
    return Extra(usd, saving, problem)


def _price_media(rates: Rates, tier: int, counts: Counts, usage: Mapping[str, float]) -> Extra:
    fresh, read, _, _, written = (rate / 1e6 for rate in rates.tiers[tier][:5])
    units, usd, saving, problem = rates.units[tier], 0.0, 0.0, ""
    inputs, reads, outputs = (float(count) for count in counts)
    for medium in _MEDIA:
        heard, said = f"input_{medium}_tokens", f"output_{medium}_tokens"
        if amount := usage.get(heard):
            # If the reply does not say how many were cached, assume the fewest possible.
            cached = usage.get(f"cache_{medium}_read_tokens", max(amount + reads - inputs, 0))
            inputs, reads = inputs - amount, reads - cached
            if inputs < 0 or reads < 0 or cached > amount:
                raise ValueError(f"{heard} do not fit the input")
            if (rate := units.get(heard)) is not None:
                cheaper = units.get(f"cache_{medium}_read_tokens", rate if read == fresh else read)
                usd += (amount - cached) * (rate - fresh) + cached * (cheaper - read)
                saving += cached * (rate - cheaper - (fresh - read))
            elif medium == "audio" and rates.provider in ("openai", "azure") and fresh:
                problem = f"no rate for {heard}"  # elsewhere, media without a rate cost as text
        if amount := usage.get(said):
            outputs -= amount
            if outputs < 0:
                raise ValueError(f"{said} do not fit the output")
            if (rate := units.get(said)) is not None:
                usd += amount * (rate - written)
            elif written and not re.search("tts|^gpt-image", rates.model):  # media-only models
                problem = f"no rate for {said}"
    return Extra(usd, saving, problem)


def _billed(rates: Rates, name: str, amount: float) -> float:
    if (
        name == "web_searches"
        and rates.provider == "google"
        and re.match("gemini-[12]", rates.model)
    ):
        return min(amount, 1)  # these bill per grounded prompt, later models per query
    if name.endswith("seconds") and rates.provider == "groq" and amount:
        return max(amount, _LEAST_WHISPER_S)
    return amount


def _is_free(rates: Rates, name: str, counts: Counts, usage: Mapping[str, float]) -> bool:
    if name == "code_executions":  # Anthropic's search filters its results with code
        return rates.provider == "anthropic" and ("web_searches" in usage or "web_fetches" in usage)
    return name == "web_fetches" or (name in _MEASURES and counts.inputs > 0)
