"""`vqmon rejected`."""

from typing import Annotated

import typer

from vqmon_engine.cli._tables import print_csv, print_table, printable
from vqmon_engine.cli.shell import Csv, Json, err, out, print_json
from vqmon_engine.ingest import dead_letters
from vqmon_engine.settings import load_settings
from vqmon_engine.store import open_store
from vqmon_engine.store.guard import Result
from vqmon_engine.times import iso

command = typer.Typer(
    no_args_is_help=True, help="Events that are unreadable or implausible, and why."
)
_Origin = Annotated[
    str, typer.Option(help="Only origins that start so, such as http, kafka or a file's name.")
]


@command.command("list")
def list_(
    origin: _Origin = "",
    limit: Annotated[int, typer.Option(min=1, help="How many to show.")] = 50,
    as_json: Json = False,
    as_csv: Csv = False,
) -> None:
    """Show the newest, with their reasons. --json adds each one's redacted payload."""
    with open_store(load_settings()) as store:
        letters, total = dead_letters.newest(store, origin, limit)
    rows = [[iso(row["arrived"]), row["origin"], row["reason"]] for row in letters]
    table = Result(["arrived", "origin", "reason"], rows)
    if as_json:
        for letter in letters:
            print_json(letter | {"arrived": iso(letter["arrived"])})
    elif as_csv:
        print_csv(*table)
    elif letters:
        print_table(table)
    err.print(f"{len(letters):,} of {total:,} shown." if total else "No events are set aside.")


@command.command()
def replay(origin: _Origin = "") -> None:
    """Try them again, as leniently as `vqmon import`. Exits with 1 if some are left."""
    settings = load_settings()
    with open_store(settings) as store:
        loaded, left = dead_letters.replay(store, settings, origin)
    _check_matched(loaded + left, origin)
    out.print(f"{loaded:,} loaded, {left:,} still rejected")
    raise typer.Exit(int(left > 0))


@command.command()
def clear(origin: _Origin = "") -> None:
    """Delete them, for example after importing a mended file."""
    with open_store(load_settings()) as store:
        count = dead_letters.clear(store, origin)
    _check_matched(count, origin)
    out.print(f"{count:,} deleted")


def _check_matched(count: int, origin: str) -> None:
    if origin and not count:
        err.print(printable(f"No origin starts with {origin!r}: `vqmon rejected list` shows them."))
