"""Requests that no client reported: a reply that was returned or yielded, and `vqmon.record`."""

from collections.abc import Sequence
from time import perf_counter
from typing import Any

from vqmon import _runtime
from vqmon._calls import config
from vqmon._calls.facts import MAX_REMEMBERED, STEPS
from vqmon._calls.frames import Frame, here
from vqmon._calls.tree import Call, Request
from vqmon._calls.values import as_text, count, number
from vqmon._readers import detection
from vqmon._readers.prompts import MAX_HELD_CHARS
from vqmon._readers.reading import AMOUNTS, UNREADABLE, Reading
from vqmon._readers.views import total
from vqmon.fields import COUNTS

_USAGE = frozenset((*COUNTS, *AMOUNTS))


def record(
    reply: object = None,
    /,
    *,
    model: str | None = None,
    provider: str | None = None,
    endpoint: str | None = None,
    pool: str | None = None,
    zone: str | None = None,
    service_tier: str | None = None,
    response_id: str | None = None,
    finish_reason: str | None = None,
    tool_calls: Sequence[str] | None = None,
    input_tokens: int | None = None,
    cache_read_tokens: int | None = None,
    cache_write_tokens: int | None = None,
    cache_write_1h_tokens: int | None = None,
    output_tokens: int | None = None,
    reasoning_tokens: int | None = None,
    cost_usd: float | None = None,
    energy_j: float | None = None,
    ttft_s: float | None = None,
    logprob_mean: float | None = None,
    input_text: str | None = None,
    output_text: str | None = None,
    system_text: str | None = None,
    context_text: str | None = None,
    **unknown: object,
) -> None:
    """Inside a monitored call, report a model request that vqmon cannot see or read by itself.

    The fields add to the latest request, and override what was read from it. They start another
    request if they name another model, or repeat a count that was recorded already.

    Args:
        reply: A provider's reply that the function does not return.
        model: The model that answered.
        provider: Who served it, such as `"openai"` or `"vllm"`.
        endpoint: The server's `host:port`.
        pool: The name of your own GPUs that served it.
        zone: The electricity grid that it ran on, such as `"DE"`.
        service_tier: The tier that is billed, such as `"flex"` or `"batch"`.
        response_id: The provider's id of the reply.
        finish_reason: Why the reply ended, such as `"stop"` or `"length"`.
        tool_calls: The names of the tools that the reply asks for.
        input_tokens: All tokens of the prompt, with those read from or written to a cache.
        cache_read_tokens: Of the input, those read from a cache.
        cache_write_tokens: Of the input, those written to a cache.
        cache_write_1h_tokens: Of those written, the ones that are kept for an hour.
        output_tokens: All tokens of the reply, with its reasoning.
        reasoning_tokens: Of the output, those spent on reasoning.
        cost_usd: What the request cost. It is used in place of any price.
        energy_j: The energy that it took. It is used in place of any estimate.
        ttft_s: The seconds until the first token.
        logprob_mean: The mean log-probability of the reply's tokens.
        input_text: The user's latest turn. Like all text, it is redacted and kept for a sample.
        output_text: The reply.
        system_text: The system prompt.
        context_text: The documents and tool results that the model was given.
        unknown: Any other name is logged and left out, so that a typo never raises.
    """
    arguments = dict(locals())
    try:
        if (config.current or config.load()).disabled:
            return
        call = here.get().call
        if call is None:
            config.warn("`record` was ignored: call it inside a monitored function")
            return
        if unknown:
            config.warn(f"`record` has no field {', '.join(sorted(unknown))}")
        del arguments["reply"], arguments["unknown"]
        reading = Reading()
        if reply is not None and detection.read(reading, reply) is None:
            config.warn(f"`record` cannot read a {type(reply).__name__}: give it the counts")
        elif reply is not None:
            add_reply(call, reading, "recorded")
        if given := _checked(arguments):
            _add_fields(call, given, is_addition=reply is not None)
    except Exception:
        _runtime.internal_error("record")


def add_reply(call: Call, reading: Reading, how: str, first: float | None = None) -> None:
    """Count a reply as a request of `call`, unless it has been counted already."""
    reading.reader = (call.key, how)
    reading.request_model = call.model_argument
    start = call.start
    if reading.job is not None:
        if not reading.is_pending:
            add_result(Frame(call.scope, call), reading, start)
        return
    if call.seen:
        latest = call.latest_request()
        if _was_counted(call, reading):
            return
        if latest is not None and _was_unreadable(latest):
            _take_place(call, latest, reading)
            return
        if latest is not None and how != "recorded" and latest.reading.reader == "fields":
            given = latest.reading.given or {}
            if not _names_another_model(given.get("model"), reading):
                reading.given = {**(reading.given or {}), **given}
                latest.reading = reading
                call.remember(reading)
                return
        start = max(start, latest.end) if latest else start
    request = call.add_request(call.scope, reading, call.prompt, start, False)
    request.end = perf_counter()
    request.first, request.streamed = first, how == "yielded"
    request.finish("ok")


