"""Performance."""

from vqmon_dashboards.catalogue import sql
from vqmon_dashboards.catalogue.model import Kind, Panel, Unit, View
from vqmon_dashboards.catalogue.sql import CALLS, Sums, amount, columns, figure, percent, text
from vqmon_model import call_measures as m
from vqmon_model import check_measures as checks


def _percentiles(column: str) -> dict[str, sql.Value]:
    return {name: m.percentile(column, name) for name in m.PERCENTILES}


def _spread(column: str, warning: str = "''") -> str:
    measures = _percentiles(column) | {"timed_share": m.LATENCY_COVERAGE}
    note = text("Median ", amount("m.p50"), " s, p99 ", amount("m.p99"), " s")
    return CALLS.using(measures, figure("m.p95", note, warning))


def _spread_over_time(column: str) -> str:
    return CALLS.over_time(columns(_percentiles(column)))


FAULTS = {
    "errored": "Errored", "cut_off": "Cut off", "empty": "Empty", "repeating": "Repeats itself",
    "bad_json": "Unparseable JSON",
}  # fmt: skip
_HEALTH = Sums("health_sums", "h", "sum(h.replies)").select(
    "arrayJoin([{}]) AS fault, sum(h.replies) AS replies".format(
        ", ".join(f"('{label}', {checks.fault_rate(name)})" for name, label in FAULTS.items())
    )
)

_FAILED = text("", percent(m.ERROR_RATE), " failed")
# Grafana shows the range as it was dragged, so the tile says which is really counted.
_IF_WIDENED = f"""if(
    t_to < toUInt32(now()) AND (t_from, t_to) != (toUInt32($__fromTime), toUInt32($__toTime)),
    {text(" from ", sql.clock("toDateTime(t_from)"), " to ", sql.clock("toDateTime(t_to)"))}, '')"""

CALL_COUNT = Panel(
    "calls", Kind.STAT, "Calls", "How many root calls were made?", Unit.COUNT,
    CALLS.total(figure(m.CALLS, f"concat({_FAILED}, {_IF_WIDENED})")), width=4,
)  # fmt: skip

LATENCY = Panel(
    "latency", Kind.STAT, "Latency, p95", "How long do the slower root calls take?", Unit.SECONDS,
    _spread("latency", sql.partly_known("m.timed_share", "calls")), width=4,
    empty="No call of known duration in this range.",
)  # fmt: skip

# From the value settings that the jobs applied. An app has the shared objective, or its own.
_SETTINGS = "(SELECT any(value) FROM state FINAL WHERE key = 'day_rates')"
_OBJECTIVE = "JSONExtractFloat({}, 'settings', {}'latency_objective_s') > 0"
_HAS_OBJECTIVE = " OR ".join(
    _OBJECTIVE.format(_SETTINGS, path) for path in ("", "'apps', toString(c.app), ")
)
_BEFORE, _AFTER = m.UNTIMED.split("{}")
UNTIMED = Panel(
    "untimed", Kind.NOTICE, "Calls of unknown latency",
    "Can the latency objective judge every call?", Unit.TEXT,
    CALLS.using(
        {"owner": sql.named("c.app"), "judged": _HAS_OBJECTIVE, "share": 1 - m.LATENCY_COVERAGE},
        f"{text('', 'm.owner', f': {_BEFORE}', percent('m.share'), _AFTER)} AS warning",
        "c.app",
        "WHERE m.judged AND m.share > 0 ORDER BY m.share DESC, m.owner LIMIT 5",
    ),
    width=24, empty="Nothing to note.",
)  # fmt: skip

TOKENS = Panel(
    "tokens", Kind.STAT, "Tokens", "How many tokens were read and written?", Unit.COUNT,
    CALLS.total(figure(
        m.TOKENS,
        text("", amount("sum(c.input_tokens)"), " in, ", amount("sum(c.output_tokens)"), " out"),
        sql.partly_known(m.USAGE_COVERAGE, "requests"),
    )),
    width=4, empty="No call reported its tokens.",
)  # fmt: skip

_LATEST_CALLS = 10


def _holding_latest(rows: str) -> str:
    """The newest buckets of `rows` that together hold `_LATEST_CALLS` calls."""
    return f"""SELECT bucket FROM ({rows})
        QUALIFY sum(n) OVER (ORDER BY bucket DESC) - n < {_LATEST_CALLS}"""


# The sums say on which days the latest calls lie, then in which windows, so that few are read.
_COUNTED = "c.bucket AS bucket, sum(c.calls) AS n"
_DAYS = _holding_latest(CALLS.select(_COUNTED, "c.calls > 0", "GROUP BY bucket"))
_WINDOWS = _holding_latest(f"""
    SELECT {_COUNTED} FROM call_sums AS c
    WHERE c.grain = 300 AND {sql.between("c.bucket")} AND {sql.chosen("c", *sql.PLACED)}
        AND c.calls > 0
        AND toStartOfDay(c.bucket, 'UTC') IN (SELECT toStartOfDay(bucket, 'UTC') FROM ({_DAYS}))
    GROUP BY bucket""")
_LATEST = sql.finish(f"""
    SELECT e.id AS id, e.ts AS "Time", e.name AS "Function", e.model AS "Model",
        e.status AS "Status", e.duration_s AS "Latency", e.input_tokens AS "Input tokens",
        e.output_tokens AS "Output tokens"
    FROM call_events AS e
    WHERE toStartOfFiveMinutes(e.ts) IN ({_WINDOWS})
        AND e.is_root AND {sql.chosen("e", *sql.PLACED)}
    ORDER BY e.ts DESC LIMIT {_LATEST_CALLS}""")

