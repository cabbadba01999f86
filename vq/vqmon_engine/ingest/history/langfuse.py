"""Reads Langfuse's observations and traces as calls. A trace is the root of its observations."""

import re
from typing import Any, cast

from vqmon._calls.values import label
from vqmon._readers.views import fields
from vqmon.events import Call
from vqmon_engine.ingest.history import usage
from vqmon_engine.ingest.history.records import Record, Tags, as_event, parsed
from vqmon_engine.ingest.history.texts import text_fields

SOURCE = "langfuse"
_KINDS = {
    "GENERATION": "llm", "EMBEDDING": "llm", "TOOL": "tool", "RETRIEVER": "retrieval",
    **dict.fromkeys(("SPAN", "EVENT", "AGENT", "CHAIN", "EVALUATOR", "GUARDRAIL"), "function"),
}  # fmt: skip
_OF_TELEMETRY = ("attributes", "resourceAttributes", "scope")
_ERROR_CLASS = re.compile(r"\b[A-Z]\w*(Error|Exception|Timeout)\b")
_NEEDLESS = frozenset((
    "bookmarked", "calculatedinputcost", "calculatedoutputcost", "createdat", "debugcount",
    "defaultcount", "errorcount", "htmlpath", "inputcost", "inputprice", "inputtokens",
    "internalmodelid", "latency", "latencyms", "level", "modelid", "observationcount",
    "outputcost", "outputprice", "outputtokens", "projectid", "promptid", "providedcostdetails",
    "providedusagedetails", "public", "timetofirsttoken", "timetofirsttokenms", "toolcalls",
    "tooldefinitions", "totalcost", "totalprice", "totaltokens", "totalusage", "updatedat", "usage",
    "usagepricingtierid", "usagepricingtiername", "warningcount",
))  # fmt: skip


def call_id(trace_id: str, observation_id: str | None) -> str:
    """Langfuse's newer tables hold an older trace as the span `t-` and its id."""
    if observation_id in (None, f"t-{trace_id}"):
        return trace_id
    return f"{trace_id}-request" if observation_id == trace_id else str(observation_id)


def trace(record: Record) -> Call:
    root = _trace(record, record.required("id"), record.start("timestamp"), record.label("name"))
    root["tags"] = _metadata(record) | _versions(record) | root["tags"]
    root |= _texts(record)
    record.note_unread(_NEEDLESS)
    return cast(Call, as_event(root))


def observation(record: Record, *, with_text: bool = True) -> tuple[Call, Call]:
    """The call, and what its row says of its trace."""
    trace_id, start = record.required("trace_id"), record.start("start_time")
    kind = (record.text("type") or "").upper()
    if kind not in _KINDS:
        record.notes[f"the type {kind[:40]!r} is unknown, and read as a span"] += 1
    has_failed = (record.text("level") or "").upper() == "ERROR"
    error = _ERROR_CLASS.search(record.text("status_message") or "")
    model = record.label("provided_model_name", "model")
    event = {
        "type": "call",
        "source": SOURCE,
        "id": call_id(trace_id, record.required("id")),
        "trace_id": trace_id,
        "parent_id": call_id(trace_id, record.id("parent_observation_id")),
        "ts": start,
        "name": record.label("name"),
        "kind": _KINDS.get(kind, "function"),
        "tags": _metadata(record) | _versions(record),
        "model": model,
        "params": record.plain_entries("model_parameters", record.extras("model_parameters")),
        "status": "error" if has_failed else "ok",
        "error_type": label(error[0]) if error and has_failed else None,
        # Not from `latency`, which is in seconds in some exports and in milliseconds in others.
        "duration_s": 0 if kind == "EVENT" else record.since(start, "end_time"),
        "ttft_s": record.since(start, "completion_start_time"),
        **usage.read(record),
        **(_texts(record) if with_text else {}),
    }
    if isinstance(tools := record.value("tool_call_names"), list) and tools:
        event["tool_calls"] = list(filter(None, map(label, tools)))
    if event["kind"] != "llm" and (event.get("input_tokens") or event["cost_usd"]):
        record.notes["a span has usage of its own: if it repeats its generations', both count"] += 1
    began = min(start, record.time("traceTimestamp") or start)
    root = _trace(record, trace_id, began, record.label("trace_name"))
    record.note_unread(_NEEDLESS)
    return cast(Call, as_event(event)), cast(Call, as_event(root))


def _trace(record: Record, id_: str, start: float, name: str | None) -> dict[str, Any]:
    metadata = fields(record.value("metadata"))
    resource = fields(parsed(metadata.get("resourceAttributes")))
    service = label(resource.get("service.name") or metadata.get("resourceAttributes.service.name"))
    return {
        "type": "call",
        "source": SOURCE,
        "id": id_,
        "trace_id": id_,
        "ts": start,
        "name": name,
        "kind": "function",
        "app": None if str(service).startswith("unknown_service") else service,
        "environment": record.label("environment"),
        "release": record.label("release"),
        "user": record.id("user_id"),
        "conversation": record.id("session_id"),
        "tags": record.tags("tags", "traceTags"),
    }


def _texts(record: Record) -> dict[str, Any]:
    return text_fields(record.value("input"), record.value("output"))


def _metadata(record: Record) -> Tags:
    found = record.value("metadata")
    entries = found if isinstance(found, dict) else {"metadata": found}
    own = {k: v for k, v in entries.items() if k.partition(".")[0] not in _OF_TELEMETRY}
    return record.plain_entries("metadata", own)


def _versions(record: Record) -> Tags:
    names = ("version", "prompt_name", "prompt_version")
    return {name: value for name in names if (value := record.id(name))}
