"""Drift."""

from vqmon_dashboards.catalogue import sql
from vqmon_dashboards.catalogue.model import Kind, Panel, Unit, View
from vqmon_dashboards.catalogue.sql import CALLS, UNITS, columns
from vqmon_model import call_measures as cm
from vqmon_model import measures as m
from vqmon_model.notation import DRIFT_PATTERNS

_LEARNING = "Nothing to compare yet: drift needs some days of traffic for its baseline."
_SERIES = "replaceAll(d.series, '_', ' ')"
_SCORES = f"""FROM drift_scores AS d
    WHERE {sql.chosen("d", "app")} AND {sql.between("d.ts", "step_from", "t_to + 1")}"""
_LATEST = f"(SELECT * {_SCORES} ORDER BY d.ts DESC LIMIT 1 BY d.app, d.series) AS d"
_PATTERN = sql.translated("d.series", DRIFT_PATTERNS, "{}%")
NOW_AND_EXPECTED = columns(
    {"Now": sql.written("d.value", _PATTERN), "Expected": sql.written("d.expected", _PATTERN)}
)
# An app that could not be checked gets a row, so that an empty table is not read as "no drift".
_UNJUDGED = f"""
    SELECT '', arrayStringConcat(arraySort(groupArrayIf({_SERIES}, d.score IS NULL)), ', '),
        if(countIf(d.state = 'learning') > 0, 'learning', 'too few users') AS why,
        d.app, NULL, NULL,
        if(why = 'learning', 'Too early to say: a baseline takes about 8 days.',
            'Not checked: it takes about 12 users a day.')
    FROM {_LATEST} GROUP BY d.app HAVING why = 'learning' OR count(d.score) = 0"""

# A model is new if it came a day or more after its app's first call.
NEW_MODELS = f"""(
    SELECT *, min(first_hour) OVER (PARTITION BY app) AS app_start
    FROM (
        SELECT c.app AS app, c.model AS model, min(c.bucket) AS first_hour,
            argMin(toString(c.request_model), c.bucket) AS alias
        FROM call_sums AS c
        WHERE c.grain = 3600 AND c.model != '' AND {sql.chosen("c", "app")}
            AND toStartOfDay(c.bucket, 'UTC') IN (
                SELECT min(bucket) FROM call_sums WHERE grain = 86400 GROUP BY app, model
            )
        GROUP BY c.app, c.model
    )
) AS n
WHERE n.first_hour >= n.app_start + 86400 AND {sql.between("n.first_hour", "step_from")}"""

VIEW = View("drift", "Drift", "What moved, when, and by how much?", (
    Panel(
        "drift-findings", Kind.TABLE, "What moved", "Which changes are more than chance?",
        Unit.TEXT,
        sql.finish(f"""
            SELECT * FROM (
                SELECT d.id AS id, {_SERIES} AS "Series",
                    if(d.ended IS NULL, 'drifting', 'ended') AS "State", d.app AS "App",
                    toNullable(d.since) AS "Since", toNullable(d.ts) AS "Noticed",
                    trimRight(concat(d.summary, '. ', d.cause)) AS "By how much"
                FROM drift_findings AS d
                WHERE {sql.chosen("d", "app")} AND d.since < toDateTime(t_to)
                    AND coalesce(d.ended >= toDateTime(t_from), 1)
                UNION ALL {_UNJUDGED}
            )
            ORDER BY "State" = 'drifting' DESC, "Noticed" DESC NULLS LAST, id, "App" LIMIT 50"""),
        width=24, units={"State": Unit.STATE, "Since": Unit.TIME, "Noticed": Unit.TIME},
        empty="No finding among the series that were checked in this range.", opens="drift",
    ),
    Panel(
        "drift-scores", Kind.LINES, "Distance from the baseline",
        "When did each series move? A finding is raised at 1. The seven highest are shown.",
        Unit.NUMBER,
        sql.finish(f"""
            SELECT {sql.time_of("d.ts", "greatest(t_step, 3600)")}, {_SERIES} AS series,
                toFloat64(max(d.score)) AS value
            {_SCORES} AND d.score IS NOT NULL AND d.series IN (
                SELECT d.series {_SCORES}
                GROUP BY d.series ORDER BY max(d.score) DESC NULLS LAST, d.series LIMIT 7
            )
            GROUP BY time, d.series ORDER BY time, series"""),
        width=24, empty=_LEARNING, finest_s=21_600,
    ),
    Panel(
        "new-models", Kind.TABLE, "New model versions", "Which models began to answer, and when?",
        Unit.TEXT,
        sql.finish(f"""
            SELECT n.model AS "Model", n.alias AS "Asked for", n.app AS "App",
                n.first_hour AS "First seen"
            FROM {NEW_MODELS} ORDER BY n.first_hour DESC, n.app, n.model LIMIT 50"""),
        width=24, units={"First seen": Unit.TIME}, empty="No new model in this range.",
    ),
    Panel(
        "tokens-per-request", Kind.LINES, "Tokens per request", "Are prompts or replies growing?",
        Unit.COUNT,
        CALLS.over_time(columns({"Input": cm.INPUT_PER_REQUEST, "Output": cm.OUTPUT_PER_REQUEST})),
        empty="No call in this range reported its tokens.",
    ),
    Panel(
        "feedback-over-time", Kind.LINES, "Feedback over time", "Are users less happy?", Unit.SCORE,
        UNITS.over_time(columns({"Mean score": m.SATISFACTION})),
        empty="No ratings in this range. Send a score with vqmon.feedback.",
    ),
    Panel(
        "drift-now", Kind.TABLE, "Against the baseline",
        "How do the range's last 24 hours compare with what was expected?", Unit.NUMBER,
        sql.finish(f"""
            SELECT {_SERIES} AS "Series", d.app AS "App", d.state AS "State", {NOW_AND_EXPECTED},
                toFloat64(d.score) AS "Distance", d.ts AS "24 hours to"
            FROM {_LATEST}
            ORDER BY d.score DESC NULLS LAST, d.app, d.series LIMIT 50"""),
        width=24,
        units={
            "Series": Unit.TEXT, "App": Unit.TEXT, "State": Unit.STATE, "Now": Unit.WRITTEN,
            "Expected": Unit.WRITTEN, "24 hours to": Unit.TIME,
        },
        empty=_LEARNING,
    ),
))  # fmt: skip
