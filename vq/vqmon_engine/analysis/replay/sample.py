"""Picks the requests to replay, and says which cannot be replayed faithfully."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import msgspec

from vqmon._calls.text import CUT_MARK
from vqmon._redaction import RedactionSettings, redact
from vqmon.fields import TEXT_FIELDS
from vqmon_engine.analysis.scope import Scope
from vqmon_engine.jobs import Context
from vqmon_engine.pillars.cost.pricing import Request
from vqmon_engine.pillars.footprint.energy.spans import REQUEST_S
from vqmon_engine.pillars.quality.golden import golden_set
from vqmon_engine.pillars.sampled import MEDIA_NOTE, WEIGHT
from vqmon_engine.store import Store
from vqmon_engine.store.binding import among, literal

_SYSTEM, _CONTEXT, _INPUT = (f"coalesce({n}_text, '')" for n in ("system", "context", "input"))
_PROMPT = f"concat({_SYSTEM}, {_INPUT})"
_FIRST_TURNS = """
    SELECT conversation, name, min(ts) FROM raw_calls
    WHERE ts >= {start:Time} - 86400 AND ts < {end:Time} AND conversation != '' AND kind = 'llm'
        AND sampled
    GROUP BY conversation, name"""

# Each reason, as a condition and in words. These leave nothing to send, or to compare with.
_BARRED = {
    "no_text": (f"{_INPUT} = ''", "have no stored prompt: not sampled, expired or erased"),
    "failed": ("status != 'ok'", "failed or were given up, so they have no answer to compare with"),
    "no_chat": (
        "output_text IS NULL AND empty(tool_calls) AND NOT has(health, 'empty')",
        "have no stored answer, as an embedding has none",
    ),
}
# With these, the candidate would not see what the model saw.
_DOUBTFUL = {
    "tools": ("notEmpty(tool_calls)", "called tools, whose definitions are not stored"),
    "context": (
        f"{_CONTEXT} != '' AND position({_PROMPT}, {_CONTEXT}) = 0",
        "had tool results or documents, whose place in the prompt is not stored",
    ),
    "media": (f"match({_PROMPT}, {literal(MEDIA_NOTE)})", "had an image, audio or a file"),
    "cut": (
        f"endsWith({_SYSTEM}, '{CUT_MARK}') OR endsWith({_INPUT}, '{CUT_MARK}')",
        "had a prompt too long to store whole (see max_text_chars)",
    ),
    "later_turn": (
        f"conversation != '' AND (conversation, name, ts) NOT IN ({_FIRST_TURNS})",
        "came after earlier turns, which are not stored",
    ),
    "schema": (  # plain JSON mode needs the word in the prompt
        f"params['response_format'] != '' AND positionCaseInsensitive({_PROMPT}, 'json') = 0",
        "had a JSON schema, which is not stored",
    ),
    "unseen": (  # text has about four bytes to a token
        f"coalesce(input_tokens, 0) > 64 + (length({_PROMPT}) + length({_CONTEXT})) / 2",
        "had far more input tokens than stored text, as with earlier turns or tool definitions",
    ),
}
REASONS = {name: words for name, (_, words) in (_BARRED | _DOUBTFUL).items()}


def _those(reasons: dict[str, tuple[str, str]]) -> str:
    found = ", ".join(f"if({test}, '{name}', '')" for name, (test, _) in reasons.items())
    return f"arrayFilter(reason -> reason != '', [{found}])"


class Call(msgspec.Struct):
    id: str
    ts: float
    arrived: float
    app: str
    name: str
    is_root: bool
    params: dict[str, str]
    finish_reason: str
    tool_calls: list[str]
    health: list[str]
    flags: list[str]
    output_chars: int | None
    latency_s: float | None
    doubts: list[str]
    system_text: str
    context_text: str
    input_text: str
    output_text: str
    request: Request
    cost_usd: float | None = None
    carbon_g: float | None = None


@dataclass(frozen=True)
class Drawing:
    size: int
    seed: int = 0
    with_doubtful: bool = False
    as_golden: bool = False


def census(store: Store, scope: Scope) -> Counter[str]:
    """Counts the requests by the first reason against each, which is '' if there is none."""
    found = store.columns(
        f"""
        SELECT {_those(_BARRED | _DOUBTFUL)}[1] AS why, count() FROM call_events
        WHERE is_request AND {scope.calls} GROUP BY why""",
        **scope.times,
    )
    return Counter(dict(zip(*found.values(), strict=True)))


def is_doubt(reason: str) -> bool:
    return reason in _DOUBTFUL


def draw(context: Context, scope: Scope, drawing: Drawing, begun: Collection[str]) -> list[Call]:
    """Those `begun`, then more, with no prompt twice. A larger size only adds to a smaller one."""
    store = context.store
    against = _BARRED if drawing.with_doubtful else _BARRED | _DOUBTFUL
    usable = f"is_request AND sampled AND {scope.calls} AND empty({_those(against)})"
    if drawing.as_golden:
        lines = golden_set(store, scope.start, scope.end, None, drawing.size, drawing.seed, usable)
        drawn = [line["id"] for line in lines]
    else:
        # In proportion to the weights: the least of exponential waits, each at its call's rate.
        drawn = store.column(
            f"""
            SELECT id FROM call_events WHERE {usable}
            ORDER BY -log((sipHash64({drawing.seed:d}, id) + 1.0) / pow(2, 64)) / ({WEIGHT}), id
            LIMIT 1 BY sipHash64(app, name, {_PROMPT}, {_CONTEXT}) LIMIT {drawing.size:d}""",
            **scope.times,
        )
    ids = list(dict.fromkeys([*begun, *drawn]))[: max(drawing.size, len(begun))]
    calls = _load(context, scope, ids)
    return [calls[id_] for id_ in ids if id_ in calls]


def _load(context: Context, scope: Scope, ids: list[str]) -> dict[str, Call]:
    chosen = f"ts >= {{start:Time}} AND ts < {{end:Time}} AND {among('id', ids)}"
    rows = context.store.rows(
        f"""
        SELECT id, arrived, app, name, is_root, params, finish_reason, tool_calls, health, flags,
            output_chars, {REQUEST_S} AS latency_s, {_those(_DOUBTFUL)} AS doubts,
            {", ".join((*TEXT_FIELDS, *Request._fields))}
        FROM call_events WHERE {chosen} AND {_INPUT} != ''""",
        **scope.times,
    )
    options = context.settings.section("redaction", RedactionSettings)
    calls = {}
    for row in rows:
        request = Request(*(row.pop(name) for name in Request._fields))
        # Redact again before sending, in case the text was stored with redaction off.
        row |= {name: redact(row[name] or "", options)[0] for name in TEXT_FIELDS}
        calls[row["id"]] = Call(**row, ts=request.ts, request=request)
    for fact in context.store.rows(
        f"SELECT id, cost_usd, carbon_g + coalesce(embodied_g, 0) AS grams FROM facts FINAL "
        f"WHERE {chosen}",
        **scope.times,
    ):
        if call := calls.get(fact["id"]):
            call.cost_usd, call.carbon_g = fact["cost_usd"], fact["grams"]
    return calls


def has_text(store: Store, call: Call) -> bool:
    """False once it has expired, or been erased or deleted."""
    found = store.value(
        "SELECT count() FROM raw_calls WHERE ts = {ts:Time} AND id = {id:String} "
        "AND input_text IS NOT NULL",
        ts=call.ts,
        id=call.id,
    )
    return bool(found)
