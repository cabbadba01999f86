"""`vqmon leaderboard`."""

from dataclasses import astuple, fields
from itertools import groupby
from typing import Annotated

import typer
from rich.table import Table

from vqmon_engine.analysis.experiments.leaderboard import Rating, Source, leaderboard
from vqmon_engine.cli._tables import print_csv, printable
from vqmon_engine.cli.compute import catch_up
from vqmon_engine.cli.shell import App, Csv, From, Json, To, out, print_json
from vqmon_engine.settings import load_settings
from vqmon_engine.store import open_store
from vqmon_engine.times import parse_period


def command(
    source: Annotated[Source, typer.Option(help="Whose preferences count.")] = "all",
    start: From = None,
    end: To = None,
    app: App = None,
    as_json: Json = False,
    as_csv: Csv = False,
) -> None:
    """Rank models and variants by pairwise preferences, on the Elo scale."""
    period = parse_period(start or "0", end or "2099-12-31")
    settings = load_settings()
    with open_store(settings) as store:
        catch_up(store, settings)
        ratings = leaderboard(store, *period, app=app, source=source)
    if as_json:
        print_json({"ratings": ratings})
        return
    if as_csv:
        print_csv([field.name for field in fields(Rating)], map(astuple, ratings))
        return
    if not ratings:
        out.print(
            "No preference compares two models or arms yet. Send feedback with `versus_call_id`."
        )
    for (board, league), entries in groupby(ratings, lambda entry: (entry.board, entry.league)):
        heading = board if league == 1 else f"{board} (never compared with those above)"
        table = Table(
            printable(heading),
            "rating",
            "95% interval",
            "comparisons",
            "won",
            box=None,
            pad_edge=False,
        )
        for entry in entries:
            table.add_row(
                printable(entry.name),
                f"{entry.rating:.0f}",
                f"{entry.low:.0f} to {entry.high:.0f}",
                f"{entry.comparisons:,}",
                f"{entry.win_rate:.0%}",
            )
        out.print(table)
        out.print()
