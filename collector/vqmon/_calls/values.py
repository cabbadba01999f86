"""Makes the app's and the providers' values fit the event format, or leaves them out."""

import enum
import hashlib
import math
import operator
from typing import Any

MAX_LABEL_CHARS = 256


def encodable(text: str) -> str:
    """`text` with U+FFFD for each lone surrogate, which JSON in UTF-8 cannot hold."""
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text


def as_text(value: Any) -> str | None:
    """A string for a string, an enum member, a number, a UUID and the like."""
    if value is None or type(value) is str:
        return value
    try:
        return str.__str__(str(value.value if isinstance(value, enum.Enum) else value))
    except Exception:
        return None


def label(value: Any) -> str | None:
    """A label that is too long is cut and ends in a hash, so different labels stay different."""
    if type(value) is not str:
        value = as_text(value)
    if not value:
        return None
    text: str = value if value.isascii() else encodable(value)
    if len(text) > MAX_LABEL_CHARS:
        return f"{text[: MAX_LABEL_CHARS - 17]}~{hashlib.sha256(text.encode()).hexdigest()[:16]}"
    return text


def count(value: Any) -> int | None:
    if type(value) is not int:
        try:
            is_whole = isinstance(value, float) and value.is_integer()
            value = -1 if type(value) is bool else int(value) if is_whole else operator.index(value)
        except Exception:
            return None
    return value if 0 <= value < 2**32 else None


def number(value: Any, low: float = 0, high: float = 1e15) -> float | None:
    try:
        result = math.nan if isinstance(value, str | bytes) else float(value)
    except Exception:
        return None
    return result if low <= result <= high else None


def scalar(value: Any) -> str | bool | int | float | None:
    kind = type(value)
    if value is None or kind is bool or (kind is int and abs(value) < 2**63):
        return value  # type: ignore[no-any-return]
    if issubclass(kind, float):
        return number(value, -1e308, 1e308)
    return as_text(value)
