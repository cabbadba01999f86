"""Says which panels do not obey a variable, whenever that variable is set."""

from collections.abc import Iterable

from vqmon_dashboards.catalogue import filters
from vqmon_dashboards.catalogue.model import GRID_WIDTH, Kind, Panel, Unit, View
from vqmon_model.where import quoted


def ignored(panel: Panel) -> list[str]:
    obeyed = filters.obeyed_variables(panel.sql)
    return [name for name in filters.VARIABLES if name not in obeyed]


def _if_set(name: str, words: str) -> str:
    return f"if('${{{name}}}' = '{filters.ALL}', '', {quoted(words)})"


def _joined(sentences: Iterable[str]) -> str:
    return f"arrayStringConcat(arrayFilter(one -> one != '', [{', '.join(sentences)}]), '. ')"


def query(panel: Panel) -> str:
    """The panel's SQL for Grafana. A stat also warns of each set variable that it ignores."""
    sql = filters.for_grafana(panel.sql)
    if panel.kind is not Kind.STAT or not ignored(panel):
        return sql
    sentences = [_if_set(name, f"Not filtered by {name}") for name in ignored(panel)]
    warning = _joined(["own.warning", *sentences])
    return f"SELECT value, note, {warning} AS warning\nFROM ({sql}) AS own"


def notices(view: View) -> list[Panel]:
    """A notice that lists the panels, other than stats, that ignore a set variable, if any do."""
    sentences = [
        _if_set(name, f"Not filtered by {name}: {'; '.join(titles)}")
        for name in filters.VARIABLES
        if (titles := [p.title for p in view.panels if p.kind != Kind.STAT and name in ignored(p)])
    ]
    notice = Panel(
        "unfiltered", Kind.NOTICE, "Filters that do not apply",
        "Which panels below show more than was chosen above?", Unit.TEXT,
        f"SELECT {_joined(sentences)} AS warning WHERE warning != ''", width=GRID_WIDTH,
    )  # fmt: skip
    return [notice] if sentences else []
