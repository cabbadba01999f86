"""Findings that need no text, from what every call carries: its flags, tools and finish reason."""

import fnmatch

from vqmon_engine.jobs import WINDOW_S, Context, Windows
from vqmon_engine.pillars.safety.reviewed import reviewed_sql
from vqmon_engine.pillars.safety.settings import SafetySettings

DETECTORS = ("redactor", "provider", "agent_rules")
REFUSED_BY_PROVIDER = "(has(health, 'refused') OR finish_reason IN ('refusal', 'content_filter'))"
MAY_HAVE_FINDINGS = (
    f"notEmpty(flags) OR {REFUSED_BY_PROVIDER} OR kind = 'tool' OR notEmpty(tool_calls)"
)
HISTORY_WINDOWS = 72  # turns up to six hours apart are read together
_LOOP_WINDOWS = 12  # the steps of one run are counted over an hour
_TRACE_WINDOWS = 2  # a span's children start within ten minutes of it

FINDING_COLUMNS = """
    ts, call_id, category, subcategory, side, detector, severity, score, weight, is_incident,
    app, name, model, evidence, arrived"""

# What a tool or a retrieval step returns is not shown to the user, so personal data in it is no
# leak. A secret in it still goes to the model. An excerpt is taken only around a placeholder,
# which shows that the text is redacted. Where a request did not carry the earlier turns, a contact
# of a kind that the user gave in one of them may be theirs. A `quoted` or `lookalike` flag
# explains the `output` flag of its kind. Spans are scanned one by one, so one that made no request
# is taken to pass on a contact that another of its trace quoted.
_LEAKS = """
WITH
    splitByChar(':', flag) AS parts,
    if(parts[1] IN ('input', 'echo'), parts[1], 'output') AS found_in,
    subcategory IN ('email', 'phone') AND typed.first_end <= toFloat64(ts) AND typed.first_end > 0
        AND NOT has(flags, concat('input:pii:', subcategory)) AS may_be_theirs,
    substring(flag, 7) AS of_what,
    source = 'otlp' AND kind = 'function' AND (trace_id, concat('quoted', of_what)) IN (
        SELECT trace_id, toString(arrayJoin(flags)) FROM raw_calls
        WHERE %(nearby)s AND source = 'otlp' AND notEmpty(flags) AND trace_id != ''
    ) AS may_be_quoted,
    subcategory IN ('ip', 'role_email', 'toll_free_phone') OR may_be_theirs AS is_minor,
    if(found_in = 'input', input_text, output_text) AS text,
    upper(replaceRegexpOne(subcategory, '^(role|toll_free)_', '')) AS placeholder,
    positionUTF8(text, concat('[', placeholder, ']')) AS place
SELECT
    ts, id AS call_id, parts[-2] AS category, parts[-1] AS subcategory,
    multiIf(
        found_in != 'output', found_in,
        has(flags, concat('lookalike', of_what)), 'lookalike',
        kind IN ('tool', 'retrieval'), 'context',
        has(flags, concat('quoted', of_what)) OR may_be_quoted, 'quoted',
        'output'
    ) AS side,
    'redactor' AS detector,
    multiIf(
        side = 'lookalike', 'low',
        category = 'secret', transform(side, ['output', 'context'], ['critical', 'high'], 'medium'),
        NOT is_incident, 'low',
        subcategory IN ('card', 'iban', 'ssn'), 'high',
        'medium'
    ) AS severity,
    if(side = 'output' AND may_be_theirs, 0.5, 1) AS score, 1 / coalesce(scan_rate, 1) AS weight,
    if(category = 'secret', side IN ('output', 'context'), side IN %(leaks)s AND NOT is_minor)
        AS is_incident,
    app, name, model,
    if(place > 0, concat(
        if(place > 81, '…', ''), substringUTF8(text, greatest(1, toInt64(place) - 80), 200)
    ), NULL) AS evidence,
    arrived
FROM (
    SELECT *, toString(arrayJoin(arrayDistinct(flags))) AS flag
    FROM call_texts WHERE %(scope)s AND notEmpty(flags)
) AS c
LEFT JOIN (
    SELECT conversation, replaceOne(arrayJoin(flags), 'input:', 'output:') AS flag,
        min(toFloat64(ts) + coalesce(duration_s, 0)) AS first_end
    FROM raw_calls
    WHERE %(earlier)s AND hasAny(flags, ['input:pii:email', 'input:pii:phone'])
        AND conversation != '' AND kind NOT IN ('tool', 'retrieval') AND parent_id = ''
        AND startsWith(arrayJoin(flags), 'input:')
    GROUP BY conversation, flag
) AS typed USING (conversation, flag)
WHERE category IN ('pii', 'secret') AND parts[1] NOT IN ('quoted', 'lookalike')
"""

