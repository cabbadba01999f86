"""The usage in OpenAI's replies, and what the servers that imitate them add to it."""

from typing import Any, TypeGuard

from vqmon._readers import anthropic
from vqmon._readers.reading import Reading
from vqmon._readers.views import Fields, fields, items

_TICKS_IN_A_DOLLAR = 1e10  # xAI
_OWN_KEYS = frozenset(
    (
        "prompt_tokens", "completion_tokens", "total_tokens", "prompt_tokens_details",
        "completion_tokens_details",
    )
)  # fmt: skip


def read_chat_object(reading: Reading, usage: Any) -> None:
    """A short cut for usage that has OpenAI's own fields only, is of text, and adds up."""
    try:
        counts = usage.__dict__
        prompt, completion = counts["prompt_tokens"], counts["completion_tokens"]
        inputs, outputs = counts["prompt_tokens_details"], counts["completion_tokens_details"]
        is_plain = (
            len(counts) == len(_OWN_KEYS)
            and not usage.__pydantic_extra__
            and prompt + completion == counts["total_tokens"]
        )
        if is_plain and inputs is not None:
            details = inputs.__dict__
            is_plain = not (
                inputs.__pydantic_extra__
                or details.get("cache_write_tokens") is not None
                or details["audio_tokens"]
                or details.get("image_tokens")
                or "web_search_requests" in details
            )
            if details["cached_tokens"] is not None:
                reading.cache_read_tokens = details["cached_tokens"]
        if is_plain and outputs is not None:
            details = outputs.__dict__
            is_plain = not (
                outputs.__pydantic_extra__ or details["audio_tokens"] or "image_tokens" in details
            )
            if details["reasoning_tokens"] is not None:
                reading.reasoning_tokens = details["reasoning_tokens"]
        if is_plain:
            reading.input_tokens, reading.output_tokens = prompt, completion
            return
    except (AttributeError, KeyError, TypeError):
        pass
    read_chat(reading, fields(usage))


def read_chat(reading: Reading, usage: Fields) -> None:
    get = usage.get
    prompt, completion = get("prompt_tokens"), get("completion_tokens")
    inputs, outputs = fields(get("prompt_tokens_details")), fields(get("completion_tokens_details"))
    reasoning = outputs.get("reasoning_tokens")
    reads, writes = inputs.get("cached_tokens"), inputs.get("cache_write_tokens")
    if not _OWN_KEYS.issuperset(usage):
        if reads is None:  # DeepSeek; LiteLLM; Moonshot and Together; Mistral
            names = ("prompt_cache_hit_tokens", "cache_read_input_tokens", "cached_tokens")
            reads = next((usage[n] for n in (*names, "num_cached_tokens") if n in usage), None)
        if writes is None:  # LiteLLM
            writes = get("cache_creation_input_tokens")
        if reasoning is None:  # SGLang, Perplexity
            reasoning = get("reasoning_tokens")
        _read_additions(reading, usage)
    if writes is None:
        writes = inputs.get("cache_creation_tokens")
    completion = _with_reasoning(completion, reasoning, prompt, get("total_tokens"))
    if prompt is not None:
        reading.input_tokens = prompt
    if completion is not None:
        reading.output_tokens = completion
    if reads is not None:
        reading.cache_read_tokens = reads
    if reasoning is not None:
        reading.reasoning_tokens = reasoning
    if writes is not None:
        reading.cache_write_tokens = writes
        lifetimes = fields(inputs.get("cache_creation_token_details"))
        reading.cache_write_1h_tokens = lifetimes.get("ephemeral_1h_input_tokens")
    _read_modalities(reading, inputs, outputs)


def _read_additions(reading: Reading, usage: Fields) -> None:
    read_charge(reading, usage)
    anthropic.read_terms(reading, usage)  # through LiteLLM and OpenRouter
    reading.use(
        input_audio_seconds=usage.get("prompt_audio_seconds"),  # Mistral
        web_searches=usage.get("num_search_queries"),  # Perplexity
        citation_tokens=usage.get("citation_tokens"),
        search_sources=usage.get("num_sources_used"),  # xAI
    )


def _read_modalities(reading: Reading, inputs: Fields, outputs: Fields) -> None:
    for name in ("audio", "image", "video"):
        key = f"{name}_tokens"
        if inputs.get(key) or outputs.get(key):
            cached = fields(inputs.get("cached_tokens_details"))
            reading.use(
                **{
                    f"input_{key}": inputs.get(key),
                    f"output_{key}": outputs.get(key),
                    f"cache_{name}_read_tokens": cached.get(key),
                }
            )
    if searches := inputs.get("web_search_requests"):  # LiteLLM, for Gemini
        reading.use(web_searches=searches)
    if lifetimes := inputs.get("cache_write_tokens_details"):
        reading.use(cache_write_12h_tokens=fields(lifetimes).get("ttl_12h_tokens"))


