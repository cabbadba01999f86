"""What a workload would cost and emit under a plan. Changes overlap, so one formula takes all."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from vqmon.settings import Settings
from vqmon_engine.analysis.advice.workloads import Slice, Workload
from vqmon_engine.pillars.cost import catalogue
from vqmon_engine.pillars.cost.caches import least_prefix
from vqmon_engine.pillars.cost.pricing import Pricer, Request
from vqmon_engine.pillars.cost.rates import Group, locate
from vqmon_engine.pillars.footprint.carbon.scenarios import hosted_grams


class Prefix(NamedTuple):
    """Tokens that a cache would hold if it takes prefixes of `size`, and how many are read."""

    size: float
    tokens: float
    read_size: float
    read_tokens: float


class Cache(NamedTuple):
    prefixes: Sequence[Prefix] = ()
    for_an_hour: bool = False

    def tokens(self, model: str) -> tuple[float, float]:
        """How many are read, and how many written."""
        least = least_prefix(model)
        held = [one for one in self.prefixes if one.size >= least]
        read = sum(one.read_tokens for one in held if one.read_size >= least)
        return read, sum(one.tokens for one in held) - read


class Repeats(NamedTuple):
    """The shares of requests and of tokens that are repeats."""

    requests: float = 0.0
    input_tokens: float = 0.0
    output_tokens: float = 0.0


@dataclass(frozen=True)
class Plan:
    """The changes to make. A field that is None is left unchanged."""

    model: str | None = None
    tier: str | None = None
    cache: Cache | None = None
    repeats: Repeats | None = None
    drops_wasted: bool | None = None
    zone: str | None = None
    at_cleanest_hour: bool | None = None

    def __or__(self, other: "Plan") -> "Plan":
        return replace(
            self, **{name: set_ for name, set_ in vars(other).items() if set_ is not None}
        )


class Amount(NamedTuple):
    usd: float | None
    grams: float | None

    def less(self, other: "Amount") -> "Amount":
        return Amount(
            *(None if a is None or b is None else a - b for a, b in zip(self, other, strict=True))
        )

    def times(self, factor: float) -> "Amount":
        return Amount(*(None if part is None else part * factor for part in self))


class Change(NamedTuple):
    """A plan of one step, in words."""

    kind: str
    plan: Plan
    title: str
    assumption: str
    test: str


class Calculator:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._price = Pricer(settings).price

    def usd(self, part: Slice) -> float | None:
        """For one request as it is. None also where only a lower bound is known."""
        return self._listed(part.mean) if part.reported_usd is None else part.reported_usd

    def listing(self, request: Request) -> catalogue.Listing | None:
        group = locate(self._settings, Group(*(getattr(request, name) for name in Group._fields)))
        return (
            None if group.pool else catalogue.find(group.provider, group.model, group.request_model)
        )

    def moved(self, part: Slice, model: str) -> Request | None:
        """On another model: at the same provider if that sells it, else at its maker."""
        for provider, endpoint in ((part.mean.provider, part.mean.endpoint), ("", "")):
            request = part.mean._replace(
                provider=provider, endpoint=endpoint, model=model, request_model=model, pool=""
            )
            if self._listed(request) is not None:
                listing = self.listing(request)
                room = listing.model.context_window if listing else None
                return request if part.longest <= (room or part.longest) else None
        return None

    def amount(self, workload: Workload, plan: Plan, grid_factor: float = 1.0) -> Amount:
        """Over the period, at today's prices. `grid_factor` is for the plan's zone and hour."""
        changed = list(self._changed(workload, plan))
        priced = [
            requests * cost
            for part, requests, request in changed
            if (cost := self._cost(part, request)) is not None
        ]
        grams: float | None = 0.0 if workload.carbon else None
        for is_wasted, (operational, embodied) in workload.carbon.items():
            own = [one for one in changed if one[0].is_wasted == is_wasted]
            factors = self._carbon_factors(workload, plan, own)
            if grams is None or factors is None:
                grams = None
            else:
                grams += operational * factors[0] * grid_factor + embodied * factors[1]
        return Amount(sum(priced) if priced else None, grams)

    def _listed(self, request: Request) -> float | None:
        price = self._price(request)
        return None if price.problem else price.usd

    def _cost(self, part: Slice, request: Request) -> float | None:
        now, before, after = self.usd(part), self._listed(part.mean), self._listed(request)
        # A cost that the provider reported moves in the proportion of the list prices.
        return now * after / before if now and before and after is not None else now

    def _changed(self, workload: Workload, plan: Plan) -> Iterator[tuple[Slice, float, Request]]:
        """Each slice, with how many requests it would have, and their mean."""
        for part in workload.slices:
            requests, request = float(part.requests), part.mean
            if plan.model and self.usd(part) is not None:
                request = self.moved(part, plan.model) or request
            if plan.tier is not None:
                request = request._replace(service_tier=plan.tier)
            if plan.cache is not None:
                read, written = plan.cache.tokens(request.model)
                share = (request.input_tokens or 0) / (workload.input_tokens or 1)
                request = _cached(request, read * share, written * share, plan.cache.for_an_hour)
            elif request.model != part.mean.model and part.cached_size < least_prefix(
                request.model
            ):
                request = _cached(request, 0, 0, False)
            if part.is_wasted:
                requests *= not plan.drops_wasted
            elif plan.repeats:
                requests *= 1 - plan.repeats.requests
                request = _without(request, plan.repeats)
            yield part, requests, request

    def _carbon_factors(
        self, workload: Workload, plan: Plan, changed: list[tuple[Slice, float, Request]]
    ) -> tuple[float, float] | None:
        """The factors by which the plan changes the stored operational and embodied carbon."""
        if not workload.is_estimated:
            if plan.model:
                return None
            before = sum(part.requests for part, _, _ in changed)
            kept = sum(requests for _, requests, _ in changed) / before if before else 1.0
            return kept, 1.0 if workload.pool else kept  # a pool's hardware is there anyway
        totals = [0.0] * 4
        for part, requests, request in changed:
            if old := hosted_grams(self._settings, part.mean, part.latency_s):
                new = hosted_grams(self._settings, request, part.latency_s)
                if new is None:
                    return None
                terms = (*(part.requests * g for g in old), *(requests * g for g in new))
                totals = [total + term for total, term in zip(totals, terms, strict=True)]
        return (totals[2] / totals[0], totals[3] / totals[1]) if all(totals[:2]) else (1.0, 1.0)


def _cached(request: Request, read: Any, written: Any, for_an_hour: bool) -> Request:
    return request._replace(
        cache_read_tokens=read,
        cache_write_tokens=written,
        cache_write_1h_tokens=written * for_an_hour,
    )


def _without(request: Request, repeats: Repeats) -> Request:
    """The mean of the requests that are left."""
    counts: dict[str, Any] = {}
    for name in Request._fields:
        if name.endswith("_tokens") and (count := getattr(request, name)):
            is_output = name in ("output_tokens", "reasoning_tokens")
            gone = repeats.output_tokens if is_output else repeats.input_tokens
            counts[name] = count * (1 - gone) / (1 - repeats.requests)
    return request._replace(**counts)
