"""Requests that were made before, word for word, on the same day."""

from collections.abc import Iterator, Sequence

from vqmon._calls.text import CUT_MARK
from vqmon_engine.analysis.advice.plans import Change, Plan, Repeats
from vqmon_engine.analysis.advice.workloads import KEY, THREAD, Key, Workload, any_of
from vqmon_engine.analysis.scope import Scope
from vqmon_engine.pillars.sampled import MEDIA_NOTE, PLACEHOLDER, WEIGHT
from vqmon_engine.store import Row, Store
from vqmon_engine.store.binding import literal
from vqmon_engine.wording import percent

# Redacted or cut texts can match where the prompts did not, so they never count as repeats. Earlier
# turns are not stored, so equal token counts stand in for them. Text is sampled by conversation: a
# prompt seen in two conversations is scaled up by its sample weights, and a prompt seen in only one
# is taken to repeat only within that conversation.
_REPEATS = f"""
SELECT
    {KEY},
    sum(seen) AS sampled, sum(weight) AS all_requests, sum(weight * input) AS all_input,
    sum(weight * output) AS all_output, sum(again) AS requests, sum(again * input) AS inputs,
    sum(again * output) AS outputs, sumIf(seen - 1, seen > 1) AS repeats_seen
FROM (
    SELECT
        {KEY},
        count() AS seen, sum({WEIGHT}) AS weight, avg(coalesce(input_tokens, 0)) AS input,
        avg(coalesce(output_tokens, 0)) AS output,
        min(thread) != max(thread) AS is_shared,
        if(is_shared, weight - 1, weight * (seen - 1) / seen) AS again
    FROM (
        SELECT *, {THREAD} AS thread,
            concatWithSeparator('\\0', coalesce(system_text, ''), coalesce(context_text, ''),
                assumeNotNull(input_text), '') AS text
        FROM call_events WHERE %s AND sampled AND input_text != '' AND status = 'ok'
    )
    GROUP BY {KEY}, toDate(ts), input_tokens, sipHash128(text, toString(params)), if(
        position(text, '{CUT_MARK}\\0') > 0 OR match(text, {literal(MEDIA_NOTE)})
            OR match(concat(input_text, coalesce(context_text, '')), {literal(PLACEHOLDER)}),
        id, '')
)
GROUP BY {KEY}"""
_LEAST_SEEN = 5


def count(store: Store, scope: Scope, workloads: Sequence[Workload]) -> dict[Key, Row]:
    """For those that have sampled prompts."""
    calls = f"is_request AND {scope.calls} AND ({any_of(workloads) or 0})"
    return {Key.of(row): row for row in store.rows(_REPEATS % calls, **scope.times)}


def changes(workload: Workload, found: Row | None) -> Iterator[Change]:
    if found is None or found["repeats_seen"] < _LEAST_SEEN:
        return
    share = found["requests"] / found["all_requests"]
    inputs, outputs = (
        found[f"{side}s"] / found[f"all_{side}"] if found[f"all_{side}"] else share
        for side in ("input", "output")
    )
    is_sample = found["sampled"] < found["all_requests"]
    yield Change(
        "repeats",
        Plan(repeats=Repeats(share, inputs, outputs)),
        "Keep answers for a day, and reuse them",
        f"{'At least ' * is_sample}{percent(share)} of the requests repeat one of the same UTC "
        f"day, by {found['sampled']:,} with text. The same answer would do, whoever asks.",
        workload.key.rollout("reuse"),
    )
