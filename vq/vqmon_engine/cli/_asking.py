"""Asks before a step that cannot be undone."""

import sys
from typing import Annotated

import typer

from vqmon_engine.cli.shell import err

Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]


def ask(question: str) -> bool | None:
    """Whether the answer is yes. None if there is no answer at all."""
    err.print(f"{question} [y/N] ", end="")
    answer = sys.stdin.readline()
    return answer.strip().lower() in ("y", "yes") if answer else None


def confirm(question: str, yes: bool) -> None:
    """Exits with 1 unless the answer is yes. No answer at all, as in a script, counts as no."""
    if yes:
        return
    answer = ask(f"{question} This cannot be undone.")
    if not answer:
        err.print(
            "\nNothing was changed. Add --yes to go on."
            if answer is None
            else "Nothing was changed."
        )
        raise typer.Exit(1)
