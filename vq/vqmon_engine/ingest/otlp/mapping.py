"""Reads a GenAI span as a call."""

import contextlib
from typing import Any

from vqmon._calls.endpoints import Endpoints
from vqmon._calls.identity import fraction
from vqmon._calls.settings import CaptureSettings, KeepTextSettings
from vqmon._health import output_health
from vqmon._redaction import RedactionSettings
from vqmon.events import MAX_LABEL_CHARS, Call
from vqmon.fields import TEXT_FIELDS
from vqmon.settings import Settings
from vqmon_engine.ingest import privacy
from vqmon_engine.ingest.otlp.dialects import restate
from vqmon_engine.ingest.otlp.messages import from_json, texts_of
from vqmon_engine.ingest.otlp.protocol import Attributes, Span
from vqmon_exporters.otel import names

SOURCE = "otlp"
_KINDS = {operation: kind for kind, known in names.OPERATIONS.items() for operation in known}
_PROVIDERS = {name: id_ for id_, known in names.PROVIDERS.items() for name in known}
_OWN_FIELDS = set(Call.__struct_fields__) - {
    "v",
    "source",
    "held",
    *names.MAPS,
    *TEXT_FIELDS,
}
_LABELS = ("app", "name", "release", "environment", "user", "conversation", "error_type")
# Of calls with one id the earliest is kept. The span's copy is dated a little later, so that the
# SDK's own event, which has more fields, wins.
_AFTER_THE_ORIGINAL_S = 3e-6

_Event = dict[str, Any]


def call_id(trace_id: str, span_id: str) -> str:
    return f"{trace_id}-{span_id}"


class Mapper:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._endpoints = Endpoints(settings.endpoints)
        self._most_chars = settings.section("capture", CaptureSettings).max_text_chars
        self._hold_s = 3600 * settings.section("keep_text", KeepTextSettings).hold_hours
        self._scans_all = settings.section("redaction", RedactionSettings).scan_outputs

    def to_event(self, span: Span) -> _Event | None:
        """None for a span that is not about GenAI. The event has yet to be validated."""
        span = restate(span)
        attributes = span.attributes
        kind = _kind(attributes)
        if kind is None:
            return None
        event = {
            "type": "call",
            "id": call_id(span.trace_id, span.span_id) if span.trace_id and span.span_id else "",
            "ts": span.start_ns // 1000 / 1e6 if span.start_ns else None,
            "duration_s": (span.end_ns - span.start_ns) / 1e9,
            "kind": kind,
            "name": _first(attributes, (*names.TOOL_NAME, *names.WORKFLOW_NAME)) or span.name,
            "source": SOURCE,
            "trace_id": span.trace_id,
            "span_id": span.span_id,
            "finish_reason": _first(attributes, names.FINISH_REASONS),
            "params": {name: attributes.get(names.REQUEST + name) for name in names.PARAMS},
            **{field: _first(span.resource, keys) for field, keys in names.RESOURCE_FIELDS.items()},
            **{field: _first(attributes, keys) for field, keys in names.FIELDS.items()},
        }
        if attributes.get(names.OUTPUT_TYPE) == "json":
            event["params"]["response_format"] = "json"
        _add_from_bodies(event, attributes)
        _add_outcome(event, span)
        self._add_place(event, attributes)
        _add_own(event, span.resource | attributes)
        _tidy(event)
        self._add_text(event, span)
        if names.OWN + "id" in attributes and isinstance(event.get("ts"), float):
            event |= {"source": "otel", "ts": event["ts"] + _AFTER_THE_ORIGINAL_S}
        return event

    def _add_place(self, event: _Event, attributes: Attributes) -> None:
        claimed = str(event["provider"] or "").lower()
        event["provider"] = _PROVIDERS.get(claimed, claimed) or None
        if host := str(attributes.get(names.SERVER_ADDRESS) or ""):
            # Instrumentations say "openai" of whatever the OpenAI client talks to.
            port = attributes.get(names.SERVER_PORT)
            host = f"[{host}]" if host.count(":") > 1 and "/" not in host else host
            place = self._endpoints.locate(f"{host}:{port}" if port and "/" not in host else host)
            event |= {"provider": place.provider, "pool": place.pool, "zone": place.zone}
            event["endpoint"] = place.endpoint or "unknown"

    def _add_text(self, event: _Event, span: Span) -> None:
        """Scan all text, as the SDK would, and keep that of the sampled conversations."""
        texts = texts_of(span)
        if texts.tool_calls:
            event.setdefault("tool_calls", [name[:MAX_LABEL_CHARS] for name in texts.tool_calls])
        if "health" not in event and event["kind"] == "llm" and not span.failed:
            event["health"] = output_health(
                texts.output_text,
                finish_reason=str(event.get("finish_reason", "")),
                wants_json=event["params"].get("response_format") == "json",
                has_tool_calls=bool(texts.tool_calls),
            )
        given = {name: text for name in TEXT_FIELDS if (text := getattr(texts, name))}
        said, arguments = texts.output_text, texts.arguments if event["kind"] == "llm" else ""
        if arguments:
            said = f"{said or ''}\n{arguments}"
            given["context_text"] = f"{arguments}\n{texts.context_text or ''}".rstrip()
        if not given:
            return
        if texts.output_text is not None:
            event.setdefault("output_chars", len(texts.output_text))
        is_kept = "sample_rate" in event  # by a sender that has already sampled
        rate = event.setdefault("sample_rate", self._settings.sample_rate)
        is_kept |= fraction("vqmon text", event.get("conversation", span.trace_id)) < rate
        if "flags" not in event and (is_kept or self._scans_all):
            sources = texts.system_text, texts.context_text
            event["flags"] = privacy.flags(
                said, texts.input_text, self._settings, event["kind"], *sources
            )
            event["scan_rate"] = 1 if self._scans_all else rate
        if is_kept or self._hold_s:
            texts_in = event if is_kept else event.setdefault("held", {"hold_s": self._hold_s})
            for name, text in given.items():
                # Cut after redaction, which would not recognise half a secret.
                whole = privacy.redacted(text[: 2 * self._most_chars + 10_000], self._settings)
                texts_in[name] = whole[: self._most_chars]


