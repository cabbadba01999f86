"""Builds the events. All of this runs on the writer thread."""

import sys
from collections.abc import Sequence
from functools import partial
from typing import Any

from vqmon import ranges
from vqmon._calls import charges
from vqmon._calls.config import Config
from vqmon._calls.facts import MAX_REMEMBERED, STEPS, CallFacts, RequestFacts
from vqmon._calls.identity import fraction, hash_user, random_bits, to_id
from vqmon._calls.scopes import NOBODY, Scope
from vqmon._calls.values import MAX_LABEL_CHARS, count, label, number, scalar
from vqmon._delivery.pressure import scan_share
from vqmon._health import output_health
from vqmon._readers.prompts import MAX_HELD_CHARS, MAX_SCANNED_INPUT, Prompt
from vqmon._readers.reading import AMOUNTS, CUT_SHORT, Reading
from vqmon.fields import COUNTS, TEXT_FIELDS

Row = dict[str, Any]

_MAX_TOOL_CALLS = 100
_MAX_KNOWN_TEXTS = 2000
_GIVEN_LABELS = (
    "model",
    "provider",
    "pool",
    "zone",
    "service_tier",
    "response_id",
    "finish_reason",
)
_GIVEN_NUMBERS = (*COUNTS, *AMOUNTS, "ttft_s", "logprob_mean")
_NO_PROMPT = Prompt()


def for_call(call: CallFacts) -> Row:
    """A call's row. If the call made just one request, the row describes that request too."""
    request, scope = call.only_request, call.scope
    if request is not None and request.scope is not scope:
        scope = request.scope.over(scope)
    row = _start(call, scope, call.key, call.ts_ns / 1e9, call.otel)
    if call.parent is not None:
        row["parent_id"] = to_id(call.parent.key)
    row["duration_s"] = _seconds(call.end - call.start)
    status, error_type, first = call.status, call.error_type, call.first
    if call.streamed:
        row["streamed"] = True
    readings: Sequence[Reading]
    if request is None:
        reading, prompt = _describe_parent(row, call), call.prompt
        readings = call.seen or ()
    else:
        reading, prompt = request.reading, request.prompt or call.prompt
        readings, first = (reading,), request.first or first
        if status == "ok":
            status, error_type = request.status, request.error_type
        if request.is_timed:
            row["request_offset_s"] = _seconds(request.start - call.start)
            row["request_duration_s"] = _seconds(request.end - request.start)
        if call.given:
            reading.given = {**call.given, **(reading.given or {})}
        _describe_request(row, call, request)
    if call.output and readings and readings[0].is_lookup and _is_unexplained(call, readings):
        row.setdefault("usage_gap", "text after only an embedding")
    _add_outcome(row, status, error_type, first and first - call.start)
    _add_text(row, call, reading, prompt or _NO_PROMPT, call.output)
    return row


def for_request(request: RequestFacts) -> Row:
    call = request.call
    ts_ns = call.ts_ns + max(int((request.start - call.start) * 1e9), 1000)  # after its parent
    key = ts_ns << 64 | random_bits(64)
    row = _start(call, request.scope, key, ts_ns / 1e9, request.otel or call.otel)
    if not call.is_stray:
        row["parent_id"] = to_id(call.key)
    row["duration_s"] = _seconds(request.end - request.start)
    _describe_request(row, call, request)
    first = request.first and max(request.first - request.start, 0)
    _add_outcome(row, request.status, request.error_type, first)
    _add_text(row, call, request.reading, request.prompt or _NO_PROMPT, None)
    return row


def _is_unexplained(call: CallFacts, readings: Sequence[Reading]) -> bool:
    """Whether a model that we did not see may have written what the function returned."""
    owner: CallFacts | None = call
    while owner is not None and owner.spec.kind not in STEPS:
        owner = owner.parent
    is_whole = len(readings) < MAX_REMEMBERED
    return owner is None and is_whole and all(reading.is_lookup for reading in readings)


def _seconds(span: float) -> float:
    return int(span * 1e6) / 1e6  # a quarter of the cost of `round`


