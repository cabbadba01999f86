"""Pairs the bill's lines with ours, by provider, day and model."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from vqmon_engine.analysis.reconcile.bills import FEES, Line
from vqmon_engine.analysis.reconcile.ledger import Entry
from vqmon_engine.analysis.reconcile.naming import Key, key_of
from vqmon_engine.analysis.reconcile.reasons import Pair, differs, reason_for
from vqmon_engine.pillars.cost.pricing import Pricer, Request
from vqmon_model.durations import DAY_S

_TOTAL: Key = frozenset()
_SHORT_PROMPT, _LONG_PROMPT = 10_000, 300_000
# OpenAI exports the usage of these apart from that of completions.
_NOT_COMPLETIONS = re.compile(r"embed|whisper|tts|transcribe|dall-e|moderation|sora")

_Place = tuple[str, int, Key]  # provider, first day, model


class Row(NamedTuple):
    provider: str
    day: str
    days: int
    model: str
    ours_usd: float | None
    theirs_usd: float | None
    gap_usd: float | None  # ours less theirs
    estimated: bool  # theirs is the export's usage at our prices, and the counts decide
    ours: dict[str, float]
    theirs: dict[str, float]
    within_tolerance: bool
    reason: str


def compare(
    lines: Sequence[Line], ours: Sequence[Entry], pricer: Pricer, tolerance: float
) -> list[Row]:
    periods = _periods(lines)
    pairs: dict[_Place, Pair] = defaultdict(Pair)
    costed = {line.provider for line in lines if line.usd is not None}
    counted = {line.provider for line in lines if line.usd is None and line.counts}
    for line in lines:
        if line.usd is not None or line.counts:
            pair = pairs[line.provider, periods[line.provider, line.start][0], key_of(line.model)]
            pair.name = pair.name or line.model
            _add_line(pair, line, pricer, line.provider in costed, line.provider in counted)
    has_completions = any("output_tokens" in line.counts for line in lines)
    listed = {(provider, key) for provider, _, key in pairs}
    elsewhere: dict[tuple[int, Key], Counter[str]] = defaultdict(Counter)
    for entry in ours:
        key = key_of(entry.model)
        elsewhere[entry.day, key][entry.provider] += int(entry.counts["requests"])
        if (entry.provider, entry.day) not in periods:
            continue
        is_covered = has_completions and not _NOT_COMPLETIONS.search(entry.model)
        is_partial = entry.provider == "openai" and entry.provider in counted - costed
        if not is_partial or is_covered or (entry.provider, key) in listed:
            _add_entry(pairs, entry, periods[entry.provider, entry.day][0], pricer, listed)

    rows = []
    active = {(provider, start) for (provider, start, _), pair in pairs.items() if pair.ours}
    for (provider, start, key), pair in pairs.items():
        end = periods[provider, start][1]
        pair.estimated = provider in counted - costed
        pair.has_other_calls = (provider, start) in active
        for day in range(start, end):
            pair.elsewhere.update(elsewhere.get((day, key), ()))
        del pair.elsewhere[provider]
        days = (start - 1, end)
        near = [pairs[place] for day in days if (place := (provider, day, key)) in pairs]
        is_off = differs(pair, tolerance)
        ours_usd = pair.ours_usd if pair.ours_usd or not pair.shortfalls else None
        theirs_usd = None if pair.is_unpriceable else pair.theirs_usd
        if ours_usd or theirs_usd or is_off or any(pair.theirs.values()):
            rows.append(
                Row(
                    provider,
                    f"{datetime.fromtimestamp(start * DAY_S, UTC):%Y-%m-%d}",
                    end - start,
                    pair.name if key else "all models",
                    ours_usd,
                    theirs_usd,
                    None if ours_usd is None or theirs_usd is None else ours_usd - theirs_usd,
                    pair.estimated,
                    dict(pair.ours),
                    dict(pair.theirs),
                    not is_off,
                    reason_for(pair, near, tolerance) if is_off else "",
                )
            )
    return sorted(rows, key=lambda row: row[:4])


def _periods(lines: Sequence[Line]) -> dict[tuple[str, int], tuple[int, int]]:
    """For each provider's day, from the first to the last, the days that it is billed with."""
    periods: dict[tuple[str, int], tuple[int, int]] = {}
    for provider in {line.provider for line in lines}:
        spans = sorted({(line.start, line.end) for line in lines if line.provider == provider})
        merged = [spans[0]]
        for start, end in spans:
            first, last = merged[-1]
            if start < last:
                merged[-1] = first, max(last, end)
            else:
                merged += [*((day, day + 1) for day in range(last, start)), (start, end)]
        periods |= {(provider, day): period for period in merged for day in range(*period)}
    return periods


def _add_line(pair: Pair, line: Line, pricer: Pricer, has_costs: bool, has_counts: bool) -> None:
    """Given both a cost and a usage export, the dollars are from one and the counts the other."""
    if line.usd is not None:
        pair.theirs_usd += line.usd
        pair.list_usd += line.usd if line.list_usd is None else line.list_usd
        pair.rounding_usd += line.rounding_usd
    elif not has_costs:
        usd = _estimate(line, pricer)
        pair.theirs_usd += usd or 0
        pair.is_unpriceable |= usd is None
    if line.usd is None or not has_counts:
        for name in ("requests", "input_tokens", "cache_read_tokens", "output_tokens"):
            if name in line.counts:
                pair.theirs[name] += line.counts[name]


def _estimate(line: Line, pricer: Pricer) -> float | None:
    """Priced in pieces, as a day's tokens in one request would count as a long context."""
    piece = _LONG_PROMPT if line.is_long else _SHORT_PROMPT
    pieces = line.counts.get("input_tokens", 0) / piece or 1
    counts: dict[str, Any] = {
        name: n / pieces for name, n in line.counts.items() if "tokens" in name
    }
    request = Request(
        line.start * DAY_S,
        line.provider,
        model=line.model,
        service_tier=line.tier,
        usage={unit: amount / pieces for unit, amount in line.usage.items() if amount},
        billing=line.billing,
        **counts,
    )
    usd = pricer.price(request).usd
    return None if usd is None else usd * pieces


def _add_entry(
    pairs: dict[_Place, Pair],
    entry: Entry,
    start: int,
    pricer: Pricer,
    listed: set[tuple[str, Key]],
) -> None:
    usd = entry.usd
    for fee, count in entry.fees.items():
        if count and usd and (entry.provider, key_of(fee)) in listed:
            used = Request(entry.day * DAY_S, entry.provider, model=entry.model)
            used = used._replace(input_tokens=0, output_tokens=0, usage={FEES[fee]: count})
            charged = min(pricer.price(used).usd or 0, usd)
            apart = pairs[entry.provider, start, key_of(fee)]
            apart.name, apart.ours_usd, usd = fee, apart.ours_usd + charged, usd - charged
            apart.ours["requests"] += entry.counts["requests"]
    key = key_of(entry.model) or frozenset(("no model",))
    if (entry.provider, start, key) not in pairs and (entry.provider, start, _TOTAL) in pairs:
        key = _TOTAL
    pair = pairs[entry.provider, start, key]
    pair.name = min(pair.name, entry.model) if pair.ours else entry.model or "no named model"
    pair.ours_usd += usd
    for name, count in entry.counts.items():
        pair.ours[name] += count
    if entry.shortfall:
        pair.shortfalls[entry.shortfall] += int(entry.counts["requests"])
