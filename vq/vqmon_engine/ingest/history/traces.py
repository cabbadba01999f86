"""Makes each Langfuse trace one tree, whichever files its parts come in, in whatever order.

A file of observations is surveyed first, so that each root is written once. What earlier files
brought is read back from the store, and written again under the same key where it gains something.
"""

import copy
import dataclasses
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import cast

from vqmon import ranges
from vqmon.events import Call, Event
from vqmon.fields import TEXT_FIELDS
from vqmon_engine.ingest.export import stored_calls
from vqmon_engine.ingest.history.langfuse import SOURCE
from vqmon_engine.ingest.history.records import Tags
from vqmon_engine.jobs import WINDOW_S, Windows
from vqmon_engine.store import Store
from vqmon_engine.store.binding import among

_SHARED = ("app", "environment", "release", "user", "conversation")
# The parameter that holds the id of a parent not yet imported. Meanwhile the call hangs under its
# root, or its cost would be cut off from the trace's ratings.
_AWAITS = "parent_not_imported"
_LONGEST_S = 86_400  # how long after a root's start its stored calls are looked for
_SLACK_S = 3 * WINDOW_S


def _start(call: Call) -> float:
    return cast(float, call.ts)


def _end(call: Call) -> float | None:
    return None if call.duration_s is None else _start(call) + call.duration_s


def _fill(call: Call, other: Call, names: Iterable[str] = _SHARED) -> None:
    """Gives `call` the labels and tags that it lacks."""
    for name in names:
        if getattr(call, name) is None:
            setattr(call, name, getattr(other, name))
    _add_tags(call, other.tags)


def _add_tags(call: Call, tags: Tags | None) -> None:
    own = call.tags or {}
    lacking = [tag for tag in (tags or {}).items() if tag[0] not in own]
    call.tags = own | dict(lacking[: ranges.ENTRIES - len(own)]) or None


def _copy(call: Call, other: Call, names: Iterable[str]) -> None:
    for name in names:
        setattr(call, name, getattr(other, name))


@dataclasses.dataclass(slots=True)
class _Span:
    """From the first start of a trace's observations to their last end."""

    first: float | None = None
    last: float | None = None

    def add(self, first: float | None, last: float | None) -> None:
        self.first = min(filter(None, (self.first, first)), default=None)
        self.last = max(filter(None, (self.last, last)), default=None)

    def seconds(self) -> float | None:
        """None if an end is unknown, or the trace id was in use for longer than a call can last."""
        if not self.first or not self.last or self.last - self.first > ranges.CALL_S:
            return None
        return round(self.last - self.first, 6)


@dataclasses.dataclass(slots=True)
class _Summary:
    root: Call
    span: _Span
    # The outermost observation that ends last gives the root its status, and its text unless the
    # trace has a row of its own.
    lead: tuple[bool, bool, float, str] = (False, False, 0, "")
    outcome: tuple[float, bool, str] = (0, False, "")
    main: tuple[int, str] = (-1, "")  # the output and the model of the request that wrote most
    agreed: Tags | None = None  # the metadata that all the outermost observations have


class Survey:
    """What one file's observations say of their traces."""

    def __init__(self, observations: Iterable[tuple[Call, Call]] = ()) -> None:
        self.ids: set[str] = set()
        self._traces: dict[str, _Summary] = {}
        for call, root in observations:
            self.ids.add(call.id)
            self._add(call, root)

    def _add(self, call: Call, root: Call) -> None:
        known = self._traces.setdefault(root.id, _Summary(root, _Span()))
        _fill(known.root, root, ("name", *_SHARED))
        known.root.ts = min(_start(known.root), _start(root))
        is_trace, is_outermost = call.id == root.id, call.parent_id == root.id
        end = _end(call) or _start(call)
        known.lead = max(known.lead, (is_trace, is_outermost, end, call.id))
        if is_trace:
            _fill(known.root, call, ["name"])
            return
        known.span.add(_start(call), _end(call))
        if call.model:
            known.main = max(known.main, (call.output_tokens or 0, call.model))
        if is_outermost:
            known.outcome = max(known.outcome, (end, call.status == "error", call.error_type or ""))
            own = call.tags or {}
            earlier = own if known.agreed is None else known.agreed
            known.agreed = {key: value for key, value in own.items() if earlier.get(key) == value}

    def span(self, trace_id: str) -> _Span:
        return copy.copy(self._traces[trace_id].span) if trace_id in self._traces else _Span()

    def events(self, call: Call) -> list[Event]:
        """The observation with its trace's labels and, once in a file, that trace's root."""
        known = self._traces[str(call.trace_id)]
        root = copy.copy(known.root)
        _add_tags(root, known.agreed)
        _fill(call, root)
        if call.id != known.lead[-1]:
            return [call]
        _, has_failed, error_type = known.outcome
        root.status, root.error_type = "error" if has_failed else "ok", error_type or None
        root.model, root.duration_s = known.main[1] or None, known.span.seconds()
        if call.parent_id == root.id:
            root.name = root.name or call.name
            _copy(root, call, TEXT_FIELDS)
        return [root] if call.id == root.id else [call, root]


