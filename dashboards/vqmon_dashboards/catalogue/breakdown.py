"""Cost, value and carbon by any dimension."""

from vqmon_dashboards.catalogue import filters, sql
from vqmon_dashboards.catalogue.model import Kind, Panel, Unit
from vqmon_model import breakdown
from vqmon_model.measures import MIN_COVERAGE

_MOST = 200
_GROUPS = breakdown.select(
    filters.BY, filters.only("u", source="units"), filters.USED, "t_from", "t_to"
)
_WARNING = f"""multiIf(
    coverage < {MIN_COVERAGE},
    {sql.text("Only ", sql.coverage("coverage"), " of units have a price")},
    carbon_coverage > 0 AND carbon_coverage < {MIN_COVERAGE},
    {sql.text("Carbon is known for only ", sql.coverage("carbon_coverage"), " of units")}, '')"""
_COLUMNS = {
    "Name": sql.named("key"), "Net value": "net_value_usd", "Cost": "cost_usd",
    "Value": "value_usd", "VCR": "vcr", "Score": "score", "Carbon": "total_carbon_g",
    "Calls": "round(calls)", "Rated": "rated_share", "Valued": "valued_share", "Warning": _WARNING,
}  # fmt: skip

BREAKDOWN = Panel(
    "breakdown", Kind.TABLE, "What is worth its cost",
    f"Which lose money, and which earn it? Losses come first, and up to {_MOST} are listed.",
    Unit.USD,
    sql.finish(
        f"SELECT {sql.columns(_COLUMNS)}\nFROM ({_GROUPS})\n"
        f"ORDER BY {breakdown.LOSERS_FIRST} LIMIT {_MOST}"
    ),
    width=24,
    units={
        "Name": Unit.TEXT, "VCR": Unit.RATIO, "Score": Unit.SCORE, "Carbon": Unit.GRAMS,
        "Calls": Unit.COUNT, "Rated": Unit.SHARE, "Valued": Unit.SHARE, "Warning": Unit.TEXT,
    },
)  # fmt: skip
