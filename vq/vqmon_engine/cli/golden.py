"""`vqmon golden`."""

import sys
from collections import Counter
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from vqmon.errors import VqmonError
from vqmon_engine.cli._filters import parse_where
from vqmon_engine.cli.compute import catch_up
from vqmon_engine.cli.shell import App, Filters, From, To, err
from vqmon_engine.pillars.quality.golden import golden_set
from vqmon_engine.settings import load_settings
from vqmon_engine.store import open_store
from vqmon_engine.times import iso, parse_period


def command(
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write here, not to standard output."),
    ] = None,
    size: Annotated[int, typer.Option(min=1, max=5_000, help="The most calls to export.")] = 200,
    seed: Annotated[int, typer.Option(min=0, max=2**32, help="Change it for another draw.")] = 0,
    start: From = None,
    end: To = None,
    app: App = None,
    where: Filters = None,
) -> None:
    """Export real, redacted calls as JSON Lines, for offline regression tests.

    They come from the last 30 days by default, spread over apps, functions and outcomes.
    """
    since, until = parse_period(start, end, "30d")
    settings = load_settings()
    roots = f"is_root AND {parse_where(where, None, settings).sql('calls')}"
    with open_store(settings) as store:
        catch_up(store, settings)
        calls = golden_set(store, since, until, app, size, seed, roots)
    if not calls:
        raise VqmonError(
            f"no root call from {iso(since)} to {iso(until)} has a prompt on record. "
            "Check --from, --to, --app and --where, and that VQMON_SAMPLE_RATE is above 0."
        )
    lines = msgspec.json.Encoder().encode_lines(calls)
    if output is None:
        sys.stdout.buffer.write(lines)
    else:
        try:
            output.touch(0o600)  # it holds prompts
            output.write_bytes(lines)
        except OSError as error:
            raise VqmonError(f"cannot write {output}: {error.strerror}") from None
    outcomes = Counter(call["outcome"] for call in calls).most_common()
    err.print(f"Exported {len(calls):,} calls: {', '.join(f'{n} {o}' for o, n in outcomes)}.")
