"""`vqmon check`."""

import time

import typer

from vqmon.errors import VqmonError
from vqmon_engine.analysis.alerts import gate, messages
from vqmon_engine.analysis.experiments.metrics import metric
from vqmon_engine.cli._apps import why_unknown
from vqmon_engine.cli._tables import printable
from vqmon_engine.cli.alerts import WATCHED, show_alerts
from vqmon_engine.cli.compute import catch_up
from vqmon_engine.cli.shell import App, From, Json, To, out, print_json
from vqmon_engine.jobs import Context
from vqmon_engine.settings import load_settings
from vqmon_engine.store import open_store
from vqmon_engine.times import iso, parse_period


def command(start: From = None, end: To = None, app: App = None, as_json: Json = False) -> None:
    """Exit with 1 on a regression, to gate a rollout. Give its start as --from (default: 1h)."""
    period = parse_period(start, end, "1h")
    settings = load_settings()
    with open_store(settings) as store:
        catch_up(store, settings, *WATCHED, "alerts")
        if problem := why_unknown(store, app):
            raise VqmonError(problem)
        context = Context(store, settings, time.time())
        result = gate.check(context, *period, app, with_alerts=end is None)
    if start and result.is_blind:
        raise VqmonError(
            f"there is too little settled data from {iso(period[0])} on, or before it, to judge. "
            "Try again later."
        )
    if as_json:
        alerts = list(map(messages.plain, result.alerts))
        print_json({"ok": result.is_ok, "alerts": alerts, "comparisons": result.comparisons})
    else:
        _show(result, period[0])
    raise typer.Exit(int(not result.is_ok))


def _show(result: gate.Result, start: float) -> None:
    show_alerts(result.alerts)
    for found in result.comparisons:
        of = metric(found.metric)
        line = f"{found.app}, {of.label}: {found.state}"
        if found.value is not None and found.baseline is not None:
            line += f" ({of.show(found.baseline)} before, {of.show(found.value)} since)"
        out.print(printable(f"{line}. {found.cause}".strip()), soft_wrap=True)
    if not result.is_ok:
        out.print("Failed.", style="bold")
    elif result.is_blind:
        out.print(f"No alert blocks, and there is too little data since {iso(start)} to say more.")
    else:
        out.print(f"Passed: no regression shows since {iso(start)}.", style="bold")
