"""Makes OTLP spans count like the SDK's calls, in whatever order and batches they arrive.

A span hangs under its parent once that proves to be a GenAI span. Usage that a wrapping span
repeats is taken off it. A request that the SDK recorded too is hidden.

Stored rows are never altered. A corrected span is written again one microsecond earlier, and as
the earliest copy of an id is the one that stays, a sender's retry cannot undo the correction.
"""

import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from vqmon_engine.jobs import WINDOW_S, Windows
from vqmon_engine.store import Store
from vqmon_engine.store.binding import among
from vqmon_model import tasks

_IS_SPAN = "source = 'otlp'"
_USAGE = (
    "input_tokens", "cache_read_tokens", "cache_write_tokens", "cache_write_1h_tokens",
    "output_tokens", "reasoning_tokens", "cost_usd", "energy_j",
)  # fmt: skip
_HIDDEN = "(ts, id) IN (SELECT ts, id FROM duplicate_calls WHERE %s)"
_MAX_DEPTH = 200
_NEIGHBOURS = 8
_UNIQUE_ID_CHARS = 20
_REACH_S = 1800  # how long before its request the SDK's row for a function may start
_OUTCOME = "toString((input_tokens, output_tokens, status = 'error'))"


class _Rule(NamedTuple):
    """What makes a row of the SDK and a span one request."""

    key: str  # what they share, or '' where the rule does not apply
    slack_s: float  # how far their times may differ
    is_fallback: bool = True  # only needed where one of them lacks a response id


_TWIN_RULES = (
    _Rule("response_id", 600, is_fallback=False),
    _Rule(f"if(trace_id = '', '', concat(trace_id, {_OUTCOME}))", 600),
    _Rule(f"if(trace_id = '' OR {_IS_SPAN}, concat(request_model, {_OUTCOME}), '')", 0.25),
)


@dataclass(eq=False)
class _Call:
    id: str
    ts_us: int
    start: float
    end: float
    kind: str
    response_id: str
    tokens: str
    has_usage: bool
    has_model: bool
    stored_parent: str
    hidden: bool
    key: str
    parent: str = ""  # of any kind, as the span names it


_Trace = dict[str, _Call]


def settle(store: Store, windows: Windows) -> None:
    steps = range(-_REACH_S, _REACH_S + 1, WINDOW_S)
    around = Windows(max(0, start + step) for start in windows for step in steps)
    sources = store.column(f"SELECT DISTINCT {_IS_SPAN} FROM raw_calls WHERE {around.sql()}")
    if not any(sources):
        return
    new = f"SELECT trace_id FROM raw_calls WHERE {windows.calls()} AND {_IS_SPAN}"
    traces = _traces(store, new)
    _hide(store, (span for trace in traces for span in trace.values() if _is_echo(span, trace)))
    _correct(store, traces)
    _hide(store, (span for trace in traces for span in _seen_twice(trace)))
    _hide(store, _seen_twice(_in_several_traces(store, windows, around)))
    if not all(sources):
        for rule in _TWIN_RULES:
            _hide(store, _twins(store, around, rule))
        emptied = f"""
            WITH {_HIDDEN % around.sql()} AS hidden
            SELECT trace_id FROM raw_calls WHERE {around.sql()} AND {_IS_SPAN} GROUP BY trace_id
            HAVING max(hidden) AND NOT min(hidden) AND min(hidden OR input_tokens IS NULL)"""
        _hide(store, (span for trace in _traces(store, emptied) for span in _husks(trace)))


def _load(store: Store, scope: Windows, condition: str, key: str) -> Iterable[_Call]:
    """The earliest copy of each call, hidden or not."""
    found = store.columns(f"""
        SELECT id, toUnixTimestamp64Micro(ts) AS ts_us,
            ts_us / 1e6 + coalesce(request_offset_s, 0) AS start,
            start + coalesce(request_duration_s, duration_s, 0) AS end, kind, response_id,
            coalesce(toString(input_tokens) || ' ' || toString(output_tokens), '') AS tokens,
            coalesce({", ".join(_USAGE)}) IS NOT NULL OR notEmpty(usage) AS has_usage,
            model != '' AS has_model, parent_id,
            {_HIDDEN % scope.sql()} AS hidden, {key} AS key
        FROM raw_calls FINAL WHERE {scope.sql()} AND {condition}
        ORDER BY ts""")
    copies = [_Call(*row) for row in zip(*found.values(), strict=True)]
    earliest = {call.id: call for call in reversed(copies)}
    # Left over if a run was killed in the middle of a correction.
    _hide(store, (call for call in copies if call is not earliest[call.id]))
    return earliest.values()


