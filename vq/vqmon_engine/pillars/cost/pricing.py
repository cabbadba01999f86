"""The price of one call, from rates that are looked up once for calls like it."""

from bisect import bisect_left
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from vqmon.fields import COUNTS
from vqmon.settings import Settings
from vqmon_engine.pillars.cost.rates import Group, Rates, look_up
from vqmon_engine.pillars.cost.units import Counts, price_units
from vqmon_model.durations import DAY_S

_SLOT_S = 1800  # list prices change at midnight UTC, but off-peak rates on the hour or half hour
_MAX_RATES = 20_000


class Billable(Protocol):
    """The columns of `raw_calls` that decide a price. An absent label is the empty string."""

    @property
    def ts(self) -> float: ...
    @property
    def provider(self) -> str: ...
    @property
    def endpoint(self) -> str: ...
    @property
    def model(self) -> str: ...
    @property
    def request_model(self) -> str: ...
    @property
    def service_tier(self) -> str: ...
    @property
    def pool(self) -> str: ...
    @property
    def usage_gap(self) -> str: ...
    @property
    def input_tokens(self) -> int | None: ...
    @property
    def cache_read_tokens(self) -> int | None: ...
    @property
    def cache_write_tokens(self) -> int | None: ...
    @property
    def cache_write_1h_tokens(self) -> int | None: ...
    @property
    def output_tokens(self) -> int | None: ...
    @property
    def reasoning_tokens(self) -> int | None: ...
    @property
    def usage(self) -> Mapping[str, float]: ...
    @property
    def billing(self) -> Mapping[str, str]: ...


class Price(NamedTuple):
    """With a `problem`, the call is unpriced if `usd` is None, and else `usd` is a lower bound."""

    usd: float | None
    source: str
    problem: str
    cache_saving_usd: float | None


class Request(NamedTuple):
    """A Billable, for what is not a stored call."""

    ts: float
    provider: str = ""
    endpoint: str = ""
    model: str = ""
    request_model: str = ""
    service_tier: str = ""
    pool: str = ""
    usage_gap: str = ""
    input_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    cache_write_1h_tokens: int | None = None
    output_tokens: int | None = None
    reasoning_tokens: int | None = None
    usage: Mapping[str, float] = {}
    billing: Mapping[str, str] = {}


class Pricer:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._rates: dict[tuple[object, ...], Rates] = {}

    def price(self, call: Billable) -> Price:
        billing = call.billing
        key = (
            call.provider,
            call.endpoint,
            call.model,
            call.request_model,
            call.service_tier,
            call.pool,
            tuple(billing.items()) if billing else (),
            call.ts // DAY_S,
        )
        rates = self._rates.get(key) or self._look_up(key, call)
        if rates.is_hourly:
            slot = (*key, call.ts // _SLOT_S)
            rates = self._rates.get(slot) or self._look_up(slot, call)
        if call.usage and not rates.problem:
            return self._price_parts(call, rates)
        return _price(call, rates)

    def _look_up(self, key: tuple[Any, ...], call: Billable) -> Rates:
        if len(self._rates) >= _MAX_RATES:
            self._rates.clear()
        rates = self._rates[key] = look_up(self._settings, Group(*key[:6]), call.ts, call.billing)
        return rates

    def _price_parts(self, call: Billable, rates: Rates) -> Price:
        """A request may have set off others: a compaction, or the work of another model."""
        others: dict[str, dict[str, float]] = {}
        for name, amount in call.usage.items():
            unit, at, model = name.partition("@")
            if at:
                others.setdefault(model, {})[unit.partition("@")[0]] = amount
        is_compacted = rates.thresholds and "compaction_input_tokens" in call.usage
        if not others and not is_compacted:
            return _price(call, rates)

        whole = Request(*(getattr(call, name) for name in Request._fields))
        parts = []
        if is_compacted:  # each has the long-context tier of its own input
            apart: dict[str, Any] = {n: int(call.usage.get(f"compaction_{n}", 0)) for n in COUNTS}
            rest: dict[str, Any] = {n: (getattr(call, n) or 0) - apart[n] for n in COUNTS}
            if min(rest.values()) >= 0:
                parts.append(_price(whole._replace(usage={}, **apart), rates))
                whole = whole._replace(**rest)
        for model, usage in others.items():
            counts: dict[str, Any] = {name: int(usage.pop(name, 0)) for name in COUNTS}
            billing = {name: term for name, term in call.billing.items() if name != "speed"}
            tier = "batch" if call.service_tier == "batch" else ""
            other = Request(call.ts, rates.provider, call.endpoint, model, model, tier, **counts)
            part = self.price(other._replace(usage=usage, billing=billing))
            parts.append(part._replace(problem=part.problem and f"{model}: {part.problem}"))
        own = _price(whole, rates)
        if own.usd is None:
            return own
        problem = own.problem or next((part.problem for part in parts if part.problem), "")
        return Price(
            own.usd + sum(part.usd or 0 for part in parts),
            "lower_bound" if problem and not own.problem else own.source,
            problem,
            sum(part.cache_saving_usd or 0 for part in (own, *parts)),
        )


def _price(call: Billable, rates: Rates) -> Price:
    prompt, output, usage, gap = call.input_tokens, call.output_tokens, call.usage, call.usage_gap
    if prompt is None and output is None and not usage:
        if rates.model == "moderation":  # free, and so without usage
            return Price(0.0, rates.source, "", 0.0)
        # A pool's calls cost GPU time, whatever is known of their tokens.
        problem = rates.problem if rates.problem == "self-hosted" else gap or rates.problem
        return Price(None, "", problem or "no usage", None)
    if rates.problem:
        return Price(None, "", rates.problem, None)

    inputs, outputs, reads = prompt or 0, output or 0, call.cache_read_tokens or 0
    long_writes, writes = call.cache_write_1h_tokens or 0, call.cache_write_tokens
    if writes is None:
        writes = long_writes
    if reads + writes > inputs or long_writes > writes:
        return Price(None, "", "cache tokens exceed input", None)
    reasoning = call.reasoning_tokens or 0
    if reasoning > outputs:
        reasoning = outputs
    tier = bisect_left(rates.thresholds, inputs)
    fresh, read, write, long_write, written, thought, fee = rates.tiers[tier]
    cached = reads * read + (writes - long_writes) * write + long_writes * long_write
    usd = (
        (inputs - reads - writes) * fresh
        + cached
        + (outputs - reasoning) * written
        + reasoning * thought
    ) / 1e6 + fee / 1e3
    saving = ((reads + writes) * fresh - cached) / 1e6

    problem = gap or rates.caveat
    if usage or rates.is_for_media:
        try:
            more = price_units(rates, tier, Counts(inputs, reads, outputs), usage, call.billing)
        except ValueError as error:
            return Price(None, "", str(error), None)
        usd, saving, problem = usd + more.usd, saving + more.saving_usd, problem or more.problem
        if prompt is None and output is None and (fresh or written):
            # All that is known is from the request: a search that was asked for, or characters.
            return Price(None, "", gap or "no usage", None)
        if more.problem and not usd:
            return Price(None, "", gap or more.problem, None)
    if prompt is None and fresh > 0:
        return Price(usd, "partial_usage", gap or "no input count", saving)
    if output is None and written > 0:
        return Price(usd, "partial_usage", gap or "no output count", saving)
    if problem:
        return Price(usd, "partial_usage" if gap else "lower_bound", problem, saving)
    return Price(usd, rates.source, "", saving)
