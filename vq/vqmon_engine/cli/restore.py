"""`vqmon restore`."""

import contextlib
import functools
from pathlib import Path
from typing import Annotated

import typer

from vqmon_engine.cli._asking import Yes, confirm
from vqmon_engine.cli.shell import err, out, progress_bars
from vqmon_engine.settings import load_settings
from vqmon_engine.times import iso
from vqmon_engine.upkeep.backup import Manifest
from vqmon_engine.upkeep.restoring import Replaced, restore
from vqmon_engine.wording import counted


def command(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder from `vqmon backup`.")],
    yes: Yes = False,
) -> None:
    """Bring a backup back. It asks before it replaces a store that holds events.

    People who were forgotten since the backup stay forgotten, and deleted events stay deleted.
    """
    settings = load_settings()

    def ask(manifest: Manifest, old: Replaced) -> None:
        holds = (
            f"holds {counted(old.events, 'event')}. Of those, {old.newer:,} arrived after the "
            "backup and would be lost: `vqmon export` can save them first."
        )
        out.print(f"The backup is from {iso(manifest.made)}.")
        out.print(
            f"The store in {settings.home} {'cannot be read.' if old.problem else holds}",
            soft_wrap=True,
        )
        confirm("Replace it?", yes)

    with contextlib.ExitStack() as stack:
        # The progress bars start on first use, after the question is answered.
        bars = functools.cache(lambda: stack.enter_context(progress_bars()))
        restored = restore(settings, folder, ask, lambda *done: bars()(*done))
    out.print(f"Restored the store as it was at {iso(restored.manifest.made)}.")
    if restored.forgotten_calls:
        out.print(f"Erased again, as forgotten since: {counted(restored.forgotten_calls, 'call')}.")
    if restored.deleted_events:
        out.print(f"Kept out, as deleted since: {counted(restored.deleted_events, 'event')}.")
    if restored.kept:
        err.print(
            "The old store could not say who was forgotten or what was deleted since the backup: "
            f"run `vqmon forget` and `vqmon delete` again. It is kept in {restored.kept}. Remove "
            "that when you no longer need it, as nothing is erased from it.",
            soft_wrap=True,
        )
        raise typer.Exit(1)
