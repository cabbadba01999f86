"""Looks up the rates for a group of like requests, in overrides and then in genai-prices."""

import fnmatch
import re
from collections.abc import Mapping
from datetime import UTC, date, datetime
from types import MappingProxyType
from typing import Any, NamedTuple

from vqmon import hosts
from vqmon.settings import Endpoint, Settings
from vqmon_engine.pillars.cost import catalogue
from vqmon_engine.pillars.cost.settings import Override, PriceSettings
from vqmon_engine.pillars.cost.terms import Terms, terms_of

# Each rate, and the rate to fall back on where a model does not list it.
FALLBACKS = {
    "input_mtok": None,
    "cache_read_mtok": "input_mtok",
    "cache_write_mtok": "input_mtok",
    "cache_write_1h_mtok": "cache_write_mtok",
    "output_mtok": None,
    "output_reasoning_mtok": "output_mtok",
    "requests_kcount": None,
}
SELF_HOSTED = {"llama.cpp", "llamacpp", "lmstudio", "local", "ollama", "sglang", "tgi", "vllm"}
# Only closed models' names identify the provider: anyone may be running an open model.
_CLOSED_MODELS = {
    "openai": re.compile(r"gpt-[3-9]|chatgpt|o[1-9]\b|text-embedding-(3|ada)"),
    "anthropic": re.compile(r"claude"),
    "google": re.compile(r"(models/)?gemini"),
    "x-ai": re.compile(r"grok"),
}
_ALIASES = {"aws.bedrock": "aws", "azure.ai.openai": "azure", "gcp.gemini": "google"}
_ALIASES |= {"gcp.vertex_ai": "google", "gcp.gen_ai": "google", "x_ai": "x-ai", "xai": "x-ai"}


class Group(NamedTuple):
    provider: str
    endpoint: str
    model: str
    request_model: str
    service_tier: str
    pool: str


class Rates(NamedTuple):
    """`tiers[n]` holds the rates of FALLBACKS once the input is above `n` of `thresholds`.

    `units[n]` then holds the dollars for one of each other unit.
    """

    source: str = ""
    problem: str = ""
    thresholds: tuple[int, ...] = ()
    tiers: tuple[tuple[float, ...], ...] = ()
    units: tuple[Mapping[str, float], ...] = ()
    caveat: str = ""  # why a price at these rates is a lower bound
    provider: str = ""
    model: str = ""  # as the price list has it
    is_for_media: bool = False  # its token counts alone do not give its price
    is_hourly: bool = False  # the rates change in the course of a day


def look_up(
    settings: Settings, group: Group, when: float, billing: Mapping[str, str] = MappingProxyType({})
) -> Rates:
    moment = datetime.fromtimestamp(when, UTC)
    group = locate(settings, group)
    overrides = _overrides(settings, group, moment.date())
    is_own = bool(group.pool) or group.provider in SELF_HOSTED
    listing = None if is_own else catalogue.find(group.provider, group.model, group.request_model)
    terms = Terms({}, problem=_why_unlisted(group, is_own))
    if listing is not None:
        terms = terms_of(listing, group.service_tier, group.endpoint, billing, moment)
    own_units = {name: rate for override in overrides for name, rate in override.units.items()}
    own_tokens = [override for override in overrides if override.input_mtok is not None]
    if own_tokens:  # the list's fees still apply
        fees = {key: price for key, price in terms.prices.items() if _is_fee(key)}
        terms = Terms(fees | own_tokens[-1].model_dump(include=set(FALLBACKS)))
    elif terms.problem and (listing or not own_units):
        return Rates(problem=terms.problem)
    model = listing.model.id if listing else ""
    is_free = "free" in model or model == "moderation"
    if not own_units and not is_free and all(price is None for price in terms.prices.values()):
        return Rates(problem="not priced by token")
    rates = _tiers(terms, own_units)
    by_token = is_free or any(terms.prices.get(name) is not None for name in FALLBACKS)
    return rates._replace(
        source="override" if overrides else "list_price",
        provider=listing.provider if listing else group.provider,
        model=model,
        is_for_media=not by_token or (not own_tokens and _is_for_media(model, rates.units[0])),
        is_hourly=listing is not None and _is_hourly(listing),
    )


