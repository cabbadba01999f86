"""A row for each root call with all beneath it, or for each conversation."""

from collections.abc import Sequence

from vqmon_model.dimensions import MODEL, PLACE

# The findings in a fact's mark, as `pillars.safety.marks` writes it: each a category, a detector,
# a weight, and whether it is an incident.
FOUND = "JSONExtract(%s, -1, 'Array(Tuple(String, String, Float64, Bool))')"

_IS_ROOT = "f.parent_id = ''"
_SAMPLED = "(f.sample_weight > 0)"
# The call that stands for a row: its latest root, or else the first of its topmost calls.
_RANK = f"({_IS_ROOT}, f.parent_id = f.root_id, if({_IS_ROOT}, f.ts_us, -f.ts_us), f.id)"
_STATUSES = "['incomplete', 'ok', 'abandoned', 'cancelled', 'error']"  # the worst comes last


def _head(column: str) -> str:
    return f"argMax({column}, {_RANK})"


def _label(column: str) -> str:
    return f"nullIf(argMax({column}, ({column} != '', {_RANK})), '')"


def _place(name: str) -> str:
    return f"f.place[{PLACE.index(name) + 1}]"


def _costliest(column: str) -> str:
    return f"nullIf(argMax({column}, ({column} != '', coalesce(f.cost_usd, -1), {_RANK})), '')"


def _distinct(array: str) -> str:
    return f"arraySort(arrayDistinct(arrayFilter(one -> one != '', {array})))"


_MARKS = "groupUniqArrayIf(f.mark, NOT endsWith(f.mark, '[]]'))"
_TOTALS = {
    "id": _head("f.id"),
    "ts": f"if(max({_IS_ROOT}), maxIf(f.ts, {_IS_ROOT}), min(f.ts))",
    "app": _head(_place("app")),
    "name": _label(_place("name")),
    "status": f"{_STATUSES}[max(if({_IS_ROOT}, indexOf({_STATUSES}, f.status), 1))]",
    "model": _costliest(_place("model")),
    "models": _distinct(f"groupUniqArray(f.place[{MODEL + 1}])"),
    "provider": _costliest(_place("provider")),
    "environment": _label(_place("environment")),
    "release": _label(_place("release")),
    "user": _label("f.user"),
    "conversation": _label("f.conversation"),
    "segment": _label("f.segment"),
    "variants": _distinct("groupUniqArrayArray(f.variants)"),
    "tags": f"argMax(f.tags, (notEmpty(f.tags), {_RANK}))",
    "turns": "uniqExact(f.root_id)",
    "calls": "count()",
    "duration_s": f"maxIfOrNull(f.duration_s, {_IS_ROOT})",
    "input_tokens": "sum(f.input_tokens)",
    "output_tokens": "sum(f.output_tokens)",
    "tokens": "sum(coalesce(f.input_tokens + f.output_tokens, f.input_tokens, f.output_tokens))",
    "cost_usd": "sum(f.cost_usd)",
    "unpriced": "countIf(f.unpriced)",
    "energy_j": "sum(f.energy_j)",
    "carbon_g": "sum(f.carbon_g)",
    "findings": _distinct(f"arrayFlatten(arrayMap(m -> {FOUND % 'm'}.1, {_MARKS}))"),
}
# Each is made of a total and a count, to which a conversation's own ratings are added.
_RATINGS = {
    "score": ("{0} / nullIf({1}, 0)", "score_total", "scores"),
    "value_usd": ("if({1} > 0, {0}, NULL)", "value_total", "valuations"),
}
# Where its facts lie, and the call likeliest to have what was first asked.
_POINTERS = {
    "first_us": "toUnixTimestamp64Micro(min(f.ts))",
    "last_us": "toUnixTimestamp64Micro(max(f.ts))",
    "with_text": f"argMin((f.ts_us, f.id, {_SAMPLED}), (NOT {_SAMPLED}, NOT {_IS_ROOT}, f.ts_us))",
}
_OF_CONVERSATIONS = """
    SELECT conversation AS key, sum(coalesce(score, 0)) AS score_total, count(score) AS scores,
        sum(coalesce(value_usd, 0)) AS value_total, count(value_usd) AS valuations
    FROM (
        SELECT target_conversation AS conversation, score, value_usd FROM latest_feedback
        WHERE call_id = '' AND versus_call_id = ''
        UNION ALL
        SELECT conversation, NULL, value_usd FROM outcome_links FINAL WHERE call_id = ''
    )
    GROUP BY key"""

COLUMNS = (*_TOTALS, *_RATINGS)


def key(conversations: bool) -> str:
    return "f.conversation" if conversations else "f.root_id"


def select(
    scope: str,
    times: str,
    conversations: bool = False,
    names: Sequence[str] = COLUMNS,
    having: Sequence[str] = (),
) -> str:
    """Gives `key` and the named columns. `scope` and `times` must hold for all their facts.

    Each of `having` must hold for one of a row's facts. `times` is a condition on `f.ts` alone,
    which can be applied before versions are merged, and so costs far less there than in `scope`.
    """
    totals = {name: sql for name, sql in (_TOTALS | _POINTERS).items() if name in names}
    shown, joined = [f"g.{name} AS {name}" for name in ("key", *totals)], ""
    for name, (form, *parts) in _RATINGS.items():
        if name in names:
            totals |= {part: f"sum(f.{part})" for part in parts}
            whole = (f"(g.{part} + own.{part})" if conversations else f"g.{part}" for part in parts)
            shown.append(f"{form.format(*whole)} AS {name}")
            joined = f"LEFT JOIN ({_OF_CONVERSATIONS}) AS own ON own.key = g.key" * conversations
    return f"""
        SELECT {", ".join(shown)}
        FROM (
            SELECT {key(conversations)} AS key,
                {", ".join(f"{total} AS {name}" for name, total in totals.items())}
            FROM facts AS f FINAL PREWHERE {times} WHERE {scope}
            GROUP BY key HAVING {" AND ".join(f"max({one})" for one in having) or "1"}
        ) AS g {joined}"""