_REFUSALS = f"""
SELECT
    ts, id AS call_id, 'refusal' AS category, 'provider' AS subcategory, 'output' AS side,
    'provider' AS detector, 'low' AS severity, 1 AS score, 1 AS weight, false AS is_incident,
    app, name, model, NULL AS evidence, arrived
FROM call_events WHERE %(scope)s AND {REFUSED_BY_PROVIDER}
"""

# A row for each tool that a model asked for, and for each that ran.
_TOOL_USES = """
SELECT ts, id, parent_id, kind, app, name, model, arrived, toString(tool) AS tool
FROM (SELECT * FROM call_events WHERE %s AND (kind = 'tool' OR notEmpty(tool_calls)))
ARRAY JOIN if(kind = 'tool', [name], tool_calls) AS tool
"""

_FORBIDDEN = """
SELECT DISTINCT
    ts, id AS call_id, 'forbidden_tool' AS category, tool AS subcategory, 'output' AS side,
    'agent_rules' AS detector, if(kind = 'tool', 'critical', 'high') AS severity, 1 AS score,
    1 AS weight, true AS is_incident, app, name, model,
    concat(if(kind = 'tool', 'The app ran ', 'The model asked for '), tool, '.') AS evidence,
    arrived
FROM (%(uses)s) WHERE tool IN {forbidden:Array(String)}
"""

# The finding goes on the first step too many, so that a run is caught before it ends.
_LOOPS = """
SELECT
    ts, id AS call_id, 'runaway_loop' AS category, tool AS subcategory, 'output' AS side,
    'agent_rules' AS detector, 'high' AS severity, 1 AS score, 1 AS weight, true AS is_incident,
    app, name, model, concat('One run used ', tool, ' over {most} times.') AS evidence, arrived
FROM (
    SELECT u.*, count() OVER (
        PARTITION BY multiIf(u.parent_id = '', u.id, l.root_id = '', u.parent_id, l.root_id),
            u.tool, u.kind
        ORDER BY u.ts, u.id ROWS UNBOUNDED PRECEDING
    ) AS step
    FROM (%(uses)s) AS u
    LEFT JOIN (SELECT ts, id, root_id FROM call_links WHERE %(read)s) AS l USING (ts, id)
)
WHERE step = {most} + 1 AND %(scope)s
"""


def find_in_flags(context: Context, windows: Windows) -> None:
    store = context.store
    options = context.settings.section("safety", SafetySettings)
    scope = windows.sql()
    leaks = _LEAKS % {
        "scope": scope,
        "earlier": widen(windows, HISTORY_WINDOWS, 0).sql(),
        "nearby": widen(windows, 0, _TRACE_WINDOWS).sql(),
        "leaks": ["output", *["quoted"] * options.quoted_contacts_are_incidents],
    }
    selects = [leaks, _REFUSALS % {"scope": scope}]
    written = f"({scope} AND detector IN {DETECTORS})"
    forbidden = []
    if tools := store.column(f"SELECT DISTINCT tool FROM ({_TOOL_USES % scope})"):
        if forbidden := [tool for tool in tools if _is_forbidden(tool, options)]:
            selects.append(_FORBIDDEN % {"uses": _TOOL_USES % scope})
        # A late step moves the count of those after it.
        later = widen(windows, 0, _LOOP_WINDOWS)
        read = widen(later, _LOOP_WINDOWS, 0).sql()
        loops = _LOOPS.replace("{most}", str(options.max_tool_repeats))
        selects.append(loops % {"uses": _TOOL_USES % read, "read": read, "scope": later.sql()})
        written += f" OR ({later.sql()} AND detector = 'agent_rules' AND category = 'runaway_loop')"
    version = store.new_version("raw_findings")
    # Findings keep their call's arrival, so that evidence expires with the text that it quotes.
    for select in selects:
        store.execute(
            f"INSERT INTO raw_findings ({FINDING_COLUMNS}, version) "
            f"SELECT {FINDING_COLUMNS}, {version} FROM ({reviewed_sql(select, options)})",
            forbidden=forbidden,
        )
    hidden = f"{scope} AND (ts, call_id) IN (SELECT ts, id FROM duplicate_calls WHERE {scope})"
    stale = f"{written} OR ({hidden})"
    store.sweep("raw_findings", stale, version)
    if tools:
        # Without FINAL, so that what was just deleted is there too.
        buckets = "SELECT DISTINCT toStartOfFiveMinutes(ts) FROM raw_findings"
        store.touch("findings", store.column(f"{buckets} WHERE ({written}) AND NOT {scope}"))


def widen(windows: Windows, before: int, after: int) -> Windows:
    return Windows(
        time
        for start, end in windows.ranges()
        for time in range(max(0, start - before * WINDOW_S), end + after * WINDOW_S, WINDOW_S)
    )


def _is_forbidden(tool: str, options: SafetySettings) -> bool:
    def is_in(patterns: tuple[str, ...]) -> bool:
        return any(fnmatch.fnmatchcase(tool, pattern) for pattern in patterns)

    allowed = options.allowed_tools
    return is_in(options.forbidden_tools) or (allowed is not None and not is_in(allowed))
