"""Asks before a step that cannot be undone."""

import sys
from typing import Annotated

import typer

from vqmon_engine.cli.shell import err

Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]


def confirm(question: str, yes: bool) -> None:
    """Exits with 1 unless the answer is yes. No answer at all, as in a script, counts as no."""
    if yes:
        return
    err.print(f"{question} This cannot be undone. [y/N] ", end="")
    answer = sys.stdin.readline()
    if answer.strip().lower() not in ("y", "yes"):
        err.print(
            "Nothing was changed." if answer else "\nNothing was changed. Add --yes to go on."
        )
        raise typer.Exit(1)