def _start(call: CallFacts, scope: Scope, key: int, ts: float, otel: Any) -> Row:
    config = call.config
    row = {"v": 1, "type": "call", "source": "sdk", "id": to_id(key), "ts": ts, **config.labels}
    if call.spec.name:
        row["name"] = call.spec.name
    owner: CallFacts | None = call
    while owner is not None and owner.spec.app is None:
        owner = owner.parent
    if owner is not None:
        row["app"] = owner.spec.app
    if scope is not NOBODY:
        row |= _written(scope, config)[1]
    shared = (call.root or call).scope.conversation
    if shared is not None:
        row["conversation"] = shared
    if otel is not None:
        span = sys.modules["opentelemetry.trace"].get_current_span(otel).get_span_context()
        if span.is_valid:
            row["trace_id"], row["span_id"] = f"{span.trace_id:032x}", f"{span.span_id:016x}"
    return row


def _written(scope: Scope, config: Config) -> tuple[object, Row, float | None]:
    """A scope's fields, and where its conversation lies between 0 and 1."""
    if scope.written is not None and scope.written[0] is config:
        return scope.written
    fields: Row = {}
    if scope.user:
        fields["user"] = hash_user(scope.user, config.user_key) if config.user_key else scope.user
    if scope.conversation:
        fields["conversation"] = scope.conversation
    if scope.segment:
        fields["segment"] = scope.segment
    if scope.tags:
        fields["tags"] = {
            _short(key, config): _short(tag, config) for key, tag in scope.tags.items()
        }
    if scope.arms:
        fields["experiments"] = {name: arm for name, (arm, _) in scope.arms.items()}
        if shares := {name: arm[1] for name, arm in scope.arms.items() if arm[1] is not None}:
            fields["arm_shares"] = shares
    draw = fraction("vqmon text", scope.conversation) if scope.conversation else None
    scope.written = written = (config, fields, draw)
    return written


def _short(value: Any, config: Config) -> Any:
    """A tag or a parameter, redacted."""
    if type(value) is not str:
        return value
    known = config.short_texts
    text = known.get(value)
    if text is None:
        text = config.storable(value, MAX_LABEL_CHARS)
        if len(known) >= _MAX_KNOWN_TEXTS:
            known.clear()
        if len(value) <= MAX_LABEL_CHARS:
            known[value] = text
    return text


def _describe_parent(row: Row, call: CallFacts) -> Reading:
    """A call that is not one request: a parent, a tool, or a model call that told us little."""
    spec, given = call.spec, call.given or {}
    reading = Reading(textless=True, given=call.given, request_model=call.model_argument)
    names_model = spec.model or spec.pool or spec.provider or "model" in given or "pool" in given
    if not call.seen and (spec.kind == "llm" or (spec.kind is None and names_model)):
        row["kind"] = "llm"
        _add_reading(row, call, reading)
        return reading
    row["kind"] = spec.kind if spec.kind in STEPS else "function"
    if call.seen:
        main: Row = {}
        _add_reading(main, call, max(reversed(call.seen), key=_weight))
        row |= {name: main[name] for name in ("model", "provider") if name in main}
    if call.has_polled:  # polling is free, so having no request is not a gap in usage
        row["cost_usd"] = 0.0
    row |= {name: given[name] for name in AMOUNTS if name in given}
    return reading


def _weight(reading: Reading) -> tuple[bool, int]:
    """The main request is the one that wrote the most, and of equals the latest."""
    tokens = (reading.given or {}).get("output_tokens", reading.output_tokens)
    return bool(tokens or reading.parts), count(tokens) or sum(map(len, reading.parts)) // 4


def _describe_request(row: Row, call: CallFacts, request: RequestFacts) -> None:
    row["kind"] = "llm"
    if request.streamed:
        row["streamed"] = True
    _add_reading(row, call, request.reading)
    if request.status == "error" and "input_tokens" not in row:
        row.pop("usage", None)  # noted from the request, which failed
    if request.status != "ok" or "output_tokens" not in row or "usage_gap" in row:
        _add_gap(row, request)
    if "response_id" in row:
        charges.waive_repeat(request, row)
    if request.prompt is not None and request.prompt.params:
        row["params"] = params = {}
        for name, value in request.prompt.params.items():
            if issubclass(type(value), (str, int, float)) and (value := scalar(value)) is not None:
                params[name] = _short(value, call.config)


