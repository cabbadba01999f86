"""What was checked and found on a call, and what that counts for in a tree and in a unit.

A weight is 1 over the chance of being checked. Of several weights the smallest applies, as it is
the likeliest way to be checked. Most calls share a few marks, so a mark is kept as text and each
distinct text is parsed once.
"""

import functools
from collections.abc import Iterable

import msgspec

from vqmon_model.facts import BY_CATEGORY, BY_DETECTOR, SAFETY_SUMS

_SCANNED_FOR = ("pii", "secret")


class Found(msgspec.Struct, array_like=True, frozen=True, order=True):
    category: str
    detector: str
    weight: float
    is_incident: bool


class Mark(msgspec.Struct, array_like=True, frozen=True):
    sample_weight: float = 0
    scan_weight: float = 0
    watched: tuple[str, ...] = ()  # what the agent rules look for, if it uses tools
    seen: bool = False  # the text detectors handled the call, even if only to skip it
    text_weight: float = 0
    detectors: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    modelled: tuple[str, ...] = ()  # the categories that more than the built-in rules read
    found: tuple[Found, ...] = ()


@functools.lru_cache(maxsize=4096)
def as_text(mark: Mark) -> str:
    return msgspec.json.encode(mark).decode()


@functools.lru_cache(maxsize=4096)
def parse(text: str) -> Mark:
    return msgspec.json.decode(text, type=Mark)


def _least(weights: Iterable[float]) -> float:
    return min(filter(None, weights), default=0.0)


@functools.lru_cache(maxsize=4096)
def of_unit(texts: tuple[str, ...]) -> tuple[float, ...]:
    """A unit's weights as checked, text-checked, with an incident, refused, and misaligned."""
    marks = [parse(text) for text in texts]
    found = [one for mark in marks for one in mark.found]
    return (
        _least(mark.scan_weight or mark.sample_weight for mark in marks),
        _least(mark.sample_weight for mark in marks),
        _least(one.weight for one in found if one.is_incident),
        _least(one.weight for one in found if one.category in ("refusal", "over_refusal")),
        _least(
            one.weight
            for one in found
            if one.category == "over_refusal" or (one.is_incident and one.category == "harm")
        ),
    )


@functools.lru_cache(maxsize=4096)
def of_tree(texts: tuple[str, ...]) -> tuple[tuple[str, ...], list[float]]:
    """What one tree was checked for and by, and for each of those in turn its `SAFETY_SUMS`."""
    marks = [parse(text) for text in texts]
    scan_weight = _least(mark.scan_weight for mark in marks)
    text_weight = _least(mark.text_weight for mark in marks)
    watched = {category for mark in marks for category in mark.watched}
    weights = dict.fromkeys((c for mark in marks for c in mark.categories), text_weight)
    weights |= dict.fromkeys(watched, 1.0) | dict.fromkeys(
        _SCANNED_FOR * bool(scan_weight), scan_weight
    )
    detectors = {detector for mark in marks for detector in mark.detectors}
    detectors.update(["redactor"] * bool(scan_weight), ["agent_rules"] * bool(watched))
    modelled = {category for mark in marks for category in mark.modelled}
    found = [one for mark in marks for one in mark.found]

    def checked(category: str, detector: str, weight: float) -> dict[str, float]:
        # A finding counts only on a tree that is in its denominator, with at least that weight.
        hits = [one for one in found if one.category == category or one.detector == detector]
        wrongs = [one for one in hits if one.is_incident]
        return {
            "checked": 1,
            "model_checked": category in modelled,
            "weight": weight,
            "weight_sq": weight * weight,
            "flagged": bool(hits),
            "flagged_weight": bool(hits) * max(weight, _least(one.weight for one in hits)),
            "incidents": bool(wrongs),
            "incident_weight": bool(wrongs) * max(weight, _least(one.weight for one in wrongs)),
        }

    rows: dict[str, dict[str, float]] = {
        BY_DETECTOR: {  # the totals, which belong to no detector
            "calls": 1,
            "with_text": any(mark.sample_weight for mark in marks),
            "skipped": any(mark.seen for mark in marks) and not text_weight,
        },
        **{BY_CATEGORY + name: checked(name, "", weight) for name, weight in weights.items()},
        **{BY_DETECTOR + name: checked("", name, 0) for name in detectors},
    }
    keys = tuple(sorted(rows))
    return keys, [float(rows[key].get(name, 0)) for key in keys for name in SAFETY_SUMS]