def _traces(store: Store, trace_ids: str) -> list[_Trace]:
    """Those of the traces that have more than one GenAI span."""
    several = f"""
        SELECT trace_id FROM spans WHERE trace_id IN ({trace_ids})
        GROUP BY trace_id HAVING uniqExact(id) > 1"""
    members = f"FROM spans WHERE trace_id IN ({several})"
    links = store.columns(f"SELECT id, parent_id, toUnixTimestamp(ts) AS second {members}")
    if not links["id"]:
        return []
    parents = dict(zip(links["id"], links["parent_id"], strict=True))
    scope = Windows(second - back for second in set(links["second"]) for back in (0, 1))
    traces: dict[str, _Trace] = defaultdict(dict)
    for span in _load(store, scope, f"id IN (SELECT id {members})", "trace_id"):
        span.parent = parents.get(span.id, "")
        traces[span.key][span.id] = span
    return list(traces.values())


def _in_several_traces(store: Store, windows: Windows, around: Windows) -> _Trace:
    """Spans of one reply from two libraries that do not know of each other."""
    # Short response ids are skipped: some servers use a few digits, which many replies share.
    named = f"{_IS_SPAN} AND length(response_id) >= {_UNIQUE_ID_CHARS}"
    ids = store.column(f"""
        SELECT response_id FROM raw_calls WHERE {around.sql()} AND {named} AND response_id IN (
            SELECT response_id FROM raw_calls WHERE {windows.calls()} AND {named}
        ) GROUP BY response_id HAVING uniqExact(trace_id) > 1""")
    found = _load(store, around, f"{named} AND {among('response_id', ids)}", "''") if ids else ()
    return {span.id: span for span in found}


def _ancestors(span: _Call, trace: _Trace) -> Iterator[_Call]:
    above = trace.get(span.parent)
    for _ in range(_MAX_DEPTH):
        if above is None or above is span:
            return
        yield above
        above = trace.get(above.parent)


def _is_echo(span: _Call, trace: _Trace) -> bool:
    """A server's own span may repeat its client's usage without the model that prices it."""
    return (span.has_usage and not span.has_model) and any(
        above.kind == "llm" and above.has_usage and above.has_model
        for above in _ancestors(span, trace)
    )


def _wrappers(trace: _Trace) -> set[_Call]:
    """The spans whose usage is that of requests within them."""
    using = [span for span in trace.values() if span.has_usage and not _is_echo(span, trace)]
    agents = [span for span in using if span.kind != "llm"]
    wrappers: set[_Call] = set()
    for span in using:
        line = [span, *_ancestors(span, trace)]
        wrappers.update(above for above in line[1:] if above.has_usage)
        # Spans that are not about GenAI, and so unseen, may lie between an agent and its request.
        if span.kind == "llm":
            wrappers.update(
                agent
                for agent in agents
                if agent.start <= span.start and span.end <= agent.end
                if line[-1].parent not in ("", agent.parent)
            )
    return wrappers


def _correct(store: Store, traces: list[_Trace]) -> None:
    changed, adopted, emptied = [], {}, []
    for trace in traces:
        wrappers = _wrappers(trace)
        for span in trace.values():
            is_orphan = span.parent in trace and span.parent not in (span.stored_parent, span.id)
            if span.hidden or not (is_orphan or span in wrappers):
                continue
            changed.append(span)
            adopted[span.id] = span.parent if is_orphan else span.stored_parent
            if span in wrappers:
                emptied.append(span.id)
                span.has_usage = False
    if not changed:
        return
    usage = ", ".join(f"if(c.id IN {{emptied:Array(String)}}, NULL, c.{n}) AS {n}" for n in _USAGE)
    store.execute(
        f"""
        INSERT INTO raw_calls SELECT c.* REPLACE (
            subtractMicroseconds(c.ts, 1) AS ts, {usage},
            mapFilter((k, v) -> c.id NOT IN {{emptied:Array(String)}}, c.usage) AS usage,
            transform(c.id, {{ids:Array(String)}}, {{parents:Array(String)}}, '') AS parent_id
        )
        FROM (
            SELECT * FROM raw_calls FINAL
            WHERE {Windows(span.ts_us / 1e6 for span in changed).sql()}
                AND (toUnixTimestamp64Micro(ts), id) IN {{keys:Array(Tuple(Int64, String))}}
        ) AS c""",
        emptied=emptied,
        ids=list(adopted),
        parents=list(adopted.values()),
        keys=[(span.ts_us, span.id) for span in changed],
    )
    _hide(store, changed)
    for span in changed:
        span.ts_us, span.hidden = span.ts_us - 1, False
    _announce(store, changed)


