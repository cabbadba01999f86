"""Another model for a function: one that it has used, the next size down, or a newer version."""

import re
import shlex
from collections.abc import Iterator, Sequence

from vqmon_engine.analysis.advice.plans import Calculator, Change, Plan
from vqmon_engine.analysis.advice.workloads import Workload
from vqmon_engine.pillars.cost import catalogue
from vqmon_engine.wording import percent

# The words by which makers name sizes, largest first. "" is the name without any.
_LADDERS = (
    ("fable", "opus", "sonnet", "haiku"),
    ("astra", "sol", "terra", "luna"),
    ("large", "medium", "small"),
    ("pro", "flash", "flash-lite"),
    ("premier", "pro", "lite", "micro"),
    ("pro", "", "mini", "nano"),
)
_SIZE = re.compile(
    rf"\b({'|'.join(sorted({w for one in _LADDERS for w in one if w}, key=len, reverse=True))})\b"
)
_BASE_URLS = {
    "openai": "https://api.openai.com/v1",
    "anthropic": "https://api.anthropic.com/v1",
    "mistral": "https://api.mistral.ai/v1",
}


def changes(
    calculator: Calculator, workload: Workload, beside: Sequence[Workload], named: str | None
) -> Iterator[Change]:
    """In order of preference. `beside` are all workloads, and `named` is the user's candidate."""
    key = workload.key
    largest = max(workload.slices, key=lambda part: (part.is_billed, part.requests))
    if not largest.mean.output_tokens:  # another embedding model would need a new index
        return
    listing = calculator.listing(largest.mean)
    used = [
        one.key.model
        for one in beside
        if one.key[:2] == key[:2] and any(part.mean.output_tokens for part in one.slices)
    ]
    reasons = dict.fromkeys([*workload.replaces, *used], "The function has used it too.")
    for model, reason in _relatives(listing) if listing else ():
        reasons.setdefault(model, reason)
    for model, reason in ({named: "You named it."} if named else reasons).items():
        moved = calculator.moved(largest, model)
        if model == key.model or moved is None:
            continue
        stay = sum(
            part.requests
            for part in workload.slices
            if calculator.usd(part) is not None and not calculator.moved(part, model)
        )
        assumption = f"{reason} It would use as many tokens, reasoning included."
        if stay:
            assumption += (
                f" {percent(stay / workload.requests)} of the requests stay, as they are too long "
                "for it or use what it has no price for."
            )
        target = calculator.listing(moved)
        is_direct = target and (not moved.endpoint or catalogue.provider_at(moved.endpoint))
        url = _BASE_URLS.get(target.provider, "URL") if target and is_direct else "URL"
        test = f"vqmon replay {key.flags()} --model {shlex.quote(model)} --url {url}"
        yield Change("model", Plan(model=model), f"Try {model}", assumption, test)


def _parts(model: str) -> tuple[str, str, tuple[int, ...]]:
    """A model's family, size and version."""
    size = _SIZE.search(model)
    rest = re.sub(r"\b(latest|preview)\b|-v\d+:\d+$|\d{4}-\d\d-\d\d", "", _SIZE.sub("", model))
    version = tuple(map(int, re.findall(r"(?<!\d)\d\d?(?!\d)", rest)))
    return re.sub(r"[^a-z]", "", rest), size[0] if size else "", version


def _relatives(listing: catalogue.Listing) -> Iterator[tuple[str, str]]:
    """Of each next size, the same version or the next newer one: older ones get retired."""
    family, size, version = _parts(listing.model.id)
    listed = {model: _parts(model) for model in catalogue.on_sale(listing.provider)}

    def versions(of_size: str) -> list[tuple[tuple[int, ...], str]]:
        return sorted(
            (its[2], name) for name, its in listed.items() if its[:2] == (family, of_size)
        )

    for ladder in _LADDERS:
        if size in ladder[:-1]:
            found = versions(ladder[ladder.index(size) + 1])
            for _, name in [one for one in found if one[0] >= version][:1] or found[-1:]:
                yield name, "It is the next size down."
    for its_version, name in versions(size):
        if its_version > version:
            yield name, "It is a newer version of the same size."
