"""`vqmon alerts`."""

import time
from collections.abc import Collection, Mapping, Sequence
from typing import Annotated, TypeVar

import typer

from vqmon.errors import VqmonError
from vqmon.settings import Settings
from vqmon.settings.validation import unknown
from vqmon_engine.analysis.alerts import (
    crowds,
    decisions,
    delivery,
    evaluation,
    grouping,
    lifecycle,
    messages,
)
from vqmon_engine.analysis.alerts.lifecycle import Alert
from vqmon_engine.analysis.alerts.settings import AlertSettings
from vqmon_engine.cli._apps import warn_if_unknown
from vqmon_engine.cli._budgets import list_budgets
from vqmon_engine.cli._tables import print_csv, printable
from vqmon_engine.cli.compute import catch_up
from vqmon_engine.cli.shell import App, Csv, From, Json, To, err, out, print_json
from vqmon_engine.jobs import Context
from vqmon_engine.settings import load_settings
from vqmon_engine.store import Row, Store, open_store
from vqmon_engine.store.binding import literal
from vqmon_engine.times import iso, parse_period

T = TypeVar("T")
Target = Annotated[str, typer.Argument(metavar="ALERT_OR_RULE", help="An id, or a rule's name.")]
_OPEN = "state != 'resolved'"
WATCHED = ("drift", "experiments")  # the rules read their results, as well as the figures

command = typer.Typer(help="List, silence and try out alerts. With no command, lists them.")
command.command("budgets")(list_budgets)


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
        catch_up(store, settings, *WATCHED, "alerts")
        alerts = lifecycle.load(store, "true" if everything else _OPEN)
        alerts = [alert for alert in alerts if app in (None, alert.app)]
        silences = lifecycle.silences(store, time.time())
        undelivered = store.rows("""
            SELECT receiver, argMax(error, failures) AS problem, count() AS alerts
            FROM alert_deliveries FINAL WHERE error != '' GROUP BY receiver""")
        warn_if_unknown(store, app)
        for note in crowds.blind_rules(store, settings, time.time()):
            err.print(printable(note), style="yellow", soft_wrap=True)
        unsent = _unsent(store, settings, alerts, silences)
    silenced = {alert.id for alert in alerts if lifecycle.is_silenced(alert, silences)}
    listed = [messages.plain(alert) | {"silenced": alert.id in silenced} for alert in alerts]
    if as_csv:
        print_csv([*Alert.__struct_fields__, "silenced"], listed)
        return
    if as_json:
        silences = [row | {"until": iso(row["until"])} for row in silences]
        print_json(
            {"alerts": listed, "silences": silences, "undelivered": undelivered, "unsent": unsent}
        )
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
    if unsent:
        remedy = "Only `vqmon serve` and `vqmon compute` send alerts."
        out.print(f"No receiver has been told of {', '.join(unsent)}. {remedy}", style="yellow")


def _unsent(
    store: Store, settings: Settings, alerts: list[Alert], silences: list[Row]
) -> list[str]:
    """The ids of firing alerts that stay unsent until `vqmon serve` or `compute` runs."""
    receivers = settings.section("alerts", AlertSettings).receivers.values()
    if store.kind != "embedded" or not receivers:
        return []
    handled = store.column("SELECT DISTINCT alert FROM alert_deliveries")
    return [
        alert.id
        for alert in alerts
        if alert.state == "firing"
        and not alert.part_of
        and alert.id not in handled
        and not lifecycle.is_silenced(alert, silences)
        and any(delivery.wants(receiver, alert) for receiver in receivers)
    ]


def show_alerts(alerts: Sequence[Alert], silenced: Collection[str] = ()) -> None:
    """Prints the alerts. An alert that is part of another is indented under that one."""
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
    until = decisions.end_of_silence(length)
    settings = load_settings()
    with open_store(settings) as store:
        _check_reach(store, target, app)
        chosen = settings.section("alerts", AlertSettings)
        lifecycle.silence(store, chosen, target, app or "", until, reason)
        is_rule = target in chosen.rules
        is_void = is_rule and warn_if_unknown(store, app)
        # Some rules' alerts belong to no app, and an app's silence does not reach them.
        appless = lifecycle.load(store, f"rule = {literal(target)} AND app = '' AND {_OPEN}")
    if is_void:
        out.print(f"Nothing is silenced now. Should that app come, this holds until {iso(until)}.")
        raise typer.Exit(1)
    scope = f"{target} in {app}" if app and is_rule else target
    out.print(printable(f"{scope} is silenced until {iso(until)}."))
    if app and appless:
        ids = ", ".join(alert.id for alert in appless)
        out.print(f"Not silenced, as they belong to no app: {ids}.", style="yellow")
        raise typer.Exit(1)


def _check_reach(store: Store, target: str, app: str | None) -> None:
    """Raises if the silence could match no alert."""
    if alerts := lifecycle.load(store, f"id = {literal(target)}"):
        if alerts[0].state == "resolved":
            raise VqmonError(f"{target} has resolved: silence its rule, {alerts[0].rule}, instead")
        if app and app != alerts[0].app:
            whose = repr(alerts[0].app) if alerts[0].app else "no app"
            raise VqmonError(f"{target} is an alert of {whose}, not of {app!r}: leave out --app")


@command.command()
def unsilence(target: Target, app: App = None) -> None:
    """Lift a silence."""
    settings = load_settings()
    with open_store(settings) as store:
        active = lifecycle.silences(store, time.time())
        others = [row for row in active if (row["target"], row["app"]) != (target, app or "")]
        if others == active:
            raise VqmonError(f"there is no such silence of {target!r}: `vqmon alerts` lists them")
        chosen = settings.section("alerts", AlertSettings)
        lifecycle.silence(store, chosen, target, app or "", 0, "")
        alerts = lifecycle.load(store, f"id = {literal(target)}")
    if any(
        row["target"] == target and row["app"] in ("", app or row["app"]) for row in others
    ) or any(lifecycle.is_silenced(alert, others) for alert in alerts):
        out.print(
            printable(f"That silence is lifted, but {target} has another: see `vqmon alerts`.")
        )
    else:
        out.print(printable(f"{target} is no longer silenced."))


@command.command()
def accept(
    alert: Annotated[str, typer.Argument(help="A regression alert's id.")],
    reason: Annotated[str, typer.Option(help="A note for your colleagues.")] = "",
) -> None:
    """Accept a regression as the new normal, which resolves its alert."""
    settings = load_settings()
    with open_store(settings) as store:
        since = decisions.accept(store, alert, reason).since
        catch_up(store, settings, *WATCHED, "alerts")
    out.print(f"The baseline now begins at {iso(since)}.")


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
        catch_up(store, settings, *WATCHED)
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
