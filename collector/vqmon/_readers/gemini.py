"""Gemini: camelCase on the wire, snake_case in the SDK's objects."""

import functools
import re
from typing import Any

from vqmon._readers.reading import Reading
from vqmon._readers.views import Fields, fields, items, total

KEYS = frozenset(("candidates", "usageMetadata", "promptFeedback", "prompt_feedback"))
_TRAFFIC = {
    "ON_DEMAND": "standard",
    "ON_DEMAND_FLEX": "flex",
    "ON_DEMAND_OFFPEAK": "offpeak",
    "ON_DEMAND_PRIORITY": "priority",
    "PROVISIONED_THROUGHPUT": "provisioned",
}
# The pages of a document are billed as images.
_MODALITIES = {name.upper(): name for name in ("text", "audio", "image", "video")}
_MODALITIES["DOCUMENT"] = "image"
_MEDIA_MODEL = re.compile("audio|banana|image|live|omni")
_TOOLS = {"google_search": "web_searches", "google_maps": "map_searches"}


def read_generation(reading: Reading, data: Fields) -> None:
    usage = fields(_get(data, "usage_metadata"))
    written = _get(usage, "candidates_token_count")
    written = _get(usage, "response_token_count") if written is None else written  # Live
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
        output_tokens=total(written, thoughts),
        reasoning_tokens=thoughts,
    )
    if usage:
        _read_terms(reading, usage)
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
        call = fields(_get(part, "function_call"))
        reading.add_tool_call(call.get("name"), call.get("args"), call.get("id"))
        reading.textless |= _get(part, "inline_data") is not None
    if type(mean := _get(candidate, "avg_logprobs")) is float:
        reading.logprob_sum, reading.logprob_count = mean, 1
    if grounding := fields(_get(candidate, "grounding_metadata")):
        _read_grounding(reading, grounding)


def _read_terms(reading: Reading, usage: Fields) -> None:
    traffic = _get(usage, "traffic_type")
    tier = _TRAFFIC.get(traffic) if isinstance(traffic, str) else None
    reading.update(service_tier=tier or _get(usage, "service_tier"))
    inputs = (_get(usage, "prompt_tokens_details"), _get(usage, "tool_use_prompt_tokens_details"))
    outputs = _get(usage, "candidates_tokens_details") or _get(usage, "response_tokens_details")
    _read_modalities(reading, "input_{}_tokens", *inputs)
    _read_modalities(reading, "cache_{}_read_tokens", _get(usage, "cache_tokens_details"))
    _read_modalities(reading, "output_{}_tokens", outputs)


def _read_modalities(reading: Reading, pattern: str, *lists: Any) -> None:
    counts: dict[str, int | None] = {}
    for details in lists:
        for detail in map(fields, items(details)):
            modality = detail.get("modality")
            if isinstance(modality, str) and (name := _MODALITIES.get(modality.upper())):
                tokens = detail.get("tokens") or _get(detail, "token_count")
                counts[name] = total(counts.get(name), tokens)
    # Text is the default. It is noted only to show that a model for other media got none.
    if "text" in counts and not _MEDIA_MODEL.search(str(reading.model or reading.request_model)):
        del counts["text"]
    for name, count in counts.items():
        reading.use(**{pattern.format(name): count})


def _read_grounding(reading: Reading, grounding: Fields) -> None:
    def asked(name: str) -> int:
        return len(
            {query for query in items(_get(grounding, name)) if type(query) is str and query}
        )

    chunks = items(_get(grounding, "grounding_chunks"))
    uses_maps = any(fields(chunk).get("maps") for chunk in chunks)
    reading.use(
        web_searches=asked("web_search_queries") + asked("image_search_queries"),
        map_searches=int(uses_maps),
        retrieval_searches=0 if uses_maps else asked("retrieval_queries"),
    )


def read_interaction(reading: Reading, data: Fields) -> None:
    """The Interactions API."""
    delta = fields(data.get("delta"))
    if delta:
        reading.started = True
        reading.add_text(delta.get("text") if delta.get("type") == "text" else None)
    if step := fields(data.get("step")):
        _read_step(reading, step)
    if data.get("event_type") == "error":
        reading.failure = "APIError"
    whole = fields(data.get("interaction")) if "event_type" in data else data
    if steps := items(whole.get("steps") or whole.get("outputs")):
        reading.parts, reading.tool_calls = [], None
        for step in map(fields, steps):
            _read_step(reading, step)
    status, usage = whole.get("status"), fields(whole.get("usage"))
    if status == "failed":
        reading.failure = "ResponseFailed"
    # Treat every interaction as a job: any may be fetched again, and none says if it ran in the
    # background.
    reading.note_job(whole.get("id"), whole.get("created"), status in ("queued", "in_progress"))
    get, thoughts = usage.get, usage.get("total_thought_tokens")
    reading.update(
        model=whole.get("model") or whole.get("agent"),
        response_id=whole.get("id"),
        service_tier=whole.get("service_tier"),
        finish_reason=None if status in ("queued", "in_progress") else status,
        input_tokens=total(get("total_input_tokens"), get("total_tool_use_tokens")),
        cache_read_tokens=get("total_cached_tokens"),
        output_tokens=total(get("total_output_tokens"), thoughts),
        reasoning_tokens=thoughts,
    )
    inputs = (get("input_tokens_by_modality"), get("tool_use_tokens_by_modality"))
    _read_modalities(reading, "input_{}_tokens", *inputs)
    _read_modalities(reading, "cache_{}_read_tokens", get("cached_tokens_by_modality"))
    _read_modalities(reading, "output_{}_tokens", get("output_tokens_by_modality"))
    for tool in map(fields, items(get("grounding_tool_count"))):
        reading.use(**{_TOOLS.get(str(tool.get("type")), "retrieval_searches"): tool.get("count")})


def _read_step(reading: Reading, step: Fields) -> None:
    kind = step.get("type")
    if kind == "function_call":
        reading.add_tool_call(step.get("name"), step.get("arguments"), step.get("id"))
    for part in map(fields, items(step.get("content")) if kind == "model_output" else (step,)):
        if part.get("type") == "text":
            reading.add_text(part.get("text"))
        reading.textless |= part.get("type") in ("image", "audio", "video")


def read_predictions(reading: Reading, data: Fields) -> None:
    """`:predict`, which answers with Vertex AI's embeddings or with Imagen's images."""
    made = [fields(one) for one in items(data.get("predictions") or data.get("generated_images"))]
    read_embeddings(reading, {"embeddings": [one.get("embeddings") for one in made]})
    pictures = (
        one.get("bytesBase64Encoded") or one.get("gcsUri") or one.get("image") for one in made
    )
    reading.use(images=sum(picture is not None for picture in pictures))
    reading.is_lookup = "images" not in (reading.usage or ())


def read_embeddings(reading: Reading, data: Fields) -> None:
    reading.textless = reading.is_lookup = True
    usage = fields(_get(data, "usage_metadata"))
    count = _get(usage, "prompt_token_count")
    details = _get(usage, "prompt_tokens_details") or _get(usage, "prompt_token_details")
    _read_modalities(reading, "input_{}_tokens", details)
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
