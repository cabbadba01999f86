"""`vqmon grid`."""

import time
from typing import Annotated

import typer

from vqmon.errors import VqmonError
from vqmon_engine.cli._file_options import Decimal, Encoding, Files, Order
from vqmon_engine.cli._tables import print_csv, print_table, printable
from vqmon_engine.cli.shell import Csv, From, Json, To, err, out, print_json
from vqmon_engine.ingest.grid_files import read_points
from vqmon_engine.ingest.grid_layouts import Hints
from vqmon_engine.jobs import Context
from vqmon_engine.pillars.footprint.carbon import fetching, grid
from vqmon_engine.pillars.footprint.carbon.settings import Basis
from vqmon_engine.settings import load_settings
from vqmon_engine.store import open_store
from vqmon_engine.store.guard import Result
from vqmon_engine.times import iso, parse_period

command = typer.Typer(help="Load and list grid carbon intensity.", no_args_is_help=True)

_SERIES = """
SELECT
    zone, basis, (zone, basis) IN (SELECT DISTINCT zone, basis FROM grid_intensity) AS in_use,
    min(ts) AS first, max(ts + duration_s) AS last, count() AS points,
    countIf(p.estimated) AS estimated, round(avg(g_per_kwh), 2) AS mean_g_per_kwh
FROM grid_points AS p FINAL GROUP BY zone, basis ORDER BY zone, basis"""


@command.command("import")
def import_files(
    files: Files,
    zone: Annotated[str | None, typer.Option(help="File the rows under this zone.")] = None,
    basis: Annotated[
        Basis | None, typer.Option(help="What the figures count, if the header does not say.")
    ] = None,
    time_column: Annotated[
        str | None, typer.Option(metavar="TITLE", help="The column with the start of each step.")
    ] = None,
    intensity_column: Annotated[
        str | None, typer.Option(metavar="TITLE", help="The column with the intensity in g/kWh.")
    ] = None,
    timezone: Annotated[
        str | None, typer.Option(metavar="NAME", help="Of times without an offset (UTC).")
    ] = None,
    decimal: Decimal = None,
    date_order: Order = None,
    encoding: Encoding = None,
) -> None:
    """Load downloads from Electricity Maps, NESO or RTE, or any CSV. One bad row loads nothing."""
    settings = load_settings()
    hints = Hints(
        zone, basis, decimal, date_order, encoding, time_column, intensity_column, timezone
    )
    contents = [read_points(path, hints) for path in files]
    with open_store(settings) as store:
        grid.adopt_basis(store, settings)
        for path, points in zip(files, contents, strict=True):
            changed = grid.save(store, points)
            zones = ", ".join(sorted({point.zone for point in points}))
            first = min(point.ts for point in points)
            last = max(point.ts + point.duration_s for point in points)
            line = (
                f"{path}: {len(points):,} points for {zones} from {iso(first)} to {iso(last)}, "
                f"{changed:,} new or revised"
            )
            out.print(printable(line), soft_wrap=True)
        in_use = grid.basis(store)
    kinds = {point.basis == "marginal" for points in contents for point in points}
    if (in_use == "marginal") not in kinds:
        err.print(f"These figures are stored but not used, as carbon.basis is {in_use}.")


@command.command()
def fetch(start: From = None, end: To = None) -> None:
    """Ask the configured providers for a period, the last 7 days by default."""
    since, until = parse_period(start, end)
    settings = load_settings()
    if not fetching.is_configured(settings):
        raise VqmonError("fill in [carbon.electricity_maps], [carbon.watttime] or [carbon.gb]")
    failed = False
    with open_store(settings) as store:
        grid.adopt_basis(store, settings)
        with fetching.open_feeds(Context(store, settings, time.time())) as feeds:
            if not feeds:
                raise VqmonError(f"no configured provider has {grid.basis(store)} figures")
            for feed in feeds:
                try:
                    changed = fetching.fetch(store, feed, since, until)
                except VqmonError as error:
                    failed = True
                    err.print(printable(f"{feed}: {error}"), soft_wrap=True)
                else:
                    out.print(f"{feed}: {changed:,} points new or revised")
    if failed:
        raise typer.Exit(1)


@command.command("list")
def list_series(as_json: Json = False, as_csv: Csv = False) -> None:
    """Show the stored series, and which of them are in use."""
    with open_store(load_settings()) as store:
        rows = store.rows(_SERIES)
    for row in rows:
        row |= {"in_use": bool(row["in_use"]), "first": iso(row["first"]), "last": iso(row["last"])}
        if as_json:
            print_json(row)
    if not rows:
        err.print("There is no series yet, so yearly averages are used.")
    elif as_csv:
        print_csv(list(rows[0]), rows)
    elif not as_json:
        print_table(Result(list(rows[0]), [list(row.values()) for row in rows]))
