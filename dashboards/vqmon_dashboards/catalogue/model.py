"""What a panel and a view are. Grafana and the page draw them from these fields alone."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum, auto

GRID_WIDTH = 24


class Kind(StrEnum):
    """How a panel is drawn, which fixes the columns that its SQL returns."""

    STAT = auto()  # one row: value, note, warning
    LINES = auto()  # time, perhaps series, then numbers; `low` and `high` draw a band
    COLUMNS = auto()  # the same, as stacked columns
    BARS = auto()  # label, value
    TABLE = auto()  # any columns, and `id` if its rows open
    NOTICE = auto()  # warning; no row when there is nothing to say


class Unit(StrEnum):
    COUNT = auto()
    NUMBER = auto()
    SCORE = auto()  # from 0 to 1
    SHARE = auto()  # from 0 to 1, shown as a percentage
    RATIO = auto()
    USD = auto()
    SECONDS = auto()
    JOULES = auto()
    GRAMS = auto()
    G_PER_KWH = auto()
    TIME = auto()
    TEXT = auto()
    WRITTEN = auto()  # a number as text with its unit, where that differs from row to row
    STATE = auto()  # a word such as "firing", coloured by TONES


TONES = {
    "bad": (
        "firing", "critical", "high", "open", "failing", "failed", "error", "don't ship", "worse",
        "rolled back",
    ),
    "warn": ("pending", "warning", "medium", "acknowledged", "undecided", "drifting", "stopped"),
    "good": ("resolved", "ok", "ship", "passed", "better", "steady", "shipped"),
}  # fmt: skip


@dataclass(frozen=True)
class Panel:
    id: str
    kind: Kind
    title: str
    question: str
    unit: Unit
    sql: str
    width: int = field(default=12, compare=False)
    units: Mapping[str, Unit] = field(default_factory=dict)  # of columns that differ from `unit`
    empty: str = "No calls in this range."
    finest_s: int = 300  # a chart's points may be this far apart without a gap between them
    opens: str | None = None  # what a row's `id` is the id of, for the page's drill-down


@dataclass(frozen=True)
class View:
    id: str
    title: str
    question: str
    panels: tuple[Panel, ...]
