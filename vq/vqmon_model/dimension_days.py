"""Reads the units of a period from the fewest rows that keep the dimensions in question apart.

The sums know neither users nor tags. For those, the table `dimension_days` holds a past day's sums
for each value of one dimension. A day is read from it only while the day's version in the sums is
the one that it was made from, and otherwise from the units. So it changes speed, never a figure.
"""

from collections.abc import Iterable

from vqmon_model.dimensions import PLACE
from vqmon_model.durations import DAY_S
from vqmon_model.facts import UNIT_SUMS
from vqmon_model.tasks import WINDOW_S
from vqmon_model.views import with_rates
from vqmon_model.where import DIMENSIONS, TAG, Where, quoted

# The labels that rows of `dimension_days` keep apart, besides their own dimension.
LABELS = ("app", "environment", "pool", "priced", "has_carbon")
VERSIONS = f"""
    SELECT bucket AS day, max(version) AS version FROM sums
    WHERE kind = 'units' AND grain = {DAY_S} GROUP BY day"""

# A column for each sum, unlike the array in `sums`: an unread or all-zero column costs nothing.
ADD_COLUMNS = "ALTER TABLE dimension_days " + ", ".join(
    f"ADD COLUMN IF NOT EXISTS {name} Float64" for name in UNIT_SUMS
)

_IN_SUMS = [name for name in DIMENSIONS if Where({name: ()}).fits_sums(of_units=True)]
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
    days = _whole("d_start", "d_end", DAY_S)
    constants = {
        "d_start": f"toFloat64({start})",
        "d_end": f"toFloat64({end})",
        "d_summed": f"hasAll({listed(_IN_SUMS)}, {dimensions})",
        "d_others": f"arrayDistinct(arrayFilter(d -> NOT has({listed(LABELS)}, d), {dimensions}))",
        "d_own": "if(NOT d_summed AND length(d_others) = 1, d_others[1], '')",
        # A scalar, which is worked out once: no day can be read from both tables, or from neither.
        "d_made": f"""(
            SELECT groupArray((day, version)) FROM dimension_day_index
            WHERE has(dimensions, d_own) AND {_within("day", *days)}
                AND (day, version) IN ({VERSIONS}))""",
    }
    open_days = f"""
        SELECT toDateTime(arrayJoin(range({days[0]}, {days[1]}, {DAY_S})), 'UTC') AS day
        WHERE NOT d_summed AND NOT arrayExists(made -> made.1 = day, d_made)"""
    inner = _whole("d_start", "d_end", f"if(d_summed, {WINDOW_S}, {DAY_S})")
    rows = f"""(
        WITH {", ".join(f"{sql} AS {name}" for name, sql in constants.items())}
        SELECT * FROM (
            SELECT {_columns(_NO_UNIT)} FROM unit_rollup
            WHERE d_summed AND {tiles("d_start", "d_end", step_s)}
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


def tiles(start: float | str, end: float | str, step_s: int = DAY_S, of: str = "") -> str:
    """Of the sums: the fewest rows that cover the period's whole windows, none over `step_s`."""
    steps = [step for step in (DAY_S, 3600, WINDOW_S) if step <= step_s]
    grain, bucket = (f"{of}.{name}" if of else name for name in ("grain", "bucket"))
    whole = [_within(bucket, *_whole(start, end, step)) for step in steps]
    cases = zip(steps, whole, ["false", *whole], strict=False)
    return f"({' OR '.join(f'{grain} = {n} AND {own} AND NOT {wider}' for n, own, wider in cases)})"


def _whole(start: float | str, end: float | str, step: int | str) -> tuple[str, str]:
    """The start and end of the whole steps within the period."""
    return (
        f"toInt64(ceil(({start}) / {step}) * {step})",
        f"toInt64(floor(({end}) / {step}) * {step})",
    )


def _columns(own: dict[str, str]) -> str:
    names = (*_COLUMNS, *_NO_UNIT)
    return ", ".join(f"{own[name]} AS {name}" if name in own else name for name in names)


def _within(column: str, start: str, end: str) -> str:
    return f"({column} >= toDateTime({start}) AND {column} < toDateTime({end}))"


def _moment(seconds: str) -> str:
    return f"fromUnixTimestamp64Micro(toInt64(round({seconds} * 1e6)), 'UTC')"
