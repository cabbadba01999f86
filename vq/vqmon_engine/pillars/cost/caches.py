"""The lifetimes and minimum sizes of providers' prompt caches, which genai-prices lacks."""

import re

LIFETIME_S, LONG_LIFETIME_S = 300, 3600  # from the last use
# They agree with LiteLLM's table. The first match counts.
_LEAST_TOKENS = {
    r"claude-(fable|mythos|opus-5|(sonnet|haiku)-5-5)": 512,
    r"claude-(haiku-4-5|opus-4-[56])|gemini-[3-9]": 4096,
    r"claude-(3(-5)?-haiku|opus-4-7)|gemini-2-5-pro": 2048,
}
_USUAL_LEAST_TOKENS = 1024
SIZES = sorted({*_LEAST_TOKENS.values(), _USUAL_LEAST_TOKENS})


def least_prefix(model: str) -> int:
    """The fewest tokens that the model caches. A shorter prefix is silently not cached."""
    name = model.lower().replace(".", "-")
    found = (least for pattern, least in _LEAST_TOKENS.items() if re.search(pattern, name))
    return next(found, _USUAL_LEAST_TOKENS)


def offers_long_lifetime(model: str) -> bool:
    return "claude" in model.lower()
