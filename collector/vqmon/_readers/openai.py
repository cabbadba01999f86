"""OpenAI's Chat, Completions, Responses and Embeddings, and the servers that imitate them."""

from typing import Any

from vqmon._readers.reading import Reading
from vqmon._readers.views import Fields, fields, items, models

_RUNNING = ("queued", "in_progress")


def read_chat(reading: Reading, data: Fields) -> None:
    reading.model = data.get("model") or reading.model
    reading.response_id = data.get("id") or reading.response_id
    reading.service_tier = data.get("service_tier") or reading.service_tier
    usage, choices = data.get("usage"), data.get("choices")
    if type(usage) in models and _read_plain_answer(reading, choices):
        _read_chat_usage_object(reading, usage)
        return
    for choice in items(choices):
        choice = fields(choice)
        if choice.get("index"):
            continue
        message = fields(choice.get("delta") or choice.get("message"))
        content = message.get("content") if message else choice.get("text")
        if content and type(content) is str:
            reading.parts.append(content)
        else:
            _read_textless(reading, message, content)
        if message.get("tool_calls") or message.get("function_call"):
            _read_tool_calls(reading, message)
        if choice.get("logprobs"):
            _read_logprobs(reading, fields(choice["logprobs"]))
        reading.finish_reason = choice.get("finish_reason") or reading.finish_reason
        usage = usage or choice.get("usage")  # Moonshot
    if "x_groq" in data:
        groq = fields(data["x_groq"])
        usage = groq.get("usage") if usage is None else usage
        if groq.get("error"):  # a stream that stopped early
            reading.failure = "APIError"
    if type(usage) in models:
        _read_chat_usage_object(reading, usage)
    elif usage is not None:
        _read_chat_usage(reading, fields(usage))
    if data.get("error"):
        reading.failure = "APIError"


def _read_plain_answer(reading: Reading, choices: Any) -> bool:
    """A short cut for what most of an SDK's replies are: one choice, with text and nothing else."""
    if type(choices) is not list or len(choices) != 1:
        return False
    try:
        choice = choices[0].__dict__
        message = choice["message"].__dict__
        text, reason = message["content"], choice["finish_reason"]
        if message["tool_calls"] or message["function_call"] or choice["logprobs"]:
            return False
    except (AttributeError, KeyError):
        return False
    if type(text) is not str or not text:
        return False
    reading.parts.append(text)
    reading.finish_reason = reason
    return True


def read_chat_object(reading: Reading, chunk: Any) -> None:
    """A short cut for what nearly every chunk of an SDK's stream is: a little more text."""
    try:
        data, parts = chunk.__dict__, reading.parts
        if parts and data["usage"] is None:
            (choice,) = data["choices"]
            choice = choice.__dict__
            delta = choice["delta"].__dict__
            text = delta["content"]
            if (
                type(text) is str
                and choice["finish_reason"] is None
                and choice["logprobs"] is None
                and delta["tool_calls"] is None
                and not choice["index"]
            ):
                parts.append(text)
                return
    except Exception:  # any other shape takes the long way
        pass
    read_chat(reading, fields(chunk))


def read_chat_dict(reading: Reading, chunk: Any) -> None:
    """The same short cut for a chunk of the wire shape."""
    try:
        (choice,) = chunk["choices"]
        delta = choice["delta"]
        text = delta["content"]
        if (
            type(text) is str
            and text
            and reading.parts
            and chunk.get("usage") is None
            and choice.get("finish_reason") is None
            and choice.get("logprobs") is None
            and "tool_calls" not in delta
            and not choice["index"]
        ):
            reading.parts.append(text)
            return
    except Exception:
        pass
    read_chat(reading, fields(chunk))


def _read_textless(reading: Reading, message: Fields, content: Any) -> None:
    for part in map(fields, items(content)) if content else ():  # Mistral sends lists
        reading.started = True
        if part.get("type") == "text":
            reading.add_text(part.get("text"))
    if message.get("refusal"):
        reading.refused = reading.started = True
    elif message.get("audio"):
        reading.textless = reading.started = True
    elif message.get("reasoning_content") or message.get("reasoning"):
        reading.started = True


def _read_tool_calls(reading: Reading, message: Fields) -> None:
    for call in map(fields, items(message.get("tool_calls"))):
        reading.add_tool_call(fields(call.get("function") or call.get("custom")).get("name"))
    reading.add_tool_call(fields(message.get("function_call")).get("name"))


def _read_logprobs(reading: Reading, logprobs: Fields) -> None:
    for token in items(logprobs.get("content")):
        reading.add_logprob(fields(token).get("logprob"))
    for logprob in items(logprobs.get("token_logprobs")):
        reading.add_logprob(logprob)


