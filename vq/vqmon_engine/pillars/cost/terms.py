"""What a service tier, a speed and a region do to a model's list prices.

genai-prices has these for some models only. The factors here are from the providers' price pages,
and agree with LiteLLM's table. What neither knows gives a lower bound, or no price.
"""

import re
from collections.abc import Mapping
from datetime import date, datetime
from typing import Any, NamedTuple

from vqmon_engine.pillars.cost.catalogue import Listing

_STANDARD = frozenset(("", "auto", "default", "on_demand", "standard", "unspecified"))
_PREPAID = frozenset(("provisioned", "reserved", "scale"))
DEARER_TIERS = frozenset(("fast", "performance", "priority", "ultrafast"))
_HALF_IN_BATCHES = ("anthropic", "aws", "azure", "fireworks", "google", "groq", "mistral", "openai")
_TIER_FACTORS = {
    **{(provider, "batch"): 0.5 for provider in _HALF_IN_BATCHES},
    **{(provider, "flex"): 0.5 for provider in ("aws", "azure", "google", "openai")},
    ("groq", "flex"): 1.0,
    ("aws", "priority"): 1.75,
    ("google", "priority"): 1.8,
}
_REGIONAL = 1.1
_REGION_IN_HOST = re.compile(
    r"(\w+)\.api\.(?:openai\.com|x\.ai)|api\.(\w+)\.mistral\.ai"
    r"|([\w-]+)-aiplatform\.googleapis\.com|aiplatform\.(\w+)\.rep\.googleapis\.com"
    r"|(?:[^.]+\.)?bedrock-[a-z-]+\.([\w-]+)\..+"
)
# OpenAI charges for data residency on the models released since March 2026.
_OPENAI_NEWER = re.compile(r"gpt-(5\.([4-9]|\d\d)|[6-9]|realtime-2\.[1-9])")
_OPENAI_OLDER = re.compile(
    r"(ft:)?(gpt-([345]|audio|image-1|realtime(?!-(2|whisper|translate)))|o[134]|text-|tts|whisper)"
)
# Vertex AI charges for an endpoint that is not global from Claude 4.5 and Gemini 3 on.
_VERTEX_OLDER = re.compile(r"claude-(3|(opus|sonnet)-4(-[01]\b|-2025|@|$))|gemini-([12]|.*preview)")
_GEMINI_REGIONAL_SINCE = date(2026, 7, 1)


class Terms(NamedTuple):
    prices: Mapping[str, Any]  # by genai-prices' keys
    factor: float = 1.0  # on all but fees
    caveat: str = ""  # why a cost at these prices is only a lower bound
    problem: str = ""  # why there is no price


def terms_of(
    listing: Listing, tier: str, endpoint: str, billing: Mapping[str, str], moment: datetime
) -> Terms:
    def is_listed(key: str, value: str) -> bool:
        return any(
            variant.when.get(key) == value
            and (variant.constraint is None or variant.constraint.active(moment))
            for variant in listing.model.price_variants or ()
        )

    context, factor, caveat, tier = dict(billing), 1.0, listing.caveat, tier.lower()
    known_factor = _TIER_FACTORS.get((listing.provider, tier))
    if tier in _STANDARD:
        context["service_tier"] = "default"
    elif is_listed("service_tier", tier):
        context["service_tier"] = tier
    elif (tier == "batch" or known_factor == 0.5) and is_listed("processing", "batch"):
        context["processing"] = "batch"  # flex costs what a batch does
    elif known_factor is not None:
        factor = known_factor
    elif tier in DEARER_TIERS:
        caveat = f"no rate for the {tier} tier"
    else:  # this tier may be cheaper, so the standard price is no lower bound
        return Terms({}, problem="prepaid capacity" if tier in _PREPAID else "unknown tier")

    speed = billing.get("speed", "standard")
    if speed != "standard" and not is_listed("speed", speed):
        caveat = f"no rate for {speed} speed"
    region = billing.get("region") or _region_of(endpoint)
    if region not in ("", "global"):
        premium = _regional_factor(listing, region.lower(), moment.date())
        factor *= premium or 1.0
        caveat = caveat if premium else f"no rate for region {region}"
    return Terms(vars(listing.model.get_prices(moment, context)), factor, caveat)


def _region_of(endpoint: str) -> str:
    match = _REGION_IN_HOST.fullmatch(endpoint.partition(":")[0])
    return match[match.lastindex] if match and match.lastindex else ""


def _regional_factor(listing: Listing, region: str, day: date) -> float | None:
    """None where the region may cost more, by an amount that is not known."""
    provider, name = listing.provider, listing.name
    if "gov" in region:
        return None
    if provider == "aws":  # the profile is in the model's name; other rates are those of the US
        is_by_profile = listing.model.id.startswith(("global.", "regional."))
        return 1.0 if is_by_profile or region in ("us-east-1", "us-east-2", "us-west-2") else None
    if provider == "openai":
        return (
            _REGIONAL if _OPENAI_NEWER.match(name) else 1.0 if _OPENAI_OLDER.match(name) else None
        )
    if provider == "google":
        if _VERTEX_OLDER.match(name) or not re.match(r"claude|gemini-\d", name):
            return 1.0
        return 1.0 if name.startswith("gemini") and day < _GEMINI_REGIONAL_SINCE else _REGIONAL
    return _REGIONAL if provider == "mistral" or (provider, region) == ("anthropic", "us") else None
