"""`vqmon delete`."""

from typing import Annotated

import typer

from vqmon.errors import VqmonError
from vqmon.settings import Settings
from vqmon_engine.cli._asking import Yes, confirm
from vqmon_engine.cli._tables import printable
from vqmon_engine.cli.shell import App, Filters, From, To, err, out, progress_bars
from vqmon_engine.ingest.spool import drain_spool
from vqmon_engine.jobs import locks
from vqmon_engine.settings import load_settings
from vqmon_engine.store import Store, open_store
from vqmon_engine.times import iso, parse_time
from vqmon_engine.upkeep import deletion, running, selection
from vqmon_engine.upkeep.selection import ALL_TIME, Selection
from vqmon_engine.wording import counted, usd
from vqmon_model.where import Where

_MOST_APPS = 10
_THINGS = {
    "feedback": "feedback event",
    "outcome": "outcome",
    "gpu": "GPU sample",
    "rejected": "rejected event",
    "findings": "finding",
    "false_alarms": "false alarm",
    "labels": "review label",
}


def command(
    filters: Filters = None,
    app: App = None,
    start: From = None,
    end: To = None,
    yes: Yes = False,
    readmit: Annotated[
        int | None,
        typer.Option(metavar="N", help="Instead, let the events of deletion N be sent again."),
    ] = None,
) -> None:
    """Take calls, and all that belongs to them, out of the store and of every figure.

    It shows what would go, and asks. `--where id=ID` also takes the id of feedback, an outcome or
    a GPU sample. Deleted events are turned away if they are sent again.
    """
    if "" in (app, start, end):  # as from a shell variable that is not set
        raise VqmonError("--app, --from or --to is empty, and without it more would be deleted")
    where = Where.parse(filters, app, ids=True)
    if (readmit is None) != bool(where or start or end):
        raise VqmonError("say what to delete with --where, --app, --from or --to; or --readmit N")
    period = parse_time(start) if start else ALL_TIME[0], parse_time(end) if end else ALL_TIME[1]
    if period[0] >= period[1]:
        raise VqmonError("--from must lie before --to")
    settings = load_settings()
    if readmit is not None:
        _readmit(settings, readmit)
        return
    # The store is closed before the question is asked, so that other commands are not blocked.
    with open_store(settings) as store, locks.paused(settings.home):
        drain_spool(store, settings)
        _run(store, settings, running.FOLDING)
        found = selection.select(store, settings, where, *period)
        if not found:
            out.print("Nothing matches, so nothing was deleted.")
            return
        _show(store, found)
    confirm("Delete them?", yes)
    with open_store(settings) as store:
        with locks.paused(settings.home):
            _run(store, settings, running.FOLDING)
            selection.add_dependants(store, found)
            number = deletion.record(store, found.events)
            _run(store, settings, running.FOLDING)
        if deletion.pending(store):
            raise VqmonError("the deletion is recorded, and `vqmon serve` or `compute` finishes it")
        _run(store, settings, running.ALL_FIGURES)
    out.print(
        "Deleted, and the figures are corrected. These events are turned away if they come again, "
        f"until `vqmon delete --readmit {number}`.",
        soft_wrap=True,
    )


def _run(store: Store, settings: Settings, packages: tuple[str, ...]) -> None:
    with progress_bars() as bars:
        errors = running.run(store, settings, packages, bars)
    if errors.keys() & set(running.FOLDING):
        raise VqmonError(f"cannot go on while these jobs fail: {', '.join(errors)}")
    if errors:
        err.print(f"Failed jobs, whose figures are not yet corrected: {', '.join(errors)}.")


def _show(store: Store, found: Selection) -> None:
    calls = len(found.events["call"])
    beneath = f", of which {calls - found.matched:,} lie beneath or repeat those that match"
    out.print(f"This would delete {counted(calls, 'call')}{beneath * (calls > found.matched)}.")
    apps = selection.totals(store, found)
    for row in apps[:_MOST_APPS]:
        spent = f"{counted(row['calls'], 'call')}, {usd(row['cost_usd'])}"
        span = f"{iso(row['first'])} to {iso(row['last'])}"
        out.print(f"  {printable(row['app'])}: {spent}, {span}", soft_wrap=True)
    if len(apps) > _MOST_APPS:
        out.print(f"  and {counted(len(apps) - _MOST_APPS, 'more app')}")
    counts = {kind: len(own) for kind, own in found.events.items()}
    counts |= selection.attached(store, found)
    if others := [counted(counts[kind], thing) for kind, thing in _THINGS.items() if counts[kind]]:
        out.print(f"And {', '.join(others)}.", soft_wrap=True)


def _readmit(settings: Settings, number: int) -> None:
    with open_store(settings) as store, locks.paused(settings.home):
        _run(store, settings, running.FOLDING)
        count = deletion.readmit(store, number)
    if not count:
        raise VqmonError(f"no events are kept out by a deletion with the number {number}")
    out.print(f"{counted(count, 'event')} can be sent or imported again.")
