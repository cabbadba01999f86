"""Overview."""

from dataclasses import replace

from vqmon_dashboards.catalogue import energy, performance, pipeline, safety, sql, value
from vqmon_dashboards.catalogue.breakdown import BREAKDOWN
from vqmon_dashboards.catalogue.model import Kind, Panel, Unit, View
from vqmon_dashboards.catalogue.sql import UNITS, amount, decimal, figure, percent, text
from vqmon_model import measures as m

_PILLARS = {
    "economic": "Needs a price and a value",
    "social": "Needs feedback scores",
    "ethical": "Needs scanned or sampled text",
    "environmental": "Needs an energy figure",
}
SCORES_IN_SCOPE = " AND ".join(
    f"s.{name} = {sql.choice(name)}" for name in ("app", "model", "variant")
)
_NO_PILLAR = "No pillar has data in this range. Send feedback with vqmon.feedback."
_LAST = f"""(
    SELECT * FROM vq_scores AS s
    WHERE {SCORES_IN_SCOPE} AND {sql.between("s.bucket", "intDiv(t_from, 3600) * 3600")}
    ORDER BY s.bucket DESC LIMIT 1
) AS s"""
# The hour under way may have no score yet. Any other score is named by its date.
_IS_CURRENT = "t_to + 300 >= toUInt32(now()) AND s.bucket + 7200 > now()"
_DATE = f"concat('24 hours to ', {sql.clock('least(s.bucket + 3600, now())')})"
_WHEN = f"if({_IS_CURRENT}, 'Last 24 hours', {_DATE})"
_IF_EARLIER = f"if({_IS_CURRENT}, '', concat({_DATE}, '. '))"
_MISSING = "arrayStringConcat(arrayFilter(name -> name != '', [{}]), ', ')".format(
    ", ".join(f"if(s.{name} IS NULL, '{name}', '')" for name in _PILLARS)
)


def _interval(name: str) -> str:
    return text("95% interval ", decimal(f"s.{name}_low"), " to ", decimal(f"s.{name}_high"))


def _of_last_score(*parts: str) -> str:
    # An aggregate, so that there is one row even when there is no score.
    last = f"SELECT {figure(*parts)} FROM {_LAST}"
    one_row = figure("anyOrNull(f.value)", "any(f.note)", "any(f.warning)")
    return sql.finish(f"SELECT {one_row}\nFROM ({last}) AS f")


def _pillar(name: str, need: str) -> str:
    basis = text(", from ", sql.coverage(f"s.{name}_coverage"), " of units")
    known = f"concat({_IF_EARLIER}, {_interval(name)}, {basis})"
    return f"('{name.capitalize()}', s.{name}, if(s.{name} IS NULL, '{need}', {known}))"


def _scores_over_time(what: dict[str, str]) -> str:
    """Each step shows its last hour's score."""
    values = {name: f"argMax(tuple({column}), s.bucket).1" for name, column in what.items()}
    return sql.finish(f"""
        SELECT {sql.time_of("s.bucket", "greatest(t_step, 3600)")}, {sql.columns(values)}
        FROM vq_scores AS s
        WHERE {SCORES_IN_SCOPE} AND {sql.between("s.bucket", "intDiv(step_from, 3600) * 3600")}
        GROUP BY time ORDER BY time""")


ALERTS_IN_SCOPE = sql.unless_all("app", f"a.app IN ('', {sql.choice('app')})")
_LASTS = "a.fired_at < toDateTime(t_to) AND coalesce(a.resolved_at >= toDateTime(t_to), 1)"
_FIRING = f"{_LASTS} AND NOT a.silenced"
_DECISION = ", ".join([
    text("Silenced until ", sql.clock("a.silenced_until"), ". "),
    text("Accepted ", sql.clock("a.accepted_at"), ". "),
])  # fmt: skip

