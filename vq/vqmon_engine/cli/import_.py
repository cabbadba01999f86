"""`vqmon import`."""

import functools
from pathlib import Path

import typer

from vqmon.errors import VqmonError
from vqmon_engine.cli._file_options import Decimal, Encoding, Files, Order
from vqmon_engine.cli._tables import printable
from vqmon_engine.cli.shell import err, out, progress_bars
from vqmon_engine.ingest.files import Loaded, load_file
from vqmon_engine.ingest.privacy import redacted
from vqmon_engine.ingest.textfiles import open_text
from vqmon_engine.pipeline import duplicates
from vqmon_engine.settings import load_settings
from vqmon_engine.store import StoreError, open_store

_HIDDEN = "SELECT count() FROM duplicate_calls FINAL"
# Money in feedback that later feedback for the same target and name has replaced.
_REPLACED = """
    SELECT sum(amounts) AS count, sum(usd) AS usd FROM (
        SELECT argMax(tuple(value_usd), (ts, id)).1 AS latest,
            count(value_usd) - (latest IS NOT NULL) AS amounts,
            sum(coalesce(value_usd, 0)) - coalesce(latest, 0) AS usd
        FROM raw_feedback FINAL WHERE versus_call_id = '' AND NOT only_comment
        GROUP BY call_id, target_conversation, name
    )"""


def command(
    files: Files,
    decimal: Decimal = None,
    date_order: Order = None,
    encoding: Encoding = None,
) -> None:
    """Load events from JSON Lines, a JSON array or CSV, compressed or not.

    Bad rows are set aside (see `vqmon rejected list`), the rest loads, and the exit code is 1.
    Importing a file twice changes nothing.
    """
    settings = load_settings()
    code = 0
    with open_store(settings) as store:
        hidden, replaced = store.value(_HIDDEN), store.rows(_REPLACED)[0]
        for path in files:
            try:
                with open_text(path, encoding) as file, progress_bars() as bars:
                    loaded = load_file(
                        store,
                        settings,
                        file,
                        decimal=decimal,
                        date_order=date_order,
                        on_progress=functools.partial(bars, printable(path.name)),
                    )
            except StoreError:
                raise
            except VqmonError as error:
                loaded = Loaded(error=str(error))
            for problem in loaded.problems:
                _warn(f"{problem.origin}: {redacted(problem.reason, settings)}")
            _summarise(path, loaded)
            code = max(code, 2 if loaded.error else int(loaded.rejected > 0))
        duplicates.settle(store)
        if (copies := store.value(_HIDDEN) - hidden) > 0:
            _warn(f"Calls that repeat the id or the request of another count once: {copies:,}")
        after = store.rows(_REPLACED)[0]
        if (count := after["count"] - replaced["count"]) > 0:
            _warn(
                f"Later feedback replaces {count:,} earlier value{'s' * (count > 1)}, worth "
                f"${after['usd'] - replaced['usd']:,.2f}: only the latest for a target and name "
                "counts. For money that adds up, such as orders, use the type `outcome`."
            )
    raise typer.Exit(code)


def _summarise(path: Path, loaded: Loaded) -> None:
    if more := loaded.rejected - len(loaded.problems):
        _warn(f"... and {more:,} more: see `vqmon rejected list`")
    if any(": name the " in problem.reason for problem in loaded.problems):
        _warn("Use --decimal, --date-order or --encoding to say how the file is written.")
    for note in loaded.notes:
        _warn(f"{path}: {note}")
    if loaded.error:
        _warn(f"vqmon: {loaded.error}")
    if loaded.accepted or loaded.rejected or not loaded.error:
        summary = f"{path}: {loaded.accepted:,} loaded, {loaded.rejected:,} rejected"
        out.print(printable(summary), soft_wrap=True)


def _warn(message: str) -> None:
    err.print(printable(message), soft_wrap=True)
