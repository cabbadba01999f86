"""Reads Langfuse's usage, whose keys are free-form and should not overlap, into our counts."""

import itertools
import re
from collections import Counter
from typing import Any

from vqmon_engine.ingest.history.records import Record, key_of

_SIDES = ("input", "output")
_BASES = {
    **dict.fromkeys(
        ("input", "inputtokens", "prompt", "prompttokens", "prompttokencount"), "input"
    ),
    **dict.fromkeys(("output", "outputtokens", "completion", "completiontokens"), "output"),
    "candidatestokencount": "output",
    **dict.fromkeys(("total", "totaltokens", "totaltokencount"), "total"),
}
# The first that a key matches gives its side, and the count that it is part of.
_PARTS = tuple(
    (re.compile(pattern), side, name)
    for pattern, side, name in (
        (r"cachemiss|(non|no|un)cache", "input", ""),
        (r"(cache|ephemeral).*1h", "input", "hour"),
        (r"(cache|ephemeral).*5m", "input", "minutes"),
        (r"cache.*(creation|write)", "input", "cache_write_tokens"),
        (r"cache", "input", "cache_read_tokens"),
        (r"reasoning|thought|thinking", "output", "reasoning_tokens"),
        (r"seconds|characters|requests|searches|images|pages|cost", "", ""),
        *(
            (f"({words}).*{kind}", side, f"{side}_{kind}_tokens")
            for side, words in (("input", "input|prompt"), ("output", "output|completion"))
            for kind in ("audio", "image", "video")
        ),
        (r"input|prompt", "input", ""),
        (r"output|completion", "output", ""),
        (r"", "", ""),
    )
)


def read(record: Record) -> dict[str, Any]:
    """The event's fields for usage and cost."""
    bases: dict[str, float] = {}
    beside: Counter[str] = Counter()  # what each side has under other keys than its own
    parts: Counter[str] = Counter()
    units = {}
    details = _details(record)
    for key, amount in details.items():
        if base := _BASES.get(key_of(key)):
            bases[base] = amount
            continue
        side, name = next(part[1:] for part in _PARTS if part[0].search(key_of(key)))
        if side:
            beside[side] += amount
            parts[name] += amount
        elif amount:
            units[key] = amount
            record.notes[f"`{key[:60]}` is no known kind of token, so it is kept in `usage`"] += 1
    by_lifetime = parts["hour"] + parts["minutes"]
    # Anthropic gives the writes both as a whole and by their lifetime.
    is_repeated = parts["cache_write_tokens"] == by_lifetime
    written = parts["cache_write_tokens"] + by_lifetime * (not is_repeated)
    beside["input"] -= by_lifetime * is_repeated
    # OpenAI's own names, where Langfuse has left them, come with OpenAI's inclusive counts.
    totals = _totals(record, bases, beside, sum(units.values()), "prompt_tokens" in details)
    by_kind = {n: v for n, v in parts.items() if v and n.startswith(_SIDES)}
    return {
        **{f"{side}_tokens": total for side, total in totals.items()},
        **{name: parts.get(name) for name in ("cache_read_tokens", "reasoning_tokens")},
        "cache_write_tokens": written or None,
        "cache_write_1h_tokens": parts["hour"] or None,
        "usage": by_kind | units or None,
        "cost_usd": _cost(record),
    }


def _details(record: Record) -> dict[str, Any]:
    details, older = record.mapping("usage_details"), record.mapping("usage")
    unit = str(record.text("unit") or older.get("unit") or "TOKENS").lower()
    columns = {
        "input": record.number("inputUsage", "promptTokens", whole=True),
        "output": record.number("outputUsage", "completionTokens", whole=True),
    }
    # Where nothing was counted, these older forms have zeros.
    details = details or {side: older.get(side) or columns[side] or None for side in _SIDES}
    suffix = "" if unit == "tokens" else f"_{unit}"
    return {
        key + suffix: record.amount(f"usage_details.{key[:60]}", amount, whole=True)
        for key, amount in details.items()
        if amount is not None
    }


def _totals(
    record: Record, bases: dict[str, float], beside: Counter[str], others: float, inclusive: bool
) -> dict[str, float]:
    """Input and output tokens, added up in the way that agrees with the reported `total`.

    Langfuse's keys should not overlap, but some senders count cached tokens in `input` too.
    """
    sides = [side for side in _SIDES if side in bases or beside[side]]
    readings = [
        {
            side: bases.get(side, 0) + adds * beside[side]
            for side, adds in zip(sides, how, strict=True)
        }
        for how in itertools.product((not inclusive, inclusive), repeat=len(sides))
    ]
    total = bases.get("total")
    if total is None or inclusive:
        return readings[0]
    fitting = [one for one in readings if total - sum(one.values()) in (0, others)]
    if not fitting:
        record.notes["the kinds of tokens do not add up to `total`, and are taken as given"] += 1
    return (fitting or readings)[0]


def _cost(record: Record) -> float | None:
    """A total of 0 without details means that Langfuse had no price."""
    details = record.mapping("cost_details")
    total = record.number("total_cost", "calculatedTotalCost")
    if details.get("total") is not None:
        return record.amount("cost_details.total", details["total"])
    return total or sum(record.amount("cost_details", v or 0) for v in details.values()) or None