def stitch(store: Store, events: Sequence[Event], survey: Survey) -> tuple[list[Event], int]:
    """The events to write for these, and how many stored roots give way to an earlier start."""
    calls = [event for event in events if type(event) is Call and event.source == SOURCE]
    if not calls:
        return list(events), 0
    times = _times(store, {str(id_) for call in calls for id_ in (call.trace_id, call.parent_id)})
    trace_ids = times.keys() & {str(call.trace_id) for call in calls}
    stored = _load(store, Windows(map(times.__getitem__, trace_ids)), "id", trace_ids)
    members = _members(store, {call.id: stored[call.id] for call in calls if call.id in stored})
    roots: dict[str, Call] = {}
    for root in (call for call in calls if not call.parent_id):
        span = survey.span(root.id)
        for member in members[root.id]:
            span.add(_start(member), _end(member))
        before = roots.get(root.id) or stored.get(root.id)
        roots[root.id] = _merged(root, before, span) if before else root
    children = [call for call in calls if call.parent_id]
    for call in children:
        if own_root := roots.get(str(call.trace_id)) or stored.get(str(call.trace_id)):
            _fill(call, own_root)
        parent = call.parent_id
        if parent != call.trace_id and parent not in survey.ids and parent not in times:
            call.parent_id, call.params = call.trace_id, (call.params or {}) | {_AWAITS: parent}
    at_hand = {call.id for call in children}
    children += [
        after
        for id_, root in roots.items()
        for member in members[id_]
        if member.id not in at_hand and (after := _updated(member, root, survey)) != member
    ]
    written = [*roots.values(), *children]
    _strip_forgotten(store, [call for call in written if call.trace_id in stored])
    moved = sum(_start(roots[id_]) < _start(stored[id_]) for id_ in roots.keys() & stored.keys())
    others = (event for event in events if type(event) is not Call or event.source != SOURCE)
    return [*others, *written], moved


def _times(store: Store, ids: Collection[str]) -> dict[str, float]:
    sql = f"SELECT id, min(ts) FROM call_index WHERE {among('id', ids)} GROUP BY id"
    return dict(zip(*store.columns(sql).values(), strict=True))


def _load(store: Store, windows: Windows, column: str, ids: Collection[str]) -> dict[str, Call]:
    """Stored Langfuse calls by id. Where an id is stored at several times, the earliest wins."""
    condition = f"{windows.sql()} AND source = '{SOURCE}' AND {among(column, ids)}"
    found = stored_calls(store, condition) if ids else []
    for call in found:
        call.app = None if call.app == "default" else call.app
    return {call.id: call for call in reversed(found)}


def _members(store: Store, roots: dict[str, Call]) -> dict[str, list[Call]]:
    windows = Windows(
        _start(root) + offset
        for root in roots.values()
        for offset in range(0, int(min(root.duration_s or 0, _LONGEST_S)) + _SLACK_S, WINDOW_S)
    )
    members = defaultdict(list)
    for call in _load(store, windows, "trace_id", roots).values():
        if call.parent_id:
            members[str(call.trace_id)].append(call)
    return members


def _merged(new: Call, before: Call, span: _Span) -> Call:
    """Merges two versions of a root. The name, labels and text of the trace's own row win.

    That row is recognised by having no status.
    """
    root, other = (new, before) if new.status is None else (copy.copy(before), new)
    _fill(root, other, ("name", "model", "error_type", *_SHARED))
    if not any(getattr(root, name) for name in TEXT_FIELDS):
        _copy(root, other, (*TEXT_FIELDS, "flags", "scan_rate"))
    root.status = "error" if "error" in (new.status, before.status) else "ok"
    root.ts, root.duration_s = min(_start(new), _start(before)), span.seconds()
    return root


def _updated(member: Call, root: Call, survey: Survey) -> Call:
    call = copy.copy(member)
    _fill(call, root)
    params = dict(call.params or {})
    if params.get(_AWAITS) in survey.ids:
        call.parent_id, call.params = str(params.pop(_AWAITS)), params
    return call


def _strip_forgotten(store: Store, calls: Sequence[Call]) -> None:
    """Removes text and tags from the calls of a forgotten user's traces.

    They are found by trace id: an observation may name no user, and the stored root's is erased.
    """
    if not calls:
        return
    barred = store.column(
        """SELECT arrayJoin({ids:Array(String)}) AS id
        WHERE SHA256('call:' || id) IN (SELECT user_hash FROM forgotten)""",
        ids={call.trace_id for call in calls},
    )
    for call in calls:
        for name in (*TEXT_FIELDS, "tags") if call.trace_id in barred else ():
            setattr(call, name, None)
