"""`vqmon alerts`."""

import time
from collections.abc import Collection, Mapping, Sequence
from typing import Annotated, TypeVar

import typer

from vqmon.errors import VqmonError
from vqmon.settings.validation import unknown
from vqmon_engine.analysis.alerts import (
    delivery,
    evaluation,
    grouping,
    lifecycle,
    messages,
    regressions,
)
from vqmon_engine.analysis.alerts.lifecycle import Alert
from vqmon_engine.analysis.alerts.settings import AlertSettings
from vqmon_engine.cli._tables import print_csv, printable
from vqmon_engine.cli.compute import catch_up
from vqmon_engine.cli.shell import App, Csv, From, Json, To, out, print_json
from vqmon_engine.jobs import Context
from vqmon_engine.settings import load_settings
from vqmon_engine.store import open_store
from vqmon_engine.store.binding import literal
from vqmon_engine.times import iso, parse_duration, parse_period

T = TypeVar("T")
Target = Annotated[str, typer.Argument(metavar="ALERT_OR_RULE", help="An id, or a rule's name.")]
_LONGEST_SILENCE_S = 366 * 86_400

command = typer.Typer(help="List, silence and try out alerts. With no command, lists them.")


@command.callback(invoke_without_command=True)
def _list(
    invoked: typer.Context,
    everything: Annotated[bool, typer.Option("--all", help="Resolved ones too.")] = False,
    app: App = None,
    as_json: Json = False,
    as_csv: Csv = False,
) -> None:
    if invoked.invoked_subcommand:
        return
    settings = load_settings()
    with open_store(settings) as store:
        catch_up(store, settings)
        alerts = lifecycle.load(store, "true" if everything else "state != 'resolved'")
        silences = lifecycle.silences(store, time.time())
        undelivered = store.rows("""
            SELECT receiver, argMax(error, failures) AS problem, count() AS alerts
            FROM alert_deliveries FINAL WHERE error != '' GROUP BY receiver""")
    alerts = [alert for alert in alerts if app in (None, alert.app)]
    silenced = {alert.id for alert in alerts if lifecycle.is_silenced(alert, silences)}
    listed = [messages.plain(alert) | {"silenced": alert.id in silenced} for alert in alerts]
    if as_csv:
        print_csv([*Alert.__struct_fields__, "silenced"], listed)
        return
    if as_json:
        silences = [row | {"until": iso(row["until"])} for row in silences]
        print_json({"alerts": listed, "silences": silences, "undelivered": undelivered})
        return
    show_alerts(alerts, silenced)
    if not alerts:
        out.print("No alerts." if everything else "No alert is pending or firing.")
    for row in silences:
        scope = f"{row['target']} in {row['app']}" if row["app"] else row["target"]
        out.print(printable(f"Silenced until {iso(row['until'])}: {scope}. {row['reason']}"))
    for row in undelivered:
        line = f"Not yet delivered to {row['receiver']}: {row['alerts']}. {row['problem']}."
        out.print(printable(line), style="yellow")


def show_alerts(alerts: Sequence[Alert], silenced: Collection[str] = ()) -> None:
    """Those that began with another stand under it."""
    ids = {alert.id for alert in alerts}
    for first in alerts:
        if first.part_of not in ids:
            _show_alert(first, first.id in silenced, "")
            for alert in alerts:
                if alert.part_of == first.id:
                    _show_alert(alert, alert.id in silenced, "  ")
            out.print()


def _show_alert(alert: Alert, is_silenced: bool, indent: str) -> None:
    state = alert.state.upper() + (" (silenced)" if is_silenced else "")
    heading = f"{state}  {alert.severity}  {alert.rule}  {alert.id}"
    out.print(f"{indent}With it: {heading}" if indent else heading, style="bold")
    times = {"Since": alert.since, "fired": alert.fired_at, "resolved": alert.resolved_at}
    began = messages.onset_range(alert)
    lines = [
        alert.summary,
        ", ".join(f"{name} {iso(at)}" for name, at in times.items() if at is not None),
        began and f"It began {began}",
        alert.cause and f"Likeliest cause: {alert.cause}",
        alert.call_id and f"Example call: {alert.call_id}",
        f"Look: {alert.look}",
    ]
    for line in filter(None, lines[:1] if indent else lines):
        out.print(f"{indent}  {printable(line)}", soft_wrap=True)


