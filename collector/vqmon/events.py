"""The event format: one definition for the spool, Kafka, HTTP, files and the JSON Schema."""

import re
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

MAX_EVENT_BYTES = 1_000_000
MAX_ID_BYTES = 128
MAX_LABEL_CHARS = 256
MAX_HOLD_S = 14 * 86_400
_LAST_TS = 4_102_444_800  # the year 2100; a larger number is probably in milliseconds
_MISSING = re.compile(r"Object missing required field (`\w+`)")

Id = Annotated[str, Meta(max_length=MAX_ID_BYTES)]
Label = Annotated[str, Meta(max_length=MAX_LABEL_CHARS)]
Tokens = Annotated[int, Meta(ge=0, lt=2**32)]
Seconds = Annotated[float, Meta(ge=0, le=1e8)]
Amount = Annotated[float, Meta(ge=0, le=1e15)]
Share = Annotated[float, Meta(ge=0, le=1)]
Scalar = str | bool | int | float | None


class _Event(msgspec.Struct, kw_only=True, omit_defaults=True, tag_field="type", gc=False):
    v: Literal[1] = 1
    id: Annotated[str, Meta(min_length=1, max_length=MAX_ID_BYTES)]
    ts: Annotated[float | str, Meta(description="The start, as Unix seconds or RFC 3339")]

    def __post_init__(self) -> None:
        self.ts = to_seconds(self.ts)
        if not self.id.isascii() and len(self.id.encode()) > MAX_ID_BYTES:
            raise ValueError(f"`id` is longer than {MAX_ID_BYTES} bytes")


