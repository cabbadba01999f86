"""`vqmon backup`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from vqmon.errors import VqmonError
from vqmon_engine.cli.shell import err, out, progress_bars
from vqmon_engine.settings import load_settings
from vqmon_engine.store import open_store
from vqmon_engine.upkeep import backup, damage
from vqmon_engine.wording import megabytes


def command(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
) -> None:
    """Copy all of the embedded store, even while `vqmon serve` runs.

    Exits with 1 if the store is damaged, as the backup then is too.
    """
    settings = load_settings()
    if settings.store:
        raise VqmonError(backup.ON_A_SERVER)
    if not (settings.home / "store").is_dir():
        raise VqmonError(f"there is no store in {settings.home}. Is VQMON_HOME right?")
    with open_store(settings) as store, progress_bars() as bars:
        manifest = backup.back_up(store, settings, folder, bars)
        found = damage.check(store, time.time(), in_full=True)
    out.print(f"Backed up {megabytes(manifest.size)} to {folder}.", soft_wrap=True)
    if found:
        err.print("The store is damaged, and so is this backup. Keep an older one too.")
        for one in found:
            err.print(one.summary, soft_wrap=True)
        raise typer.Exit(1)
