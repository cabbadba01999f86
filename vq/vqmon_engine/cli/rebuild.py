"""`vqmon rebuild`."""

import time
from typing import Annotated

import typer

from vqmon_engine.cli.shell import err, out, progress_bars
from vqmon_engine.settings import load_settings
from vqmon_engine.store import open_store
from vqmon_engine.upkeep import damage
from vqmon_engine.upkeep.rebuilding import rebuild

_ADVICE = (
    "Send the events again or `vqmon restore` a backup, or else accept the loss with "
    "`vqmon rebuild --accept-loss`."
)


def command(
    check: Annotated[
        bool, typer.Option("--check", help="Only read all of the store, and say what is wrong.")
    ] = False,
    accept_loss: Annotated[
        bool,
        typer.Option(
            "--accept-loss",
            help="Delete the damaged parts for good, and the figures that have no events left. "
            "That ends the alert.",
        ),
    ] = False,
) -> None:
    """Derive the figures again from the events, and say what cannot be.

    Exits with 1 while damage or a loss that has not been accepted remains.
    """
    settings = load_settings()
    with open_store(settings) as store:
        if check:
            found = damage.check(store, time.time(), in_full=True)
            _say([one.summary for one in found] or ["The store is sound."])
            raise typer.Exit(1 if found else 0)
        with progress_bars() as bars:
            outcome = rebuild(store, settings, accept_loss, bars)
    _say([*(f"Found: {one.summary}" for one in outcome.found), *outcome.mended, *outcome.lost])
    definitions = [one for one in outcome.left if one.subject.endswith(".sql")]
    _say([one.summary for one in definitions])  # no rebuild mends these
    if not outcome.is_done:
        _say([f"The figures were not rebuilt, as that would throw those away. {_ADVICE}"])
    elif outcome.left:
        advice = "" if outcome.left == definitions else f" {_ADVICE}"
        _say([f"The figures are rebuilt, but the alert stays.{advice}"])
    else:
        _say(["The figures are rebuilt, and agree with the events."])
    if outcome.failed:
        err.print(f"Failed jobs: {', '.join(outcome.failed)}. See `vqmon doctor`.")
    raise typer.Exit(1 if outcome.left or outcome.failed or not outcome.is_done else 0)


def _say(lines: list[str]) -> None:
    for line in lines:
        out.print(line, soft_wrap=True)
