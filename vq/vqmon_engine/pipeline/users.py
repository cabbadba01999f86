"""The costliest users of each hour and day. A rollup of every user would be as big as its source.

Whoever misses a list spent at most as much as the first one left out. Each row carries the sum of
those cut-offs over the lists it was on, which bounds what a total over many lists may lack.
"""

from vqmon_engine.jobs import Context, Job, Windows, amortising

KEPT = {3600: 200, 86_400: 1200}  # users for each app, model and set of variants
_LIST = "PARTITION BY bucket, app, model, variants"

# Each unit counts for its user, and for the totals under no user.
_UNITS = """
    SELECT bucket, app, model, variants, arrayJoin(arrayDistinct([u.user, ''])) AS user, calls,
        token_usd + gpu_usd + electricity_usd AS cost_usd, 0.0 AS seen_usd
    FROM units AS u"""


def _note(context: Context, windows: Windows) -> None:
    amortising.note(context, "users", windows)


def _refresh(context: Context) -> None:
    for hours in amortising.ripe_hours(context, "users"):
        update(context, hours)


def update(context: Context, windows: Windows) -> None:
    hours, days = (Windows(windows, grain).sql("bucket") for grain in (3600, 86_400))
    for grain, scope, source in (
        (3600, hours, f"{_UNITS} WHERE {hours}"),
        (86_400, days, f"SELECT * FROM user_rollup FINAL WHERE grain = 3600 AND {days}"),
    ):
        context.store.replace("user_rollup", f"grain = {grain} AND {scope}", _lists(grain, source))


def _lists(grain: int, source: str) -> str:
    return f"""
        SELECT toUInt32({grain}) AS grain, bucket,
            sipHash64(toString((app, model, variants))) AS labels, app, model, variants, user,
            calls, cost_usd,
            seen + sumIf(cost_usd, place = {KEPT[grain] + 1}) OVER ({_LIST}) AS seen_usd
        FROM (
            SELECT *,
                row_number() OVER ({_LIST} ORDER BY user != '', cost_usd DESC, user) - 1 AS place
            FROM (
                SELECT toDateTime(intDiv(toUInt32(s.bucket), {grain}) * {grain}, 'UTC') AS bucket,
                    app, model, variants, user, toUInt64(round(sum(s.calls))) AS calls,
                    sum(s.cost_usd) AS cost_usd, sum(s.seen_usd) AS seen
                FROM ({source}) AS s GROUP BY bucket, app, model, variants, user
            )
        )
        QUALIFY place <= {KEPT[grain]}"""


job = Job(
    "users", _note, tick=_refresh, lane="watch", every_s=120, idle_s=900, rest=20, wakes=("advice",)
)
