"""`vqmon ab`."""

from typing import Annotated

import typer
from rich.table import Table

from vqmon.errors import VqmonError
from vqmon_engine.analysis.experiments import resolution
from vqmon_engine.analysis.experiments.analysis import Analysis, analyse, settings_of
from vqmon_engine.analysis.experiments.metrics import metric
from vqmon_engine.analysis.experiments.samples import NoSuchExperimentError, Step, names
from vqmon_engine.analysis.experiments.settings import AbMetric
from vqmon_engine.cli._filters import parse_where
from vqmon_engine.cli._tables import print_csv, printable
from vqmon_engine.cli.compute import catch_up
from vqmon_engine.cli.shell import App, Csv, Filters, From, Json, To, err, out, print_json
from vqmon_engine.ingest import backlog
from vqmon_engine.settings import load_settings
from vqmon_engine.store import matching, open_store
from vqmon_engine.times import iso, parse_time

_SET_BY_ARMS = {"model", "provider", "name", "variant", "conversation"}


def command(
    name: Annotated[str, typer.Argument(help="The experiment.")],
    control: Annotated[
        str | None, typer.Option(metavar="ARM", help="The arm to compare the others with.")
    ] = None,
    primary: Annotated[AbMetric | None, typer.Option(help="The metric that decides.")] = None,
    start: From = None,
    end: To = None,
    app: App = None,
    filters: Filters = None,
    as_json: Json = False,
    as_csv: Csv = False,
) -> None:
    """Compare an experiment's arms, and say whether to ship. Look as often as you like."""
    period = parse_time(start) if start else 0, parse_time(end) if end else None
    settings = load_settings()
    where = parse_where(filters, app, settings)
    flags = {"control": control, "primary": primary}
    chosen = settings_of(settings, name).model_copy(update={k: v for k, v in flags.items() if v})
    with open_store(settings) as store:
        catch_up(store, settings)
        waiting = backlog.describe(store, settings)
        try:
            analysis = analyse(store, settings, name, *period, where=where, chosen=chosen)
        except NoSuchExperimentError as error:
            if mismatch := matching.why_none(store, where, period[0], period[1] or 2**32):
                raise VqmonError(printable(mismatch)) from None
            if not waiting:
                raise
            problem = error if names(store) else f"no call of {name!r} has reached the figures yet"
            raise VqmonError(f"{problem}\n{waiting}. If that lasts, see `vqmon doctor`.") from None
    if where.values.keys() & _SET_BY_ARMS:
        analysis.warnings.append(
            f"If an arm changes which calls have {where}, the arms are no longer alike by chance, "
            "and the comparison is biased."
        )
    if waiting:
        analysis.warnings.append(f"{waiting}, so the newest calls may be missing.")
    if as_json:
        print_json(analysis.plain())
    elif as_csv:
        _print_csv(analysis)
    else:
        _show(analysis)


def _print_csv(analysis: Analysis) -> None:
    rows = [
        {"arm": arm, "control": analysis.plan.control, "metric": name, **figures}
        for arm, metrics in analysis.plain()["arms"].items()
        for name, figures in metrics.items()
    ]
    print_csv(list(rows[0]) if rows else ["arm"], rows)
    for line in (*analysis.warnings, analysis.verdict.summary):
        err.print(printable(line), soft_wrap=True)


def _show(analysis: Analysis) -> None:
    data, plan = analysis.data, analysis.plan
    users = ", ".join(f"{arm} {count:,}" for arm, count in analysis.users().items())
    out.print(printable(f"{analysis.name}: {iso(data.started)} to {iso(data.ended)}"))
    out.print(printable(f"Users: {users}. Decided by {metric(plan.primary).label}."))
    if len(data.steps) > 1:
        out.print("The shares changed, so arms are compared within each of these steps:")
        for step in data.steps:
            out.print(printable(f"  {_in_step(step)}"))
    for arm in analysis.arms:
        out.print()
        out.print(_table(analysis, arm))
        _show_guardrails(analysis, arm)
        by_label = {metric(name).label: one for name, one in analysis.resolutions(arm).items()}
        out.print("\n".join(resolution.sentences(by_label, "users")))
    level = 1 - plan.alpha * max(len(analysis.arms), 1)
    out.print(f"\nThe {level * 100:.6g}% intervals hold over all arms, however often you look.")
    removed = max(
        (found[plan.primary].variance_removed for found in analysis.arms.values()), default=0
    )
    if removed >= 0.005:
        out.print(f"Users' earlier data (CUPED) removed {removed:.0%} of the variance.")
    for warning in analysis.warnings:
        out.print(printable(f"Warning: {warning}"), style="yellow")
    out.print()
    out.print(printable(analysis.verdict.summary), style="bold")


def _in_step(step: Step) -> str:
    shares = {arm: f" {share * 100:.4g}%" for arm, share in step.shares.items()}
    arms = [f"{arm}{shares.get(arm, '')} ({n:,} users)" for arm, n in step.enrolled.items() if n]
    return ", ".join(arms) + ", with no share recorded" * (not shares)


def _table(analysis: Analysis, arm: str) -> Table:
    table = Table(box=None, pad_edge=False, padding=(0, 1, 0, 0))
    for heading in ("", analysis.plan.control, arm, "difference", "interval", ""):
        table.add_column(printable(heading), overflow="fold")
    for name, found in analysis.arms[arm].items():
        of, figures = metric(name), analysis.figures(name, found)
        values = [
            "-" if figures[k] is None else of.show(figures[k]) for k in ("control_value", "value")
        ]
        change, low, high = (
            "-" if figures[key] is None else of.show_change(figures[key])
            for key in ("difference", "low", "high")
        )
        note = "better" if of.better * found.difference > 0 else "worse"
        interval = "-" if low == "-" else f"{low} to {high}"
        note = "withheld" if found.withheld else note * found.significant
        table.add_row(of.label, *values, change, interval, note)
    return table


def _show_guardrails(analysis: Analysis, arm: str) -> None:
    for name in analysis.plan.guardrails:
        of, figures = metric(name), analysis.figures(name, analysis.arms[arm][name])
        margin = "" if figures["margin"] is None else f", margin {of.show(figures['margin'])}"
        out.print(f"Guardrail on {of.label}{margin}: {figures['guardrail']}")
