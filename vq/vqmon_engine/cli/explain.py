"""`vqmon explain`."""

import dataclasses
from typing import Annotated

import typer

from vqmon_engine.analysis.score.explain import Explanation, Metric, Part, explain
from vqmon_engine.cli._filters import parse_where, warn_if_none
from vqmon_engine.cli._sections import print_section
from vqmon_engine.cli._tables import print_csv, printable
from vqmon_engine.cli.compute import catch_up
from vqmon_engine.cli.shell import App, Csv, Filters, From, Json, To, err, out, print_json
from vqmon_engine.settings import load_settings
from vqmon_engine.store import open_store
from vqmon_engine.times import iso, parse_period
from vqmon_engine.wording import figure, percent

_MOST_ROWS = 8
_COLUMNS = ("dimension", "name", "share_before", "share_after", "mix", "rate", "effect")
_NAMES = {"incident_rate": "The incident rate", "net_value": "Net value in dollars per unit"}


def command(
    metric: Annotated[Metric, typer.Option(help="The figure that moved.")] = "vq",
    start: From = None,
    end: To = None,
    baseline_from: Annotated[
        str | None, typer.Option(metavar="TIME", help="Start of the period to compare with.")
    ] = None,
    baseline_to: Annotated[
        str | None, typer.Option(metavar="TIME", help="Its end. The default is --from.")
    ] = None,
    app: App = None,
    filters: Filters = None,
    as_json: Json = False,
    as_csv: Csv = False,
) -> None:
    """Say why VQ, VCR or net value moved: by default, the last 7 days against the 7 before."""
    after = parse_period(start, end)
    before = parse_period(baseline_from, baseline_to or str(after[0]), f"{after[1] - after[0]:f}s")
    settings = load_settings()
    where = parse_where(filters, app, settings)
    with open_store(settings) as store:
        catch_up(store, settings)
        found = explain(store, settings, metric, before, after, where)
        warn_if_none(store, where, min(before[0], after[0]), max(before[1], after[1]))
    periods = {"baseline": list(map(iso, before)), "period": list(map(iso, after))}
    if as_json:
        print_json({**periods, "headline": found.headline(), **dataclasses.asdict(found)})
        return
    if as_csv:
        rows = [
            {"dimension": dimension, "effect": part.effect, **dataclasses.asdict(part)}
            for dimension, parts in found.dimensions.items()
            for part in parts
        ]
        rows += [{"dimension": "factor", "name": n, "effect": x} for n, x in found.factors.items()]
        print_csv(_COLUMNS, rows)
        for note in found.notes:
            err.print(note, soft_wrap=True)
        return
    out.print("{} to {}, against {} to {}".format(*periods["period"], *periods["baseline"]))
    if found.change is not None:
        _print(found, found.change)
    for note in found.notes:
        out.print(f"\n{note}", style="yellow")


def _print(found: Explanation, change: float) -> None:
    def signed(amount: float) -> str:
        return "0" if abs(amount) <= abs(change) * 1e-4 else "+" * (amount > 0) + figure(amount)

    name = _NAMES.get(found.metric, found.metric.upper())
    moved = f"{figure(found.before)} to {figure(found.after)} ({signed(change)})"
    out.print(f"{name} went from {moved}. {printable(found.headline())}")
    if found.factors:
        print_section("By factor", (), [(factor, signed(x)) for factor, x in found.factors.items()])
    for dimension, parts in found.dimensions.items():
        if len(parts) > _MOST_ROWS:
            rest = zip(*(dataclasses.astuple(p)[1:] for p in parts[_MOST_ROWS:]), strict=True)
            parts = [*parts[:_MOST_ROWS], Part("(others)", *map(sum, rest))]
        print_section(
            f"By {dimension}",
            (dimension.title(), "Share of units", "Mix", "Rate", "Effect"),
            [
                (
                    part.name,
                    f"{percent(part.share_before)} to {percent(part.share_after)}",
                    *map(signed, (part.mix, part.rate, part.effect)),
                )
                for part in parts
            ],
        )