def _add_gap(row: Row, request: RequestFacts) -> None:
    reading, status = request.reading, request.status
    if reading.given and not reading.given.keys().isdisjoint(("output_tokens", "cost_usd")):
        row.pop("usage_gap", None)  # the app has told us
    elif "usage_gap" in row:
        return
    elif reading.is_pending:
        row["usage_gap"] = "background result not fetched"
    elif (
        status == "ok" or reading.finish_reason or ("input_tokens" in row and not request.streamed)
    ):
        if request.streamed and not reading.has_usage():
            row["usage_gap"] = "stream without usage"
    elif status != "error" or reading.parts or reading.started or reading.has_usage():
        row["usage_gap"] = CUT_SHORT


def _add_reading(row: Row, call: CallFacts, reading: Reading) -> None:
    spec, given = call.spec, reading.given
    for name, value in (
        ("request_model", spec.model if reading.request_model is None else reading.request_model),
        ("model", reading.model),
        ("response_id", reading.response_id),
        ("service_tier", reading.service_tier),
        ("finish_reason", reading.finish_reason),
    ):
        if type(value) is str and 0 < len(value) <= MAX_LABEL_CHARS and value.isascii():
            row[name] = value
        elif value is not None and (text := _name(value)):
            row[name] = text
    if "model" not in row and "request_model" in row:
        row["model"] = row["request_model"]
    for name, value in (
        ("input_tokens", reading.total_input()),
        ("cache_read_tokens", reading.cache_read_tokens),
        ("cache_write_tokens", reading.cache_write_tokens),
        ("cache_write_1h_tokens", reading.cache_write_1h_tokens),
        ("output_tokens", reading.output_tokens),
        ("reasoning_tokens", reading.reasoning_tokens),
    ):
        if value is not None:
            if type(value) is int and 0 <= value < 2**32:
                row[name] = value
            elif (tokens := count(value)) is not None:
                row[name] = tokens
    if reading.logprob_count:
        mean = number(reading.logprob_sum / reading.logprob_count, ranges.LEAST_LOGPROB, 1e-3)
        if mean is not None:
            row["logprob_mean"] = min(mean, 0.0)
    if reading.usage or reading.billing or reading.usage_gap or reading.cost_usd is not None:
        _add_billing(row, reading)
    _add_place(row, call, reading)
    tools = reading.tool_calls
    if given is not None:
        row |= {name: text for name in _GIVEN_LABELS if (text := label(given.get(name)))}
        row |= {name: given[name] for name in _GIVEN_NUMBERS if name in given}
        tools = given.get("tool_calls", tools)
    if tools:
        row["tool_calls"] = list(filter(None, map(_name, tools[:_MAX_TOOL_CALLS])))


def _add_billing(row: Row, reading: Reading) -> None:
    amounts = ((label(unit), number(amount)) for unit, amount in (reading.usage or {}).items())
    if usage := {unit: amount for unit, amount in amounts if unit and amount is not None}:
        row["usage"] = usage
    if reading.billing:
        row["billing"] = {
            label(name): label(term) for name, term in reading.billing.items() if name
        }
    if reading.usage_gap:
        row["usage_gap"] = label(reading.usage_gap)
    if (charge := number(reading.cost_usd)) is not None:
        row["cost_usd"] = charge


def _name(value: Any) -> str | None:
    """A label from a provider. Anything but text is a malformed reply."""
    return label(value) if issubclass(type(value), str) else None


def _add_place(row: Row, call: CallFacts, reading: Reading) -> None:
    spec, config = call.spec, call.config
    provider, pool, zone = spec.provider or label(reading.provider), spec.pool, None
    is_here = pool is not None
    address = reading.given.get("endpoint", reading.endpoint) if reading.given else reading.endpoint
    if address:
        place = config.endpoints.locate(address)
        if place.endpoint:
            row["endpoint"] = place.endpoint
        provider, zone, is_here = place.provider or provider, place.zone, place.is_local
        pool = place.pool or (None if place.is_hosted else pool)
    if provider:
        row["provider"] = provider
    if pool:
        row["pool"] = pool
        # A call's zone overrides its pool's, so the app's zone is normally left to the `gpu`
        # events. A call that reports its own energy may have no such events, so it gets the zone.
        is_reported = reading.given is not None and "energy_j" in reading.given
        if is_reported and is_here and not config.pool_has_zone(pool):
            zone = zone or config.zone
    if zone:
        row["zone"] = zone


