"""What the subcommands share: the Typer app, common options and output."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any

import msgspec
import typer
from rich.console import Console

# Markup is off, so that users' text is printed as it is.
out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)

_TIME_HELP = "a date, an RFC 3339 time, Unix seconds, or an age such as 6h or 7d"
From = Annotated[str | None, typer.Option("--from", metavar="TIME", help=f"Start: {_TIME_HELP}.")]
To = Annotated[str | None, typer.Option("--to", metavar="TIME", help="End, itself left out.")]
App = Annotated[str | None, typer.Option("--app", help="Only this app.")]
Filters = Annotated[
    list[str] | None,
    typer.Option(
        "--where",
        metavar="DIMENSION=VALUE",
        help="Only calls with this value, such as user=ada or tags.customer=acme. Repeat it to "
        "narrow by another dimension, or to add another value of the same.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.", is_eager=True)]


def _without_json(context: typer.Context, wanted: bool) -> bool:
    if wanted and context.params.get("as_json"):  # --json is eager, so already parsed
        raise typer.BadParameter("give --csv or --json, not both")
    return wanted


Csv = Annotated[
    bool, typer.Option("--csv", help="Print the table as CSV, unrounded.", callback=_without_json)
]


def print_json(value: object) -> None:
    """One line of JSON. NaN and infinity become null."""
    sys.stdout.write(msgspec.json.encode(value, enc_hook=_from_numpy).decode() + "\n")


def _from_numpy(value: Any) -> Any:
    return value.tolist()


@contextlib.contextmanager
def progress_bars() -> Iterator[Callable[[str, int, int], None]]:
    """Yields a function of a label, the amount done and the total. Silent off a terminal."""
    from rich.progress import Progress, TaskID

    tasks: dict[str, TaskID] = {}
    with Progress(console=err, transient=True, disable=not err.is_terminal) as bars:

        def update(label: str, done: int, total: int) -> None:
            if label not in tasks:
                tasks[label] = bars.add_task(label.replace("[", r"\["))
            bars.update(tasks[label], completed=done, total=total, visible=done < total)

        yield update


def build(tasks: Mapping[str, Mapping[str, str]], loaded: Mapping[str, Any]) -> typer.Typer:
    """`tasks` holds each task's commands with their summaries."""
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback()(_root)
    for task, summaries in tasks.items():
        for name, summary in summaries.items():
            command = loaded.get(name, _only_listed)
            if isinstance(command, typer.Typer):
                app.add_typer(command, name=name, short_help=summary, rich_help_panel=task)
            else:
                app.command(name, short_help=summary, rich_help_panel=task)(command)
    return app


def _only_listed() -> None:
    raise typer.BadParameter("the command must be the first word after vqmon")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("vqmon"))
        raise typer.Exit


def _root(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Is your LLM application worth what it costs in money, carbon and harm?

    Settings come from VQMON_* variables and vqmon.toml.

    Exit codes: 0 fine, 1 something needs attention, 2 the command could not run.
    """
