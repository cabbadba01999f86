"""Finds a model in the installed genai-prices, under the names that it goes by."""

import functools
import re
from collections.abc import Iterator
from datetime import date
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

# Providers whose model names have no slash, so whatever precedes a slash is a path or a route.
_PLAIN_NAMES = frozenset(
    ("anthropic", "aws", "azure", "cohere", "deepseek", "google", "mistral", "openai", "x-ai")
)
_CHECKED = re.compile(r"(?:checked|verified|as of)(?: on)? (\d{4}-\d\d-\d\d)", re.IGNORECASE)


class Listing(NamedTuple):
    provider: str
    model: "ModelInfo"
    name: str  # that it was found under, in lower case
    caveat: str = ""


@functools.lru_cache(maxsize=4096)
def find(provider: str, model: str, request_model: str) -> Listing | None:
    listing = _named(provider, model)
    if listing is not None and listing.provider != "aws":
        return listing
    # On Bedrock only the request names the profile, and a global one costs less than the others.
    asked = _named(provider, request_model)
    if asked is not None or listing is None:
        return asked
    if "." not in listing.name.partition("-")[0] and listing.model.id.startswith("regional."):
        cheaper = _named(provider, listing.model.id.replace("regional.", "global.", 1))
        if cheaper is not None and cheaper.model is not listing.model:
            return cheaper._replace(caveat="unknown Bedrock profile")
    return listing


def _named(provider: str, name: str) -> Listing | None:
    from genai_prices.data_snapshot import find_provider_by_id, get_snapshot

    known = find_provider_by_id(get_snapshot().providers, provider)
    if known is None and provider == "litellm" and "/" in name:
        return _named(*name.split("/", 1))
    if known is None or not name:
        return None
    for spelling in _spellings(known.id, name.lower()):
        if model := known.find_model(spelling, all_providers=get_snapshot().providers):
            return Listing(known.id, model, spelling)
    return None


def _spellings(provider: str, name: str) -> Iterator[str]:
    name = unquote(name)
    last = name.rpartition("/")[2]
    yield last if provider in _PLAIN_NAMES else name
    if provider in _PLAIN_NAMES:
        yield name
    elif name.startswith(provider) and "/" in name:  # LiteLLM's `groq/…` and `together_ai/…`
        yield name.partition("/")[2]
    if provider == "aws":  # Mantle leaves the version out
        yield from (f"{last}-1:0", f"{last}-v1:0")


def provider_id(name: str) -> str | None:
    from genai_prices.data_snapshot import find_provider_by_id, get_snapshot

    known = find_provider_by_id(get_snapshot().providers, name)
    return known.id if known else None


def model_ids(*providers: str) -> list[str]:
    from genai_prices.data_snapshot import get_snapshot

    listed = (known for known in get_snapshot().providers if known.id in providers)
    return [model.id for known in listed for model in known.models]


def on_sale(provider: str) -> list[str]:
    """The models of a provider and of the makers that it resells, but for deprecated ones."""
    from genai_prices.data_snapshot import get_snapshot

    known = {one.id: one for one in get_snapshot().providers}
    sellers = (provider, *(known[provider].fallback_model_providers or ()))
    return [model.id for name in sellers for model in known[name].models if not model.deprecated]


def provider_at(endpoint: str) -> str:
    from genai_prices.data_snapshot import get_snapshot

    url = "https://" + endpoint.removeprefix("https://").removesuffix(":443") + "/"
    for known in get_snapshot().providers:
        # The pattern must cover the whole host, or a look-alike would be priced.
        match = re.match(known.api_pattern, url)
        if match and "/" in url[max(match.end() - 1, 8) : match.end() + 1]:
            return known.id
    return ""


def checked_on() -> date | None:
    """The latest "checked on" date in genai-prices' comments, the only sign of its age."""
    from genai_prices.data_snapshot import get_snapshot

    providers = get_snapshot().providers
    comments = (model.price_comments or "" for known in providers for model in known.models)
    latest = max(_CHECKED.findall("\n".join(comments)), default=None)
    return date.fromisoformat(latest) if latest else None
