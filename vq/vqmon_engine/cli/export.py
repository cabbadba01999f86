"""`vqmon export`."""

import contextlib
import gzip
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated

import typer

from vqmon.errors import VqmonError
from vqmon_engine.cli._filters import parse_where, warn_if_none
from vqmon_engine.cli.compute import catch_up
from vqmon_engine.cli.shell import App, Filters, From, To, err, progress_bars
from vqmon_engine.ingest import backlog
from vqmon_engine.ingest.export import export_events
from vqmon_engine.ingest.spool import drain_spool
from vqmon_engine.pipeline import duplicates
from vqmon_engine.settings import load_settings
from vqmon_engine.store import open_store
from vqmon_engine.times import parse_period


def command(
    file: Annotated[
        Path | None, typer.Argument(help="Where to write; .gz compresses. Default: stdout.")
    ] = None,
    start: From = None,
    end: To = None,
    app: App = None,
    filters: Filters = None,
) -> None:
    """Write the stored events as JSON Lines, which `vqmon import` reads. All of them by default.

    With --where, which also takes id: the calls that match, with their feedback and outcomes.
    """
    period = parse_period(start or "0", end or "2099-12-31T23:59:59.999999Z")
    settings = load_settings()
    where = parse_where(filters, app, settings, ids=True)
    with open_store(settings) as store, _output(file) as write:
        drain_spool(store, settings)
        duplicates.settle(store)
        if where:
            catch_up(store, settings, quiet=True)
            if waiting := backlog.describe(store, settings):
                err.print(f"{waiting}, so the newest calls may be missing.")
            warn_if_none(store, where, *period)
            err.print("GPU samples and drop events belong to no call, so are left out.")
        with progress_bars() as bars:
            count = export_events(store, write, *period, bars, where)
    err.print(f"Events written: {count:,}")


@contextlib.contextmanager
def _output(file: Path | None) -> Iterator[Callable[[bytes], object]]:
    if file is None or str(file) == "-":
        yield sys.stdout.buffer.write
        return
    try:
        if file.exists() and not file.is_file():  # a pipe or a device
            with open(file, "wb") as stream:
                yield stream.write
            return
        # The file is readable by its owner only, and gets its name once it is complete.
        with tempfile.TemporaryDirectory(dir=file.parent) as folder:
            partial = Path(folder, file.name)
            partial.touch(0o600)
            with (
                gzip.open(partial, "wb", 3) if file.suffix == ".gz" else open(partial, "wb") as out
            ):
                yield out.write
            os.replace(partial, file)
    except OSError as error:
        raise VqmonError(f"cannot write {file}: {error.strerror}") from None
