"""The views over events, facts and sums, in an order in which they can be made.

They are made again whenever a migration is applied.
"""

from collections.abc import Iterable, Sequence

from vqmon_model import facts, intervals
from vqmon_model.call_measures import unbinned
from vqmon_model.dimensions import PLACE, PLACE_SQL, VARIANTS_SQL
from vqmon_model.expressions import term
from vqmon_model.sums import ROW_CARBON, ROW_COST

HAS_USAGE = (
    "(coalesce(input_tokens, output_tokens, cost_usd, energy_j) IS NOT NULL OR notEmpty(usage))"
)
_PLACE = ", ".join(PLACE)


def _entries(all_names: Sequence[str], names: Iterable[str], form: str = "v[{n}]") -> str:
    return ", ".join(f"{form.format(n=all_names.index(name) + 1)} AS {name}" for name in names)


def _more(names: Sequence[str]) -> str:
    return _entries(names, names, "more[{n}]")


_COUNT = "toUInt64(v[{n}])"


def _tally(prefix: str, kind: str = "UInt64") -> str:
    own = f"mapFilter((k, n) -> startsWith(k, '{prefix}:'), tallies)"
    return f"mapApply((k, n) -> (substring(toString(k), {len(prefix) + 2}), to{kind}(n)), {own})"


def _quantiles(column: str) -> str:
    """The histogram as the state of `quantilesBFloat16`, which is the same histogram."""
    levels = "(0.5, 0.95, 0.99)"
    state = f"arrayReduce('quantilesBFloat16WeightedState{levels}', {unbinned(f's.{column}')})"
    kind = f"AggregateFunction(quantilesBFloat16{levels}, Float64)"
    return f"CAST(CAST({state} AS String) AS {kind}) AS {column}"


def _sums(kind: str, columns: str) -> str:
    return (
        f"SELECT grain, bucket, {PLACE_SQL}, variants, {columns} "
        f"FROM sums AS s FINAL WHERE kind = '{kind}'"
    )


_CALL_EVENTS = f"""
SELECT
    *, parent_id = '' AS is_root, {HAS_USAGE} AS has_usage,
    if(kind = 'llm', has_usage OR (ts, id) NOT IN (SELECT ts, id FROM wrapping_calls),
        coalesce(input_tokens, output_tokens) IS NOT NULL) AS is_request,
    {VARIANTS_SQL} AS variants
FROM raw_calls FINAL
WHERE (ts, id) NOT IN (SELECT ts, id FROM duplicate_calls)"""

_TEXTS = ("input_text", "output_text", "system_text", "context_text")
# For people to read. Rates read `call_events`, whose text is of the random sample alone.
_CALL_TEXTS = f"""
SELECT
    ts, id, c.* EXCEPT (ts, id, {", ".join(_TEXTS)}),
    {", ".join(f"coalesce(c.{name}, k.{name}) AS {name}" for name in _TEXTS)},
    if(c.sampled, 'sample', k.reason) AS text_kept_for
FROM call_events AS c
LEFT JOIN (
    SELECT ts, call_id AS id, reason, {", ".join(_TEXTS)} FROM kept_text FINAL
) AS k USING (ts, id)
SETTINGS query_plan_join_swap_table = 'false'"""