def _read_chat_usage_object(reading: Reading, usage: Any) -> None:
    """A short cut for usage that has OpenAI's own fields only, and adds up."""
    try:
        counts = usage.__dict__
        prompt, completion = counts["prompt_tokens"], counts["completion_tokens"]
        inputs, outputs = counts["prompt_tokens_details"], counts["completion_tokens_details"]
        is_plain = not usage.__pydantic_extra__ and prompt + completion == counts["total_tokens"]
        if is_plain and inputs is not None:
            cached = inputs.__dict__
            is_plain = not inputs.__pydantic_extra__ and cached.get("cache_write_tokens") is None
            if cached["cached_tokens"] is not None:
                reading.cache_read_tokens = cached["cached_tokens"]
        if is_plain:
            if outputs is not None and (reasoning := outputs.reasoning_tokens) is not None:
                reading.reasoning_tokens = reasoning
            reading.input_tokens, reading.output_tokens = prompt, completion
            return
    except (AttributeError, KeyError, TypeError):
        pass
    _read_chat_usage(reading, fields(usage))


def _read_chat_usage(reading: Reading, usage: Fields) -> None:
    get = usage.get
    prompt, completion = get("prompt_tokens"), get("completion_tokens")
    details = fields(get("prompt_tokens_details"))
    reasoning = fields(get("completion_tokens_details")).get("reasoning_tokens")
    reads, writes = details.get("cached_tokens"), details.get("cache_write_tokens")
    if reads is None:  # DeepSeek; LiteLLM; Moonshot and Together
        reads = get("prompt_cache_hit_tokens", get("cache_read_input_tokens", get("cached_tokens")))
    if writes is None:  # LiteLLM
        writes = details.get("cache_creation_tokens", get("cache_creation_input_tokens"))
    if reasoning is None:  # SGLang
        reasoning = get("reasoning_tokens")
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
        lifetimes = fields(details.get("cache_creation_token_details"))
        reading.cache_write_1h_tokens = lifetimes.get("ephemeral_1h_input_tokens")


def _with_reasoning(output: Any, reasoning: Any, prompt: Any, total: Any) -> Any:
    """xAI leaves reasoning out of the output count. Only the total gives that away."""
    are_counts = type(prompt) is int and type(output) is int and type(total) is int
    return total - prompt if are_counts and total - prompt - output == reasoning else output


def read_embeddings(reading: Reading, data: Fields) -> None:
    usage = fields(data.get("usage"))
    reading.textless = True
    reading.update(
        model=data.get("model"),
        input_tokens=usage.get("prompt_tokens") or usage.get("total_tokens"),
    )


def read_responses(reading: Reading, data: Fields) -> None:
    kind = data.get("type")
    if kind == "response.output_text.delta":
        reading.add_text(data.get("delta"))
        for token in items(data.get("logprobs")):
            reading.add_logprob(fields(token).get("logprob"))
    elif kind is None:
        _read_response(reading, data)
    elif "response" in data:
        _read_response(reading, fields(data["response"]))
    elif kind == "response.output_item.added":
        _read_tool_item(reading, fields(data.get("item")))
    elif kind == "error":
        reading.failure = "APIError"
    elif "delta" in data:
        reading.started = True
        reading.refused |= kind == "response.refusal.delta"


def _read_response(reading: Reading, data: Fields) -> None:
    status, usage = data.get("status"), fields(data.get("usage"))
    details = fields(usage.get("input_tokens_details"))
    prompt, total = usage.get("input_tokens"), usage.get("total_tokens")
    reasoning = fields(usage.get("output_tokens_details")).get("reasoning_tokens")
    reading.update(
        model=data.get("model"),
        response_id=data.get("id"),
        service_tier=data.get("service_tier"),
        input_tokens=prompt,
        cache_read_tokens=details.get("cached_tokens"),
        cache_write_tokens=details.get("cache_write_tokens"),
        output_tokens=_with_reasoning(usage.get("output_tokens"), reasoning, prompt, total),
        reasoning_tokens=reasoning,
    )
    if status in _RUNNING or status is None:
        reading.textless = True  # so far
    else:
        reading.textless = False
        reading.finish_reason = fields(data.get("incomplete_details")).get("reason") or status
    if status == "failed":
        reading.failure = "ResponseFailed"
    if output := items(data.get("output")):
        # The whole output, which repeats what the deltas said.
        reading.parts, reading.tool_calls = [], None
        reading.logprob_sum, reading.logprob_count = 0.0, 0
        for item in map(fields, output):
            _read_tool_item(reading, item)
            if item.get("type") == "message":
                _read_message(reading, item)


def _read_tool_item(reading: Reading, item: Fields) -> None:
    kind = item.get("type")
    if type(kind) is str and kind.endswith("_call"):
        reading.add_tool_call(item.get("name") or kind.removesuffix("_call"))


def _read_message(reading: Reading, message: Fields) -> None:
    for part in map(fields, items(message.get("content"))):
        reading.refused |= part.get("type") == "refusal"
        reading.add_text(part.get("text"))
        for token in items(part.get("logprobs")):
            reading.add_logprob(fields(token).get("logprob"))
