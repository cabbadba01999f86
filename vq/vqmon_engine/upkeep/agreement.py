"""Compares the sums with the facts, and the facts with the events.

Jobs go on meanwhile. So what the fold has written since the comparison began is left out, as are
events that still wait for it, and the days that retention has begun to remove.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from vqmon_engine.jobs import WINDOW_S, Windows
from vqmon_engine.pipeline import retention
from vqmon_engine.store import Store, journal, queue
from vqmon_model.durations import DAY_S
from vqmon_model.facts import CALL_SUMS, UNIT_SUMS
from vqmon_model.tasks import IMPLAUSIBLE, IN_FLIGHT_S

_STRETCH_CALLS = 500_000
_FIGURES = ("calls", "input_tokens", "output_tokens")
_ROUNDING = 1e-6


@dataclass
class Disagreement:
    lost: int = 0  # calls that are in the figures, but whose events are gone
    uncounted: int = 0  # stored calls that are in no figure
    unrated: int = 0  # calls whose feedback or outcomes are in the figures, but gone
    unrated_usd: float = 0.0
    days: set[int] = field(default_factory=set)  # on which sums differ from the rows beneath them


def stretches(store: Store) -> Iterator[Windows]:
    """All days that have events or figures, in runs that bound a comparison's memory."""
    found = store.columns(f"""
        SELECT day, max(n) FROM (
            SELECT toUInt32(toStartOfDay(ts)) AS day, count() AS n FROM raw_calls GROUP BY day
            UNION ALL SELECT toUInt32(toStartOfDay(ts)) AS day, count() FROM facts GROUP BY day
            UNION ALL SELECT DISTINCT toUInt32(bucket), toUInt64(0) FROM sums
            WHERE grain = {DAY_S}
        ) GROUP BY day ORDER BY day""")
    days, size = [], 0
    for day, calls in zip(*found.values(), strict=True):
        days.append(day)
        if (size := size + calls) >= _STRETCH_CALLS:
            yield Windows(days, DAY_S)
            days, size = [], 0
    if days:
        yield Windows(days, DAY_S)


