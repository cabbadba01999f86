"""Read-only SQL from Python, for scripts and notebooks. It also works while `vqmon serve` runs."""

import re
import warnings
from datetime import date, datetime
from typing import Any

from vqmon.errors import VqmonError
from vqmon_engine.ingest import backlog
from vqmon_engine.settings import load_settings
from vqmon_engine.store import open_store
from vqmon_engine.store.binding import bind
from vqmon_engine.store.guard import run_typed

__all__ = ["dataframe", "rows"]

_TIME_TYPE = re.compile(r"(?:Nullable\(|LowCardinality\()*(DateTime|Date)")


def rows(sql: str, /, **values: Any) -> list[dict[str, Any]]:
    """The result of a query, as a dict for each row. It also works while `vqmon serve` runs.

    Args:
        sql: A read-only query over the documented views.
        values: Fill its placeholders, such as `{name:String}`, safely quoted.
    """
    names, found = _read(sql, values)
    return [dict(zip(names, row, strict=True)) for row in found]


def dataframe(sql: str, /, **values: Any) -> Any:
    """The result of a query, as a pandas DataFrame.

    Args:
        sql: A read-only query over the documented views.
        values: Fill its placeholders, such as `{name:String}`, safely quoted.
    """
    try:
        import pandas
    except ModuleNotFoundError:
        raise VqmonError("dataframe() needs pandas: pip install pandas, or use rows()") from None
    names, found = _read(sql, values)
    return pandas.DataFrame(found, columns=names)


def _read(sql: str, values: dict[str, Any]) -> tuple[list[str], list[list[Any]]]:
    try:
        sql = bind(sql, values)
    except KeyError as name:
        raise VqmonError(f"the query needs a value for {name}") from None
    settings = load_settings()
    with open_store(settings) as store:
        (names, found), types = run_typed(store, sql)
        # Any other kind of store has an engine running, which is about to catch up.
        waiting = backlog.describe(store, settings) if store.kind == "embedded" else ""
    if waiting:
        warnings.warn(f"{waiting}: `vqmon compute` brings the figures up to date.", stacklevel=3)
    for position, kind in enumerate(types):
        if time := _TIME_TYPE.match(kind):
            parse = datetime.fromisoformat if time[1] == "DateTime" else date.fromisoformat
            for row in found:
                row[position] = row[position] and parse(row[position])
    return names, found
