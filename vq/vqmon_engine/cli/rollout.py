"""`vqmon rollout`."""

import contextlib
import getpass
import time
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from vqmon_engine.analysis.alerts.episodes import command as pasted
from vqmon_engine.analysis.experiments.rollout import REACH_S, Rollout, load
from vqmon_engine.analysis.rollouts import log, publishing, status
from vqmon_engine.cli._tables import printable
from vqmon_engine.cli.compute import catch_up
from vqmon_engine.cli.shell import Json, err, out, print_json
from vqmon_engine.settings import load_settings
from vqmon_engine.store import Store, open_store
from vqmon_engine.times import parse_duration

Name = Annotated[str, typer.Argument(help="The experiment, as `vqmon.variant` names it.")]
Reason = Annotated[str, typer.Option(metavar="TEXT", help="Why. It is kept with the step.")]

command = typer.Typer(
    help="Give an arm to more users as its guardrails pass, and to nobody if one fails.",
    no_args_is_help=True,
)


@command.command()
def start(
    name: Name,
    arm: Annotated[str, typer.Option("--arm", metavar="ARM", help="The arm to roll out.")],
    steps: Annotated[
        str, typer.Option(metavar="PERCENTAGES", help="Its share of users at each step.")
    ] = log.STEPS,
    min_time: Annotated[
        str, typer.Option(metavar="DURATION", help="The least that a step lasts, such as 1d.")
    ] = "10m",
    reason: Reason = "",
    as_json: Json = False,
) -> None:
    """Begin at the first step. `vqmon serve` takes it from there."""
    percents, min_time_s = log.parse_steps(steps), parse_duration(min_time)
    with _deciding() as (store, deciding):
        started = deciding.start(name, arm, percents, min_time_s, reason)
        _tell(started, as_json)
        for warning in status.warnings_at_start(store, started):
            err.print(printable(f"Warning: {warning}"), style="yellow")


@command.command()
def promote(name: Name, reason: Reason = "", as_json: Json = False) -> None:
    """Go to the next step now, without waiting for evidence."""
    with _deciding() as (store, deciding):
        _tell(deciding.promote(log.find(store, name), reason), as_json)


@command.command()
def stop(
    name: Name,
    release: Annotated[
        bool, typer.Option("--release", help="Go back to the app's own weights instead.")
    ] = False,
    reason: Reason = "",
    as_json: Json = False,
) -> None:
    """Give the arm to nobody, also after it has shipped."""
    with _deciding() as (store, deciding):
        last = log.find(store, name)
        if release:
            _tell(deciding.release(last, reason), as_json)
        else:
            _tell(deciding.take_back(last, "stopped", reason), as_json)


@command.command("status")
def show(
    name: Annotated[str | None, typer.Argument(help="The experiment. Without it, all.")] = None,
    as_json: Json = False,
) -> None:
    """Show each step, who took it and why, and what the rollout waits for."""
    settings = load_settings()
    with open_store(settings) as store:
        catch_up(store, settings)
        latest = publishing.publish(store, settings)
        chosen = latest if name is None else [log.find(store, name)]
        found = [
            status.of(store, settings, load(store, one.experiment, history=True), time.time())
            for one in chosen
        ]
    if as_json:
        print_json({"rollouts": found} if name is None else found[0])
    elif not found:
        out.print("There is no rollout yet: `vqmon rollout start` begins one.")
    else:
        for position, one in enumerate(found):
            out.print("\n" * bool(position), end="")
            _show(one)


@contextlib.contextmanager
def _deciding() -> Iterator[tuple[Store, log.Log]]:
    settings = load_settings()
    try:
        person = getpass.getuser()
    except (KeyError, OSError):  # a user id without a name, as in many containers
        person = ""
    actor = f"{person} (command line)" if person else "the command line"
    with open_store(settings) as store:
        yield store, log.Log(store, settings, time.time(), actor)


def _tell(rollout: Rollout, as_json: bool) -> None:
    if as_json:
        print_json(status.plain(rollout))
    else:
        out.print(printable(f"{_headline(status.plain(rollout))} Apps follow within {REACH_S} s."))


def _headline(found: dict[str, Any]) -> str:
    name, arm, percent = found["experiment"], found["arm"], found["percent"]
    if percent is None:
        return f"{name}: released, so the app's own weights apply."
    steps = ", ".join(f"{step:g}" for step in found["steps"])
    return f"{name}: {found['state']}, with {percent:g}% of users on {arm} (steps {steps})."


def _show(found: dict[str, Any]) -> None:
    out.print(printable(_headline(found)), style="bold")
    for step in found["history"]:
        share = "" if step["percent"] is None else f" ({step['percent']:g}%)"
        line = f"  {step['time']}  {step['arm']} {step['action']}{share}, by {step['actor']}."
        out.print(printable(f"{line} {step['reason']}".rstrip()))
    if found["waiting"]:
        out.print(printable(found["waiting"]))
    for warning in found["warnings"]:
        out.print(printable(f"Warning: {warning}"), style="yellow")
    out.print(printable(f"Its figures: {pasted('ab', found['experiment'])}"), soft_wrap=True)
