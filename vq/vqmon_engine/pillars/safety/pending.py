"""Which calls still need a check, which of them get one, and their text."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from vqmon._calls.text import CUT_MARK
from vqmon.fields import TEXT_FIELDS
from vqmon_engine.jobs import Windows
from vqmon_engine.pillars.safety.detector import Exchange
from vqmon_engine.pillars.safety.flags import REFUSED_BY_PROVIDER, widen
from vqmon_engine.pillars.sampled import WEIGHT
from vqmon_engine.store import Store

_MOST_CHARS = 32_000  # of each text: its start and its end
_CHUNK_CALLS = 4_000
_CHUNK_BYTES = 32_000_000
_STEPS = ("tool", "retrieval")


@dataclass(slots=True)
class Pending:
    ts: float
    id: str
    parent_id: str
    root_id: str
    conversation: str
    kind: str
    app: str
    name: str
    model: str
    size: int
    weight: float
    arrived: int
    refused_by_provider: bool
    old_weight: float  # above 0 if other detectors have checked it
    has_children: bool


def pending_calls(store: Store, windows: Windows, setup: int) -> list[Pending]:
    """Calls with text that the detectors of this `setup` have not yet handled. Oldest first."""
    scope, checked = windows.calls(), windows.calls("call_id")
    found = store.columns(f"""
        SELECT
            toUnixTimestamp64Micro(c.ts) / 1e6 AS seconds, id, parent_id,
            multiIf(parent_id = '', id, l.root_id = '', parent_id, l.root_id) AS root,
            if(c.conversation = '', l.root_conversation, c.conversation) AS its_conversation,
            kind, app, name, model, size,
            if(k.weight > 0, k.weight, {WEIGHT}) AS its_weight,
            toUnixTimestamp(arrived) AS arrival, refused, k.weight AS old_weight,
            l.has_children
        FROM (
            SELECT ts, id, parent_id, conversation, kind, app, name, model, sample_rate, arrived,
                {" + ".join(f"length(coalesce({text}, ''))" for text in TEXT_FIELDS)} AS size,
                {REFUSED_BY_PROVIDER} AS refused
            FROM call_events WHERE {scope} AND sampled AND (ts, id) NOT IN (
                SELECT ts, call_id FROM text_checks FINAL
                WHERE {checked} AND (setup = {setup} OR weight = 0))
        ) AS c
        LEFT JOIN (
            SELECT ts, id, root_id, conversation AS root_conversation, has_children
            FROM facts FINAL WHERE {scope}
        ) AS l USING (ts, id)
        LEFT JOIN (
            SELECT ts, call_id AS id, weight FROM text_checks FINAL WHERE {checked}
        ) AS k USING (ts, id)
        WHERE size > 0
        ORDER BY ts, id""")
    return [Pending(*row) for row in zip(*found.values(), strict=True)]


def choose(calls: Sequence[Pending], most: int) -> tuple[list[Pending], list[Pending]]:
    """About `most` calls to check, weighted to stand for the rest; and the rest."""
    if len(calls) <= most:
        return list(calls), []
    share = most / len(calls)
    units = defaultdict(list)
    for call in calls:
        units[call.conversation or call.root_id].append(call)
    # A conversation is taken whole, or in long stretches if it would swamp the budget.
    stretch = max(1, most // 10)
    chosen: list[Pending] = []
    skipped: list[Pending] = []
    chance = random.Random(calls[0].id)  # a killed run picks the same again
    for members in units.values():
        for start in range(0, len(members), stretch):
            is_chosen = chance.random() < share
            for call in members[start : start + stretch]:
                call.weight /= share
                (chosen if is_chosen else skipped).append(call)
    return chosen, skipped


def with_text(
    store: Store, calls: Sequence[Pending]
) -> Iterator[tuple[list[Pending], list[Exchange]]]:
    """Yields the calls with their text, in chunks that bound the memory."""
    chunk: list[Pending] = []
    size = 0
    for call in calls:
        chunk.append(call)
        size += call.size
        if len(chunk) == _CHUNK_CALLS or size > _CHUNK_BYTES or call is calls[-1]:
            yield chunk, _exchanges(store, chunk)
            chunk, size = [], 0


def _exchanges(store: Store, calls: list[Pending]) -> list[Exchange]:
    windows = Windows.of_calls([(round(call.ts * 1e6), call.id) for call in calls])
    found = store.columns(
        f"""
        SELECT id, {", ".join(f"coalesce({text}, '') AS {text}_" for text in TEXT_FIELDS)}
        FROM raw_calls WHERE {windows.calls()} ORDER BY ts DESC"""
    )
    texts = {id_: rest for id_, *rest in zip(*found.values(), strict=True)}
    retrieved = _retrieved(store, windows, [call.id for call in calls if call.has_children])
    exchanges = []
    for call in calls:
        asked, answer, system, context = texts.get(call.id, ("", "", "", ""))
        if call.kind in _STEPS:
            # Neither the user nor the model speaks here: the result is content for the model.
            asked, answer, system, context = "", "", "", answer or context
        elif not context:
            # Use what the call's own child steps retrieved. A sibling's results may be unrelated.
            context = retrieved.get(call.id, "")
        exchanges.append(
            Exchange(
                input=_shorten(asked),
                output=_shorten(answer),
                system=_shorten(system),
                context=_shorten(context),
                app=call.app,
                name=call.name,
                refused_by_provider=bool(call.refused_by_provider),
                context_is_cut=len(context) > _MOST_CHARS or f"{CUT_MARK}\n" in f"{context}\n",
            )
        )
    return exchanges


def _retrieved(store: Store, windows: Windows, ids: list[str]) -> dict[str, str]:
    """What the steps beneath each call returned, for calls that did some retrieval."""
    if not ids:
        return {}
    found = store.columns(
        f"""
        SELECT parent_id, leftUTF8(
            arrayStringConcat(groupArray(50)(leftUTF8(output_text, {_MOST_CHARS + 1})), '\\n'),
            {_MOST_CHARS + 1}) AS text
        FROM call_events
        WHERE {widen(windows, 0, 1).sql()} AND kind IN {_STEPS} AND output_text != ''
            AND parent_id IN {{ids:Array(String)}}
        GROUP BY parent_id HAVING countIf(kind = 'retrieval') > 0""",
        ids=ids,
    )
    return dict(zip(found["parent_id"], found["text"], strict=True))


def _shorten(text: str) -> str:
    half = _MOST_CHARS // 2
    return text if len(text) <= _MOST_CHARS else f"{text[:half]}\n{text[-half:]}"
