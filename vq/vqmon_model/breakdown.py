"""Cost, value and carbon by any dimension: the one table behind `report --by` and the panels."""

from collections.abc import Mapping

from vqmon_model import measures as m
from vqmon_model import sums as s
from vqmon_model.dimension_days import listed, tiles, unit_figures
from vqmon_model.expressions import NOTHING, Expr, first_known, some, staged, term, total, when
from vqmon_model.tasks import WINDOW_S
from vqmon_model.where import DIMENSIONS, TAG, Where, key_sql

LOSERS_FIRST = "net_value_usd ASC NULLS LAST, cost_usd DESC NULLS LAST, key"

# A customer who brings nothing to an app that reports its value is a loss, not an unknown.
_REPORTS_VALUE = term("reports_value", "max(u.app IN (SELECT app FROM valued_apps))")
_EARNS_NOTHING = some(_REPORTS_VALUE) & (m.COST > -1) & (s.imputing_units < NOTHING)
_VALUE = first_known(m.VALUE, when(_EARNS_NOTHING, 0 - m.INCIDENT_COST))
_OF_CALLS_G = total("u.operational_g")

# A unit that spans several groups is shared among them, so a count can be a fraction.
COUNTS = {
    "calls": m.CALLS,
    "units": m.UNITS,
    "unpriced_units": s.units - s.priced_units,
    "unvalued_units": s.priced_units - s.valued,
}
COLUMNS: dict[str, Expr] = {
    "cost_usd": m.COST,
    "value_usd": _VALUE,
    "net_value_usd": m.net_value(_VALUE),
    "vcr": m.vcr(_VALUE),
    "score": m.SATISFACTION,
    "total_carbon_g": m.CARBON,  # with idle GPUs and hardware: the one to show
    "carbon_g": when(some(_OF_CALLS_G), _OF_CALLS_G),
    "reported_value_usd": m.REPORTED_VALUE,
    **{name: term(name, f"round({amount}, 6)") for name, amount in COUNTS.items()},
    "coverage": m.COVERAGE,
    "valued_share": m.VALUED_SHARE,
    "rated_share": m.RATED_SHARE,
    "carbon_coverage": m.CARBON_COVERAGE,
    # What is known of the units that are not priced in full, and so are in no cost or value above.
    "left_out_cost_usd": term("left_out_cost", f"sumIf({m.ROW_COST}, NOT u.priced)"),
    "left_out_value_usd": m.LEFT_OUT_VALUE,
}


def table(
    by: str | None,
    where: Where,
    start: float,
    end: float,
    columns: Mapping[str, Expr] = COLUMNS,
    with_total: bool = False,
) -> str:
    """A SELECT of `key` and the columns, in no order. The key is '' for units that have no value
    of the dimension. Without `by`, the one row is the total. `with_total` adds it, under null."""
    dimensions = listed([*where.values, *filter(None, [by])])
    key = key_sql(by, "units", "u") if by else "''"
    return select(key, where.sql("units", "u"), dimensions, start, end, columns, with_total)


def select(
    key: str,
    condition: str,
    dimensions: str,
    start: float | str,
    end: float | str,
    columns: Mapping[str, Expr] = COLUMNS,
    with_total: bool = False,
) -> str:
    """`table` from pieces of SQL, as a dashboard's variables give them.

    `key` and `condition` are over `units AS u`, and `dimensions` is an array of all that they use.
    """

    def select_terms(terms: str) -> str:
        return (
            f"WITH {_valued_apps(start, end)}\nSELECT toString({key}) AS its_key,\n"
            f"    {'grouping(its_key)' if with_total else 0} AS is_total, {terms}\n"
            f"FROM {unit_figures(start, end, dimensions)} AS u\nWHERE {condition}\n"
            f"GROUP BY its_key{' WITH ROLLUP' * with_total}"
        )

    return staged(columns, select_terms, "if(is_total = 1, NULL, its_key) AS key")


def key_of(dimension: str) -> str:
    """The key over `units AS u` of the dimension that a constant in SQL names."""
    cases = (f"{dimension} = '{name}', {key_sql(name, 'units', 'u')}" for name in DIMENSIONS)
    return f"multiIf({', '.join(cases)}, u.tags[substring({dimension}, {len(TAG) + 1})])"


def _valued_apps(start: float | str, end: float | str) -> str:
    touched = tiles(f"greatest({start} - {WINDOW_S - 1e-3}, 0)", f"{end} + {WINDOW_S - 1e-3}")
    return f"valued_apps AS (SELECT DISTINCT app FROM unit_rollup WHERE {touched} AND valued > 0)"
