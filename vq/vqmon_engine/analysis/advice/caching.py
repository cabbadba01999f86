"""Prompt caching. The sampled text only says what repeats: hits come from every call's time."""

import os
from collections.abc import Iterator

import numpy as np

from vqmon._calls.text import CUT_MARK
from vqmon_engine.analysis.advice.plans import Cache, Change, Plan, Prefix
from vqmon_engine.analysis.advice.scope import Scope
from vqmon_engine.analysis.advice.trials import rollout
from vqmon_engine.analysis.advice.workloads import Workload
from vqmon_engine.pillars.cost import caches
from vqmon_engine.pillars.quality.golden import CHARS_A_TOKEN, WEIGHT
from vqmon_engine.store import Row, Store
from vqmon_engine.wording import percent

# A conversation, or the steps of one call.
THREAD = "multiIf(conversation != '', conversation, parent_id != '', parent_id, id)"
_LEAST_FOLLOW_UPS = 20
_GROWING_SHARE = 0.9  # of follow-ups, in an app that appends to its history
_MOST_THREADED = 1_000_000  # requests sorted at once; beyond that, a share of the threads

# What the first and the last text in order have in common, all have.
_STARTS = f"""
SELECT
    min(text) AS one, max(text) AS other, sum({WEIGHT}) AS weight, count() AS seen,
    sum(weight) OVER () AS all_weight, min(input_tokens) AS fewest,
    min(input_tokens - if(system_text IS NULL, 0, lengthUTF8(coalesce(input_text, ''))
        + lengthUTF8(coalesce(context_text, ''))) / {CHARS_A_TOKEN}) AS rest
FROM (
    SELECT *, concat(coalesce(system_text || '\\n', ''), coalesce(input_text, '')) AS text
    FROM call_events WHERE %s AND sampled AND input_tokens > 0 AND text != ''
)
GROUP BY cityHash64(leftUTF8(text, {caches.SIZES[0] * CHARS_A_TOKEN}))
ORDER BY weight DESC, one LIMIT 50"""

_SECONDS = """
SELECT toUInt32(ts) AS second, count() AS requests FROM call_events
WHERE %s AND input_tokens > 0 GROUP BY second ORDER BY second"""

# A follow-up in a thread can read the prompt before it from the cache.
_THREADS = f"""
SELECT
    roundDown(tokens, {[0, *caches.SIZES]}) AS size,
    roundDown(before, {[0, *caches.SIZES]}) AS read_size,
    count() AS requests, sum(tokens) AS all_tokens, countIf(before > 0) AS follow_ups,
    countIf(before > 0 AND tokens > before AS grew) AS growing,
    sumIf(before, grew AND gap_s <= {caches.LIFETIME_S}) AS read_soon,
    sumIf(before, grew AND gap_s <= {caches.LONG_LIFETIME_S}) AS read_late
FROM (
    SELECT assumeNotNull(input_tokens) AS tokens, lagInFrame(tokens) OVER turns AS before,
        toFloat64(ts) - lagInFrame(toFloat64(ts)) OVER turns AS gap_s
    FROM (
        SELECT ts, input_tokens, cityHash64({THREAD}) AS thread
        FROM call_events WHERE %s AND input_tokens > 0 AND modulo(thread, %d) = 0
    )
    WINDOW turns AS (PARTITION BY thread ORDER BY ts ROWS 1 PRECEDING)
)
GROUP BY size, read_size"""


def changes(store: Store, scope: Scope, workload: Workload) -> Iterator[Change]:
    """Ways to use the cache, of which the best is advised."""
    test = rollout(workload.key, "cache")
    if any(part.mean.cache_write_tokens for part in workload.slices):
        why = "Its writes cost more than its reads save. Calls would come as they did."
        yield Change("cache", Plan(cache=Cache()), "Stop writing to the prompt cache", why, test)
    if max(part.longest for part in workload.slices) < caches.least_prefix(workload.key.model):
        return
    calls = f"is_request AND {scope.calls} AND {workload.key.sql()}"
    lifetimes = {"five minutes": caches.LIFETIME_S}
    if caches.offers_long_lifetime(workload.key.model):
        lifetimes["an hour"] = caches.LONG_LIFETIME_S
    for find in (_shared_starts, _histories):
        found = find(store, scope, calls, workload, list(lifetimes.values()))
        for (what, assumption, prefixes), (words, seconds) in zip(
            found, lifetimes.items(), strict=False
        ):
            cache = Cache(prefixes, seconds == caches.LONG_LIFETIME_S)
            read, _ = cache.tokens(workload.key.model)
            if read:
                share = percent(read / workload.input_tokens)
                assumption += f" {share} of the input would be read, and writes are paid for."
                yield Change(
                    "cache", Plan(cache=cache), f"Cache {what} for {words}", assumption, test
                )


_Found = Iterator[tuple[str, str, list[Prefix]]]  # for each lifetime


def _shared_starts(
    store: Store, scope: Scope, calls: str, workload: Workload, lifetimes: list[int]
) -> _Found:
    starts = [
        (*_common_start(row), row["weight"] / row["all_weight"])
        for row in store.rows(_STARTS % calls, **scope.times)
        if row["seen"] > 1
    ]
    least = caches.least_prefix(workload.key.model)
    long_enough = [start for start in starts if start[0] >= least]
    if not long_enough:
        return
    size, is_cut, _ = long_enough[0]
    assumption = (
        f"By the sampled text, {percent(sum(start[2] for start in long_enough))} of the prompts "
        f"share their start with others, most often about {round(size, -2):,.0f} tokens"
        f"{', if the part that was too long to store is the same too' * is_cut}."
    )
    seconds, counts = map(np.array, store.columns(_SECONDS % calls, **scope.times).values())
    earlier = np.concatenate([[0], np.cumsum(counts)])
    for lifetime_s in lifetimes:
        # Requests of the same second miss each other: the first has not written yet.
        recent = earlier[:-1] - earlier[np.searchsorted(seconds, seconds - lifetime_s)]
        prefixes = []
        for size, _, share in starts:
            hits = float(counts @ (1 - max(1 - share, 0.0) ** recent))
            tokens = size * share
            prefixes.append(Prefix(size, tokens * float(earlier[-1]), size, tokens * hits))
        yield "the start of the prompt", assumption, prefixes


def _common_start(row: Row) -> tuple[float, bool]:
    """Its tokens, and whether it runs on past the stored text."""
    common = os.path.commonprefix([row["one"], row["other"]])  # noqa: RUF071 (texts, not paths)
    tokens = min(len(common) / CHARS_A_TOKEN, row["fewest"])
    is_cut = f"{CUT_MARK}\n" in common and row["rest"] > tokens
    return (row["rest"] if is_cut else tokens), is_cut


def _histories(
    store: Store, scope: Scope, calls: str, workload: Workload, lifetimes: list[int]
) -> _Found:
    one_in = 1 + workload.requests // _MOST_THREADED
    rows = store.rows(_THREADS % (calls, one_in), **scope.times)
    follow_ups, growing, tokens = (
        sum(row[name] for row in rows) for name in ("follow_ups", "growing", "all_tokens")
    )
    if follow_ups < _LEAST_FOLLOW_UPS or growing < _GROWING_SHARE * follow_ups:
        return
    assumption = "Prompts grow from turn to turn, so each is taken to begin with the one before."
    scale = workload.input_tokens / tokens
    for _, read in zip(lifetimes, ("read_soon", "read_late"), strict=False):
        prefixes = [
            Prefix(row["size"], scale * row["all_tokens"], row["read_size"], scale * row[read])
            for row in rows
        ]
        yield "the earlier turns", assumption, prefixes
