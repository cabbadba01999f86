"""Anthropic's Messages, whole or as stream events."""

from vqmon._readers.reading import Reading
from vqmon._readers.views import Fields, fields, items

EVENTS = frozenset(("message_start", "message_delta", "content_block_start", "content_block_delta"))


def read_messages(reading: Reading, data: Fields) -> None:
    kind = data.get("type")
    if kind == "content_block_delta":
        text = fields(data.get("delta")).get("text")
        if text and type(text) is str:
            reading.parts.append(text)
        else:
            reading.started = True
    elif kind == "content_block_start":
        _read_block(reading, fields(data.get("content_block")))
    elif kind == "message_delta":
        _read_stop(reading, fields(data.get("delta")))
        _read_usage(reading, fields(data.get("usage")))
    elif kind == "message_start":
        _read_message(reading, fields(data.get("message")))
    elif kind == "error":
        reading.failure = "APIError"
    elif kind == "message" or kind is None:
        _read_message(reading, data)


def _read_message(reading: Reading, message: Fields) -> None:
    reading.model = message.get("model") or reading.model
    reading.response_id = message.get("id") or reading.response_id
    for block in items(message.get("content")):
        _read_block(reading, fields(block))
    _read_stop(reading, message)
    _read_usage(reading, fields(message.get("usage")))


def _read_block(reading: Reading, block: Fields) -> None:
    kind = block.get("type")
    if kind == "text":
        reading.add_text(block.get("text"))
    elif type(kind) is str and kind.endswith("tool_use"):
        reading.add_tool_call(block.get("name"))


def _read_stop(reading: Reading, data: Fields) -> None:
    if reason := data.get("stop_reason"):
        reading.finish_reason = reason
        reading.refused = reason == "refusal"


def _read_usage(reading: Reading, usage: Fields) -> None:
    reading.update(
        uncached_tokens=usage.get("input_tokens"),
        cache_read_tokens=usage.get("cache_read_input_tokens"),
        cache_write_tokens=usage.get("cache_creation_input_tokens"),
        cache_write_1h_tokens=fields(usage.get("cache_creation")).get("ephemeral_1h_input_tokens"),
        output_tokens=usage.get("output_tokens"),
        reasoning_tokens=fields(usage.get("output_tokens_details")).get("thinking_tokens"),
        service_tier=usage.get("service_tier"),
    )
