"""Prints rows that may hold users' text."""

import csv
import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec
from rich import box
from rich.table import Table

from vqmon_engine.cli.shell import out
from vqmon_engine.store.guard import Result

_MOST_ROWS_DRAWN = 1000
_ESCAPES = {code: ascii(chr(code))[1:-1] for code in (*range(32), *range(127, 160))}
_CSV_ESCAPES = {code: text for code, text in _ESCAPES.items() if chr(code) != "\n"}
_FORMULA_STARTS = tuple("=+-@＝＋－＠")


def print_table(result: Result) -> None:
    if not out.is_terminal or len(result.rows) > _MOST_ROWS_DRAWN:
        for row in (result.names, *result.rows):
            sys.stdout.write("\t".join(map(printable, row)) + "\n")
        return
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for position, name in enumerate(result.names):
        is_figure = any(type(row[position]) in (int, float) for row in result.rows)
        table.add_column(printable(name), justify="right" if is_figure else "left", overflow="fold")
    for row in result.rows:
        table.add_row(*map(printable, row))
    out.print(table)


def print_csv(names: Sequence[str], rows: Iterable[Mapping[str, Any] | Sequence[Any]]) -> None:
    """A row gives its cells by name or in order. Unknown is an empty cell."""
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(map(_csv_cell, names))
    for row in rows:
        cells = (row.get(name) for name in names) if isinstance(row, Mapping) else row
        writer.writerow(map(_csv_cell, cells))


def _csv_cell(value: Any) -> str:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    if isinstance(value, str):
        text = value.translate(_CSV_ESCAPES)
        return "'" * text.lstrip().startswith(_FORMULA_STARTS) + text
    if isinstance(value, float):
        return repr(float(value)) if math.isfinite(value) else ""
    return "" if value is None else printable(value)


def printable(value: Any) -> str:
    """One line, without the control characters by which stored text could steer a terminal."""
    if value is None:
        return "NULL"
    text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
    return text.translate(_ESCAPES)