def add_result(frame: Frame, reading: Reading, start: float) -> None:
    """Count what a poll has fetched. Only a job's result is a charge, and only once."""
    call = frame.call
    assert call is not None
    call.has_polled = True
    latest = call.latest_request()
    is_latest = latest is not None and latest.status is not None
    if is_latest and latest and latest.reading.job and latest.reading.job == reading.response_id:
        reading.job = latest.reading.job  # some servers mark a job only in their first reply
    if reading.job is None or reading.is_pending:
        call.remember(reading)  # so that it is not counted if the function returns it
    elif is_latest and latest is not None and latest.reading.job == reading.job:
        if latest.reading.is_pending:
            _take_place(call, latest, reading)
            latest.end = perf_counter()
    else:
        request = call.add_request(frame.scope, reading, None, start, False)
        request.end = perf_counter()
        request.finish("ok")


def add_cache_hit(frame: Frame, reading: Reading) -> None:
    assert frame.call is not None
    reading.make_free()
    reading.job = None
    request = frame.call.add_request(frame.scope, reading, None, perf_counter(), False)
    request.end = request.start
    request.finish("ok")


def _was_unreadable(request: Request) -> bool:
    reading = request.reading
    return reading.usage_gap == UNREADABLE and not reading.parts and request.status == "ok"


def _take_place(call: Call, request: Request, reading: Reading) -> None:
    earlier = request.reading
    reading.update(
        request_model=earlier.request_model,
        endpoint=earlier.endpoint,
        created=earlier.created,
        given=earlier.given,
    )
    request.reading = reading
    if reading.failure is not None:
        request.status, request.error_type = "error", reading.failure
    call.remember(reading)


def _was_counted(call: Call, reading: Reading) -> bool:
    # What a call recorded or yielded twice is two requests, however alike they are.
    others = [seen for seen in call.seen or () if seen.reader != reading.reader]
    if not others:
        return False
    if len(others) >= MAX_REMEMBERED or any(reading.is_same_as(seen) for seen in others):
        return True
    if reading.is_lookup and any(seen.is_lookup and seen.reader is None for seen in others):
        return True  # a framework may merge captured embeddings with cached ones
    if all(seen.reader == "fields" for seen in others):
        return False
    # The function may have built this reply from its own requests, adding up their usage.
    totals = reading.totals()
    if totals == (None, None):
        return not reading.given
    is_a_reply = reading.finish_reason or reading.response_id or reading.parts or reading.textless
    inputs, outputs = zip(*(seen.totals() for seen in dict.fromkeys(others)), strict=True)
    return not is_a_reply or totals == (total(*inputs), total(*outputs))


def _add_fields(call: Call, given: dict[str, Any], is_addition: bool) -> None:
    is_of_request = is_addition or "model" in given or not given.keys().isdisjoint(COUNTS)
    if call.spec.kind in STEPS and not is_of_request and call.is_running():
        earlier = call.given or {}
        sums = {
            name: earlier[name] + given[name] for name in AMOUNTS if name in earlier.keys() & given
        }
        call.given = {**earlier, **given, **sums}
        return
    latest = call.latest_request()
    if latest is not None and (is_addition or call.given is None):
        earlier = latest.reading.given or {}
        repeats = not _USAGE.isdisjoint(given.keys() & earlier.keys())
        if is_addition or not (repeats or _names_another_model(given.get("model"), latest.reading)):
            latest.reading.given = {**earlier, **given}
            if not latest.is_timed:
                latest.end = perf_counter()
            return
    if call.given and not _USAGE.isdisjoint(given.keys() & call.given.keys()):
        _add_recorded_request(call, {})
    if call.is_running() and given.keys().isdisjoint(COUNTS) and latest is None:
        call.given = {**(call.given or {}), **given}
    elif not _USAGE.isdisjoint(given):
        _add_recorded_request(call, given)
    else:
        call.given = {**(call.given or {}), **given}


def _add_recorded_request(call: Call, given: dict[str, Any]) -> None:
    latest = call.latest_request()
    start = max(call.start, latest.end) if latest else call.start
    reading = Reading(reader="fields", textless=True, request_model=call.model_argument)
    if latest is not None and latest.reading.reader == "fields":
        # In a loop, the model is often named once.
        earlier = latest.reading.given or {}
        if "model" not in given:
            names = ("model", "provider", "endpoint", "pool", "zone")
            reading.given = {name: earlier[name] for name in names if name in earlier}
    request = call.add_request(here.get().scope, reading, call.prompt, start, False)
    reading.given = {**(reading.given or {}), **given}
    request.end = perf_counter()
    request.finish("ok")


def _names_another_model(model: str | None, reading: Reading) -> bool:
    names = (reading.model, reading.request_model, (reading.given or {}).get("model"))
    known = [name for name in names if type(name) is str]
    if model is None or not known:
        return False
    return not any(name == model or name.startswith(model + "-2") for name in known)


def _checked(arguments: dict[str, Any]) -> dict[str, Any]:
    given: dict[str, Any] = {}
    for name, value in arguments.items():
        if value is None:
            continue
        if name in COUNTS:
            value = count(value)
        elif name in AMOUNTS or name == "ttft_s":
            value = number(value, 0, 1e8 if name == "ttft_s" else 1e15)
        elif name == "logprob_mean":
            value = number(value, -1e6, 0)
        elif name == "tool_calls":
            value = [as_text(tool) for tool in value] if isinstance(value, list | tuple) else None
        else:
            value = (as_text(value) or "")[:MAX_HELD_CHARS]
        if value is None:
            config.warn(f"`record` ignored a bad value of `{name}`")
        else:
            given[name] = value
    return given
