"""The arguments of the commands that read files as people save them."""

from pathlib import Path
from typing import Annotated

import typer

from vqmon_engine.ingest.notation import DateOrder, DecimalMark

Files = Annotated[list[Path], typer.Argument(metavar="FILE...", help="Files, or - for stdin.")]
Decimal = Annotated[
    DecimalMark | None, typer.Option(help="The decimal mark, if the file does not show it.")
]
Order = Annotated[
    DateOrder | None, typer.Option(help="How to read 01/02/2026, if the file does not show it.")
]
Encoding = Annotated[
    str | None, typer.Option(help="Such as cp1251. UTF-8 and UTF-16 are recognised.")
]
