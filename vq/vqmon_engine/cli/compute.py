"""`vqmon compute`."""

from typing import Annotated

import typer

from vqmon.settings import Settings
from vqmon_engine.cli.shell import err, progress_bars
from vqmon_engine.ingest.spool import drain_spool
from vqmon_engine.pipeline.leadership import is_led
from vqmon_engine.pipeline.registry import FIGURES, PROMPTED_JOBS, UNPROMPTED
from vqmon_engine.pipeline.runner import Runner
from vqmon_engine.reloading import unlike_serve
from vqmon_engine.settings import load_settings
from vqmon_engine.store import Store, open_store, queue
from vqmon_engine.times import iso, parse_time
from vqmon_engine.undone import lately_set_aside, left_undone
from vqmon_engine.upkeep import damage, running

_EVENTS_SINCE = """
    SELECT 1 FROM raw_calls WHERE ts >= toStartOfFiveMinutes({start:Time}) LIMIT 1
    UNION ALL SELECT 1 FROM raw_gpu WHERE ts >= toStartOfFiveMinutes({start:Time}) LIMIT 1"""


def command(
    since: Annotated[
        str | None,
        typer.Option(
            metavar="TIME", help="Also redo from here, after changing prices or settings."
        ),
    ] = None,
) -> None:
    """Ingest what is waiting, bring every job up to date once, and exit."""
    start = None if since is None else parse_time(since)
    settings = load_settings()
    with open_store(settings) as store:
        errors = compute(store, settings, start)
        if start is not None and not store.value(_EVENTS_SINCE, start=start):
            err.print(f"No call or GPU sample lies after {iso(start)}, so none was redone.")
        left = {waiting.job for waiting in queue.backlog(store)} if store.kind == "server" else ()
        is_unlike = store.kind != "embedded" and _warn_if_unlike_serve(store, settings)
    if errors:
        err.print(f"Failed jobs: {', '.join(errors)}. The others are up to date.")
        raise typer.Exit(1)
    if is_unlike and store.kind == "server" and start is not None:
        err.print("It may have redone some calls with those. Give both the same, and run again.")
        raise typer.Exit(1)
    if left:
        err.print(f"Work is still waiting for: {', '.join(sorted(left))}. The others are done.")
    else:
        err.print("All jobs are up to date.")


def _warn_if_unlike_serve(store: Store, settings: Settings) -> bool:
    unlike, file = unlike_serve(store, settings)
    if not unlike or not (store.kind == "shared" or is_led(store, "figures")):
        return False
    err.print(
        f"The running `vqmon serve` has other settings for {', '.join(unlike)} "
        f"({file or 'it reads no vqmon.toml'}), and goes on using its own.",
        soft_wrap=True,
    )
    return True


def compute(store: Store, settings: Settings, redo_from: float | None = None) -> dict[str, str]:
    with progress_bars() as bars:
        drain_spool(store, settings)
        runner = Runner(store, settings)
        return runner.run_once(bars) if redo_from is None else runner.redo_since(redo_from, bars)


def catch_up(store: Store, settings: Settings, *also: str, quiet: bool = False) -> list[str]:
    """Brings the figures up to date before a command shows them, unless an engine is running.

    `also` names the packages of other jobs whose results the command reads, such as "drift". Jobs
    that contact an outside service are skipped, and their tasks wait. Returns notes on what the
    figures lack because of that or of damage. Unless `quiet`, it prints those notes and the count
    of recently rejected events.
    """
    notes = []
    if store.kind == "embedded":
        drain_spool(store, settings)
        # With nothing new, most jobs need not even be imported.
        if not (has_work := _has_work(store)):
            _run_offline(store, settings, *UNPROMPTED, *also)
        if has_work or _has_work(store):
            _run_offline(store, settings, *FIGURES, *also)
        notes = left_undone(store, settings)
    notes += damage.notices(store)
    for note in () if quiet else [*notes, *lately_set_aside(store)]:
        err.print(note, style="yellow", soft_wrap=True)
    return notes


def _has_work(store: Store) -> bool:
    return any(job in PROMPTED_JOBS for job, _ in queue.due_topics(store))


def _run_offline(store: Store, settings: Settings, *packages: str) -> None:
    with progress_bars() as bars:
        running.run(store, settings, packages, bars)


def finish_upgrade(store: Store, settings: Settings) -> None:
    """Finishes an upgrade's rebuild of the figures, for commands that otherwise run no job.

    Until the rebuild is done, the figures of older calls are missing.
    """
    if store.kind == "embedded" and queue.is_rebuilding(store):
        _run_offline(store, settings, "fold", "rates")
