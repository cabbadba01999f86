"""Prompt caching. Sampled text shows which prefixes repeat, and all calls' times give the hits."""

import os
from collections.abc import Iterator, Sequence

import numpy as np

from vqmon._calls.text import CUT_MARK
from vqmon_engine.analysis.advice.plans import Cache, Change, Plan, Prefix
from vqmon_engine.analysis.advice.workloads import KEY, THREAD, Workload, any_of, by_key
from vqmon_engine.analysis.scope import Scope
from vqmon_engine.pillars.cost import caches
from vqmon_engine.pillars.sampled import CHARS_A_TOKEN, WEIGHT
from vqmon_engine.store import Row, Store
from vqmon_engine.wording import percent

_LIFETIMES = {caches.LIFETIME_S: "five minutes", caches.LONG_LIFETIME_S: "an hour"}
_LEAST_FOLLOW_UPS = 20
_GROWING_SHARE = 0.9  # of follow-ups, in an app that appends to its history
_MOST_THREADED = 200_000  # of a workload's requests are sorted; beyond that, a share of the threads

# The prefix shared by the first and last text in sort order is shared by all the texts.
_STARTS = f"""
SELECT
    {KEY}, min(text) AS one, max(text) AS other, sum({WEIGHT}) AS weight, count() AS seen,
    sum(weight) OVER (PARTITION BY {KEY}) AS all_weight, min(input_tokens) AS fewest,
    min(input_tokens - if(system_text IS NULL, 0, lengthUTF8(coalesce(input_text, ''))
        + lengthUTF8(coalesce(context_text, ''))) / {CHARS_A_TOKEN}) AS rest
FROM (
    SELECT *, concat(coalesce(system_text || '\\n', ''), coalesce(input_text, '')) AS text
    FROM call_events WHERE %s AND sampled AND text != ''
)
GROUP BY {KEY}, cityHash64(leftUTF8(text, {caches.SIZES[0] * CHARS_A_TOKEN}))
ORDER BY weight DESC, one LIMIT 50 BY {KEY}"""

_SECONDS = """
SELECT toUInt32(ts) AS second, count() AS requests FROM call_events
WHERE %s GROUP BY second ORDER BY second"""

# A follow-up in a thread can read the prompt before it from the cache.
_THREADS = f"""
SELECT
    {KEY}, roundDown(tokens, {[0, *caches.SIZES]}) AS size,
    roundDown(before, {[0, *caches.SIZES]}) AS read_size,
    sum(tokens) AS all_tokens, countIf(before > 0) AS follow_ups,
    countIf(before > 0 AND tokens > before AS grew) AS growing,
    {", ".join(f"sumIf(before, grew AND gap_s <= {s}) AS read_{s}" for s in _LIFETIMES)}
FROM (
    SELECT {KEY}, assumeNotNull(input_tokens) AS tokens, lagInFrame(tokens) OVER turns AS before,
        toFloat64(ts) - lagInFrame(toFloat64(ts)) OVER turns AS gap_s
    FROM (SELECT {KEY}, ts, input_tokens, cityHash64({THREAD}) AS thread FROM call_events WHERE %s)
    WINDOW turns AS (PARTITION BY {KEY}, thread ORDER BY ts ROWS 1 PRECEDING)
)
GROUP BY {KEY}, size, read_size"""

_Found = Iterator[tuple[str, str, int, list[Prefix]]]  # what, the assumption, and the lifetime


