"""Boils each finished hour down to a fixed size, so that a check never reads single calls."""

from collections.abc import Sequence

from vqmon_engine.analysis.drift.series import FEEDBACK, OF_CALLS, TOPICS, Figure
from vqmon_engine.analysis.drift.settings import DriftSettings
from vqmon_engine.jobs import Windows
from vqmon_engine.store import Store

GROUPS = 32
_TEXTS_AN_HOUR = 300
_TEXT_CHARS = 500


def summarise_hours(store: Store, options: DriftSettings, hours: Windows) -> None:
    scope = hours.sql("hour")
    version = store.new_version("drift_hours")
    for figures in (OF_CALLS, (FEEDBACK,)):
        store.execute(f"""
            INSERT INTO drift_hours (app, hour, series, part, users, sums, version)
            SELECT *, {version} FROM ({_sums(figures, rows_of(figures[0], options, hours))})""")
    store.sweep("drift_hours", scope, version)
    store.replace("drift_texts", scope, _texts(options, hours))


def rows_of(figure: Figure, options: DriftSettings, hours: Windows) -> str:
    """A SELECT of the rows that `figure` reads, with their `ts`, `app`, `id` and `author`."""
    within = hours.sql()
    if figure is not FEEDBACK:
        return f"""
            SELECT *, {_author(options)} AS author,
                id IN (
                    SELECT call_id FROM detector_checks WHERE {within} AND category = 'refusal'
                ) AS was_checked,
                id IN (
                    SELECT call_id FROM findings
                    WHERE {within} AND category IN ('refusal', 'over_refusal')
                ) AS was_refused
            FROM call_facts WHERE {within}"""
    # Feedback counts in the hour in which it was given: by its call's hour, the newest hours
    # would hold only the quickest raters.
    given = f"FROM raw_feedback WHERE {within} AND versus_call_id = '' AND score IS NOT NULL"
    user = "user" if options.unit == "user" else "''"
    return f"""
        SELECT f.ts AS ts, t.app AS app, f.call_id AS id, t.author AS author, f.score AS score,
            t.sampled AS sampled
        FROM (
            SELECT if(call_id = '', concat('c:', conversation), concat('r:', call_id)) AS target,
                call_id, max(r.ts) AS ts, argMax(r.score, (r.ts, id)) AS score
            FROM (SELECT * {given}) AS r GROUP BY target, call_id, name, toStartOfHour(r.ts)
        ) AS f
        ANY LEFT JOIN (
            SELECT concat('r:', id) AS target, app, {_author(options)} AS author, sampled
            FROM raw_calls
            WHERE (ts, id) IN (SELECT ts, id FROM call_index WHERE id IN (SELECT call_id {given}))
            UNION ALL
            SELECT unit, app, if({user} != '', {user}, substring(unit, 3)), false
            FROM conversations
            WHERE unit IN (SELECT concat('c:', conversation) {given} AND call_id = '')
        ) AS t USING target
        WHERE t.app != ''"""


def _author(options: DriftSettings) -> str:
    """SQL for who made a call. One author's calls tend to be alike, so they count together."""
    by_user = "user != '', user, " if options.unit == "user" else ""
    return f"multiIf({by_user}conversation != '', conversation, parent_id != '', parent_id, id)"


def _sums(figures: Sequence[Figure], rows: str) -> str:
    means = ", ".join(
        f"('{figure.name}', '{part}', avg({value}))"
        for figure in figures
        for part, value in figure.parts.items()
    )
    return f"""
        SELECT app, hour, mean.1 AS series, mean.2 AS part,
            countResample(0, {GROUPS}, 1)(grp) AS users,
            sumResample(0, {GROUPS}, 1)(assumeNotNull(mean.3), grp) AS sums
        FROM (
            SELECT app, toStartOfHour(ts) AS hour, sipHash64(author) % {GROUPS} AS grp,
                [{means}] AS means
            FROM ({rows}) GROUP BY app, hour, author
        )
        ARRAY JOIN means AS mean
        WHERE mean.3 IS NOT NULL
        GROUP BY app, hour, series, part"""


def _texts(options: DriftSettings, hours: Windows) -> str:
    sides = ", ".join(
        f"('{series}', leftUTF8({column}, {_TEXT_CHARS * (series not in options.ignore)}))"
        for series, column in TOPICS.items()
    )
    # A hash of 52 bits survives JSON.
    return f"""
        SELECT * FROM (
            SELECT app, side.1 AS series, toStartOfHour(ts) AS hour, id AS call_id, arrived,
                bitShiftRight(sipHash64('topics', id), 12) AS draw, side.2 AS text,
                toUInt32(sipHash64({_author(options)})) AS author
            FROM call_events ARRAY JOIN [{sides}] AS side
            WHERE {hours.sql()} AND sampled AND (is_root OR is_request) AND side.2 != ''
            ORDER BY NOT is_root, ts LIMIT 1 BY app, series, hour, author
        )
        ORDER BY draw LIMIT {_TEXTS_AN_HOUR} BY app, series, hour"""