def _kind(attributes: Attributes) -> str | None:
    operation = _first(attributes, (names.OPERATION, "openinference.span.kind"))
    if kind := _KINDS.get(str(operation).lower()):
        return kind
    telling = ("request_model", "model", "input_tokens", "output_tokens")
    if any(key in attributes for field in telling for key in names.FIELDS[field]):
        return "llm"
    return "function" if operation else None


def _first(attributes: Attributes, keys: tuple[str, ...]) -> Any:
    for key in keys:
        value = attributes.get(key)
        if value not in (None, "", []):
            return value[0] if isinstance(value, list) else value
    return None


def _add_from_bodies(event: _Event, attributes: Attributes) -> None:
    """OpenInference has no attributes for these, but gives the request and the reply as JSON."""
    if event["kind"] != "llm":
        return
    keys = ("llm.invocation_parameters", "embedding.invocation_parameters")
    if isinstance(request := from_json(_first(attributes, keys)), dict):
        _fill(event, request, str, request_model="model", user="user")
        _fill(event, request, bool, streamed="stream")
        _fill(event["params"], request, int | float, **{name: name for name in names.PARAMS})
        match request:
            case {"response_format": {"type": "json_object" | "json_schema"}}:
                event["params"]["response_format"] = "json"
    if isinstance(reply := from_json(attributes.get("output.value")), dict) and "model" in reply:
        _fill(event, reply, str, response_id="id", service_tier="service_tier")


def _fill(target: _Event, source: dict[str, Any], kind: Any, **keys: str) -> None:
    for field, key in keys.items():
        if target.get(field) is None and isinstance(source.get(key), kind):
            target[field] = source[key]


def _add_outcome(event: _Event, span: Span) -> None:
    if span.failed or event["error_type"]:
        event["status"] = "error"
    for name, time_ns, attributes in span.events:
        if name == "exception" and span.failed:
            event["error_type"] = event["error_type"] or attributes.get("exception.type")
        elif name == "First Token Stream Event" and time_ns >= span.start_ns:
            event["ttft_s"] = event["ttft_s"] or (time_ns - span.start_ns) / 1e9
    if event["error_type"]:
        event["error_type"] = str(event["error_type"]).rpartition(".")[2]


def _add_own(event: _Event, attributes: Attributes) -> None:
    for key, value in attributes.items():
        if key.startswith(names.OWN):
            field, _, entry = key.removeprefix(names.OWN).partition(".")
            if entry and field in names.MAPS:
                event.setdefault(field, {})[entry] = value
            elif field in _OWN_FIELDS and not entry:
                event[field] = value


def _tidy(event: _Event) -> None:
    """Senders differ in the types of their values."""
    event["params"] = {key: value for key, value in event["params"].items() if value is not None}
    for field, value in list(event.items()):
        if value is None:
            del event[field]
        elif field in _LABELS:
            event[field] = str(value)[:MAX_LABEL_CHARS]
        elif field.endswith("_tokens") and isinstance(value, str | float):
            with contextlib.suppress(ValueError):
                if float(value).is_integer():
                    event[field] = int(float(value))
