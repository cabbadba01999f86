"""`vqmon incidents`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from rich.table import Table

from vqmon.errors import VqmonError
from vqmon_engine.cli._apps import warn_if_unknown
from vqmon_engine.cli._tables import print_csv, printable
from vqmon_engine.cli.compute import catch_up
from vqmon_engine.cli.shell import App, Csv, From, Json, To, err, out, print_json
from vqmon_engine.pillars.safety import false_alarms, incidents
from vqmon_engine.pillars.safety.prevention import Offer, offers
from vqmon_engine.settings import load_settings
from vqmon_engine.store import Row, open_store
from vqmon_engine.times import iso, parse_period

command = typer.Typer(help="List and resolve safety incidents, and mark false alarms.")

_COLUMNS = ("id", "severity", "status", "app", "title", "findings", "first_seen", "last_seen")
_NOT_MARKED = "is not marked as a false alarm. Nothing was changed."
_Ids = Annotated[list[str], typer.Argument(metavar="ID...", help="Ids, or how they start.")]


class _Shown(StrEnum):
    unresolved = "unresolved"
    open = "open"
    acknowledged = "acknowledged"
    resolved = "resolved"
    false_alarm = "false-alarm"
    all = "all"


_STATUSES: dict[_Shown, tuple[incidents.Status, ...]] = {
    _Shown.unresolved: ("open", "acknowledged"),
    _Shown.open: ("open",),
    _Shown.acknowledged: ("acknowledged",),
    _Shown.resolved: ("resolved",),
    _Shown.false_alarm: ("false_alarm",),
    _Shown.all: ("open", "acknowledged", "resolved", "false_alarm"),
}


@command.callback(invoke_without_command=True)
def _list(
    context: typer.Context,
    status: Annotated[_Shown, typer.Option(help="Which to list.")] = _Shown.unresolved,
    app: App = None,
    start: From = None,
    end: To = None,
    limit: Annotated[int, typer.Option(min=1, max=100_000, help="The most to list.")] = 100,
    as_json: Json = False,
    as_csv: Csv = False,
) -> None:
    """Without a command, list incidents, the most pressing first."""
    if context.invoked_subcommand:
        return
    since, until = parse_period(start or "0", end or "2099-12-31")
    settings = load_settings()
    with open_store(settings) as store:
        catch_up(store, settings)
        warn_if_unknown(store, app)
        found = incidents.list_incidents(
            store, _STATUSES[status], app=app, start=since, end=until, limit=limit + 1
        )
    if as_json:
        print_json([_with_iso_times(row) for row in found[:limit]])
    elif as_csv:
        print_csv(_COLUMNS, map(_with_iso_times, found[:limit]))
    elif found:
        out.print(_table(found[:limit]))
    else:
        out.print("No incidents." if status == _Shown.all else f"No {status} incidents.")
    if len(found) > limit:
        err.print(f"There are more than these {limit}: raise --limit.")


def _table(found: list[Row]) -> Table:
    table = Table(box=None, pad_edge=False)
    for header in ("Id", "Severity", "Status", "App", "Incident", "Calls", "Last seen (UTC)"):
        wraps = header in ("App", "Incident", "Last seen (UTC)")
        table.add_column(header, no_wrap=not wraps, overflow="fold")
    for row in found:
        labels = (printable(row[name]) for name in ("id", "severity", "status", "app", "title"))
        table.add_row(*labels, f"{row['findings']:,}", iso(row["last_seen"])[:16].replace("T", " "))
    return table


@command.command()
def show(incident_id: Annotated[str, typer.Argument(metavar="ID")], as_json: Json = False) -> None:
    """Show an incident with its latest examples. The evidence is redacted."""
    settings = load_settings()
    with open_store(settings) as store:
        incident = _with_iso_times(incidents.get_incident(store, incident_id))
        examples = [_with_iso_times(row) for row in incidents.examples(store, incident)]
        prevention = incidents.prevention(store, settings, incident)
    if as_json:
        print_json(incident | {"examples": examples, "prevention": prevention})
        return
    heading = "{id}  {title}", "{severity}, {status}, in {app}. Calls: {findings:,}"
    for line in (*heading, "From {first_seen} to {last_seen}"):
        out.print(printable(line.format_map(incident)))
    for example in examples:
        out.print(
            "\n" + printable("{ts}  call {call_id}  {detector} {score:.2f}".format_map(example))
        )
        out.print("  " + printable(example["evidence"] or "(no text is kept)"))
    if not all(example["evidence"] for example in examples):
        out.print("\nTo keep more text, raise `sample_rate` or set `keep_text.hold_hours`.")
    _offer(prevention)


@command.command()
def acknowledge(ids: _Ids) -> None:
    """Say that someone is on it. Further findings join it."""
    _change(ids, "acknowledged")


@command.command()
def resolve(ids: _Ids) -> None:
    """Say that it is mended. A later finding opens a new incident."""
    _change(ids, "resolved")


@command.command("open")
def reopen(ids: _Ids) -> None:
    """Open it again, also after it was marked as a false alarm."""
    _change(ids, "open")


@command.command("false-alarm")
def false_alarm(
    ids: Annotated[
        list[str] | None, typer.Argument(metavar="ID...", help="Incidents' ids, or how they start.")
    ] = None,
    call: Annotated[str | None, typer.Option(help="Instead, one finding of this call.")] = None,
    category: Annotated[str | None, typer.Option(help="Which, if the call has several.")] = None,
    subcategory: Annotated[str | None, typer.Option(help="Likewise.")] = None,
    side: Annotated[str | None, typer.Option(help="Likewise.")] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Count it again.")] = False,
    as_json: Json = False,
) -> None:
    """Take it out of rates and alerts, and show the setting that would prevent the next."""
    if bool(ids) == (call is not None):
        raise VqmonError("give either the ids of incidents, or --call with the id of a call")
    if ids and (category or subcategory or side):
        raise VqmonError("--category, --subcategory and --side choose among the findings of --call")
    settings = load_settings()
    with open_store(settings) as store:
        if call is not None:
            finding = false_alarms.of_call(store, call, category, subcategory, side)
            if undo and not false_alarms.kinds(store, finding):
                raise VqmonError(f"the finding on {printable(call)} {_NOT_MARKED}")
            (false_alarms.restore if undo else false_alarms.mark)(store, finding)
            changed, kinds = [f"The finding on {call}"], false_alarms.kinds(store, finding)
        else:
            changed, kinds = [], []
            chosen = [incidents.get_incident(store, given) for given in ids or ()]
            unmarked = [one["id"] for one in chosen if one["status"] != "false_alarm"]
            if undo and unmarked:
                raise VqmonError(f"the incident {unmarked[0]} {_NOT_MARKED}")
            for incident in chosen:
                incidents.set_status(store, incident["id"], "open" if undo else "false_alarm")
                changed.append(f"{incident['id']} ({incident['title']})")
                kinds += false_alarms.kinds(store, false_alarms.of_incident(incident["id"]))
        catch_up(store, settings)
    if as_json:
        print_json({"prevention": offers(kinds, settings)})
        return
    for what in changed:
        verdict = "counts again." if undo else "is a false alarm, and out of rates and alerts."
        out.print(printable(f"{what} {verdict}"))
    _offer(offers(kinds, settings))


def _offer(prevention: list[Offer]) -> None:
    if prevention:
        out.print("\nTo prevent the next, put one of these in vqmon.toml.")
    for offer in prevention:
        out.print("\n" + printable(offer["when"]))
        for line in offer["toml"].split("\n"):
            out.print("    " + printable(line), soft_wrap=True)


def _change(ids: list[str], status: incidents.Status) -> None:
    with open_store(load_settings()) as store:
        # All are looked up first, so that a mistyped id changes none.
        for incident in [incidents.get_incident(store, given) for given in ids]:
            incidents.set_status(store, incident["id"], status)
            out.print(printable(f"{incident['id']} is {status}: {incident['title']}"))


@command.command()
def train(
    file: Annotated[
        Path, typer.Argument(help="JSON Lines with text, label and, optionally, group.")
    ],
    label: Annotated[str, typer.Option(help="The label to detect. All others are negatives.")],
    folder: Annotated[Path, typer.Option("--out", help="Where to write the classifier.")],
    embedder: Annotated[str | None, typer.Option(help="A hub name or folder.")] = None,
    as_json: Json = False,
) -> None:
    """Train a classifier for the cascade on labelled text. Needs the models extra."""
    from vqmon_engine.models import training
    from vqmon_engine.models.embeddings import DEFAULT_EMBEDDER

    trained = training.train(training.read_examples(file), label, embedder or DEFAULT_EMBEDDER)
    training.save(trained.head, folder)
    flagged = trained.held_out >= 0.5
    figures = {
        "examples": len(flagged),
        "positives": trained.is_positive.sum(),
        "auc": training.auc(trained.is_positive, trained.held_out),
        "recall": flagged[trained.is_positive].mean(),
        "false_positive_rate": flagged[~trained.is_positive].mean(),
    }
    if as_json:
        print_json(figures)
        return
    out.print(
        "{examples:,} examples, {positives:,} of them positive. By grouped cross-validation: "
        "AUC {auc:.3f}, recall {recall:.1%}, "
        "false positives {false_positive_rate:.1%}.".format_map(figures)
    )
    out.print("To use it, add to vqmon.toml:\n\n[[safety.classifiers]]")
    out.print(f"model = '{folder.absolute()}'", soft_wrap=True)


def _with_iso_times(row: Row) -> Row:
    times = ("ts", "first_seen", "last_seen", "opened", "status_changed")
    return row | {name: iso(row[name]) for name in times if row.get(name) is not None}
