"""What every drill-down gives: a title, facts, texts and tables, which the page draws alike."""

from collections.abc import Callable
from typing import Any

from vqmon_dashboards.catalogue.model import Unit
from vqmon_model.where import quoted as quoted

Row = dict[str, Any]
Run = Callable[[str], list[Row]]

_UNITS = {
    name: unit
    for unit, names in {
        Unit.TIME: "Time, Since, Fired, Resolved, First seen, Last seen, Noticed, Ended, "
        "Began after, Began by, Silenced until, Accepted",
        Unit.STATE: "Status, State, Severity",
        Unit.SECONDS: "Latency, First token, Slowest turn",
        Unit.COUNT: "Calls, Turns, Input tokens, Cached tokens, Output tokens, Reasoning tokens",
        Unit.USD: "Cost, Own cost, Value",
        Unit.JOULES: "Energy, Energy at least, Energy at most",
        Unit.GRAMS: "Carbon, Embodied carbon",
        Unit.G_PER_KWH: "Grid intensity",
        Unit.SCORE: "Score",
    }.items()
    for name in names.split(", ")
}


def detail(title: str, row: Row, texts: tuple[str, ...], *tables: Row, **more: Any) -> Row:
    known = {
        name: value
        for name, value in row.items()
        if name[0].isupper() and value not in (None, "", {})
    }
    return {
        "title": title,
        "units": _UNITS,
        "facts": {name: value for name, value in known.items() if name not in texts},
        "texts": {name: known[name] for name in texts if name in known},
        "tables": [table for table in tables if table["rows"]],
        **more,
    }


def table(title: str, rows: list[Row], opens: str | None = None) -> Row:
    return {"title": title, "rows": rows, "opens": opens, "unit": Unit.TEXT}