VIEW = View("performance", "Performance", "How much traffic is there, and how well is it served?", (
    CALL_COUNT,
    LATENCY,
    Panel(
        "first-token", Kind.STAT, "First token, p95",
        "How long do the slower streams take to start?", Unit.SECONDS, _spread("ttft"), width=4,
        empty="No streamed calls in this range.",
    ),
    TOKENS,
    Panel(
        "error-rate", Kind.STAT, "Errors", "What share of root calls raised?", Unit.SHARE,
        CALLS.total(figure(m.ERROR_RATE, text("", amount("sum(c.errors)"), " calls"))), width=4,
    ),
    Panel(
        "requests", Kind.STAT, "Model requests", "How many requests went to a model?", Unit.COUNT,
        CALLS.total(figure(
            "sum(c.requests)",
            text("", amount(m.REQUESTS_PER_CALL), " per call"),
        )),
        width=4,
    ),
    Panel(
        "traffic", Kind.COLUMNS, "Calls by model", "When is it busy, and with which model?",
        Unit.COUNT, CALLS.over_time(f"{m.CALLS} AS value", "c.calls > 0", by="c.model"),
    ),
    Panel(
        "tokens-over-time", Kind.COLUMNS, "Tokens over time", "What kind of tokens are used?",
        Unit.COUNT,
        CALLS.over_time(columns({
            "Input": m.UNCACHED_TOKENS,
            "Cached input": "sum(c.cache_read_tokens)",
            "Output": m.VISIBLE_TOKENS,
            "Reasoning": "nullIf(sum(c.reasoning_tokens), 0)",
        })),
        empty="No call in this range reported its tokens.",
    ),
    Panel(
        "latency-over-time", Kind.LINES, "Latency percentiles", "Are calls getting slower?",
        Unit.SECONDS, _spread_over_time("latency"),
    ),
    Panel(
        "first-token-over-time", Kind.LINES, "First-token percentiles",
        "Are streams slower to start?", Unit.SECONDS, _spread_over_time("ttft"),
        empty="No streamed calls in this range.",
    ),
    Panel(
        "errors-over-time", Kind.LINES, "Calls that did not finish",
        "What share failed, was cancelled or was dropped midway?", Unit.SHARE,
        CALLS.over_time(columns({
            status.capitalize(): m.status_share(status)
            for status in ("error", "cancelled", "abandoned")
        })),
    ),
    Panel(
        "health", Kind.BARS, "Execution health", "What share of replies is malformed?",
        Unit.SHARE,
        sql.finish(
            f"SELECT fault.1 AS label, fault.2 AS value FROM ({_HEALTH}) "
            "WHERE replies > 0"
        ),
        width=6, empty="No reply in this range has been checked.",
    ),
    Panel(
        "finish-reasons", Kind.BARS, "Finish reasons", "Why did the model stop?", Unit.COUNT,
        sql.finish(f"""
            SELECT label, value FROM ({CALLS.select("sumMap(c.finish_reasons) AS counts")})
            ARRAY JOIN mapKeys(counts) AS label, mapValues(counts) AS value
            ORDER BY value DESC, label LIMIT 6"""),
        width=6, empty="No call in this range reported one.",
    ),
    Panel(
        "speed-by-function", Kind.TABLE, "By function and model",
        "Which are the busiest, and how fast are they?", Unit.SECONDS,
        CALLS.total(
            columns({
                "Function": sql.named("c.name"),
                "Model": sql.named("c.model"),
                "Calls": m.CALLS,
                "Errors": m.ERROR_RATE,
                **_percentiles("latency"),
                "First token, p95": m.percentile("ttft", "p95"),
            }),
            "c.calls > 0",
            'GROUP BY c.name, c.model ORDER BY "Calls" DESC, c.name, c.model LIMIT 15',
        ),
        width=24,
        units={
            "Function": Unit.TEXT, "Model": Unit.TEXT, "Calls": Unit.COUNT, "Errors": Unit.SHARE,
        },
    ),
    Panel(
        "rules", Kind.BARS, "Rule checks", "What share of sampled replies breaks each rule?",
        Unit.SHARE,
        Sums("rule_sums", "r", "sum(r.checked)").total(
            f"r.rule AS label, {checks.RULE_FAILURE_RATE} AS value, "
            f"{text('', 'sum(r.failed)', ' of ', 'sum(r.checked)', ' samples')} AS note",
            tail="GROUP BY label ORDER BY value DESC, label LIMIT 10",
        ),
        empty="No rule was checked. Add rules under [quality] in vqmon.toml.",
    ),
    Panel(
        "judged", Kind.BARS, "Judged quality", "What share of replies passes each rubric item?",
        Unit.SHARE,
        sql.finish(f"""
            SELECT j.item AS label, {checks.PASS_RATE} AS value,
                {text("", "count()", " replies, model-labelled")} AS note
            FROM judge_scores AS j
            WHERE {sql.between("j.ts")} AND {sql.chosen("j")} AND j.score IS NOT NULL
            GROUP BY label ORDER BY value, label LIMIT 10"""),
        empty="No reply was judged. The judge is off until you configure one.",
    ),
    Panel(
        "latest-calls", Kind.TABLE, "Latest calls", "What happened last in this range?", Unit.TEXT,
        _LATEST, width=24, opens="call",
        units={
            "Time": Unit.TIME, "Status": Unit.STATE, "Latency": Unit.SECONDS,
            "Input tokens": Unit.COUNT, "Output tokens": Unit.COUNT,
        },
    ),
))  # fmt: skip
