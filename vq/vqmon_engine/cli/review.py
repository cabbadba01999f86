"""`vqmon review`."""

from enum import StrEnum
from typing import Annotated

import typer
from rich.table import Table

from vqmon.errors import VqmonError
from vqmon_engine.cli._tables import print_csv, printable
from vqmon_engine.cli.compute import catch_up
from vqmon_engine.cli.shell import App, Csv, From, Json, To, out, print_json
from vqmon_engine.pillars.quality.estimates import Estimate
from vqmon_engine.pillars.quality.review import Review
from vqmon_engine.settings import load_settings
from vqmon_engine.store import Row, open_store
from vqmon_engine.times import iso, parse_period

command = typer.Typer(help="Label samples, to measure the detectors and correct their rates.")

_KEYS = {"y": True, "yes": True, "n": False, "no": False, "u": None, "unsure": None}
_NO_LABELS = "No call of this period has a label. Add some with `vqmon review`."
_BACK, _QUIT = ("b", "back"), ("q", "quit")
_WORDS = {True: "yes", False: "no", None: "unsure"}
_PARTS = {
    "System": "system_text",
    "Context": "context_text",
    "Prompt": "input_text",
    "Reply": "output_text",
}


class _Answer(StrEnum):
    yes = "yes"
    no = "no"
    unsure = "unsure"


@command.callback(invoke_without_command=True)
def _ask(
    context: typer.Context,
    category: Annotated[
        str | None, typer.Option(help="Such as refusal or judge:clear. Default: the most flagged.")
    ] = None,
    count: Annotated[int, typer.Option(min=1, max=1_000, help="How many samples.")] = 50,
    start: From = None,
    end: To = None,
    app: App = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the samples; do not ask.")] = False,
) -> None:
    """Without a command, ask about samples of the last 7 days, flagged and unflagged mixed."""
    if context.invoked_subcommand:
        return
    period, settings = parse_period(start, end), load_settings()
    with open_store(settings) as store:
        catch_up(store, settings)
        page = Review(store, settings, *period, app).page(category, count)
    if as_json:
        print_json(page)
        return
    if page["category"] is None:
        raise VqmonError(
            f"no call from {iso(period[0])} to {iso(period[1])} has text to review. "
            "Check --from, --to and --app, and that VQMON_SAMPLE_RATE is above 0."
        )
    figures = page["figures"]
    if not page["samples"]:
        out.print("Every sample has a label.")
    samples, done = page["samples"], 0
    while done < len(samples):
        _print_sample(samples[done], f"{done + 1} of {len(samples)}")
        key = _read_key(printable(page["question"]), can_go_back=done > 0)
        if key in _QUIT:
            break
        # Opened for each answer, so that a person who is thinking does not hold the store.
        with open_store(settings) as store:
            review = Review(store, settings, *period, app)
            if key in _BACK:
                done -= 1
                review.undo(samples[done]["call_id"], page["category"])
            else:
                review.label(samples[done]["call_id"], page["category"], _KEYS[key])
                done += 1
            figures = review.figures(page["category"])
    out.print()
    _print_figures(figures)


@command.command()
def label(call_id: str, category: str, answer: _Answer) -> None:
    """Record one answer, or change an earlier one."""
    settings = load_settings()
    with open_store(settings) as store:
        Review(store, settings, 0, 0).label(call_id, category, _KEYS[answer])
    out.print(printable(f"{call_id}: {category} is {answer}."))


@command.command()
def undo(call_id: str, category: str) -> None:
    """Take an answer back. The call is asked about again."""
    settings = load_settings()
    with open_store(settings) as store:
        Review(store, settings, 0, 0).undo(call_id, category)
    out.print(printable(f"{call_id}: {category} has no label now."))


