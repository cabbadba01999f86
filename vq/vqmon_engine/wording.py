"""Figures as people read them. Unknown is a dash, never a zero."""

import math
from collections.abc import Iterable

UNKNOWN = "–"


def figure(amount: float | None) -> str:
    """Three significant digits, or the whole number if that is longer."""
    if amount is None:
        return UNKNOWN
    if amount == 0 or abs(amount) >= 100 or isinstance(amount, int):
        return f"{amount:,.0f}"
    return f"{amount:.{min(2 - math.floor(math.log10(abs(amount))), 12)}f}"


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def listed(things: Iterable[str]) -> str:
    """As in "a, b and c"."""
    words = list(things)
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def megabytes(size: int) -> str:
    return f"{figure(size / 1e6)} MB"


def usd(amount: float | None) -> str:
    if amount is None:
        return UNKNOWN
    size = abs(amount)
    digits = f"{size:,.2f}" if size >= 0.1 or size == 0 else figure(size)
    return f"{'-' * (amount < 0)}${digits}"


def percent(share: float | None) -> str:
    if share is None:
        return UNKNOWN
    if 0.995 <= share < 1:
        return ">99%"
    return f"{share:.0%}" if share >= 0.1 or share == 0 else f"{100 * share:.2g}%"


def score(amount: float | None) -> str:
    return UNKNOWN if amount is None else f"{amount:.2f}"


def seconds(amount: float | None) -> str:
    if amount is None:
        return UNKNOWN
    return f"{figure(amount * 1000)} ms" if amount < 1 else f"{figure(amount)} s"


def energy(joules: float | None) -> str:
    if joules is None:
        return UNKNOWN
    if joules < 3600:
        return f"{figure(joules)} J"
    return f"{figure(joules / 3600)} Wh" if joules < 3.6e6 else f"{figure(joules / 3.6e6)} kWh"


def mass(grams: float | None) -> str:
    if grams is None:
        return UNKNOWN
    return f"{figure(grams)} g" if grams < 1000 else f"{figure(grams / 1000)} kg"