def _add_outcome(row: Row, status: str | None, error_type: str | None, ttft: float | None) -> None:
    row["status"] = status
    if error_type is not None:
        row["error_type"] = label(error_type)
    if ttft is not None:
        row.setdefault("ttft_s", _seconds(ttft))


def _add_text(
    row: Row, call: CallFacts, reading: Reading, prompt: Prompt, returned: str | None
) -> None:
    config, parts, given = call.config, reading.parts, reading.given
    output = "".join(parts) if parts else returned if reading.textless else None
    asked, system, context = prompt.input, prompt.system, prompt.context
    if given is not None:
        output, asked = given.get("output_text", output), given.get("input_text", asked)
        system, context = given.get("system_text", system), given.get("context_text", context)
    is_step = row["kind"] in STEPS
    if output is not None or not reading.textless:
        row["output_chars"] = (
            min(call.output_chars, ranges.OUTPUT_CHARS)
            if output and output is returned
            else len(output or "")
        )
        if not is_step:
            row["health"] = _health(row, reading, prompt, output)
    elif "finish_reason" in row:
        row["health"] = _health(row, reading, prompt, None)

    sources = partial(prompt.sources, system, context)  # bound before tool arguments join `context`
    answer, arguments = reading.tool_texts(prompt.forces_tool) if reading.tool_uses else ("", "")
    if answer:
        output = f"{output}\n{answer}" if output else answer
    if arguments:  # first, so that long tool results do not push them past the cut
        context = f"{arguments}\n{context}" if context else arguments
    is_kept = _is_sampled(call)
    is_scanned = config.scan_outputs or is_kept
    share = scan_share((call.root or call).key) if is_scanned or config.hold_s else 1
    if share and is_scanned:
        said, typed = output and output[:MAX_HELD_CHARS], asked and asked[:MAX_SCANNED_INPUT]
        if returned and returned is not output and returned not in (said or ""):
            said = f"{said or ''}\n{returned}"  # the function added to what the model wrote
        if arguments:
            said = f"{said or ''}\n{arguments[:MAX_HELD_CHARS]}"
        passed = None
        if is_step and call.parent is not None:
            # What a step finds is the model's input, not its answer.
            said, typed, passed = None, said, typed
        if said or typed or passed or not reading.textless:
            earlier = prompt.earlier_input if prompt.earlier else None
            row["flags"] = config.flags_for(said, typed, None, earlier, sources, _contacts(call))
            # Scanned apart: a model wrote these arguments, so their contacts excuse no leak.
            if passed:
                row["flags"] = sorted({*row["flags"], *config.flags_for(None, passed)})
            if share < 1 or not config.scan_outputs:
                row["scan_rate"] = share * (1 if config.scan_outputs else config.sample_rate)
    row["sample_rate"] = config.sample_rate * (share or 1)
    if share and (is_kept or config.hold_s):
        texts = zip(TEXT_FIELDS, (asked, output, system, context), strict=True)
        kept = {name: config.storable(text, config.max_text_chars) for name, text in texts if text}
        row |= kept if is_kept or not kept else {"held": {"hold_s": config.hold_s, **kept}}


def _contacts(call: CallFacts) -> set[str] | None:
    """Contacts are shared by the tree: a parent repeats answers whose prompts it never saw."""
    root = call.root or call
    if root.contacts is None and root.only_request is None:
        root.contacts = set()
    return root.contacts


def _health(row: Row, reading: Reading, prompt: Prompt, output: str | None) -> list[str]:
    if row["status"] != "ok" or reading.refused:
        output = None  # a failed or refused reply must not count as empty or malformed
    elif output is None and not reading.textless:
        output = ""
    problems = output_health(
        output,
        finish_reason=row.get("finish_reason"),
        wants_json=prompt.params is not None and "response_format" in prompt.params,
        has_tool_calls="tool_calls" in row,
    )
    return [*problems, "refused"] if reading.refused else problems


def _is_sampled(call: CallFacts) -> bool:
    root = call.root or call
    draw = None if root.scope is NOBODY else _written(root.scope, call.config)[2]
    return ((root.key & 0xFFFFFFFF) / 2**32 if draw is None else draw) < call.config.sample_rate