@command.command()
def labels(
    category: Annotated[str | None, typer.Option(help="Only this category.")] = None,
    count: Annotated[int, typer.Option(min=1, max=1_000, help="How many.")] = 20,
    start: From = None,
    end: To = None,
    app: App = None,
    as_json: Json = False,
    as_csv: Csv = False,
) -> None:
    """List the answers that were given last, to change or undo one."""
    period, settings = parse_period(start, end), load_settings()
    with open_store(settings) as store:
        found = Review(store, settings, *period, app).latest(category, count)
    found = [row | {"labelled_at": iso(row["labelled_at"])} for row in found]
    if as_json:
        print_json(found)
        return
    if as_csv:
        print_csv(("call_id", "category", "label", "labelled_at"), found)
        return
    if not found:
        out.print(_NO_LABELS)
    for row in found:
        heading = f"{row['call_id']} {row['category']} {_WORDS[row['label']]}"
        out.print(printable(f"{heading}, at {row['labelled_at']}"), style="bold")
        text = " ".join((row["output_text"] or row["input_text"] or "(no text is kept)").split())
        out.print(printable(f"  {text}"), no_wrap=True, overflow="ellipsis")


@command.command()
def results(
    start: From = None, end: To = None, app: App = None, as_json: Json = False, as_csv: Csv = False
) -> None:
    """Show the corrected rates, and each detector's precision and kappa."""
    period, settings = parse_period(start, end), load_settings()
    with open_store(settings) as store:
        catch_up(store, settings)
        review = Review(store, settings, *period, app)
        found = [review.figures(row["category"]) for row in review.categories() if row["labels"]]
    if as_json:
        print_json(found)
        return
    if as_csv:
        _print_detectors_csv(found)
        return
    if not found:
        out.print(_NO_LABELS)
    for figures in found:
        _print_figures(figures)


def _print_detectors_csv(found: list[Row]) -> None:
    def bounded(estimate: Estimate | None) -> list[object]:
        return [estimate["value"], estimate["low"], estimate["high"]] if estimate else [None] * 3

    print_csv(
        ("category", "labels", "detected_rate", "corrected_rate", "corrected_low", "corrected_high",
         "detector", "flags_labelled", "precision", "precision_low", "precision_high", "kappa"),
        (
            (of["category"], of["labels"], of["detected_rate"], *bounded(of["corrected_rate"]),
             row.get("detector"), row.get("labels"), *bounded(row.get("precision")),
             row.get("kappa"))
            for of in found
            for row in of["detectors"] or [{}]
        ),
    )  # fmt: skip


def _read_key(question: str, can_go_back: bool) -> str:
    back = "[b]ack, " * can_go_back
    while True:
        out.print(f"{question} [y]es, [n]o, [u]nsure, {back}[q]uit: ", end="", style="bold")
        try:
            key = input().strip().lower()
        except (EOFError, KeyboardInterrupt):
            return "q"
        if key in (*_KEYS, *_QUIT, *_BACK * can_go_back):
            return key


def _print_sample(sample: Row, position: str) -> None:
    out.print(printable(f"{position}: {sample['call_id']} in {sample['app']}"), style="reverse")
    for title, name in _PARTS.items():
        if sample[name] is not None:
            out.print(title, style="bold")
            for line in sample[name].splitlines():
                out.print("  " + printable(line.expandtabs()))


def _print_figures(figures: Row) -> None:
    heading = "{category}: {labels} labels ({flagged_labels} flagged, {unflagged_labels} not)"
    out.print(printable(heading.format_map(figures)), style="bold")
    if figures["calls"]:
        out.print(
            f"Detected:  {figures['detected_rate']:.1%} of {figures['calls']:,} sampled calls"
        )
    corrected = _shown(figures["corrected_rate"], "needs labels of flagged and unflagged calls")
    out.print(f"Corrected: {corrected}")
    table = Table("Detector", "Its flags labelled", "Precision", "Kappa", box=None, pad_edge=False)
    for row in figures["detectors"]:
        kappa = "unknown" if row["kappa"] is None else f"{row['kappa']:.2f}"
        precision = _shown(row["precision"], "unknown")
        table.add_row(printable(row["detector"]), str(row["labels"]), precision, kappa)
    if table.row_count:
        out.print(table)
    out.print()


def _shown(estimate: Estimate | None, otherwise: str) -> str:
    return (
        "{value:.1%} (95%: {low:.1%} to {high:.1%})".format_map(estimate) if estimate else otherwise
    )