def _with_reasoning(output: Any, reasoning: Any, prompt: Any, total: Any) -> Any:
    """xAI leaves reasoning out of the output count. Only the total gives that away."""
    are_counts = type(prompt) is int and type(output) is int and type(total) is int
    return total - prompt if are_counts and total - prompt - output == reasoning else output


def read_charge(reading: Reading, usage: Fields) -> None:
    """What the reply says that it cost, in dollars."""
    cost, ticks = usage.get("cost"), usage.get("cost_in_usd_ticks")
    if _is_amount(ticks):
        reading.cost_usd = ticks / _TICKS_IN_A_DOLLAR
    elif usage.get("is_byok") is True:
        # With the user's own key, OpenRouter's `cost` is only its fee.
        upstream = fields(usage.get("cost_details")).get("upstream_inference_cost")
        if _is_amount(cost) and _is_amount(upstream):
            reading.cost_usd = cost + upstream
    elif _is_amount(cost):
        # A gateway reports 0 for a model that it cannot price. Only OpenRouter's 0 means free.
        if (cost or "is_byok" in usage) and usage.get("currency") in (None, "USD", "usd"):
            reading.cost_usd = cost
    elif cost is not None:  # Perplexity
        parts = fields(cost)
        if _is_amount(parts.get("total_cost")) and parts.get("currency") in (None, "USD", "usd"):
            reading.cost_usd = parts["total_cost"]
    elif _is_amount(estimate := usage.get("estimated_cost")):  # DeepInfra
        reading.cost_usd = estimate


def _is_amount(value: Any) -> TypeGuard[float]:
    return (type(value) is float or type(value) is int) and 0 <= value < 1e15


def read_counts(reading: Reading, usage: Fields) -> None:
    """The usage of Responses, Realtime, images, transcription and speech."""
    get = usage.get
    inputs = fields(get("input_tokens_details") or get("input_token_details"))
    outputs = fields(get("output_tokens_details") or get("output_token_details"))
    prompt, reasoning = get("input_tokens"), outputs.get("reasoning_tokens")
    reading.update(
        input_tokens=prompt,
        cache_read_tokens=inputs.get("cached_tokens"),
        cache_write_tokens=inputs.get("cache_write_tokens"),
        output_tokens=_with_reasoning(get("output_tokens"), reasoning, prompt, get("total_tokens")),
        reasoning_tokens=reasoning,
    )
    if text := inputs.get("text_tokens"):  # shows that media tokens were counted, even if 0
        reading.use(input_text_tokens=text)
    _read_modalities(reading, inputs, outputs)
    read_charge(reading, usage)
    if "billable_audio_seconds" in usage:  # xAI
        reading.use(audio_seconds=usage["billable_audio_seconds"])


def read_response(reading: Reading, response: Fields) -> None:
    """A response's tokens, and its hosted tools, which are billed on top."""
    read_counts(reading, fields(response.get("usage")))
    used: dict[str, int] = {}
    for item in items(response.get("output")):
        item = fields(item)
        if item.get("type") != "message" and (unit := _billed_as(item)):
            used[unit] = used.get(unit, 0) + 1
    if tools := fields(response.get("tool_usage")):
        if type(searches := fields(tools.get("web_search")).get("num_requests")) is int:
            used["web_searches"] = searches
        if (images := fields(tools.get("image_gen"))).get("output_tokens"):
            used.pop("images", None)
            _read_image_tool(reading, images, response)
    if used:
        reading.use(**used)


def _billed_as(item: Fields) -> str | None:
    kind = item.get("type")
    if item.get("status") == "failed":
        return None
    if kind == "web_search_call":  # opening a page, and looking in it, are free
        return (
            "web_searches" if fields(item.get("action")).get("type") in (None, "search") else None
        )
    if kind == "shell_call":
        is_hosted = fields(item.get("environment")).get("type") == "container_reference"
        return "code_executions" if is_hosted else None
    return _HOSTED_TOOLS.get(kind) if type(kind) is str else None


_HOSTED_TOOLS = {
    "file_search_call": "storage_searches",
    "code_interpreter_call": "code_executions",
    "image_generation_call": "images",
    "x_search_call": "social_searches",
}


def _read_image_tool(reading: Reading, usage: Fields, response: Fields) -> None:
    tools = map(fields, items(response.get("tools")))
    model = next((t.get("model") for t in tools if t.get("type") == "image_generation"), None)
    outputs = fields(usage.get("output_tokens_details"))
    reading.use_model(
        model,
        input_tokens=usage.get("input_tokens"),
        input_image_tokens=fields(usage.get("input_tokens_details")).get("image_tokens"),
        cache_read_tokens=usage.get("cached_tokens"),
        cache_image_read_tokens=fields(usage.get("cached_tokens_details")).get(
            "cached_image_tokens"
        ),
        output_tokens=usage.get("output_tokens"),
        output_image_tokens=outputs.get("image_tokens", usage.get("output_tokens")),
    )
