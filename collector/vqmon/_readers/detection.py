"""Tells from its shape whose reply a value is, and keeps the users' own readers."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from vqmon import _runtime
from vqmon._readers import (
    anthropic,
    bedrock,
    cohere,
    gemini,
    langchain,
    llamacpp,
    mistral,
    ollama,
    openai,
    openai_media,
)
from vqmon._readers.reading import AMOUNTS, Reader, Reading
from vqmon._readers.views import Fields, fields, items, models
from vqmon.fields import COUNTS

UserReader = Callable[[Any], Mapping[str, Any] | None]
ChunkReader = Callable[[Reading, Any], None]
R = TypeVar("R", bound=UserReader)

_OWN_FIELDS = ("model", "response_id", "service_tier", "finish_reason", "provider", *COUNTS)
_MORE_FIELDS = (*AMOUNTS, "output_text", "tool_calls", "usage", "billing")
_OBJECTS: dict[str, Reader] = {
    "chat.completion": openai.read_chat,
    "chat.completion.chunk": openai.read_chat,
    "text_completion": openai.read_chat,
    "response": openai.read_responses,
    "response.compaction": openai.read_responses,
    "realtime.response": openai.read_responses,
    "conversation.response": mistral.read_conversation,
}
_CHOICE_KEYS = ("delta", "message", "content_filter_results")
_user_readers: list[UserReader] = []


def register_reader(reader: R) -> R:
    """Teach vqmon a kind of reply. It also works as a decorator.

    Args:
        reader: Gets what a monitored function returned or yielded, before the built-in readers do.
            It returns None for a value that it does not know, or else a dict with any of `model`,
            `provider`, `response_id`, `service_tier`, `finish_reason`, `output_text`, `tool_calls`,
            `cost_usd`, `energy_j`, `usage`, `billing` and the token counts of `record`. In a
            stream, text is appended and later counts replace earlier ones.
    """
    if not callable(reader):
        raise TypeError(f"a reader is a function, not {type(reader).__name__}")
    if reader not in _user_readers:
        _user_readers.insert(0, reader)
    return reader


def read(reading: Reading, value: Any) -> Reader | None:
    """Add `value` to `reading` and return the reader that did, or None if it is not a reply."""
    if _user_readers and (found := _ask_users(value)) is not None:
        _read_users_fields(reading, found)
        return _ignore
    data = fields(value)
    if not data:
        return None
    try:
        reader = _detect(data)
        if reader is not None:
            reader(reading, data)
    except Exception:
        if _is_plain(data):
            raise
        return None  # a value of the app's whose truth or equality raises, such as an array
    return reader


def chunk_reader(reader: Reader, first_chunk: Any) -> ChunkReader:
    """The quickest way to read a stream whose API is known."""
    if reader is openai.read_chat:
        fields(first_chunk)
        return openai.read_chat_object if type(first_chunk) in models else openai.read_chat_dict
    return lambda reading, chunk: reader(reading, fields(chunk))


def short_cut(reader: Reader, chunk: Any) -> ChunkReader | None:
    """How to read further chunks of this class without detecting their provider again."""
    return None if _user_readers or type(chunk) not in models else chunk_reader(reader, chunk)


def _detect(data: Fields) -> Reader | None:
    name = data.get("object")
    if type(name) is str:
        if name in _OBJECTS:
            return _OBJECTS[name]
        if name == "list" and "usage" in data and "model" in data:
            return openai.read_embeddings
    kind = data.get("type")
    if type(kind) is str:
        if kind in anthropic.EVENTS or (kind == "message" and "usage" in data):
            return anthropic.read_messages
        if kind.startswith("response.") and not data.keys().isdisjoint(("response", "item_id")):
            return openai.read_responses
        if kind in openai_media.EVENTS and "usage" in data:
            return openai_media.EVENTS[kind]
        if kind in cohere.EVENTS and "delta" in data:
            return cohere.read_cohere
        if kind in langchain.TYPES and "response_metadata" in data:
            return langchain.read_message
    return _detect_by_keys(data)


def _detect_by_keys(data: Fields) -> Reader | None:
    # An app's own dict may well have "choices" or "candidates", so one key is not enough.
    keys, usage = data.keys(), fields(data.get("usage"))
    if "usage" in data and (reader := _detect_media(data, usage)):
        return reader
    if "prompt_tokens" in usage or not _first(data, "choices").keys().isdisjoint(_CHOICE_KEYS):
        return openai.read_chat
    if "prompt_filter_results" in data and "choices" in data:  # Azure's first chunk has no `object`
        return openai.read_chat
    if "input_tokens" in usage and "model" in data:
        is_anthropic = "content" in data or "cache_read_input_tokens" in usage
        return anthropic.read_messages if is_anthropic else openai.read_responses
    if not keys.isdisjoint(gemini.KEYS) and (
        not keys.isdisjoint(("usageMetadata", "usage_metadata", "modelVersion"))
        or "parts" in fields(_first(data, "candidates").get("content"))
    ):
        return gemini.read_generation
    if not keys.isdisjoint(bedrock.KEYS):
        return bedrock.read_converse if "stopReason" not in data or usage else None
    if "inputTokens" in fields(fields(data.get("metadata")).get("usage")):
        return bedrock.read_converse
    if "model" in data and ("prompt_eval_count" in data or keys >= {"done", "created_at"}):
        return ollama.read_ollama
    if "billed_units" in usage or "billed_units" in fields(data.get("meta")):
        return cohere.read_cohere
    if "pages_processed" in fields(data.get("usage_info")):
        return mistral.read_ocr
    if "total_input_tokens" in usage and "status" in data:
        return gemini.read_interaction
    if keys >= {"tokens_predicted", "tokens_evaluated"}:
        return llamacpp.read_completion
    return None


def _detect_media(data: Fields, usage: Fields) -> Reader | None:
    if "text" in data and (
        usage.get("type") in ("tokens", "duration") or "prompt_audio_seconds" in usage
    ):
        return openai_media.read_transcription
    if "created" in data and "data" in data and "input_tokens_details" in usage:
        return openai_media.read_images
    return None


def _first(data: Fields, name: str) -> Fields:
    listed = items(data.get(name))
    return fields(listed[0]) if listed else {}


def _is_plain(value: Any, depth: int = 6) -> bool:
    """Whether `value` is JSON through and through, so that failing to read it is our fault."""
    if type(value) is dict:
        value = list(value.values())
    if type(value) is list:
        return depth > 0 and all(_is_plain(item, depth - 1) for item in value[:50])
    return value is None or type(value) in (str, int, float, bool)


def _ask_users(value: Any) -> Mapping[str, Any] | None:
    for reader in _user_readers:
        try:
            if (found := reader(value)) is not None:
                unknown = found.keys() - {*_OWN_FIELDS, *_MORE_FIELDS}
                if unknown:
                    raise ValueError(f"the reader gave unknown fields: {sorted(unknown)}")
                return found
        except Exception:
            _runtime.internal_error("registered reader")
    return None


def _read_users_fields(reading: Reading, found: Mapping[str, Any]) -> None:
    reading.update(**{name: found.get(name) for name in _OWN_FIELDS})
    reading.add_text(found.get("output_text"))
    reading.textless = not reading.parts
    for name in items(found.get("tool_calls")):
        reading.add_tool_call(name)
    reading.use(**{str(name): amount for name, amount in fields(found.get("usage")).items()})
    reading.bill(**{str(name): term for name, term in fields(found.get("billing")).items()})
    for name in AMOUNTS:
        if isinstance(amount := found.get(name), int | float) and 0 <= amount <= 1e15:
            reading.given = {**(reading.given or {}), name: float(amount)}


def _ignore(reading: Reading, data: Fields) -> None:
    """Stands for the users' readers, which are asked about every chunk anyway."""
