"""Cost, value and carbon by any dimension: the one table behind `report --by` and the panels."""

from vqmon_model import measures as m
from vqmon_model import sums as s
from vqmon_model.dimension_days import listed, unit_figures
from vqmon_model.expressions import NOTHING, Expr, first_known, some, term, total, when
from vqmon_model.where import DIMENSIONS, TAG, Where, key_sql

LOSERS_FIRST = "net_value_usd ASC NULLS LAST, cost_usd DESC NULLS LAST, key"

# Whether any of the units is of an app that reports value in the period. See `valued_apps`.
EARNS = term("earns", "max(u.app IN (SELECT app FROM valued_apps))")
# A customer who brings nothing to an app that reports its value is a loss, not an unknown.
_EARNS_NOTHING = some(EARNS) & (m.COST > -1) & (s.imputing_units < NOTHING)
VALUE = first_known(m.VALUE, when(_EARNS_NOTHING, 0 - m.INCIDENT_COST))
_OF_CALLS_G = total("u.operational_g")


def _count(amount: Expr) -> str:
    """A unit that spans several groups is shared among them, so a count can be a fraction."""
    return f"round({amount}, 6)"


COLUMNS: dict[str, Expr | str] = {
    "calls": _count(m.CALLS),
    "units": _count(m.UNITS),
    "cost_usd": m.COST,
    "value_usd": VALUE,
    # By name, as the formula of value is long.
    "net_value_usd": term("value_usd", "value_usd") - s.cost_usd,
    "vcr": term("value_usd", "value_usd") / s.cost_usd,
    "score": m.SATISFACTION,
    "total_carbon_g": m.CARBON,  # with idle GPUs and hardware: the one to show
    "carbon_g": when(some(_OF_CALLS_G), _OF_CALLS_G),
    "reported_value_usd": m.REPORTED_VALUE,
    "coverage": m.COVERAGE,
    "valued_share": m.VALUED_SHARE,
    "rated_share": m.RATED_SHARE,
    "carbon_coverage": m.CARBON_COVERAGE,
    "unpriced_units": _count(s.units - s.priced_units),
    "unvalued_units": _count(s.priced_units - s.valued),
    # What is known of the units that are not priced in full, and so are in no figure above.
    "left_out_cost_usd": f"sumIf({m.ROW_COST}, NOT u.priced)",
    "left_out_value_usd": "sumIf(u.reported_usd, NOT u.priced)",
}


def table(by: str | None, where: Where, start: float, end: float) -> str:
    """A SELECT of `key` and COLUMNS, in no order. The key is '' for units that have no value of
    the dimension. Without `by`, the one row is the total."""
    dimensions = listed([*where.values, *filter(None, [by])])
    key = key_sql(by, "units", "u") if by else "''"
    return select(key, where.sql("units", "u"), dimensions, start, end)


def select(key: str, condition: str, dimensions: str, start: float | str, end: float | str) -> str:
    """`table` from pieces of SQL, as a dashboard's variables give them.

    `key` and `condition` are over `units AS u`, and `dimensions` is an array of all that they use.
    """
    columns = ",\n    ".join(f"{sql} AS {name}" for name, sql in COLUMNS.items())
    return (
        f"WITH {valued_apps(start, end)}\nSELECT toString({key}) AS key,\n    {columns}\n"
        f"FROM {unit_figures(start, end, dimensions)} AS u\nWHERE {condition}\nGROUP BY key"
    )


def key_of(dimension: str) -> str:
    """The key over `units AS u` of the dimension that a constant in SQL names."""
    cases = (f"{dimension} = '{name}', {key_sql(name, 'units', 'u')}" for name in DIMENSIONS)
    return f"multiIf({', '.join(cases)}, u.tags[substring({dimension}, {len(TAG) + 1})])"


def valued_apps(start: float | str, end: float | str) -> str:
    """What EARNS needs after WITH."""
    return f"""valued_apps AS (
        SELECT DISTINCT app FROM unit_rollup
        WHERE grain = if({end} - {start} > 86400, 3600, 300) AND valued > 0
            AND bucket > toDateTime(greatest({start} - 3600, 0)) AND bucket < toDateTime({end})
            AND toUInt32(bucket) + grain > {start})"""
