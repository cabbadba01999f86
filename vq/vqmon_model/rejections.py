"""Rejected events share a reason if their reasons differ only in the values that they quote."""

# For Python and for ClickHouse alike.
QUOTED_VALUES = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|-?\b\d[\d.,]*(?:e[+-]?\d+)?|\[[A-Z_]+\]"""