def locate(settings: Settings, group: Group) -> Group:
    """Fill in the provider and pool from the endpoint or, lacking one, from the model's name."""
    provider, pool = group.provider, group.pool
    if listed := listed_endpoint(settings, group.endpoint):
        provider, pool = listed.provider or provider, pool or listed.pool or ""
    if group.endpoint and not provider and not (listed and pool):
        host = _host_and_port(group.endpoint)[0]
        provider = hosts.provider_at(host) or catalogue.provider_at(group.endpoint)
    elif not provider and not group.endpoint:
        closed = _CLOSED_MODELS.items()
        provider = next((name for name, names in closed if names.match(group.model.lower())), "")
    provider = provider.lower()
    return group._replace(provider=_ALIASES.get(provider, provider), pool=pool)


def listed_endpoint(settings: Settings, endpoint: str) -> Endpoint | None:
    """The endpoint's entry in `[endpoints]`, also under another name for this machine."""
    if not endpoint or not settings.endpoints:
        return None
    listed = {name.lower(): entry for name, entry in settings.endpoints.items()}
    names = (endpoint.lower(), *hosts.names_of(*_host_and_port(endpoint)))
    return next((listed[name] for name in names if name in listed), None)


def _host_and_port(endpoint: str) -> tuple[str, str]:
    address = endpoint.lower().split("://")[-1].partition("/")[0]
    host, _, port = address.rpartition(":")
    return (host, port) if host and port.isdecimal() else (address, "443")


def _why_unlisted(group: Group, is_own: bool) -> str:
    if is_own:
        return "self-hosted"
    if not group.model:
        return "no model"
    if not group.provider:
        return "unknown endpoint" if group.endpoint else "unknown provider"
    return "unknown model"


def _overrides(settings: Settings, group: Group, day: date) -> list[Override]:
    """The matching overrides, with the one that applies last in the list.

    Priority goes to one that names the tier, then to the latest `since`, then to the first in the
    file.
    """
    matching = [
        override
        for override in reversed(settings.section("prices", PriceSettings).overrides)
        if (override.provider or group.provider).lower() == group.provider
        and (override.service_tier or group.service_tier).lower() == group.service_tier.lower()
        and (override.since or date.min) <= day
        and any(
            fnmatch.fnmatchcase(name.lower(), override.model.lower())
            for name in (group.model, group.request_model or group.model)
        )
    ]
    return sorted(matching, key=lambda own: (bool(own.service_tier), own.since or date.min))


def _is_fee(key: str) -> bool:
    return key.endswith("_kcount") and key != "requests_kcount"


def _is_for_media(model: str, units: Mapping[str, float]) -> bool:
    has_rates = any(re.match(r"(in|out)put_(audio|image|video)_tokens|audio_sec", u) for u in units)
    return (
        has_rates and re.search("audio|banana|image|live|omni|realtime|transcr", model) is not None
    )


def _is_hourly(listing: catalogue.Listing) -> bool:
    dated = listing.model.prices if isinstance(listing.model.prices, list) else []
    entries = (*dated, *(listing.model.price_variants or ()))
    return any(hasattr(entry.constraint, "start_time") for entry in entries)


def _tiers(terms: Terms, own_units: Mapping[str, float]) -> Rates:
    from genai_prices.data_units import unit_data

    prices = {key: price for key, price in terms.prices.items() if price is not None}
    starts = {step.start for price in prices.values() for step in getattr(price, "tiers", ())}
    tiers, units = [], []
    for floor in (-1, *sorted(starts)):
        reached = {
            key: _above(price, floor) * (1.0 if key.endswith("_kcount") else terms.factor)
            for key, price in prices.items()
        }
        rates: dict[str | None, float] = {None: 0.0}
        for name, fallback in FALLBACKS.items():
            rates[name] = reached.get(name, rates[fallback])
        tiers.append(tuple(rates[name] for name in FALLBACKS))
        others = {
            name: reached[key] / unit["per"]
            for name, unit in unit_data.items()
            if (key := unit.get("price_key", name)) in reached and key not in FALLBACKS
        }
        units.append({**others, **own_units})
    return Rates("", "", tuple(sorted(starts)), tuple(tiers), tuple(units), terms.caveat)


def _above(price: Any, floor: int) -> float:
    reached = [step.price for step in getattr(price, "tiers", ()) if step.start <= floor]
    return float(reached[-1] if reached else getattr(price, "base", price))
