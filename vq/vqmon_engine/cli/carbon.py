"""`vqmon carbon`."""

from collections.abc import Iterator
from typing import Annotated, Any

import typer
from rich import box
from rich.table import Table

from vqmon_engine.cli._filters import parse_where, warn_if_none
from vqmon_engine.cli._tables import print_csv, printable
from vqmon_engine.cli.compute import catch_up
from vqmon_engine.cli.shell import App, Csv, Filters, From, Json, To, out, print_json
from vqmon_engine.pillars.footprint.carbon.scenarios import compare
from vqmon_engine.pillars.footprint.carbon.sci import sci
from vqmon_engine.settings import load_settings
from vqmon_engine.store import open_store
from vqmon_engine.times import parse_period


def command(
    start: From = None,
    end: To = None,
    app: App = None,
    filters: Filters = None,
    zone: Annotated[
        list[str] | None,
        typer.Option(help="A zone to compare with; repeat it. By default, all with a series."),
    ] = None,
    as_json: Json = False,
    as_csv: Csv = False,
) -> None:
    """Show a period's carbon intensity (SCI), and its carbon in other zones or at cleaner hours.

    With --json it exports the figures with their method and coverage.
    """
    since, until = parse_period(start, end)
    settings = load_settings()
    where = parse_where(filters, app, settings)
    with open_store(settings) as store:
        catch_up(store, settings)
        figures = sci(store, settings, since, until, where.app, where)
        figures["what_if"] = compare(store, since, until, where.app, zone or (), where)
        warn_if_none(store, where, since, until)
    if as_json:
        print_json(figures)
        return
    if as_csv:
        print_csv(("table", "row", "figure", "amount"), _cells(figures))
        return
    out.print(f"Carbon from {figures['from']} to {figures['to']}, in grams of CO2e")
    if not figures["inputs"]["requests"] and not figures["inputs"]["pools"]:
        out.print(
            "No request of this period matches."
            if where
            else "There are no requests in this period. Choose another with --from and --to."
        )
        return
    _print_sci(figures["sci"], figures["inputs"])
    _print_pools(figures["inputs"]["pools"])
    if where and figures["inputs"]["pools"]:
        out.print("A pool cannot be filtered: these are whole, with the calls of others too.")
    _print_what_if(figures["what_if"])


def _cells(figures: dict[str, Any]) -> Iterator[tuple[str, str, str, object]]:
    """The three tables differ in their columns, so each figure gets a line."""
    what_if = figures["what_if"]
    rows = [("sci", "", figures["sci"]), ("what_if", "actual", {"carbon_g": what_if["actual_g"]})]
    rows += [("what_if", row["zone"], row) for row in what_if["zones"]]
    rows += [("what_if", "cleanest_hour", what_if["cleanest_hour"] or {})]
    rows += [("whole_pool", row["pool"], row) for row in figures["inputs"]["pools"]]
    for table, label, row in rows:
        for name, amount in row.items():
            if not isinstance(amount, str | list):
                yield table, label, name, amount


def _print_sci(figures: dict[str, Any], inputs: dict[str, Any]) -> None:
    names = {
        "Operational": "operational_g",
        "Idle GPUs": "idle_g",
        "Embodied": "embodied_g",
        "Total": "total_g",
        "Per 1,000 output tokens": "g_per_1k_output_tokens",
        "Per call": "g_per_call",
        "Per dollar of value": "g_per_usd_of_value",
    }
    _print(("SCI", "Grams"), [(label, _number(figures[name])) for label, name in names.items()])
    out.print(f"\nCoverage: {_percent(figures['coverage'])} of conversations and lone calls")
    for label, name in (("Energy", "energy_sources"), ("Grid", "grid_sources")):
        counts = ", ".join(f"{source} ({count:,})" for source, count in inputs[name].items())
        out.print(f"{label} of {inputs['requests']:,} requests: {counts or 'unknown'}")
    out.print(f"PUE: {', '.join(map(_number, inputs['pues'])) or 'unknown'}")


def _print_pools(pools: list[dict[str, Any]]) -> None:
    rows = [
        (
            pool["pool"],
            pool["zone"] or "unknown",
            *(_number(pool[name], 3600) for name in ("device_j", "attributed_j", "idle_j")),
            _percent(pool["coverage"]),
        )
        for pool in pools
    ]
    _print(("Pool", "Zone", "GPUs, Wh", "Calls, Wh", "Idle, Wh", "Coverage"), rows)
    for pool in pools:
        if on_cpu := [method for method in pool["methods"] if method.startswith("cpu_")]:
            out.print(f"{pool['pool']} has CPU and RAM only: {', '.join(on_cpu)}", markup=False)


def _print_what_if(what_if: dict[str, Any]) -> None:
    if what_if["actual_g"] is None:
        return
    cases = [(f"In {row['zone']}", row) for row in what_if["zones"]]
    cases.append(("At each day's cleanest hour", what_if["cleanest_hour"]))
    rows = [
        (
            label,
            _number(row["carbon_g"]),
            "" if row["change"] is None else f"{row['change']:+z.1%}",
            _percent(row["series_coverage"]),
        )
        for label, row in cases
    ]
    actual = ("As they ran", _number(what_if["actual_g"]), "", "")
    _print(("The same requests", "Operational", "Change", "From a series"), [actual, *rows])
    if not what_if["zones"]:
        out.print("Name zones with --zone, or load their series with `vqmon grid import`.")


def _print(titles: tuple[str, ...], rows: list[Any]) -> None:
    if not rows:
        return
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for position, title in enumerate(titles):
        table.add_column(title, justify="right" if position else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(printable, row))
    out.print()
    out.print(table)


def _number(value: float | None, unit: float = 1) -> str:
    if value is None:
        return "unknown"
    value /= unit
    return f"{value:,.2f}" if value >= 1 else f"{value:.3g}"


def _percent(share: float | None) -> str:
    return "unknown" if share is None else f"{share:.1%}"