class Held(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    """Text from outside the sample: dropped `hold_s` after it arrives, unless its call matters."""

    hold_s: Annotated[float, Meta(ge=0, le=MAX_HOLD_S)]
    input_text: str | None = None
    output_text: str | None = None
    system_text: str | None = None
    context_text: str | None = None


class Call(_Event, tag="call", kw_only=True):
    """A monitored function, or one model request, tool or retrieval step inside it."""

    app: Label | None = None
    name: Label | None = None
    kind: Literal["llm", "tool", "retrieval", "function"] | None = None
    environment: Label | None = None
    release: Label | None = None
    parent_id: Id | None = None
    trace_id: Id | None = None
    span_id: Id | None = None
    source: Label | None = None
    tags: dict[str, Scalar] | None = None

    user: Label | None = None
    conversation: Label | None = None
    segment: Label | None = None
    experiments: dict[Label, Label] | None = None
    arm_shares: dict[Label, Share] | None = None  # the chance of getting the arm it got

    provider: Label | None = None
    endpoint: Label | None = None
    request_model: Label | None = None
    model: Label | None = None
    service_tier: Label | None = None
    response_id: Label | None = None
    pool: Label | None = None
    zone: Label | None = None
    params: dict[str, Scalar] | None = None
    streamed: bool | None = None

    status: Literal["ok", "error", "cancelled", "abandoned"] | None = None
    error_type: Label | None = None
    duration_s: Seconds | None = None
    ttft_s: Seconds | None = None
    # Where the model request lay, when one row stands for a function and its only request.
    request_offset_s: Seconds | None = None
    request_duration_s: Seconds | None = None
    finish_reason: Label | None = None
    tool_calls: list[Label] | None = None
    health: list[Label] | None = None
    logprob_mean: Annotated[float, Meta(ge=-1e6, le=0)] | None = None

    input_tokens: Tokens | None = None
    cache_read_tokens: Tokens | None = None
    cache_write_tokens: Tokens | None = None  # the one-hour kind included
    cache_write_1h_tokens: Tokens | None = None
    output_tokens: Tokens | None = None
    reasoning_tokens: Tokens | None = None
    # What else is billed, by unit: audio and image tokens, seconds, characters, hosted tools.
    usage: dict[Label, Amount] | None = None
    # What else decides the rates, such as `speed` and `region`.
    billing: dict[Label, Label] | None = None
    usage_gap: Label | None = None  # why the usage is missing, or less than what was billed
    cost_usd: Amount | None = None
    energy_j: Amount | None = None

    input_text: str | None = None
    output_text: str | None = None
    system_text: str | None = None
    context_text: str | None = None
    output_chars: Tokens | None = None
    sample_rate: Share | None = None
    flags: list[Label] | None = None  # absent: not scanned; empty: scanned and clean
    scan_rate: Share | None = None  # the share of calls like it that were scanned; 1 if absent
    held: Held | None = None


class Feedback(_Event, tag="feedback", kw_only=True):
    """A rating, a value or a comment for a call or a conversation."""

    call_id: Id | None = None
    conversation: Label | None = None
    # Makes it a preference: a score of 1 favours `call_id`, 0 this call, and 0.5 is a tie.
    versus_call_id: Id | None = None
    name: Label | None = None
    score: Share | None = None
    value_usd: Annotated[float, Meta(ge=-1e15, le=1e15)] | None = None
    comment: str | None = None

    def __post_init__(self) -> None:
        _Event.__post_init__(self)
        if not self.call_id and not self.conversation:
            raise ValueError("feedback needs `call_id` or `conversation`")


class Outcome(_Event, tag="outcome", kw_only=True):
    """Money earned or lost. Outcomes with different ids add up."""

    value_usd: Annotated[float, Meta(ge=-1e15, le=1e15)]
    # The first of these that is given says what it counts for.
    call_id: Id | None = None
    conversation: Label | None = None
    user: Label | None = None

    def __post_init__(self) -> None:
        _Event.__post_init__(self)
        if not (self.call_id or self.conversation or self.user):
            raise ValueError("an outcome needs `call_id`, `conversation` or `user`")


class Gpu(_Event, tag="gpu", kw_only=True):
    """The energy that one device used in one interval."""

    pool: Annotated[str, Meta(min_length=1, max_length=MAX_LABEL_CHARS)]
    device: Annotated[str, Meta(min_length=1, max_length=MAX_LABEL_CHARS)]
    duration_s: Seconds
    energy_j: Amount
    host: Label | None = None
    zone: Label | None = None
    device_name: Label | None = None
    method: Label | None = None
    host_energy_j: Amount | None = None  # this device's share of the host's CPU and RAM
    host_method: Label | None = None


class Drop(_Event, tag="drop", kw_only=True):
    """A count of events that a sender had to give up, so that the loss shows in the store."""

    reason: Label
    count: Annotated[int, Meta(ge=0, lt=2**53)]
    app: Label | None = None
    host: Label | None = None
    destination: Label | None = None


Event = Call | Feedback | Outcome | Gpu | Drop
_decoder: msgspec.json.Decoder[Event] = msgspec.json.Decoder(Event)


def to_seconds(ts: float | str) -> float:
    """Unix seconds from a number or an RFC 3339 time. A time without a zone is in UTC."""
    if isinstance(ts, str):
        text = ts.strip()
        try:
            ts = float(text)
        except ValueError:
            try:
                moment = datetime.fromisoformat(text.upper())
            except ValueError:
                raise ValueError(f"`ts` is not Unix seconds or RFC 3339: {text[:40]!r}") from None
            ts = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    if not 0 <= ts < _LAST_TS:
        raise ValueError(f"`ts` is not between 1970 and 2100 in Unix seconds: {ts}")
    return ts


def decode(line: bytes) -> Event:
    """Parse one JSON event. Raises ValueError with the reason."""
    if len(line) > MAX_EVENT_BYTES:
        raise ValueError(f"the event is larger than {MAX_EVENT_BYTES:,} bytes")
    try:
        return _decoder.decode(line)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(_MISSING.sub(r"\1 is missing", str(error))) from None


def json_schema() -> dict[str, Any]:
    schema = msgspec.json.schema(Event)
    schema["$defs"]["Feedback"]["anyOf"] = [
        {"required": ["call_id"]},
        {"required": ["conversation"]},
    ]
    schema["$defs"]["Outcome"]["anyOf"] = [
        {"required": [target]} for target in ("call_id", "conversation", "user")
    ]
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "vqmon event",
        **schema,
    }