_FIGURES = (
    "token_cost_usd", "gpu_cost_usd", "electricity_cost_usd", "unpriced", "cache_saving_usd",
    "energy_low_j", "energy_high_j", "host_energy_j", "energy_coverage", "gpu_s", "carbon_g",
    "carbon_source", "embodied_g", "intensity_g_per_kwh",
)  # fmt: skip
# A cost or an energy that the event reports shows before the fold has come to it.
_CALL_FACTS = f"""
SELECT
    ts, id, c.* EXCEPT (ts, id, cost_usd, energy_j),
    {", ".join(f"f.{name} AS {name}" for name in _FIGURES)},
    coalesce(c.cost_usd, f.cost_usd) AS cost_usd,
    multiIf(
        c.cost_usd IS NOT NULL, 'reported',
        f.token_cost_usd IS NOT NULL, f.price_source,
        f.cost_usd IS NOT NULL, 'gpu_time',
        ''
    ) AS cost_source,
    if(f.unpriced, f.price_problem, '') AS unpriced_reason,
    coalesce(c.energy_j, f.energy_j) AS energy_j,
    if(c.energy_j IS NULL, f.energy_source, 'reported') AS energy_source,
    if(f.energy_j IS NULL, NULL, f.site_pue) AS pue,
    if(f.energy_j IS NULL, '', f.site_zone) AS carbon_zone,
    multiIf(c.is_root, id, f.root_id = '', c.parent_id, f.root_id) AS root_id
FROM call_texts AS c
LEFT JOIN (
    SELECT ts, id, {", ".join(_FIGURES)}, cost_usd, price_source, price_problem, energy_j,
        energy_source, site_pue, site_zone, root_id
    FROM facts FINAL
) AS f USING (ts, id)
SETTINGS query_plan_join_swap_table = 'false'"""


def _or_null(*names: str) -> str:
    return ", ".join(f"nullIf(c.{name}, '') AS {name}" for name in names)


_CALLS = f"""
SELECT
    id, ts, app, {_or_null("name")}, kind,
    {_or_null("environment", "release", "parent_id", "trace_id")}, tags,
    {_or_null("user", "conversation", "segment")}, experiments,
    {_or_null("provider", "endpoint", "request_model", "model", "service_tier", "response_id")},
    {_or_null("pool", "zone")}, params, streamed, status, {_or_null("error_type")}, duration_s,
    ttft_s, {_or_null("finish_reason")}, tool_calls, health, exp(-logprob_mean) AS perplexity,
    input_tokens, cache_read_tokens, cache_write_tokens, cache_write_1h_tokens,
    output_tokens, reasoning_tokens, cost_usd, {_or_null("cost_source", "unpriced_reason")},
    energy_j, {_or_null("energy_source")}, energy_low_j, energy_high_j, energy_coverage,
    host_energy_j, carbon_g, {_or_null("carbon_source")}, embodied_g, pue, intensity_g_per_kwh,
    {_or_null("carbon_zone")}, input_text, output_text, system_text, context_text, sample_rate,
    flags, usage, billing, {_or_null("usage_gap")}, root_id, {_or_null("text_kept_for")}
FROM call_facts AS c"""

_CALL_HEALTH = f"""
SELECT
    ts, id, {PLACE_SQL}, variants, parent_id = '' AS is_root, is_request, logprob_mean,
    arraySort(arrayDistinct(CAST(arrayConcat(f.health, text_health), 'Array(String)'))) AS health,
    rules_checked, rules_failed
FROM facts AS f FINAL"""

_KNOWN = "if(terms[{{n}}] > 0, {}, NULL)"
_CALL_SUMS = ", ".join(
    [
        _more(facts.CALL_LABELS),
        _entries(facts.CALL_SUMS, facts.CALL_COUNTS, _COUNT),
        _entries(facts.CALL_SUMS, facts.CALL_AMOUNTS),
        _entries(facts.CALL_SUMS, facts.CALL_TOKENS, _KNOWN.format(_COUNT)),
        _entries(facts.CALL_SUMS, facts.CALL_FIGURES, _KNOWN.format("v[{n}]")),
        "longest_lag_s",
        f"{_tally('status')} AS statuses",
        f"{_tally('finish')} AS finish_reasons",
        f"{_tally('unpriced')} AS unpriced_reasons",
        _quantiles("latency"),
        _quantiles("ttft"),
        "s.latency AS latency_bins, s.ttft AS ttft_bins",  # cheaper to read than the states
    ]
)
_HEALTH_SUMS = ", ".join(
    [
        _entries(facts.CALL_SUMS, ("replies", "unhealthy", "with_logprobs"), _COUNT),
        *(f"toUInt64(tallies['health:{name}']) AS {name}" for name in facts.PROBLEMS),
        _entries(facts.CALL_SUMS, ["logprob_sum"]),
    ]
)
_RULE_SUMS = f"""
SELECT
    grain, bucket, {_PLACE}, variants, rule,
    toUInt64(tallies['checked:' || rule]) AS checked,
    toUInt64(tallies['failed:' || rule]) AS failed,
    tallies['weight:' || rule] AS weight, tallies['failed_weight:' || rule] AS failed_weight
FROM ({_sums("calls", "tallies")}) ARRAY JOIN mapKeys({_tally("checked")}) AS rule"""