VIEW = View("overview", "Overview", "Is it worth it, and is it getting worse?", (
    Panel(
        "vq", Kind.STAT, "VQ score",
        "From 0 to 1, how good is it on money, users, harm and carbon together?", Unit.SCORE,
        _of_last_score(
            "s.vq",
            f"if(s.vq IS NULL, '', concat({_WHEN}, '. ', {_interval('vq')}))",
            f"if(s.partial AND s.vq IS NOT NULL, concat('Partial: missing ', {_MISSING}), '')",
        ),
        width=6, empty=m.NO_VQ,
    ),
    Panel(
        "bottleneck", Kind.STAT, "Weakest pillar",
        "What holds VQ back, and which stage does utility's bottleneck point to?", Unit.TEXT,
        _of_last_score(
            "nullIf(initcap(toString(s.weakest)), '')",
            f"if(s.vq IS NULL, '', concat({_IF_EARLIER}, "
            "if(s.utility IS NULL, 'Weakest known factor of utility: ', "
            f"{text('Utility ', decimal('s.utility'), '. Bottleneck: ')}), "
            "s.bottleneck, ' (', s.stage, ')'))",
        ),
        width=6, empty=m.NO_VQ,
    ),
    value.VCR,
    Panel(
        "firing", Kind.STAT, "Firing alerts",
        "How many alerts fire at the end of the range, and are not silenced?",
        Unit.COUNT,
        sql.finish(f"""
            WITH countIf({_FIRING} AND a.severity = 'critical') AS critical,
                nullIf(countIf({_LASTS} AND a.silenced), 0) AS quiet
            SELECT {figure(
                f"countIf({_FIRING})",
                text("", text("", "quiet", " more silenced. "), "",
                     f"countIf({sql.between('a.fired_at')})", " began in this range"),
                f"if(critical > 0, {text('', 'critical', ' critical')}, '')",
            )}
            FROM alerts AS a WHERE {ALERTS_IN_SCOPE}"""),
        width=6,
    ),
    performance.CALL_COUNT,
    performance.LATENCY,
    performance.TOKENS,
    value.COST,
    Panel(
        "feedback", Kind.STAT, "Feedback", "What is the mean score of rated units, from 0 to 1?",
        Unit.SCORE,
        UNITS.total(figure(
            m.SATISFACTION,
            f"""if(sum(u.rated) = 0, '', {text(
                "", amount("sum(u.rated)"), " rated, ", percent(m.RATED_SHARE), " of units"
            )})""",
        )),
        width=4, empty="Send a score with vqmon.feedback.",
    ),
    replace(energy.CARBON, width=4),
    value.DOUBTS,
    performance.UNTIMED,
    pipeline.SET_ASIDE,
    BREAKDOWN,
    Panel(
        "vq-over-time", Kind.LINES, "VQ over time",
        "Is it getting worse? Each point covers 24 hours, with its 95% interval.", Unit.SCORE,
        _scores_over_time({
            "VQ": "if(s.partial, NULL, s.vq)", "Partial VQ": "if(s.partial, s.vq, NULL)",
            "low": "s.vq_low", "high": "s.vq_high",
        }),
        width=16, empty=m.NO_VQ, finest_s=3600,
    ),
    Panel(
        "pillars", Kind.BARS, "Pillars", "How did each score over the range's last 24 hours?",
        Unit.SCORE,
        sql.finish(f"""
            SELECT pillar.1 AS label, pillar.2 AS value, pillar.3 AS note FROM {_LAST}
            ARRAY JOIN [{", ".join(_pillar(*item) for item in _PILLARS.items())}] AS pillar"""),
        width=8, empty=_NO_PILLAR,
    ),
    Panel(
        "alerts", Kind.TABLE, "Alerts", "What changed, since when, and why?", Unit.TEXT,
        sql.finish(f"""
            SELECT a.id AS id, a.rule AS "Rule",
                if(a.silenced, 'silenced', toString(a.state)) AS "State", a.severity AS "Severity",
                a.app AS "App", a.since AS "Since", a.summary AS "What changed",
                trimRight(concat({_DECISION}, a.reason)) AS "Note"
            FROM alerts AS a
            WHERE {ALERTS_IN_SCOPE} AND a.pending_at < toDateTime(t_to)
                AND coalesce(a.resolved_at >= toDateTime(t_from), 1)
                AND (a.fired_at IS NOT NULL OR a.state = 'pending')
            ORDER BY a.state = 'resolved', a.silenced, a.state = 'pending', a.since DESC, a.id
            LIMIT 50"""),
        width=24, units={"State": Unit.STATE, "Severity": Unit.STATE, "Since": Unit.TIME},
        empty="No alerts in this range.", opens="alert",
    ),
    value.VCR_OVER_TIME,
    Panel(
        "pillars-over-time", Kind.LINES, "Pillars over time", "Which of them moved?", Unit.SCORE,
        _scores_over_time({name.capitalize(): f"s.{name}" for name in _PILLARS}),
        empty=_NO_PILLAR, finest_s=3600,
    ),
    safety.LIGHTLY_CHECKED,
))  # fmt: skip
