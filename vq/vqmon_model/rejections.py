"""Rejected events share a reason if their reasons differ only in the values that they quote."""

import re

# For Python and for ClickHouse alike.
QUOTED_VALUES = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|-?\b\d[\d.,]*(?:e[+-]?\d+)?|\[[A-Z_]+\]"""


def kind_of(reason: str) -> str:
    return re.sub(QUOTED_VALUES, "", reason)
