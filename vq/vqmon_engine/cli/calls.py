"""`vqmon calls`."""

from typing import Annotated, Any

import typer

from vqmon_engine import wording
from vqmon_engine.cli._filters import parse_where, warn_if_none
from vqmon_engine.cli._tables import print_csv, print_table
from vqmon_engine.cli.compute import catch_up
from vqmon_engine.cli.shell import App, Csv, Filters, From, Json, To, err, out, print_json
from vqmon_engine.settings import load_settings
from vqmon_engine.store import Row, open_store
from vqmon_engine.store.guard import Result
from vqmon_engine.times import iso, parse_period
from vqmon_model.exploring.finding import find
from vqmon_model.exploring.rows import COLUMNS
from vqmon_model.exploring.search import MOST_ROWS, Search, Sort, Status


def _only(words: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=words, metavar=metavar, rich_help_panel="Only those")


def command(
    where: Filters = None,
    app: App = None,
    start: From = None,
    end: To = None,
    conversations: Annotated[
        bool, typer.Option("--conversations", help="List conversations instead.")
    ] = False,
    text: Annotated[str, _only("With this in their text, comments, tags or ids.", "--search")] = "",
    status: Annotated[Status | None, _only("That ended so. Incomplete: no root has come.")] = None,
    finding: Annotated[
        str, _only("With a finding: any, incident, or a category such as pii.")
    ] = "",
    incident: Annotated[str, _only("Of this incident.", metavar="ID")] = "",
    finish: Annotated[str, _only("With this finish reason, such as length.")] = "",
    fault: Annotated[str, _only("With this fault, such as cut_off or unpriced.")] = "",
    rule: Annotated[str, _only("That broke this quality rule.")] = "",
    rubric: Annotated[str, _only("That the judge failed on this item.")] = "",
    min_score: Annotated[float | None, _only("Rated at least so, from 0 to 1.")] = None,
    max_score: Annotated[float | None, _only("Rated at most so.")] = None,
    min_cost: Annotated[float | None, _only("That cost at least this.", metavar="USD")] = None,
    max_cost: Annotated[float | None, _only("That cost at most this.", metavar="USD")] = None,
    min_latency: Annotated[float | None, _only("That took at least.", metavar="SECONDS")] = None,
    max_latency: Annotated[float | None, _only("That took at most.", metavar="SECONDS")] = None,
    sort: Annotated[Sort, typer.Option(help="The newest or highest comes first.")] = "time",
    ascending: Annotated[bool, typer.Option("--ascending", help="Oldest or lowest first.")] = False,
    limit: Annotated[int, typer.Option(min=1, max=MOST_ROWS, help="The most to list.")] = 100,
    offset: Annotated[int, typer.Option(min=0, help="Skip so many.")] = 0,
    as_json: Json = False,
    as_csv: Csv = False,
) -> None:
    """List root calls with the totals of all beneath them, newest first, from all that is stored.

    A filter picks a root call if it holds for any call of its tree. --where also takes id.
    """
    settings = load_settings()
    since, until = parse_period(start or "0", end or "2099-12-31")
    chosen = parse_where(where, app, settings, ids=True)
    search = Search(
        since, until, conversations, chosen, text, finding, incident,
        finish, fault, rule, rubric, status, min_score, max_score, min_cost, max_cost,
        min_latency, max_latency, sort, ascending, limit, offset,
    )  # fmt: skip
    with open_store(settings) as store:
        catch_up(store, settings)
        found = find(store.rows, search)
        if not found.rows:
            warn_if_none(store, chosen, since, until)
    kind = "conversations" if conversations else "calls"
    rows = [row | {"ts": _precisely(row["ts"])} for row in found.rows]
    if as_json:
        print_json({kind: rows, "more": found.more})
    elif as_csv:
        print_csv([*COLUMNS, "input"], rows)
    elif rows:
        shown = [_readable(row, conversations) for row in rows]
        print_table(Result(list(shown[0]), [list(row.values()) for row in shown]))
    else:
        out.print(f"No {kind} match.")
    if unpriced := sum(row["unpriced"] for row in found.rows):
        err.print(f"Requests without a price, which no cost includes: {unpriced:,}.")
    if found.more:
        err.print(f"There are more: raise --limit, or go on with --offset {offset + limit}.")


def _precisely(seconds: float) -> str:
    whole, microseconds = divmod(round(1e6 * seconds), 10**6)
    return f"{iso(whole)[:-1]}.{microseconds:06}Z"


def _readable(row: Row, is_conversation: bool) -> dict[str, str]:
    others = len(row["models"]) - 1
    return {
        "Time (UTC)": row["ts"][:19].replace("T", " "),
        "Id": row["conversation" if is_conversation else "id"],
        "App": row["app"],
        **({"Turns": str(row["turns"])} if is_conversation else {"Function": row["name"] or ""}),
        "User": row["user"] or "",
        "Model": (row["model"] or "") + f" +{others}" * (others > 0),
        "Status": row["status"],
        "Slowest" if is_conversation else "Latency": wording.seconds(row["duration_s"]),
        "Cost": wording.usd(row["cost_usd"]) + "+" * bool(row["unpriced"] and row["cost_usd"]),
        "Score": wording.score(row["score"]),
        "Findings": ", ".join(row["findings"]),
    }
