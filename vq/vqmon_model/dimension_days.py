"""Reads the units of a period from the fewest rows that keep the dimensions in question apart.

The sums know neither users nor tags. For those, the table `dimension_days` holds a past day's sums
for each value of one dimension. A day is read from it only while the day's version in the sums is
the one that it was made from, and otherwise from the units. So it changes speed, never a figure.
"""

from collections.abc import Iterable

from vqmon_model.dimensions import PLACE
from vqmon_model.facts import UNIT_SUMS
from vqmon_model.tasks import WINDOW_S
from vqmon_model.views import with_rates
from vqmon_model.where import DIMENSIONS, TAG, Where, quoted

DAY_S = 86_400
# What its rows keep apart besides their own dimension.
LABELS = ("app", "environment", "pool", "priced", "has_carbon")
VERSIONS = f"""
    SELECT bucket AS day, max(version) AS version FROM sums
    WHERE kind = 'units' AND grain = {DAY_S} GROUP BY day"""

# Not one array, as in the sums: a column that is not asked for, or is all zeros, costs nothing.
ADD_COLUMNS = "ALTER TABLE dimension_days " + ", ".join(
    f"ADD COLUMN IF NOT EXISTS {name} Float64" for name in UNIT_SUMS
)

_IN_SUMS = [name for name in DIMENSIONS if Where({name: ()}).fits_sums(of_units=True)]
_WHOLE_DAYS = (f"d_first * {DAY_S}", f"d_last * {DAY_S}")
_COLUMNS = ("bucket", *PLACE, "segment", "variants", "priced", "has_carbon", *UNIT_SUMS)
_NO_UNIT = {"unit": "''", "user": "''", "tags": "CAST(map(), 'Map(String, String)')"}
_OF_DAYS = {
    **{name: "''" for name in (*PLACE, "segment", "unit") if name not in LABELS},
    "bucket": "day",
    "variants": "emptyArrayString()",
    "user": "if(d_own = 'user', value, '')",
    "tags": f"map(substring(d_own, {len(TAG) + 1}), value)",
}


def listed(dimensions: Iterable[str]) -> str:
    return f"CAST([{', '.join(map(quoted, dimensions))}], 'Array(String)')"


def unit_figures(start: float | str, end: float | str, dimensions: str, step_s: int = DAY_S) -> str:
    """A subquery to read in place of `unit_figures`, with the units from `start` up to `end`.

    The times are Unix seconds. `dimensions` is a constant array of all that will be filtered or
    grouped by, as `listed` writes it; the other labels may be blank. All three may be SQL. A row's
    `bucket` is the start of its day, or of a step of at most `step_s` if the sums can serve.
    """
    steps = [step for step in (DAY_S, 3600, WINDOW_S) if step <= step_s]
    constants = {
        "d_start": f"toFloat64({start})",
        "d_end": f"toFloat64({end})",
        **{f"d_from_{size}": f"toInt64(ceil(d_start / {size})) * {size}" for size in steps},
        **{f"d_to_{size}": f"toInt64(floor(d_end / {size})) * {size}" for size in steps},
        "d_summed": f"hasAll({listed(_IN_SUMS)}, {dimensions})",
        "d_others": f"arrayDistinct(arrayFilter(d -> NOT has({listed(LABELS)}, d), {dimensions}))",
        "d_own": "if(NOT d_summed AND length(d_others) = 1, d_others[1], '')",
        "d_first": f"toInt64(ceil(d_start / {DAY_S}))",
        "d_last": f"toInt64(floor(d_end / {DAY_S}))",
        # A scalar, which is worked out once: no day can be read from both tables, or from neither.
        "d_made": f"""(
            SELECT groupArray((day, version)) FROM dimension_day_index
            WHERE has(dimensions, d_own) AND {_within("day", *_WHOLE_DAYS)}
                AND (day, version) IN ({VERSIONS}))""",
    }
    whole = [_within("bucket", f"d_from_{size}", f"d_to_{size}") for size in steps]
    tiles = " OR ".join(
        f"grain = {size} AND {own} AND NOT {coarser}"
        for size, own, coarser in zip(steps, whole, ["false", *whole], strict=False)
    )
    open_days = f"""
        SELECT toDateTime(arrayJoin(range(d_first, d_last)) * {DAY_S}, 'UTC') AS day
        WHERE NOT d_summed AND NOT arrayExists(made -> made.1 = day, d_made)"""
    inner = (
        f"if(d_summed, d_from_{WINDOW_S}, {_WHOLE_DAYS[0]})",
        f"if(d_summed, d_to_{WINDOW_S}, {_WHOLE_DAYS[1]})",
    )
    rows = f"""(
        WITH {", ".join(f"{sql} AS {name}" for name, sql in constants.items())}
        SELECT * FROM (
            SELECT {_columns(_NO_UNIT)} FROM unit_rollup WHERE d_summed AND ({tiles})
            UNION ALL
            SELECT {_columns(_OF_DAYS)} FROM dimension_days FINAL
            WHERE d_own != '' AND dimension = d_own AND (day, version) IN (SELECT arrayJoin(d_made))
            UNION ALL
            SELECT {_columns({})} FROM units
            WHERE {_within("bucket", f"greatest(d_start - {WINDOW_S}, 0)", "ceil(d_end)")}
                AND ts >= {_moment("d_start")} AND ts < {_moment("d_end")}
                AND (NOT {_within("bucket", *inner)} OR toStartOfDay(bucket) IN ({open_days}))
        ))"""
    return f"({with_rates(rows)})"


def _columns(own: dict[str, str]) -> str:
    names = (*_COLUMNS, *_NO_UNIT)
    return ", ".join(f"{own[name]} AS {name}" if name in own else name for name in names)


def _within(column: str, start: str, end: str) -> str:
    return f"({column} >= toDateTime({start}) AND {column} < toDateTime({end}))"


def _moment(seconds: str) -> str:
    return f"fromUnixTimestamp64Micro(toInt64(round({seconds} * 1e6)), 'UTC')"
