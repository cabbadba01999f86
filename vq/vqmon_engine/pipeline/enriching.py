"""Turns a call as it was sent into a fact, from rates that are looked up once."""

import functools
import math

from vqmon.settings import Settings
from vqmon_engine.pillars.cost.pricing import Price, Pricer
from vqmon_engine.pillars.footprint.energy.sites import Origin, site_of
from vqmon_engine.pillars.quality import health
from vqmon_engine.pillars.safety import marks
from vqmon_engine.pillars.safety.settings import SafetySettings
from vqmon_engine.pillars.value import ValueSettings
from vqmon_engine.pipeline.reading import Sent
from vqmon_model.dimensions import APP, POOL, replaced, variants_of
from vqmon_model.facts import Fact


class Enricher:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._price = Pricer(settings).price
        self._site = functools.lru_cache(4096)(lambda *origin: site_of(settings, Origin(*origin)))
        value = settings.section("value", ValueSettings)
        self._objective = functools.lru_cache(4096)(value.latency_objective)
        restricts = settings.section("safety", SafetySettings).restricts_tools()
        watched = ("runaway_loop", *["forbidden_tool"] * restricts)
        self._mark = functools.lru_cache(4096)(
            lambda sample, scan, tools: marks.as_text(marks.Mark(sample, scan, watched * tools))
        )

    def enrich(self, call: Sent) -> Fact:
        """Fills in all but the call's place in its tree, its carbon, and data from other tables."""
        sample_weight = 1 / (call.sample_rate or 1) if call.sampled else 0.0
        scan_weight = 1 / call.scan_rate if call.scan_rate else 0
        has_tokens = call.input_tokens is not None or call.output_tokens is not None
        objective_s = self._objective(call.place[APP]) or math.inf
        is_late = call.duration_s is not None and call.duration_s > objective_s
        is_slow = is_late and not call.parent_id and call.status != "error"
        fact = Fact(
            call.ts_us, call.id, call.arrival, call.digest, call.place,
            variants_of(call.experiments) if call.experiments else (), call.experiments,
            call.tags, call.segment, call.user, call.user_group, call.conversation, call.parent_id,
            call.kind, call.status, call.finish_reason, call.kind == "llm" or has_tokens,
            bool(call.has_usage), call.usage_gap, call.duration_s, call.ttft_s, call.logprob_mean,
            call.input_tokens, call.cache_read_tokens, call.cache_write_tokens,
            call.output_tokens, call.reasoning_tokens, sample_weight, call.scan_rate is not None,
            is_slow,
            health.of_call(call.health, call.status, call.finish_reason, call.is_silent),
            self._mark(sample_weight, scan_weight, call.uses_tools),
            deleted=call.hidden,
        )  # fmt: skip
        if call.cost_usd is not None:
            fact.token_cost_usd, fact.price_source = call.cost_usd, "reported"
        elif fact.is_request or call.usage:
            try:
                price = self._price(call)
            except Exception as error:  # one odd call must not hold up all that come after it
                price = Price(None, "", f"pricing raised {type(error).__name__}", None)
            fact.token_cost_usd, fact.price_source, fact.price_problem = price[:3]
            fact.cache_saving_usd = price.cache_saving_usd
        else:
            fact.price_problem = call.usage_gap
        if fact.is_request or call.energy_j is not None:
            self._estimate_energy(call, fact)
        return fact

    def _estimate_energy(self, call: Sent, fact: Fact) -> None:
        is_reported = call.energy_j is not None
        site = self._site(
            call.provider, call.endpoint, call.model, call.request_model, call.pool, call.zone,
            is_reported,
        )  # fmt: skip
        fact.site_zone, fact.site_pue = site.zone or site.last_zone, site.pue
        if site.pool:
            fact.place = replaced(fact.place, POOL, site.pool)
            fact.energy_coverage = 0.0  # until the energy job has given it its share
        if is_reported:
            fact.energy_j, fact.energy_source = call.energy_j, "reported"
        elif site.estimate and call.output_tokens is not None:
            uncached = max((call.input_tokens or 0) - (call.cache_read_tokens or 0), 0)
            low, low_g = site.estimate.low.of(uncached, call.output_tokens, call.request_s)
            high, high_g = site.estimate.high.of(uncached, call.output_tokens, call.request_s)
            fact.energy_j, fact.energy_source = (low + high) / 2, "estimated"
            fact.energy_low_j, fact.energy_high_j = low, high
            fact.embodied_g = (low_g + high_g) / 2


def total_cost(fact: Fact) -> None:
    """Adds up the cost once its parts are known. A reported cost replaces all the parts."""
    cost = fact.token_cost_usd
    if fact.price_source == "reported":
        fact.gpu_cost_usd = fact.electricity_cost_usd = None
    elif fact.gpu_cost_usd is not None or fact.electricity_cost_usd is not None:
        cost = (cost or 0) + (fact.gpu_cost_usd or 0) + (fact.electricity_cost_usd or 0)
    fact.cost_usd = cost
    if cost is not None:
        fact.unpriced = fact.token_cost_usd is not None and bool(
            fact.price_problem
        )  # a lower bound
    else:
        # A request that failed before using anything is not billed.
        is_billed = fact.is_request and (fact.status != "error" or fact.has_usage)
        fact.unpriced = is_billed or bool(fact.usage_gap)