def compare(store: Store, stretch: Windows, found: Disagreement) -> bool:
    """Adds to `found`. Returns False if a deletion or retention may explain the differences."""
    before = _upheavals(store)
    days = Windows(set(stretch).difference(before[0]), DAY_S)
    if not days:
        return True
    settled, horizon = _progress(store)
    lost, uncounted = _calls(store, days, settled, horizon)
    unrated, unrated_usd = _ratings(store, days, settled)
    wrong = _sums(store, days, settled)
    found.lost += lost
    found.uncounted += uncounted
    found.unrated += unrated
    found.unrated_usd += unrated_usd
    found.days.update(bucket // DAY_S * DAY_S for _, bucket in wrong)
    return not (lost or uncounted or unrated or wrong) or (
        not before[1] and _upheavals(store) == before
    )


def _upheavals(store: Store) -> tuple[list[int], int, int]:
    """The days that retention has reached, what is being taken out, and the deletions so far."""
    pending, latest = store.rows(f"""
        SELECT countIf(NOT done) + (
            SELECT count() FROM tasks FINAL WHERE topic = '{IMPLAUSIBLE}' AND version = 0
        ), max(deletion) FROM deleted_events FINAL""")[0].values()
    return retention.expired_days(store), pending, latest


def _progress(store: Store) -> tuple[int, int]:
    """The latest batch whose rows are all written, and a time before which all calls are folded."""
    batch, applied, oldest, is_wide = store.rows(f"""
        SELECT maxIf(version, job = '{journal.JOB}') AS batch, {queue.APPLIED} AS applied,
            toUInt32(coalesce(minIfOrNull(posted, job = 'fold'), now())) AS oldest,
            max(job = 'fold' AND size = 0 AND topic IN ('calls', 'rebuild')) AS is_wide
        FROM tasks FINAL WHERE job = '{journal.JOB}' OR job = 'fold' AND version = 0""")[0].values()
    # Tasks for whole windows can be older than they look, as each page posts the rest anew.
    return max(applied, batch - 1), 0 if is_wide or batch > applied else oldest - IN_FLIGHT_S


def lost_facts(scope: str) -> str:
    """The facts that no event stands behind, as the FROM and WHERE of a query."""
    return f"""
        FROM facts FINAL
        WHERE {scope} AND (ts, id) NOT IN (SELECT ts, id FROM raw_calls WHERE {scope})"""


def _calls(store: Store, days: Windows, settled: int, horizon: int) -> tuple[int, int]:
    """Ids are only compared in the windows whose checksums differ."""
    window, digest = "toUInt32(toStartOfFiveMinutes(ts)) AS window", "cityHash64(id)"
    odd = Windows(
        store.column(f"""
            SELECT window FROM (
                SELECT {window}, {digest} AS digest FROM call_events WHERE {days.sql()}
                UNION ALL SELECT {window}, {digest} FROM facts FINAL WHERE {days.sql()}
            ) GROUP BY window HAVING groupBitXor(digest) != 0""")
    )
    if not odd:
        return 0, 0
    # A span that is corrected moves a little earlier.
    near = Windows(start + step for start in odd for step in (0, WINDOW_S))
    lost, uncounted = store.rows(f"""
        SELECT (SELECT count() {lost_facts(odd.sql())} AND version <= {settled}) AS lost, count()
        FROM call_events WHERE {odd.sql()} AND arrived < toDateTime({max(horizon, 0)})
            AND id NOT IN (SELECT id FROM facts WHERE {near.sql()})""")[0].values()
    return lost, uncounted


def _ratings(store: Store, days: Windows, settled: int) -> tuple[int, float]:
    rated = f"FROM facts FINAL WHERE {days.sql()} AND scores + valuations > 0"
    among_them = f"WHERE call_id IN (SELECT id {rated})"
    # An outcome that has moved to another call leaves a deleted link until the fold has seen that.
    calls, usd = store.rows(f"""
        SELECT count(), sum(value_total) {rated} AND version <= {settled} AND id NOT IN (
            SELECT call_id FROM raw_feedback {among_them}
            UNION ALL SELECT call_id FROM outcome_links {among_them})""")[0].values()
    return calls, usd


def _sums(store: Store, days: Windows, settled: int) -> set[tuple[int, int]]:
    """The grains and buckets whose sums differ from the rows beneath them."""

    def entries(names: tuple[str, ...], *more: str) -> str:
        return f"[{', '.join(f'v[{names.index(name) + 1}]' for name in (*_FIGURES, *more))}]"

    of_unit = entries(UNIT_SUMS, "token_usd", "reported_usd", "units")
    of_call = ", ".join(
        f"toFloat64(coalesce({name}, 0))" for name in ("parent_id = ''", *_FIGURES[1:], "cost_usd")
    )
    grains = f"('%s', {WINDOW_S}), ('%s', 3600), ('%s', {DAY_S})"
    by_bucket = days.sql("bucket")
    # Rows with the sign 1 are stored sums. Rows with -1 are the facts and unit rows behind them.
    rows = store.rows(f"""
        SELECT sum.1 AS kind, toUInt32(sum.2) AS grain, intDiv(window, grain) * grain AS bucket,
            sumForEach(arrayMap(x -> x * sign, own)) AS excess, maxForEach(own) AS size
        FROM (
            SELECT toUInt32(toStartOfFiveMinutes(ts)) AS window, -1 AS sign,
                [{grains.replace("%s", "calls")}] AS sums,
                sumForEach([{of_call}]) AS own
            FROM facts FINAL WHERE {days.sql()} GROUP BY window
            UNION ALL
            SELECT toUInt32(bucket) AS window, -1,
                [{grains.replace("%s", "units")}, ('groups', 3600)], sumForEach({of_unit})
            FROM unit_rows FINAL WHERE {by_bucket} GROUP BY window
            UNION ALL
            SELECT toUInt32(bucket) AS window, 1, [(kind, toUInt32(grain))],
                sumForEach(if(kind = 'calls', {entries(CALL_SUMS, "cost_usd")}, {of_unit}))
            FROM sums FINAL WHERE kind IN ('calls', 'units', 'groups') AND {by_bucket}
            GROUP BY kind, grain, window
        ) ARRAY JOIN sums AS sum
        GROUP BY kind, grain, bucket
        HAVING arrayExists((off, most) -> abs(off) > {_ROUNDING} * (1 + abs(most)), excess, size)
        """)
    wrong = {(row["grain"], row["bucket"]) for row in rows}
    wrong |= _unit_rows(store, days)
    if not wrong:
        return wrong
    since = f"version > {settled}"
    moved = store.column(f"""
        SELECT toUInt32(toStartOfFiveMinutes(ts)) FROM facts WHERE {days.sql()} AND {since}
        UNION DISTINCT SELECT toUInt32(bucket) FROM unit_rows WHERE {by_bucket} AND {since}
        UNION DISTINCT
        SELECT toUInt32(bucket) FROM sums WHERE grain = {WINDOW_S} AND {by_bucket} AND {since}""")
    moving = {(size, t // size * size) for t in moved for size in (WINDOW_S, 3600, DAY_S)}
    return wrong - moving


def _unit_rows(store: Store, days: Windows) -> set[tuple[int, int]]:
    """Compares root calls in the unit sums and the call sums, to find units missing altogether."""
    rows = store.rows(f"""
        SELECT toUInt32(bucket) AS window,
            sum(if(kind = 'calls', -v[{CALL_SUMS.index("calls") + 1}],
                v[{UNIT_SUMS.index("calls") + 1}])) AS excess
        FROM sums FINAL
        WHERE kind IN ('calls', 'units') AND grain = {WINDOW_S} AND {days.sql("bucket")}
        GROUP BY window HAVING abs(excess) > 0.5""")
    return {(WINDOW_S, row["window"]) for row in rows}