class Reuse:
    def __init__(self, store: Store, scope: Scope, workloads: Sequence[Workload]) -> None:
        self._store, self._times = store, scope.times
        self._calls = f"is_request AND input_tokens > 0 AND {scope.calls}"
        long_enough = [
            workload
            for workload in workloads
            if max(part.longest for part in workload.slices) >= caches.SIZES[0]
            and not workload.pool
        ]
        shares = (
            f"{one.key.sql()} AND modulo(thread, {1 + one.requests // _MOST_THREADED}) = 0"
            for one in long_enough
        )
        self._starts, self._threads = (
            by_key(
                store.rows(sql % f"{self._calls} AND ({chosen})", **scope.times) if chosen else ()
            )
            for sql, chosen in ((_STARTS, any_of(long_enough)), (_THREADS, " OR ".join(shares)))
        )

    def changes(self, workload: Workload) -> Iterator[Change]:
        """Ways to use the cache, of which the best is advised."""
        test, model = workload.key.rollout("cache"), workload.key.model
        if any(part.mean.cache_write_tokens for part in workload.slices):
            why = "Its writes cost more than its reads save. Calls would come as they did."
            yield Change(
                "cache", Plan(cache=Cache()), "Stop writing to the prompt cache", why, test
            )
        for what, assumption, lifetime_s, prefixes in (
            *self._shared_starts(workload),
            *self._histories(workload),
        ):
            cache = Cache(prefixes, lifetime_s == caches.LONG_LIFETIME_S)
            read, _ = cache.tokens(model)
            if read and (caches.offers_long_lifetime(model) or not cache.for_an_hour):
                yield Change(
                    "cache",
                    Plan(cache=cache),
                    f"Cache {what} for {_LIFETIMES[lifetime_s]}",
                    f"{assumption} {percent(read / workload.input_tokens)} of the input would be "
                    "read, and writes are paid for.",
                    test,
                )

    def _shared_starts(self, workload: Workload) -> _Found:
        starts = [
            (*_common_start(row), row["weight"] / row["all_weight"])
            for row in self._starts[workload.key]
            if row["seen"] > 1
        ]
        least = caches.least_prefix(workload.key.model)
        long_enough = [start for start in starts if start[0] >= least]
        if not long_enough:
            return
        size, is_cut, _ = long_enough[0]
        assumption = (
            f"By the sampled text, {percent(sum(start[2] for start in long_enough))} of the "
            f"prompts share their start with others, most often about {round(size, -2):,.0f} "
            f"tokens{', if the part that was too long to store is the same too' * is_cut}."
        )
        sql = _SECONDS % f"{self._calls} AND {workload.key.sql()}"
        seconds, counts = map(np.array, self._store.columns(sql, **self._times).values())
        earlier = np.concatenate([[0], np.cumsum(counts)])
        for lifetime_s in _LIFETIMES:
            # Requests of the same second miss each other: the first has not written yet.
            recent = earlier[:-1] - earlier[np.searchsorted(seconds, seconds - lifetime_s)]
            prefixes = []
            for size, _, share in starts:
                hits = float(counts @ (1 - max(1 - share, 0.0) ** recent))
                tokens = size * share
                prefixes.append(Prefix(size, tokens * float(earlier[-1]), size, tokens * hits))
            yield "the start of the prompt", assumption, lifetime_s, prefixes

    def _histories(self, workload: Workload) -> _Found:
        rows = self._threads[workload.key]
        follow_ups, growing, tokens = (
            sum(row[name] for row in rows) for name in ("follow_ups", "growing", "all_tokens")
        )
        if follow_ups < _LEAST_FOLLOW_UPS or growing < _GROWING_SHARE * follow_ups:
            return
        assumption = "Prompts grow from turn to turn, so each is taken to start with the last."
        scale = workload.input_tokens / tokens
        for lifetime_s in _LIFETIMES:
            read = f"read_{lifetime_s}"
            prefixes = [
                Prefix(row["size"], scale * row["all_tokens"], row["read_size"], scale * row[read])
                for row in rows
            ]
            yield "the earlier turns", assumption, lifetime_s, prefixes


def _common_start(row: Row) -> tuple[float, bool]:
    """The tokens in the texts' common prefix, and whether it runs on past the stored text."""
    common = os.path.commonprefix([row["one"], row["other"]])  # noqa: RUF071 (texts, not paths)
    tokens = min(len(common) / CHARS_A_TOKEN, row["fewest"])
    is_cut = f"{CUT_MARK}\n" in common and row["rest"] > tokens
    return (row["rest"] if is_cut else tokens), is_cut
