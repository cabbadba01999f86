"""`vqmon reconcile`."""

import math
from typing import Annotated

import typer

from vqmon.errors import VqmonError
from vqmon_engine.analysis.reconcile import ledger
from vqmon_engine.analysis.reconcile.bills import read_bill
from vqmon_engine.analysis.reconcile.comparison import Row, compare
from vqmon_engine.analysis.reconcile.naming import Models
from vqmon_engine.analysis.reconcile.records import Options
from vqmon_engine.cli._file_options import Decimal, Encoding, Files, Order
from vqmon_engine.cli._tables import print_csv, printable
from vqmon_engine.cli.compute import catch_up
from vqmon_engine.cli.shell import App, Csv, Json, err, out, print_json
from vqmon_engine.pillars.cost.pricing import Pricer
from vqmon_engine.settings import load_settings
from vqmon_engine.store import open_store

_TOLERANCE_HELP = "The gap allowed for each day and model, such as 5% or 0.05."
_RATE_HELP = "Dollars for one unit of the bill's currency, if that is another."


def command(
    files: Files,
    tolerance: Annotated[str, typer.Option(help=_TOLERANCE_HELP)] = "2%",
    exchange_rate: Annotated[float | None, typer.Option(help=_RATE_HELP)] = None,
    app: App = None,
    decimal: Decimal = None,
    date_order: Order = None,
    encoding: Encoding = None,
    as_json: Json = False,
    as_csv: Csv = False,
) -> None:
    """Show our cost beside a provider's bill. Exits 1 on a gap past the tolerance.

    Reads OpenAI's and Anthropic's cost and usage exports, and the clouds' FOCUS files.
    """
    allowed = _share(tolerance)
    if exchange_rate is not None and not 0 < exchange_rate < math.inf:
        raise VqmonError("--exchange-rate must be above 0")
    settings = load_settings()
    with open_store(settings) as store:
        catch_up(store, settings)
        models = Models(ledger.model_names(store))
        bill = read_bill(files, models, Options(encoding, decimal, date_order), exchange_rate)
        if not bill.lines:
            why = " ".join([*bill.problems[:3], *bill.notes])
            raise VqmonError(printable(f"found no charge for a model to compare. {why}".strip()))
        days = min(line.start for line in bill.lines), max(line.end for line in bill.lines)
        ours = list(ledger.entries(store, settings, *days, app or ""))
    rows = compare(bill.lines, ours, Pricer(settings), allowed)
    gaps = sum(not row.within_tolerance for row in rows)
    ours_usd = sum(row.ours_usd or 0 for row in rows)
    theirs_usd = sum(row.theirs_usd or 0 for row in rows)
    if as_json:
        print_json(
            {
                "rows": [row._asdict() for row in rows],
                "ours_usd": ours_usd,
                "theirs_usd": theirs_usd,
                "tolerance": allowed,
                "gaps": gaps,
                "unread_rows": bill.unread,
                "notes": bill.notes,
            }
        )
    else:
        if as_csv:
            print_csv(Row._fields, rows)
        else:
            _print_rows(rows)
        totals = f"Ours is {_dollars(ours_usd)} and theirs {_dollars(theirs_usd)}."
        verdict = f"Past the tolerance of {allowed * 100:g}%: {gaps:,} of {len(rows):,} rows."
        for line in (*bill.notes, f"{totals} {verdict}"):
            (err if as_csv else out).print(printable(line), soft_wrap=True)
    for problem in bill.problems:
        err.print(printable(problem), soft_wrap=True)
    if bill.unread:
        err.print(f"Rows that could not be read, so that theirs is too low: {bill.unread:,}")
    raise typer.Exit(int(bool(gaps or bill.unread)))


def _share(text: str) -> float:
    try:
        number = float(text.strip().removesuffix("%"))
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf:
        raise VqmonError(f"--tolerance is a share such as 5% or 0.05, not {text[:40]!r}")
    return number / 100 if "%" in text or number >= 1 else number


def _dollars(usd: float | None) -> str:
    if usd is None:
        return "unknown"
    return f"{'-' * (usd < -5e-5)}${abs(usd):,.{2 if abs(usd) >= 10 else 4}f}"


def _print_rows(rows: list[Row]) -> None:
    """Prints each row on one line, however narrow the terminal, so that grep can find it."""
    table = [("day", "provider", "model", "ours", "theirs", "gap", "likeliest reason")]
    for row in rows:
        share = row.gap_usd / row.theirs_usd if row.gap_usd is not None and row.theirs_usd else None
        table.append(
            (
                row.day + (f" ({row.days} days)" if row.days > 1 else ""),
                row.provider,
                printable(row.model[:60]),
                _dollars(row.ours_usd),
                "~" * row.estimated + _dollars(row.theirs_usd),
                _dollars(row.gap_usd) if share is None else f"{share:+z.1%}",
                printable(row.reason),
            )
        )
    widths = [max(len(cells[column]) for cells in table) for column in range(6)]
    for cells in table:
        padded = (f"{c:{side}{w}}" for c, side, w in zip(cells, "<<<>>>", widths, strict=False))
        out.print("  ".join((*padded, cells[6])).rstrip(), soft_wrap=True)
    if any(row.estimated for row in rows):
        out.print("~ is the export's usage at our prices. Its counts decide, not these dollars.")
