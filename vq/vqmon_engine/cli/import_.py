"""`vqmon import`."""

import functools
from pathlib import Path
from typing import Annotated

import typer

from vqmon.errors import VqmonError
from vqmon.events import MAX_LABEL_CHARS
from vqmon.settings import Settings
from vqmon_engine.cli._file_options import Decimal, Encoding, Files, Order
from vqmon_engine.cli._tables import printable
from vqmon_engine.cli.shell import err, out, progress_bars
from vqmon_engine.ingest.files import Loaded, load_file
from vqmon_engine.ingest.history.scores import parse_scales
from vqmon_engine.ingest.privacy import redacted
from vqmon_engine.ingest.textfiles import open_text
from vqmon_engine.pipeline import duplicates
from vqmon_engine.settings import load_settings
from vqmon_engine.store import StoreError, open_store
from vqmon_model.rejections import kind_of

_App = Annotated[str | None, typer.Option(help="The app of the calls that name none.")]
_Scores = Annotated[
    list[str] | None,
    typer.Option(
        "--score",
        metavar="NAME=SCALE",
        help="A Langfuse score from worst to best, as in stars=1..5, toxicity=1..0 or "
        "tone=rude,fine,kind. NAME=skip leaves it out. Can be repeated.",
    ),
]
_MOST_REASONS = 20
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
    app: _App = None,
    scores: _Scores = None,
) -> None:
    """Load events, Langfuse's exports or LiteLLM's spend logs.

    Files are JSON Lines, a JSON array, CSV or Parquet, and are recognised by their columns.
    Bad rows are set aside (see `vqmon rejected list`), the rest loads, and the exit code is 1.
    Importing a file twice changes nothing.
    """
    settings = load_settings()
    code, scales = 0, parse_scales(scores or ())
    if len(app or "") > MAX_LABEL_CHARS:
        raise VqmonError(f"--app is longer than {MAX_LABEL_CHARS} characters")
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
                        app=app,
                        scales=scales,
                        on_progress=functools.partial(bars, printable(path.name)),
                    )
            except StoreError:
                raise
            except VqmonError as error:
                loaded = Loaded(error=str(error))
            hidden += loaded.moved_roots
            _tell_reasons(loaded, settings)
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


def _tell_reasons(loaded: Loaded, settings: Settings) -> None:
    """A line for each reason, the commonest first. Their counts add up to the rejected rows."""
    commonest = dict(loaded.reasons.most_common(_MOST_REASONS))
    for kind, rows in commonest.items():
        first = [problem for problem in loaded.problems if kind_of(problem.reason) == kind]
        lines = ", ".join(problem.origin.rpartition(":")[2] for problem in first)
        count = f" ({rows:,} rows: lines {lines}{', …' * (rows > len(first))})" * (rows > 1)
        _warn(f"{first[0].origin}: {redacted(first[0].reason, settings)}{count}")
    if others := loaded.rejected - sum(commonest.values()):
        _warn(f"... and {others:,} more, for other reasons: see `vqmon rejected list`")
    if any(": name the " in problem.reason for problem in loaded.problems):
        _warn("Use --decimal, --date-order or --encoding to say how the file is written.")


def _summarise(path: Path, loaded: Loaded) -> None:
    for note in loaded.notes:
        _warn(f"{path}: {note}")
    if loaded.untimed:
        _warn(f"{path}: calls without a duration, whose latency is unknown: {loaded.untimed:,}")
    if loaded.error:
        _warn(f"vqmon: {loaded.error}")
    if loaded.accepted or loaded.rejected or not loaded.error:
        summary = f"{path}: {loaded.accepted:,} loaded, {loaded.rejected:,} rejected"
        summary += f", {loaded.left_out:,} left out" * bool(loaded.left_out)
        out.print(printable(summary), soft_wrap=True)


def _warn(message: str) -> None:
    err.print(printable(message), soft_wrap=True)