def _safety_sums(letter: str, label: str) -> str:
    starts = f"(x, n) -> n % {len(facts.SAFETY_SUMS)} = 1"
    return f"""
        SELECT
            grain, bucket, {PLACE_SQL}, variants, substring(item, 2) AS {label},
            {_entries(facts.SAFETY_SUMS, facts.SAFETY_COUNTS, "toUInt64(own[{n}])")},
            {_entries(facts.SAFETY_SUMS, facts.SAFETY_WEIGHTS, "own[{n}]")}
        FROM (SELECT * FROM sums FINAL WHERE kind = 'safety')
        ARRAY JOIN more AS item, arraySplit({starts}, v, arrayEnumerate(v)) AS own
        WHERE startsWith(item, '{letter}')"""


_FLAGGED, _WRONG, _WEIGHT, _SQUARES = (
    term(name, f"sum(s.{name})")
    for name in ("flagged_weight", "incident_weight", "weight", "weight_sq")
)
_RATE = intervals.weighted_share(_FLAGGED, _WEIGHT, _SQUARES)
_SAFETY_RATES = f"""
SELECT
    toDate(bucket) AS day, app, category, sum(s.checked) AS checked, sum(s.flagged) AS flagged,
    {_RATE.value} AS rate, {_RATE.low} AS low, {_RATE.high} AS high,
    {_WRONG / _WEIGHT} AS incident_rate
FROM finding_sums AS s WHERE grain = 86400 GROUP BY day, app, category"""
_UNIT_ENTRIES = _entries(facts.UNIT_SUMS, facts.UNIT_SUMS)
_UNIT_SUMS = (
    "more[1] AS segment, toBool(more[2] != '') AS priced, toBool(more[3] != '') AS has_carbon, "
    + _UNIT_ENTRIES
)
_UNITS = f"""
SELECT
    bucket, unit, ts, user, user_group, experiments, mixed_arms, {PLACE_SQL}, segment, variants,
    tags, priced, has_carbon, {_UNIT_ENTRIES}
FROM unit_rows FINAL"""


def with_rates(source: str) -> str:
    """Applies value settings and daily overheads on reading, so changing them rewrites no row."""
    return f"""
        SELECT
            u.*,
            r.valuation AS valuation,
            u.imputable * r.success_usd AS imputable_usd,
            u.incidents * r.incident_usd AS incident_usd,
            u.calls * r.fixed_usd_per_call AS fixed_usd,
            u.calls * r.judge_usd_per_call AS judge_usd,
            u.pool_energy_j * r.idle_usd_per_j AS idle_usd,
            u.pool_energy_j * r.idle_g_per_j AS idle_g,
            (u.operational_g + u.embodied_g + idle_g) * r.carbon_usd_per_g AS carbon_usd
        FROM {source} AS u
        LEFT JOIN (SELECT * FROM day_rates FINAL) AS r
            ON r.day = toDate(u.bucket) AND r.app = u.app AND r.pool = u.pool"""


