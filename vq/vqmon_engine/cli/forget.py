"""`vqmon forget`."""

from typing import Annotated

import typer

from vqmon_engine.cli.shell import err, out
from vqmon_engine.ingest.forgetting import forget
from vqmon_engine.settings import load_settings
from vqmon_engine.store import open_store, parts


def command(
    user: Annotated[str, typer.Option(metavar="ID", help="As the app gave it, or as stored.")],
) -> None:
    """Erase one person's text and identifiers everywhere. This cannot be undone.

    Their calls stay in the totals. Events of theirs that arrive later are erased on arrival.
    """
    settings = load_settings()
    with open_store(settings) as store:
        erased = forget(store, settings, user)
        unreached = {part.table for part in parts.detached(store)}
    out.print(f"Erased. Calls: {erased.calls:,}, rejected events: {erased.dead_letters:,}")
    if not (erased.calls or erased.dead_letters or erased.needs_key):
        err.print("No stored call names this user: check the id, unless it was erased before.")
    if unreached:
        tables = ", ".join(sorted(unreached))
        err.print(f"Detached parts of {tables} may still name them: see `vqmon rebuild`.")
    if erased.needs_key:
        err.print("Some users are stored hashed: run this again with the app's VQMON_USER_KEY set.")
    raise typer.Exit(1 if erased.needs_key or unreached else 0)
