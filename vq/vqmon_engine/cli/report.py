"""`vqmon report`."""

from pathlib import Path
from typing import Annotated

import typer

from vqmon.errors import VqmonError
from vqmon_engine.cli._filters import parse_where
from vqmon_engine.cli._sections import print_section
from vqmon_engine.cli._tables import print_csv, printable
from vqmon_engine.cli.compute import catch_up
from vqmon_engine.cli.shell import App, Csv, Filters, From, Json, To, err, out, print_json
from vqmon_engine.report import groups, tables
from vqmon_engine.report.build import Report, build_report, notes_on_groups
from vqmon_engine.settings import load_settings
from vqmon_engine.store import open_store
from vqmon_engine.times import iso, parse_period
from vqmon_model.where import checked

_GROUPS_SHOWN = 50
_BY_HELP = "Break it down, losses first: by app, model, user, tags.customer or any other dimension."
_LIMIT_HELP = f"The most groups: {_GROUPS_SHOWN} by default, and all for --json and --csv."


def command(
    start: From = None,
    end: To = None,
    app: App = None,
    filters: Filters = None,
    by: Annotated[str | None, typer.Option(metavar="DIMENSION", help=_BY_HELP)] = None,
    limit: Annotated[
        int | None, typer.Option(min=1, max=groups.MOST_GROUPS, help=_LIMIT_HELP)
    ] = None,
    as_json: Json = False,
    as_csv: Csv = False,
    as_html: Annotated[
        bool, typer.Option("--html", help="Write a self-contained page with plots and methods.")
    ] = False,
    file: Annotated[
        Path | None, typer.Argument(help="Where --html writes. The default is vqmon-report.html.")
    ] = None,
) -> None:
    """Show calls, cost, value, carbon, safety and VQ for a period, by default the last 7 days.

    Margin per customer: vqmon report --by tags.customer
    """
    if file and not as_html:
        raise VqmonError("a file is only written with --html")
    period = parse_period(start, end)
    settings = load_settings()
    where = parse_where(filters, app, settings)
    by = checked(by) if by is not None else "app" if as_csv else None
    if limit and not by:
        raise VqmonError("--limit counts the groups of --by")
    limit = limit or (groups.MOST_GROUPS if as_json or as_csv else _GROUPS_SHOWN)
    with open_store(settings) as store:
        notes = catch_up(store, settings, *["dimension_days"] * bool(by), quiet=True)
        grouped = groups.read(store, by, where, *period, limit) if by else None
        if grouped and not (as_json or as_html):  # the table alone is far quicker
            notes[:0] = notes_on_groups(store, settings, *period, where, grouped)
            report = None
        else:
            report = build_report(store, settings, *period, where=where, grouped=grouped)
            notes = report["notes"] = report["notes"] + notes
    if report and as_html:
        _write_page(report, file or Path("vqmon-report.html"))
    if as_json:
        print_json(report)
    elif grouped and as_csv:
        print_csv(groups.COLUMNS, grouped.rows)
        for note in notes:
            err.print(printable(note), soft_wrap=True)
    elif not as_html:
        heading = f"{tables.title(where.app, where.texts())}, {iso(period[0])} to {iso(period[1])}."
        out.print(printable(heading) + " Ranges are 95% intervals." * bool(report))
        if report:
            for table in tables.tables(report):
                print_section(*table)
        elif grouped and grouped.rows:
            print_section(*tables.of_groups(grouped.by, grouped.rows, grouped.rest, grouped.total))
        for note in notes:
            out.print(f"\n{printable(note)}", style="yellow")


def _write_page(report: Report, file: Path) -> None:
    from vqmon_engine.report.page import render

    try:
        file.write_text(render(report), encoding="utf-8")
    except OSError as error:
        raise VqmonError(f"cannot write {file}: {error.strerror}") from None
    err.print(f"Wrote {file}")
