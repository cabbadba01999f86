"""Gemini: camelCase on the wire, snake_case in the SDK's objects."""

import functools
import re
from typing import Any

from vqmon._readers.reading import Reading
from vqmon._readers.views import Fields, fields, items, total

KEYS = frozenset(("candidates", "usageMetadata", "promptFeedback", "prompt_feedback"))


def read_generation(reading: Reading, data: Fields) -> None:
    usage = fields(_get(data, "usage_metadata"))
    thoughts = _get(usage, "thoughts_token_count")
    blocked = _get(fields(_get(data, "prompt_feedback")), "block_reason")
    reading.refused |= blocked is not None
    reading.update(
        model=_get(data, "model_version"),
        response_id=_get(data, "response_id"),
        finish_reason=blocked,
        input_tokens=total(
            _get(usage, "prompt_token_count"), _get(usage, "tool_use_prompt_token_count")
        ),
        cache_read_tokens=_get(usage, "cached_content_token_count"),
        output_tokens=total(_get(usage, "candidates_token_count"), thoughts),
        reasoning_tokens=thoughts,
    )
    for candidate in map(fields, items(data.get("candidates"))):
        if not candidate.get("index"):
            _read_candidate(reading, candidate)
            break


def _read_candidate(reading: Reading, candidate: Fields) -> None:
    reading.finish_reason = _get(candidate, "finish_reason") or reading.finish_reason
    for part in map(fields, items(fields(candidate.get("content")).get("parts"))):
        reading.started = True
        if not part.get("thought"):
            reading.add_text(part.get("text"))
        reading.add_tool_call(fields(_get(part, "function_call")).get("name"))
        reading.textless |= _get(part, "inline_data") is not None
    if type(mean := _get(candidate, "avg_logprobs")) is float:
        reading.logprob_sum, reading.logprob_count = mean, 1


def read_embeddings(reading: Reading, data: Fields) -> None:
    reading.textless = True
    count = _get(fields(_get(data, "usage_metadata")), "prompt_token_count")
    if count is None:  # Vertex AI counts each text apart, as a float
        statistics = (
            fields(fields(one).get("statistics")) for one in items(data.get("embeddings"))
        )
        counts = [_get(one, "token_count") for one in statistics]
        count = total(*(int(one) for one in counts if type(one) in (int, float)))
    reading.input_tokens = count


def _get(data: Fields, name: str) -> Any:
    value = data.get(name)
    return data.get(_camel(name)) if value is None else value


@functools.cache
def _camel(name: str) -> str:
    return re.sub(r"_(.)", lambda match: match[1].upper(), name)