def _seen_twice(trace: _Trace) -> Iterator[_Call]:
    """A client and a gateway may each report one reply. The outer span stays."""
    first: dict[str, _Call] = {}
    for span in sorted(trace.values(), key=lambda span: (span.start, -span.end, span.id)):
        if span.kind == "llm" and span.has_usage and span.response_id:
            outer = first.setdefault(span.response_id, span)
            if outer is not span and span.start < outer.end and span.tokens == outer.tokens:
                yield span


def _twins(store: Store, scope: Windows, rule: _Rule) -> Iterator[_Call]:
    """The spans whose request the SDK recorded too. Each of its rows stands for one span."""
    shared = f"""
        kind = 'llm' AND {rule.key} IN (
            SELECT {rule.key} AS common FROM raw_calls
            WHERE {scope.sql()} AND kind = 'llm' AND common != '' GROUP BY common
            HAVING max({_IS_SPAN} AND NOT {_HIDDEN % scope.sql()}) AND NOT min({_IS_SPAN})
                AND (NOT {rule.is_fallback} OR max(response_id = ''))
        )"""
    recorded: dict[str, list[_Call]] = defaultdict(list)
    for call in _load(store, scope, f"{shared} AND NOT {_IS_SPAN}", rule.key):
        bisect.insort(recorded[call.key], call, key=_start)
    if not recorded:
        return
    pairs = []
    for span in _load(store, scope, f"{shared} AND {_IS_SPAN}", rule.key):
        calls = recorded[span.key]
        middle = bisect.bisect(calls, span.start, key=_start)
        for call in calls[max(0, middle - _NEIGHBOURS) : middle + _NEIGHBOURS]:
            distance = abs(call.start - span.start) + abs(call.end - span.end)
            if distance <= rule.slack_s and _may_be_one(call, span):
                # A span without usage may only wrap the real one.
                pairs.append(((not span.has_usage, distance), call, span))
    taken: set[_Call] = set()
    for _, call, span in sorted(pairs, key=lambda pair: pair[0]):
        if call not in taken and span not in taken:
            taken |= {call, span}
            yield span


def _may_be_one(call: _Call, span: _Call) -> bool:
    """Some servers give many replies the same id, so nothing else may disagree."""
    pairs = ((call.response_id, span.response_id), (call.tokens, span.tokens))
    return all(ours == theirs for ours, theirs in pairs if ours and theirs)


def _husks(trace: _Trace) -> Iterator[_Call]:
    """The spans of trees whose requests are all hidden. The SDK recorded its own root for those."""
    trees = defaultdict(list)
    inner: set[_Call] = set()
    for span in trace.values():
        line = [span, *_ancestors(span, trace)]
        trees[line[-1]].append(span)
        if span.kind == "llm":
            inner.update(line[1:])
    for tree in trees.values():
        requests = [s for s in tree if s.has_usage or (s.kind == "llm" and s not in inner)]
        if requests and all(span.hidden for span in requests):
            yield from tree


def _hide(store: Store, spans: Iterable[_Call]) -> None:
    new = {span for span in spans if not span.hidden}
    # Post the fold's task both before and after the insert, so that a kill in between cannot leave
    # a hidden span in the sums.
    _announce(store, new)
    store.insert("duplicate_calls", [{"ts": span.ts_us / 1e6, "id": span.id} for span in new])
    _announce(store, new)
    for span in new:
        span.hidden = True


def _announce(store: Store, spans: Iterable[_Call]) -> None:
    store.insert("tasks", tasks.for_ids("spans", [(span.ts_us, span.id) for span in spans]))


def _start(call: _Call) -> float:
    return call.start
