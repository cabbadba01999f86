"""`vqmon report`."""

from pathlib import Path
from typing import Annotated

import typer

from vqmon.errors import VqmonError
from vqmon_engine.cli._sections import print_section
from vqmon_engine.cli._tables import printable
from vqmon_engine.cli.compute import catch_up
from vqmon_engine.cli.shell import App, From, Json, To, err, out, print_json
from vqmon_engine.report.build import Report, build_report
from vqmon_engine.report.tables import tables
from vqmon_engine.settings import load_settings
from vqmon_engine.store import open_store
from vqmon_engine.times import parse_period


def command(
    start: From = None,
    end: To = None,
    app: App = None,
    as_json: Json = False,
    as_html: Annotated[
        bool, typer.Option("--html", help="Write a self-contained page with plots and methods.")
    ] = False,
    file: Annotated[
        Path | None, typer.Argument(help="Where --html writes. The default is vqmon-report.html.")
    ] = None,
) -> None:
    """Show calls, cost, value, carbon, safety and VQ for a period, by default the last 7 days."""
    if file and not as_html:
        raise VqmonError("a file is only written with --html")
    period = parse_period(start, end)
    settings = load_settings()
    with open_store(settings) as store:
        undone = catch_up(store, settings, quiet=True)
        report = build_report(store, settings, *period, app)
    report["notes"] += undone
    if as_html:
        _write_page(report, file or Path("vqmon-report.html"))
    if as_json:
        print_json(report)
    elif not as_html:
        _print(report)


def _write_page(report: Report, file: Path) -> None:
    from vqmon_engine.report.page import render

    try:
        file.write_text(render(report), encoding="utf-8")
    except OSError as error:
        raise VqmonError(f"cannot write {file}: {error.strerror}") from None
    err.print(f"Wrote {file}")


def _print(report: Report) -> None:
    whose = printable(report["app"] or "All apps")
    out.print(f"{whose}, {report['from']} to {report['to']}. Ranges are 95% intervals.")
    for table in tables(report):
        print_section(*table)
    for note in report["notes"]:
        out.print(f"\n{printable(note)}", style="yellow")
