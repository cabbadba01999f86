"""Finds the text in a span, in the shapes that instrumentations give it."""

import contextlib
import re
from collections import defaultdict
from typing import Any, NamedTuple

import msgspec

from vqmon._readers.views import fields
from vqmon_engine.ingest.json_text import as_text
from vqmon_engine.ingest.otlp.protocol import Attributes, Span
from vqmon_exporters.otel import names

# OpenInference and OpenLLMetry spread a message over numbered attributes.
_FLAT = re.compile(
    r"(llm\.input_messages|llm\.output_messages|gen_ai\.prompt|gen_ai\.completion)"
    r"\.(\d{1,6})\.(?:message\.)?(.+)"
)
_FLAT_TEXT = re.compile(r"content|contents\.\d+\.message_content\.text")
_FLAT_TOOL = re.compile(r"tool_calls\.\d+\.(tool_call\.function\.)?name")
_FLAT_ARGUMENTS = re.compile(r"tool_calls\.\d+\.(tool_call\.function\.)?arguments")


class _Message(NamedTuple):
    role: str
    text: str
    tools: list[str]
    arguments: str = ""  # of its tool calls


class Texts(NamedTuple):
    """Named as the event's fields are."""

    input_text: str | None
    output_text: str | None
    system_text: str | None
    context_text: str | None
    tool_calls: list[str] | None
    arguments: str  # of tool calls. Not an event field: scanned as output, kept as context


def texts_of(span: Span) -> Texts:
    found = dict(span.attributes)
    for name, _, attributes in span.events:
        if name == "gen_ai.client.inference.operation.details":
            found = attributes | found
    flat_asked, flat_said = _flat(found)
    asked = _structured(found.get(names.INPUT_MESSAGES)) or flat_asked or _bare(found, "input")
    said = _structured(found.get(names.OUTPUT_MESSAGES)) or flat_said or _bare(found, "output")
    if not asked and not said:
        asked, said = _of_tool(found, names.TOOL_ARGUMENTS), _of_tool(found, names.TOOL_RESULT)
    instructions = _message({"role": "system", "parts": found.get(names.SYSTEM_INSTRUCTIONS)})
    turns = [number for number, message in enumerate(asked) if message.role == "user"]
    latest = asked[turns[-1] :] if turns else asked

    def text(messages: list[_Message], *roles: str) -> str | None:
        return "\n".join(m.text for m in messages if m.role in roles and m.text) or None

    return Texts(
        text(latest, "user"),
        said[0].text if said else None,
        text([instructions, *asked], "system", "developer"),
        text(latest, "tool"),
        said[0].tools or None if said else None,
        said[0].arguments if said else "",
    )


def from_json(value: Any, strings: bool = False) -> Any:
    """Where an SDK has no nested attributes, they come as JSON text."""
    if isinstance(value, str) and value.startswith(("[", "{", '"') if strings else ("[", "{")):
        with contextlib.suppress(ValueError, RecursionError):
            return msgspec.json.decode(value)
    return value


def _structured(value: Any) -> list[_Message]:
    value = from_json(value)
    return [_message(m) for m in value if isinstance(m, dict)] if isinstance(value, list) else []


def _message(message: dict[str, Any]) -> _Message:
    parts = from_json(message.get("parts")) or message.get("content")
    role, texts, tools = str(message.get("role")).lower(), [], []
    arguments: list[Any] = []
    for part in parts if isinstance(parts, list) else [parts]:
        match part:
            case str(text) | {"type": "text", "content": str(text)} | {"text": str(text)}:
                texts.append(text)
            case {"type": "tool_call", "name": str(name)} | {
                "type": "tool-call",
                "toolName": str(name),
            }:
                tools.append(name)
                arguments += map(fields(part).get, ("arguments", "input", "args"))
            case {"type": "tool_call_response" | "tool-result", **rest} if role != "assistant":
                result = rest.get("response", rest.get("result", rest.get("output")))
                if "toolName" in rest and isinstance(result, dict):  # Vercel wraps it
                    result = result.get("value", result)
                role = "tool"
                texts.append(as_text(result))
    calls = message.get("tool_calls")  # as OpenAI has them
    for call in calls if isinstance(calls, list) else ():
        match call:
            case {"function": {"name": str(name), **rest}}:
                tools.append(name)
                arguments.append(rest.get("arguments"))
    return _Message(role, "\n".join(texts), tools, "\n".join(map(as_text, filter(None, arguments))))


def _of_tool(attributes: Attributes, key: str) -> list[_Message]:
    value = attributes.get(key)
    if isinstance(text := from_json(value, strings=True), str):
        value = text
    return [] if value is None else [_Message("user", as_text(value), [])]


def _flat_text(value: str) -> str:
    """OpenLLMetry writes a message of several parts as JSON."""
    parts = from_json(value)
    is_parts = isinstance(parts, list) and all(isinstance(p, dict) and "type" in p for p in parts)
    return (is_parts and _message({"content": parts}).text) or value


def _flat(attributes: Attributes) -> tuple[list[_Message], list[_Message]]:
    found: dict[tuple[bool, int], dict[str, str]] = defaultdict(dict)
    for key, value in attributes.items():
        if isinstance(value, str) and (match := _FLAT.fullmatch(key)):
            is_output = match[1].endswith(("output_messages", "completion"))
            found[is_output, int(match[2])][match[3]] = value
    sides: tuple[list[_Message], list[_Message]] = ([], [])
    for (is_output, _), message in sorted(found.items()):
        texts = [value for key, value in message.items() if _FLAT_TEXT.fullmatch(key)]
        texts = texts if is_output else list(map(_flat_text, texts))
        tools = [value for key, value in message.items() if _FLAT_TOOL.fullmatch(key)]
        # OpenInference puts this marker in place of text that it was told to hide.
        if (texts or tools) and "__REDACTED__" not in texts:
            given = "\n".join(v for key, v in message.items() if _FLAT_ARGUMENTS.fullmatch(key))
            role = message.get("role", "user")
            sides[is_output].append(_Message(role, "\n".join(texts), tools, given))
    return sides


def _bare(attributes: Attributes, side: str) -> list[_Message]:
    """What went into or came out of an OpenInference chain, where that is plain text."""
    value = attributes.get(f"{side}.value")
    is_plain = attributes.get(f"{side}.mime_type", "text/plain") == "text/plain"
    is_text = is_plain and isinstance(value, str) and value != "__REDACTED__"
    return [_Message("user", str(value), [])] if is_text else []
