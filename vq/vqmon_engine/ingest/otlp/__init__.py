"""Receives OTLP traces, and keeps their GenAI spans as calls."""

from collections.abc import Sequence

import msgspec

from vqmon.events import Call, Event, decode
from vqmon.settings import Settings
from vqmon_engine.ingest.events import Ingested, ingest
from vqmon_engine.ingest.otlp.mapping import SOURCE, Mapper, call_id
from vqmon_engine.ingest.otlp.protocol import Span
from vqmon_engine.store import Store
from vqmon_model.writing import Rejected


def receive(store: Store, settings: Settings, spans: Sequence[Span]) -> Ingested:
    mapper = Mapper(settings)
    accepted, rejected = [], []
    for span in spans:
        if event := mapper.to_event(span):
            line = msgspec.json.encode(event)
            try:
                accepted.append((span, decode(line)))
            except ValueError as error:
                rejected.append(Rejected("otlp", str(error), line))
    accepted = _without_echoes(accepted)
    ids = {call.id for _, call in accepted}
    links = []
    for span, call in accepted:
        if isinstance(call, Call) and call.source == SOURCE:
            parent = call_id(span.trace_id, span.parent_id) if span.parent_id else ""
            links.append(
                {"trace_id": span.trace_id, "id": call.id, "parent_id": parent, "ts": call.ts}
            )
            # A parent in another request is left to the `duplicates` job.
            call.parent_id = parent if parent in ids and parent != call.id else None
    store.insert("spans", links)
    return ingest(store, settings, [call for _, call in accepted], rejected)


def note_refusal(store: Store, settings: Settings, reason: str) -> None:
    """Records a refused request as a dead letter, since senders do not retry after a 413."""
    ingest(store, settings, [], [Rejected(SOURCE, reason, b"")])


def _without_echoes(accepted: list[tuple[Span, Event]]) -> list[tuple[Span, Event]]:
    """A client's own span and an instrumentation's may report one reply, each as a trace.

    The outer one stays. The engine does the same for two spans of one trace.
    """
    outermost: dict[tuple[object, ...], Span] = {}
    echoes = set()
    for span, call in sorted(accepted, key=lambda pair: (pair[0].start_ns, -pair[0].end_ns)):
        if isinstance(call, Call) and call.source == SOURCE and call.response_id:
            key = (call.app, call.response_id, call.input_tokens, call.output_tokens)
            outer = outermost.setdefault(key, span)
            is_within = outer.start_ns < span.start_ns and span.end_ns < outer.end_ns
            if is_within and not span.parent_id and span.name != outer.name:
                echoes.add(call.id)
            elif span.start_ns >= outer.end_ns:
                outermost[key] = span
    return [(span, call) for span, call in accepted if call.id not in echoes]