@command.command()
def silence(
    target: Target,
    length: Annotated[str, typer.Option("--for", metavar="DURATION", help="Such as 2h.")] = "1d",
    app: App = None,
    reason: Annotated[str, typer.Option(help="A note for your colleagues.")] = "",
) -> None:
    """Send nothing about an alert, or a rule's alerts, for a while."""
    seconds = parse_duration(length)
    if seconds > _LONGEST_SILENCE_S:
        raise VqmonError("a silence lasts a year at most: switch the rule off with enabled = false")
    until = time.time() + seconds
    _set_silence(target, app, until, reason)
    out.print(printable(f"{target} is silenced until {iso(until)}."))


@command.command()
def unsilence(target: Target, app: App = None) -> None:
    """Lift a silence."""
    _set_silence(target, app, None, "")
    out.print(printable(f"{target} is no longer silenced."))


def _set_silence(target: str, app: str | None, until: float | None, reason: str) -> None:
    settings = load_settings()
    with open_store(settings) as store:
        active = {(row["target"], row["app"]) for row in lifecycle.silences(store, time.time())}
        if until is None and (target, app or "") not in active:
            raise VqmonError(f"there is no such silence of {target!r}: `vqmon alerts` lists them")
        chosen = settings.section("alerts", AlertSettings)
        lifecycle.silence(store, chosen, target, app or "", until or 0, reason)


@command.command()
def accept(alert: Annotated[str, typer.Argument(help="A regression alert's id.")]) -> None:
    """Accept a regression as the new normal, which resolves its alert."""
    settings = load_settings()
    with open_store(settings) as store:
        where = f"id = {literal(alert)} AND kind = 'regression' AND state != 'resolved'"
        if not (found := lifecycle.load(store, where)):
            raise VqmonError(f"{alert!r} is not an open regression: `vqmon alerts` lists them")
        regressions.accept(store, found[0].rule, found[0].app, found[0].since)
        catch_up(store, settings)
    out.print(f"The baseline now begins at {iso(found[0].since)}.")


@command.command("test")
def trial(
    receiver: Annotated[str | None, typer.Argument(help="Only this receiver.")] = None,
) -> None:
    """Send a trial alert to every receiver."""
    settings = load_settings()
    receivers = settings.section("alerts", AlertSettings).receivers
    if not receivers:
        raise VqmonError("there is no receiver: add an [alerts.receivers.NAME] table to vqmon.toml")
    has_failed = False
    for name, chosen in _pick("receiver", receiver, receivers).items():
        try:
            delivery.send_trial(settings, chosen)
            out.print(printable(f"{name}: sent."))
        except delivery.DeliveryError as error:
            out.print(printable(f"{name}: not sent. {error}."))
            has_failed = True
    raise typer.Exit(int(has_failed))


@command.command()
def backtest(
    rule: Annotated[str | None, typer.Argument(help="Only this rule, even if disabled.")] = None,
    start: From = None,
    end: To = None,
    as_json: Json = False,
) -> None:
    """Show what the rules would have done on stored history: 30 days by default."""
    period = parse_period(start, end, "30d")
    settings = load_settings()
    chosen = settings.section("alerts", AlertSettings)
    rules = _pick("rule", rule, chosen.rules)
    if rule is None:
        rules = {name: one for name, one in chosen.enabled.items() if evaluation.has_history(one)}
    with open_store(settings) as store:
        catch_up(store, settings)
        context = Context(store, settings, time.time())
        alerts = [
            alert
            for name, one in rules.items()
            for alert in evaluation.backtest(context, name, one, *period)
        ]
    alerts = grouping.in_history(alerts)
    since, until = map(iso, period)
    if as_json:
        print_json({"from": since, "to": until, "alerts": list(map(messages.plain, alerts))})
        return
    show_alerts(alerts)
    count = f"{len(alerts)} alert{'s' * (len(alerts) != 1)}"
    out.print(f"{count} would have fired from {since} to {until}, under: {', '.join(rules)}.")


def _pick(kind: str, name: str | None, choices: Mapping[str, T]) -> dict[str, T]:
    if name is not None and name not in choices:
        raise VqmonError(unknown(kind, name, name, choices))
    return {key: choice for key, choice in choices.items() if name in (None, key)}
