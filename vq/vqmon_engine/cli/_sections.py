"""Prints titled tables whose cells are already worded."""

from collections.abc import Iterable, Sequence

from rich.table import Table
from rich.text import Text

from vqmon_engine.cli._tables import printable
from vqmon_engine.cli.shell import out

_PIPED_WIDTH = 200


def print_section(title: str, headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Without `headers`, the rows are names and values."""
    table = Table(box=None, show_header=bool(headers), header_style="dim")
    for position, header in enumerate(headers or ("", "")):
        table.add_column(
            header, justify="right" if headers and position else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    if not out.is_terminal:
        out.width = _PIPED_WIDTH
    out.print(f"\n{printable(title)}", style="bold")
    out.print(table)
