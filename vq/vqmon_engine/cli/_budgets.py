"""`vqmon alerts budgets`."""

import time
from typing import Annotated

import typer

from vqmon_engine.analysis.alerts import budgets, crowds
from vqmon_engine.analysis.alerts.settings import AlertSettings, Budget
from vqmon_engine.cli._sections import print_section
from vqmon_engine.cli._tables import print_csv, printable
from vqmon_engine.cli.compute import catch_up
from vqmon_engine.cli.shell import Csv, Json, err, out, print_json
from vqmon_engine.jobs import Context
from vqmon_engine.settings import load_settings
from vqmon_engine.store import open_store
from vqmon_engine.wording import UNKNOWN, percent

_COLUMNS = ("rule", "metric", "period", "limit", "by", *budgets.Standing._fields)


def list_budgets(
    limit: Annotated[int, typer.Option(min=1, help="The most values in a rule's table.")] = 20,
    as_json: Json = False,
    as_csv: Csv = False,
) -> None:
    """Show how much of each budget is spent, and the forecast for the end of its period."""
    settings, now = load_settings(), time.time()
    enabled = settings.section("alerts", AlertSettings).enabled
    rules = {name: rule for name, rule in enabled.items() if isinstance(rule, Budget)}
    with open_store(settings) as store:
        catch_up(store, settings, "dimension_days")
        context = Context(store, settings, now)
        found = {name: budgets.standings(context, rule, now) for name, rule in rules.items()}
        notes = crowds.blind_rules(store, settings, now)
    rows = [
        (name, rule.metric, rule.period, rule.limit, rule.by, *one)
        for name, rule in rules.items()
        for one in found[name]
    ]
    if as_json:
        print_json({"budgets": [dict(zip(_COLUMNS, row, strict=True)) for row in rows]})
    elif as_csv:
        print_csv(_COLUMNS, rows)
    else:
        for name, rule in rules.items():
            _show(name, rule, found[name], limit)
    if not rules:
        notes.append('There is no budget: add a rule with type = "budget" to vqmon.toml.')
    for note in notes:
        err.print(printable(note), style="yellow", soft_wrap=True)


def _show(name: str, rule: Budget, found: list[budgets.Standing], limit: int) -> None:
    each = f" for each value of {rule.by}" * bool(rule.by)
    print_section(
        f"{name}: {budgets.show(rule, rule.limit)} a {rule.period}{each}",
        ("", "Spent", "Of the budget", f"Forecast for the {rule.period}", "Units unknown"),
        [
            (
                one.value or crowds.name_of(rule, (rule.app or "", "")),
                budgets.show(rule, one.spent),
                percent(one.spent / rule.limit),
                UNKNOWN if one.forecast is None else budgets.show(rule, one.forecast),
                percent(one.unknown_share),
            )
            for one in found[:limit]
        ],
    )
    if len(found) > limit:
        out.print(f"And {len(found) - limit:,} lower: raise --limit.")
