"""Picks real calls for offline regression tests: stratified, de-duplicated and redacted."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from vqmon._redaction import redact
from vqmon.fields import TEXT_FIELDS
from vqmon_engine.pillars.sampled import WEIGHT
from vqmon_engine.store import Store
from vqmon_engine.times import iso
from vqmon_model.facts import PROBLEMS

_KEYS = (  # of a line of the file, in the order of reading
    "app", "name", "model", "params", "system_text", "context_text", "input_text", "output_text",
    "finish_reason", "tool_calls", "outcome", "health", "rules_failed", "findings", "score",
)  # fmt: skip
_SPARES = 4  # candidates read for each place, as some turn out to be near-duplicates
_ALIKE = 0.8  # the share of words that two prompts must have in common to count as one
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\d_]+")
_PERIOD = "ts >= {start:Time} AND ts < {end:Time}"
_SAMPLED = f"{_PERIOD} AND sampled AND ({{app:String}} = '' OR app = {{app:String}})"

_CALLS = f"""
SELECT
    c.id AS id, c.ts AS ts, c.app AS app, c.name AS name,
    multiIf(
        notEmpty(s.categories), 'flagged',
        hasAny(h.health, {list(PROBLEMS)}) OR notEmpty(h.rules_failed), 'unhealthy',
        f.score < 0.5, 'disliked',
        f.score >= 0.5, 'liked',
        'unrated'
    ) AS outcome,
    c.weight AS weight, h.health AS health, h.rules_failed AS rules_failed,
    s.categories AS findings, f.score AS score,
    sipHash64(c.app, c.name, c.gist) AS prompt
FROM (
    SELECT ts, id, app, name, {WEIGHT} AS weight,
        replaceRegexpAll(lowerUTF8(assumeNotNull(input_text)), '[^\\\\pL]+', ' ') AS gist
    FROM call_events WHERE {_SAMPLED} AND %s AND input_text != ''
) AS c
LEFT JOIN (
    SELECT ts, id, health, rules_failed FROM call_health
    WHERE {_PERIOD} AND id IN (SELECT id FROM raw_calls WHERE {_SAMPLED})
) AS h ON h.ts = c.ts AND h.id = c.id
LEFT JOIN (
    SELECT call_id, arraySort(groupUniqArray(toString(category))) AS categories
    FROM raw_findings FINAL WHERE {_PERIOD} GROUP BY call_id
) AS s ON s.call_id = c.id
LEFT JOIN (
    SELECT call_id, avg(l.score) AS score FROM latest_feedback AS l
    WHERE versus_call_id = '' AND call_id IN (SELECT id FROM raw_calls WHERE {_SAMPLED})
    GROUP BY call_id
) AS f ON f.call_id = c.id
"""

_Row = dict[str, Any]


def golden_set(
    store: Store,
    start: float,
    end: float,
    app: str | None,
    size: int,
    seed: int = 0,
    among: str = "is_root",
) -> list[_Row]:
    """Up to `size` calls that meet `among`, spread evenly over app, function and outcome."""
    scope = {"start": start, "end": end, "app": app or ""}
    candidates = store.rows(
        f"""
        SELECT *, toUnixTimestamp64Micro(ts) AS ts_us FROM (
            SELECT *, sum(weight) OVER (PARTITION BY app, name, outcome) AS stratum_calls,
                sipHash64({{seed:Int64}}, id) AS draw
            FROM ({_CALLS % among}) ORDER BY draw LIMIT 1 BY prompt, outcome
        )
        ORDER BY draw LIMIT {size * _SPARES} BY app, name, outcome""",
        seed=seed,
        **scope,
    )
    strata = defaultdict(list)
    for row in candidates:
        strata[row["app"], row["name"], row["outcome"]].append(row)
    # The smallest strata go first, so that a prompt found in two is kept as the rarer case.
    turns = itertools.zip_longest(
        *sorted(strata.values(), key=lambda rows: (len(rows), rows[0]["id"]))
    )
    queue = [row for turn in turns for row in turn if row]
    chosen = list(itertools.islice(_distinct(_with_text(store, queue)), size))
    taken = Counter((row["app"], row["name"], row["outcome"]) for row in chosen)
    chosen.sort(key=lambda row: (row["app"], row["name"], row["outcome"], row["ts"]))
    return [_line(row, taken[row["app"], row["name"], row["outcome"]]) for row in chosen]


def _with_text(store: Store, rows: list[_Row]) -> Iterator[_Row]:
    for first in range(0, len(rows), 500):
        batch = {row["id"]: row for row in rows[first : first + 500]}
        found = store.rows(
            f"""
            SELECT id, model, params, finish_reason, tool_calls, {", ".join(TEXT_FIELDS)}
            FROM raw_calls FINAL
            WHERE ts IN (SELECT fromUnixTimestamp64Micro(arrayJoin({{times:Array(Int64)}}), 'UTC'))
                AND id IN {{ids:Array(String)}} AND input_text IS NOT NULL""",
            times=[row["ts_us"] for row in batch.values()],
            ids=list(batch),
        )
        details = {row["id"]: row for row in found}
        for id_, row in batch.items():
            if id_ in details:
                # Redact again: the text may be stored with redaction off, and this file is shared.
                texts = {
                    name: (text := details[id_][name]) and redact(text)[0] for name in TEXT_FIELDS
                }
                yield row | details[id_] | texts


def _distinct(rows: Iterator[_Row]) -> Iterator[_Row]:
    kept: dict[tuple[str, str], list[set[str]]] = defaultdict(list)
    for row in rows:
        words = set(_WORD.findall(row["input_text"].casefold())) or {row["input_text"]}
        others = kept[row["app"], row["name"]]
        if not any(are_alike(words, other) for other in others):
            others.append(words)
            yield row


def are_alike(one: set[str], other: set[str]) -> bool:
    shared = len(one & other)
    return shared >= _ALIKE * (len(one) + len(other) - shared)


def _line(row: _Row, taken: int) -> _Row:
    return {
        "id": row["id"],
        "ts": iso(row["ts"]),
        **{name: row[name] for name in _KEYS},
        "weight": row["stratum_calls"] / taken,
    }
