"""`vqmon query`."""

import sys
from typing import Annotated

import typer

from vqmon_engine.cli._tables import print_csv, print_table
from vqmon_engine.cli.compute import finish_upgrade
from vqmon_engine.cli.shell import Csv, Json, err, print_json
from vqmon_engine.ingest import backlog
from vqmon_engine.settings import load_settings
from vqmon_engine.store import open_store
from vqmon_engine.store.guard import run_query
from vqmon_engine.upkeep import damage


def command(
    sql: Annotated[str, typer.Argument(help="ClickHouse SQL, or - to read it from stdin.")],
    as_json: Json = False,
    as_csv: Csv = False,
) -> None:
    """Run read-only SQL on the views calls, unit_totals, feedback, findings, incidents and alerts.

    Prints a table on a terminal, tab-separated values into a pipe, and with --json one object a
    line. Example: vqmon query "SELECT model, sum(cost_usd) FROM calls GROUP BY model"
    """
    settings = load_settings()
    with open_store(settings) as store:
        finish_upgrade(store, settings)
        result = run_query(store, sys.stdin.read() if sql == "-" else sql)
        # Any other kind of store has an engine running, which is about to catch up.
        waiting = (
            backlog.describe(store, settings, of_any_job=True) if store.kind == "embedded" else ""
        )
        notices = damage.notices(store)
    if as_json:
        for row in result.rows:
            print_json(dict(zip(result.names, row, strict=True)))
    elif as_csv:
        print_csv(*result)
    else:
        print_table(result)
    for notice in notices:
        err.print(notice, soft_wrap=True)
    if waiting:
        err.print(f"{waiting}: `vqmon compute` brings the figures up to date.", soft_wrap=True)