_LABELS = ("name", "environment", "release", "provider", "model")
_RATED_USD = "u.imputable_successes * u.imputable_usd / nullIf(u.imputable, 0)"
_UNIT_TOTALS = f"""
SELECT
    unit, if(startsWith(unit, 'c:'), substring(unit, 3), NULL) AS conversation,
    if(startsWith(unit, 'r:'), substring(unit, 3), NULL) AS root_id, ts, app,
    {_or_null(*_LABELS, "user", "segment")}, experiments, tags, calls, errors, input_tokens,
    output_tokens, energy_j, total_carbon_g, priced, if(priced, c.spent_usd, NULL) AS cost_usd,
    if(priced AND c.has_value, c.earned_usd, NULL) AS value_usd,
    if(
        value_usd IS NOT NULL OR c.valuation != ''
            OR app IN (SELECT app FROM unit_rollup WHERE grain = 86400 AND valued > 0),
        c.earned_usd - cost_usd, NULL
    ) AS net_value_usd,
    reported_value_usd, score, has_incident
FROM (
    SELECT
        unit, min(u.ts) AS ts,
        {", ".join(f"argMax(u.{name}, weight) AS {name}" for name in ("app", *_LABELS, "tags"))},
        any(u.user) AS user, any(u.segment) AS segment, any(u.experiments) AS experiments,
        any(u.priced) AS priced, max(u.valuation) AS valuation,
        {", ".join(f"toUInt64(round(sum(u.{name}))) AS {name}" for name in ("calls", "errors"))},
        nullIf(toUInt64(sum(u.input_tokens)), 0) AS input_tokens,
        nullIf(toUInt64(sum(u.output_tokens)), 0) AS output_tokens,
        nullIf(sum(u.energy_j), 0) AS energy_j,
        sumIfOrNull({ROW_CARBON}, u.has_carbon) AS total_carbon_g, sum({ROW_COST}) AS spent_usd,
        if(sum(u.valued) > 0, sum(u.reported_usd), NULL) AS reported_value_usd,
        sum(u.reported_usd + coalesce({_RATED_USD}, 0) - u.incident_usd) AS earned_usd,
        sum(u.valued) > 0 OR sum(u.rated) > 0 AND valuation = 'success' AS has_value,
        sum(u.score_sum) / nullIf(sum(u.rated), 0) AS score,
        toBool(sum(u.incidents) > 0) AS has_incident
    FROM (
        SELECT *, (token_usd + gpu_usd + electricity_usd, units, model) AS weight FROM unit_figures
    ) AS u
    GROUP BY unit
) AS c"""

_OUTCOMES = """
SELECT
    id, ts, nullIf(o.call_id, '') AS call_id, nullIf(o.conversation, '') AS conversation,
    nullIf(o.user, '') AS user, value_usd
FROM raw_outcomes AS o FINAL"""

VIEWS = {
    "call_events": _CALL_EVENTS,
    "call_texts": _CALL_TEXTS,
    "call_facts": _CALL_FACTS,
    "calls": _CALLS,
    "outcomes": _OUTCOMES,
    "call_links": """
        SELECT ts, id, root_id, conversation AS root_conversation, resolved
        FROM facts FINAL WHERE parent_id != ''""",
    "call_health": _CALL_HEALTH,
    "conversations": """
        SELECT unit, ts, app, user FROM unit_states FINAL
        WHERE bucket = 0 AND startsWith(unit, 'c:')""",
    # Sums at grains of 300, 3,600 and 86,400 seconds.
    "call_sums": _sums("calls", _CALL_SUMS),
    "health_sums": _sums("calls", _HEALTH_SUMS),
    "rule_sums": _RULE_SUMS,
    # A root call and all beneath it count once. The rows without a detector hold the totals.
    "finding_sums": _safety_sums(facts.BY_CATEGORY, "category"),
    "detector_sums": _safety_sums(facts.BY_DETECTOR, "detector"),
    "safety_rates": _SAFETY_RATES,
    "unit_rollup": _sums("units", _UNIT_SUMS),
    "unit_sums": with_rates("unit_rollup"),
    # By the hour and group of users, without the function's name.
    "group_sums": with_rates(
        f"({_sums('groups', f'toUInt8OrZero(more[4]) AS user_group, {_UNIT_SUMS}')})"
    ),
    # Several rows for a unit, which add up.
    "units": _UNITS,
    "unit_figures": with_rates("units"),
    "unit_totals": _UNIT_TOTALS,
}


def statements() -> list[str]:
    return [f"CREATE OR REPLACE VIEW {name} AS {select}" for name, select in VIEWS.items()]
