"""`vqmon advise`."""

import textwrap
import time
from dataclasses import asdict, fields
from enum import StrEnum, auto
from typing import Annotated

import typer

from vqmon_engine.analysis.advice.ranking import NO_PROMISE, Advice, Report, advise
from vqmon_engine.analysis.scope import Scope
from vqmon_engine.cli._filters import parse_where, warn_if_none
from vqmon_engine.cli._tables import print_csv, printable
from vqmon_engine.cli.compute import catch_up
from vqmon_engine.cli.shell import App, Csv, Filters, From, Json, To, err, out, print_json
from vqmon_engine.jobs import Context
from vqmon_engine.settings import load_settings
from vqmon_engine.store import open_store
from vqmon_engine.times import iso, parse_period
from vqmon_engine.wording import mass, percent, usd


class Rank(StrEnum):
    USD = auto()
    CARBON = auto()


def command(
    start: From = None,
    end: To = None,
    app: App = None,
    where: Filters = None,
    rank: Annotated[Rank, typer.Option(help="The saving to sort by.")] = Rank.USD,
    model: Annotated[
        str | None, typer.Option(help="Price this model, in place of the next size down.")
    ] = None,
    zone: Annotated[
        list[str] | None, typer.Option(help="A zone that you could move to; repeat it.")
    ] = None,
    top: Annotated[int, typer.Option(min=1, help="How many to print. JSON and CSV have all.")] = 10,
    as_json: Json = False,
    as_csv: Csv = False,
) -> None:
    """Rank changes by the dollars and carbon that they would save in a month.

    It reads the last 7 days of stored traffic by default, and sends no request.
    """
    settings = load_settings()
    scope = Scope(*parse_period(start, end), parse_where(where, app, settings))
    with open_store(settings) as store:
        catch_up(store, settings)
        warn_if_none(store, scope.where, scope.start, scope.end)
        context = Context(store, settings, time.time())
        report = advise(
            context, scope, by_carbon=rank is Rank.CARBON, model=model, zones=zone or ()
        )
    if as_json:
        together = report.together()
        print_json(
            {
                "from": iso(report.start),
                "to": iso(report.end),
                "requests": report.requests,
                "advice": list(map(asdict, report.advice)),
                "together_usd": together.usd,
                "together_g": together.grams,
                "notes": [*report.notes, NO_PROMISE],
            }
        )
    elif as_csv:
        print_csv([field.name for field in fields(Advice)], map(asdict, report.advice))
        for note in report.notes:
            err.print(printable(note), soft_wrap=True)
    else:
        _show(report, top)


def _show(report: Report, top: int) -> None:
    period = f"from {iso(report.start)} to {iso(report.end)}"
    if not report.requests and not report.advice:
        out.print(f"There are no model requests {period}. Check --from, --to and --where.")
        return
    out.print(f"Savings a month at today's prices, by {report.requests:,} requests {period}")
    for number, advice in enumerate(report.advice[:top], 1):
        out.print(f"\n{number}. {printable(f'{advice.target}: {advice.change}')}", style="bold")
        for line in (_savings(advice), f"Assumes: {advice.assumption}"):
            out.print(
                textwrap.indent(textwrap.fill(printable(line), max(out.width - 3, 20)), "   ")
            )
        out.print(printable(f"   Test: {advice.test}"), soft_wrap=True)
    out.print()
    if len(report.advice) > top:
        out.print(f"There are {len(report.advice) - top} more: raise --top.")
    if len(report.advice) > 1:
        out.print(f"All together, without counting twice: {_both(*report.together())}.")
    elif not report.advice:
        out.print("No change was found that is worth making.")
    for note in [*report.notes, *[NO_PROMISE] * bool(report.advice)]:
        out.print(printable(note))


def _savings(advice: Advice) -> str:
    alone, further = (
        _both(advice.saving_usd, advice.saving_g),
        _both(advice.further_usd, advice.further_g),
    )
    of = "time" if advice.kind == "idle" else "cost" if advice.saving_usd else "carbon"
    line = f"Saves {alone} ({percent(advice.share)} of its {of})."
    return line if further == alone else f"{line} After those above: {further}."


def _both(dollars: float | None, grams: float | None) -> str:
    carbon = "unknown carbon" if grams is None else f"{'-' * (grams < 0)}{mass(abs(grams))} CO2e"
    return f"{'unknown dollars' if dollars is None else usd(dollars)} and {carbon}"
