"""Sums each busy day that is over by user and by tag. See `vqmon_model.dimension_days`."""

from collections.abc import Iterator

from vqmon_engine.jobs import Context, Job, Windows
from vqmon_engine.store import Row, Store
from vqmon_model.dimension_days import LABELS, VERSIONS
from vqmon_model.durations import DAY_S
from vqmon_model.facts import UNIT_SUMS
from vqmon_model.where import TAG, key_sql, quoted

LEAST_CALLS = 2_000  # a smaller day is read as fast from its units
# A day that keeps changing would be out of date as soon as it was made again.
CALM_S = 600
_MOST_DIMENSIONS = 16
_MOST_ROWS = 500_000
_LEAST_GAIN = 2
_LABELS = ", ".join(LABELS)

_DUE = f"""
    SELECT day, version FROM ({VERSIONS})
    WHERE day + {DAY_S} <= {{now:Time}}
        AND (day, version) NOT IN (SELECT day, version FROM dimension_day_index)
        AND if(
            day IN (SELECT day FROM dimension_day_index),
            day NOT IN (
                SELECT bucket FROM sums
                WHERE kind = 'units' AND grain = {DAY_S} AND arrived > now() - {{calm:UInt32}}
            ),
            day IN (
                SELECT bucket FROM unit_rollup WHERE grain = {DAY_S}
                GROUP BY bucket HAVING sum(calls) >= {{least:UInt32}}
            )
        )
    ORDER BY day DESC"""


def _refresh(context: Context) -> None:
    store = context.store
    store.sync("sums", "dimension_day_index")
    # Read the versions before the units. If the units change meanwhile, the stored version is out
    # of date, so queries ignore these sums.
    due = store.rows(_DUE, now=context.now, least=LEAST_CALLS, calm=CALM_S)
    for done, row in enumerate(due):
        if not context.carry_on(done, len(due)):
            return
        store.sync("unit_rows")
        _make(store, int(row["day"]), row["version"])
    if due:
        context.carry_on(len(due), len(due))


def _make(store: Store, day: int, version: int) -> None:
    of_day = Windows([day], DAY_S).sql("bucket")
    [size] = store.rows(
        f"SELECT count() AS rows, min(arrived) AS arrived FROM unit_rows FINAL WHERE {of_day}"
    )
    dimensions = list(_worth_keeping(store, of_day, size))
    sums = ", ".join(f"sum(u.{name})" for name in UNIT_SUMS)
    for dimension in dimensions:
        store.execute(f"""
            INSERT INTO dimension_days
                (day, dimension, version, arrived, value, {_LABELS}, {", ".join(UNIT_SUMS)})
            SELECT {day}, {quoted(dimension)}, {version}, {int(size["arrived"])},
                {key_sql(dimension, "units", "u")} AS value, {_LABELS}, {sums}
            FROM units AS u WHERE {of_day} GROUP BY value, {_LABELS}""")
    made = {"day": day, "dimensions": dimensions, "version": version, "arrived": size["arrived"]}
    store.insert("dimension_day_index", [made])
    older = f"WHERE day = toDateTime({day}) AND version < {version}"
    if store.value(f"SELECT 1 FROM dimension_days {older} LIMIT 1"):
        store.execute(f"ALTER TABLE dimension_days DELETE {older}")


def _worth_keeping(store: Store, of_day: str, size: Row) -> Iterator[str]:
    """The common dimensions whose sums at least halve the day's rows.

    Together, their sums have no more rows than the day itself.
    """
    common = store.column(f"""
        SELECT arrayJoin(arrayConcat(
            arrayMap(key -> concat('{TAG}', key), mapKeys(tags)), if(user = '', [], ['user'])
        )) AS dimension
        FROM units WHERE {of_day} GROUP BY dimension HAVING dimension != '{TAG}'
        ORDER BY count() DESC, dimension LIMIT {_MOST_DIMENSIONS}""")
    if not common:
        return
    counts = ", ".join(f"uniq({key_sql(name, 'units')}, {_LABELS})" for name in common)
    sizes = store.value(f"SELECT [{counts}] FROM units WHERE {of_day}")
    room = size["rows"]
    for rows, dimension in sorted(zip(sizes, common, strict=True)):
        if rows <= min(size["rows"] / _LEAST_GAIN, room, _MOST_ROWS):
            room -= rows
            yield dimension


# Its tasks only wake it.
job = Job(
    "dimension_days", lambda *_: None, tick=_refresh, lane="watch", every_s=120, idle_s=900,
    rest=20, wakes=("advice",),
)  # fmt: skip
