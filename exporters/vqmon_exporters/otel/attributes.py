"""A call as span attributes."""

import json
from typing import Any

from vqmon.fields import TEXT_FIELDS
from vqmon_exporters.otel import names

_TEXTS = (*TEXT_FIELDS, "held")
_CARRIED_OTHERWISE = {"v", "type", "trace_id", "span_id", "finish_reason", *names.FIELDS, *_TEXTS}


def operation(call: dict[str, Any]) -> str:
    kind = call.get("kind") or ("llm" if "model" in call else "function")
    is_embedding = kind == "llm" and "embed" in call.get("model", "")
    return "embeddings" if is_embedding else names.OPERATIONS[kind][0]


def is_request(call: dict[str, Any]) -> bool:
    return operation(call) in names.OPERATIONS["llm"]


def labels(call: dict[str, Any]) -> dict[str, Any]:
    """The attributes that take few values, and so may label a metric."""
    found = {names.OPERATION: operation(call)}
    for field in ("request_model", "model", "error_type"):
        if field in call:
            found[names.FIELDS[field][0]] = call[field]
    if provider := call.get("provider"):
        found[names.FIELDS["provider"][0]] = names.PROVIDERS.get(provider, [provider])[0]
    if call.get("status") == "error":
        found.setdefault(names.FIELDS["error_type"][0], "_OTHER")
    host, _, port = call.get("endpoint", "").rpartition(":")
    if host and port.isdecimal():
        return found | {names.SERVER_ADDRESS: host.strip("[]"), names.SERVER_PORT: int(port)}
    return found


def of_call(call: dict[str, Any], include_text: bool) -> dict[str, Any]:
    found = {keys[0]: call[field] for field, keys in names.FIELDS.items() if field in call}
    for field in call.keys() - _CARRIED_OTHERWISE:
        if field not in names.MAPS:
            found[names.OWN + field] = call[field]
    for field in names.MAPS:
        for key, value in call.get(field, {}).items():
            is_standard = field == "params" and key in names.PARAMS
            if value is not None:
                found[names.REQUEST + key if is_standard else f"{names.OWN}{field}.{key}"] = value
    if "finish_reason" in call:
        found[names.FINISH_REASONS[0]] = [call["finish_reason"]]
    if "name" in call and not is_request(call):
        keys = names.TOOL_NAME if call.get("kind") == "tool" else names.WORKFLOW_NAME
        found[keys[0]] = call["name"]
    return found | labels(call) | (_messages(call) if include_text else {})


def _messages(call: dict[str, Any]) -> dict[str, str]:
    def text(field: str) -> list[dict[str, str]]:
        return [{"type": "text", "content": call[field]}] if field in call else []

    asked = [
        {"role": "user", "parts": text("input_text")},
        {"role": "tool", "parts": text("context_text")},
    ]
    reason = call.get("finish_reason", "stop")
    said = [{"role": "assistant", "parts": text("output_text"), "finish_reason": reason}]
    found = {
        names.SYSTEM_INSTRUCTIONS: text("system_text"),
        names.INPUT_MESSAGES: [message for message in asked if message["parts"]],
        names.OUTPUT_MESSAGES: [message for message in said if message["parts"]],
    }
    return {key: json.dumps(value, ensure_ascii=False) for key, value in found.items() if value}
