"""`vqmon check`."""

import time
from dataclasses import astuple, fields

import typer

from vqmon.errors import VqmonError
from vqmon_engine.analysis.alerts import gate, messages
from vqmon_engine.analysis.alerts.watched import metric
from vqmon_engine.cli._apps import why_unknown
from vqmon_engine.cli._filters import parse_where
from vqmon_engine.cli._tables import print_csv, printable
from vqmon_engine.cli.alerts import WATCHED, show_alerts
from vqmon_engine.cli.compute import catch_up
from vqmon_engine.cli.shell import App, Csv, Filters, From, Json, To, err, out, print_json
from vqmon_engine.jobs import Context
from vqmon_engine.settings import load_settings
from vqmon_engine.store import matching, open_store
from vqmon_engine.times import iso, parse_period


def command(
    start: From = None,
    end: To = None,
    app: App = None,
    filters: Filters = None,
    as_json: Json = False,
    as_csv: Csv = False,
) -> None:
    """Exit with 1 on a regression, to gate a rollout. Give its start as --from (default: 1h)."""
    period = parse_period(start, end, "1h")
    settings = load_settings()
    where = parse_where(filters, app, settings)
    with open_store(settings) as store:
        catch_up(store, settings, *WATCHED, "alerts")
        if problem := why_unknown(store, where.app):
            raise VqmonError(problem)
        # Look for matches in the baseline period too, so that a quiet hour is not an error.
        earliest = max(period[0] - gate.BASELINE_DAYS * 86_400, 0)
        if filters and (problem := matching.why_none(store, where, earliest, period[1])):
            raise VqmonError(printable(problem))
        context = Context(store, settings, time.time())
        result = gate.check(context, *period, where, with_alerts=end is None)
    if start and result.is_blind:
        raise VqmonError(
            f"there is too little settled data from {iso(period[0])} on, or before it, to judge. "
            + ("The filter applies to the time before, too." if filters else "Try again later.")
        )
    if as_json:
        alerts = list(map(messages.plain, result.alerts))
        found = {"ok": result.is_ok, "alerts": alerts, "comparisons": result.comparisons}
        print_json(found | {"alerts_left_out": result.alerts_left_out})
    elif as_csv:
        print_csv([one.name for one in fields(gate.Comparison)], map(astuple, result.comparisons))
        for alert in result.alerts:
            err.print(printable(f"Firing: {alert.summary}"), soft_wrap=True)
    else:
        _show(result, period[0])
    if count := result.alerts_left_out:
        err.print(f"Alerts cannot be filtered so. Firing, and left out of this check: {count}.")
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
