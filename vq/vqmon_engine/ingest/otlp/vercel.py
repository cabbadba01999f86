"""The Vercel AI SDK's `ai.*` spans: versions 4 to 6, and the legacy integration of 7."""

import contextlib
from typing import Any

from vqmon._readers import anthropic, gemini, openai_usage
from vqmon._readers.reading import Reading
from vqmon._readers.views import fields, total
from vqmon_engine.ingest.otlp.messages import from_json
from vqmon_engine.ingest.otlp.protocol import Span
from vqmon_engine.ingest.otlp.restating import Restated
from vqmon_exporters.otel import names

# These operations have a child span for each request, and only repeat the children's usage.
_PARENTS = (
    "generateText", "streamText", "generateObject", "streamObject", "embed", "embedMany", "rerank",
    "workflowAgent.stream",
)  # fmt: skip
_PROVIDERS = {
    "amazon-bedrock": "aws",
    "azure-openai": "azure",
    "googlevertex": "google",
    "togetherai": "together",
    "vertex": "google",
}
_FIELDS = {
    "model": ("ai.response.model",),
    "response_id": ("ai.response.id",),
    "input_tokens": ("ai.usage.inputTokens", "ai.usage.promptTokens", "ai.usage.tokens"),
    "output_tokens": ("ai.usage.outputTokens", "ai.usage.completionTokens"),
    "cache_read_tokens": (
        "ai.usage.inputTokenDetails.cacheReadTokens",
        "ai.usage.cachedInputTokens",
    ),
    "cache_write_tokens": ("ai.usage.inputTokenDetails.cacheWriteTokens",),
    "reasoning_tokens": ("ai.usage.outputTokenDetails.reasoningTokens", "ai.usage.reasoningTokens"),
}
_LEAST_CACHED_TOKENS = 1024  # OpenAI caches no shorter prompt


def restate(span: Span, found: Restated) -> None:
    operation = str(found.first("ai.operationId") or span.name).removeprefix("ai.")
    if operation == "toolCall":
        found.default(names.OPERATION, "execute_tool")
        found.default(names.TOOL_NAME[0], found.first("ai.toolCall.name"))
        found.default(names.TOOL_ARGUMENTS, found.first("ai.toolCall.args", "ai.toolCall.input"))
        found.default(names.TOOL_RESULT, found.first("ai.toolCall.result", "ai.toolCall.output"))
        return
    if found.first("ai.model.id", "gen_ai.request.model") is None:
        return  # some other span whose name begins so
    found.default(names.OWN + "name", found.first("ai.telemetry.functionId"))
    found.fill("finish_reason", found.first("ai.response.finishReason"))
    found.fill("streamed", operation.startswith("stream") or None)
    _restate_model(found)
    _restate_text(found)
    if "Object" in operation:
        found.default(names.OUTPUT_TYPE, "json")
    found.default(names.OPERATION, "invoke_agent" if operation in _PARENTS else "chat")
    if operation in _PARENTS:
        return
    for field, keys in _FIELDS.items():
        found.fill(field, found.first(*keys))
    first_ms = found.first("ai.response.msToFirstChunk", "ai.stream.msToFirstChunk")
    found.fill("ttft_s", first_ms / 1000 if isinstance(first_ms, int | float) else None)
    _restate_usage(found, fields(from_json(found.first("ai.response.providerMetadata"))))


def _restate_model(found: Restated) -> None:
    found.fill("request_model", found.first("ai.model.id"))
    # Such as `openai.responses`. Vercel's gateway names the provider before the model.
    provider = str(found.first("ai.model.provider") or found.field("provider") or "").lower()
    provider = provider.partition(".")[0]
    if provider == "gateway":
        provider = str(found.field("request_model")).partition("/")[0]
    found.replace("provider", _PROVIDERS.get(provider, provider))


def _restate_text(found: Restated) -> None:
    prompt = fields(from_json(found.first("ai.prompt")))
    asked = found.first("ai.prompt.messages") or prompt.get("messages") or prompt.get("prompt")
    if "ai.prompt.messages" not in found.attributes and isinstance(asked, str):
        asked = [{"role": "user", "content": asked}]
    found.default(names.INPUT_MESSAGES, asked)
    found.default(names.SYSTEM_INSTRUCTIONS, prompt.get("system") or prompt.get("instructions"))
    calls = from_json(found.first("ai.response.toolCalls", "ai.result.toolCalls"))
    text = found.first("ai.response.text", "ai.response.object", "ai.result.text")
    parts: list[Any] = [text] if isinstance(text, str) else []
    if isinstance(calls, list):
        parts += [{**fields(call), "type": "tool-call"} for call in calls]
    if parts:
        found.default(names.OUTPUT_MESSAGES, [{"role": "assistant", "parts": parts}])


def _restate_usage(found: Restated, metadata: dict[str, Any]) -> None:
    """Before version 6 each provider counted in its own way, and the rest is in its metadata."""
    reading = Reading(request_model=found.field("request_model"))
    claude, gpt = fields(metadata.get("anthropic")), fields(metadata.get("openai"))
    google = fields(metadata.get("google") or metadata.get("vertex"))
    if "usage" in claude:
        anthropic.read_messages(reading, {"usage": claude["usage"]})
    elif "usageMetadata" in google:
        gemini.read_generation(reading, {**google, "candidates": [google]})
    openai_usage.read_charge(reading, fields(fields(metadata.get("openrouter")).get("usage")))
    with contextlib.suppress(ValueError):
        reading.cost_usd = float(str(fields(metadata.get("gateway")).get("cost")))
    found.add_bill(reading)
    found.fill("service_tier", gpt.get("serviceTier"))
    if reading.total_input() is not None:
        found.replace_counts(reading)
    elif not any(key.startswith("ai.usage.inputTokenDetails.") for key in found.attributes):
        _mend_early_counts(
            found, claude or fields(fields(metadata.get("bedrock")).get("usage")), gpt
        )


def _mend_early_counts(found: Restated, claude: dict[str, Any], gpt: dict[str, Any]) -> None:
    found.fill(
        "cache_read_tokens", gpt.get("cachedPromptTokens", claude.get("cacheReadInputTokens"))
    )
    writes = claude.get("cacheCreationInputTokens", claude.get("cacheWriteInputTokens"))
    found.fill("cache_write_tokens", writes)
    found.fill("reasoning_tokens", gpt.get("reasoningTokens"))
    prompt, output = found.field("input_tokens"), found.field("output_tokens")
    reads, reasoning = found.field("cache_read_tokens"), found.field("reasoning_tokens")
    provider = found.field("provider")
    if type(prompt) is not int:
        return
    if provider in ("anthropic", "aws", "bedrock") or claude:
        found.replace("input_tokens", total(prompt, reads, writes))
    elif total(prompt, output, reasoning) == found.first("ai.usage.totalTokens"):
        found.replace("output_tokens", total(output, reasoning))
    is_silent = reads is None and "ai.usage.promptTokens" in found.attributes
    if is_silent and provider in ("openai", "azure") and prompt >= _LEAST_CACHED_TOKENS:
        # Version 5 leaves the count out unless the reply is streamed.
        found.fill("usage_gap", "cached input was not reported, and is priced in full")
