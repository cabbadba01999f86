"""The event format: one definition for the spool, Kafka, HTTP, files and the JSON Schema."""

import functools
import re
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from vqmon import ranges

MAX_EVENT_BYTES = 1_000_000
MAX_ID_BYTES = 128
MAX_LABEL_CHARS = 256
MAX_HOLD_S = 14 * 86_400
_MISSING = re.compile(r"Object missing required field (`\w+`)")
_BEYOND = re.compile(
    r"Expected `(int|float|array|object)` (?:of length )?([<>])= (\S+) - at `\$\.([\w.]+).*"
)

Id = Annotated[str, Meta(max_length=MAX_ID_BYTES)]
Label = Annotated[str, Meta(max_length=MAX_LABEL_CHARS)]
InputTokens = Annotated[int, Meta(ge=0, le=ranges.INPUT_TOKENS)]
OutputTokens = Annotated[int, Meta(ge=0, le=ranges.OUTPUT_TOKENS)]
Seconds = Annotated[float, Meta(ge=0, le=ranges.CALL_S)]
Joules = Annotated[float, Meta(ge=0, le=ranges.ENERGY_J)]
Value = Annotated[float, Meta(ge=-ranges.VALUE_USD, le=ranges.VALUE_USD)]
Amount = Annotated[float, Meta(ge=0, le=ranges.OTHER_USAGE)]
Share = Annotated[float, Meta(ge=0, le=1)]
Scalar = str | bool | int | float | None
_MANY, _FEW = Meta(max_length=ranges.ENTRIES), Meta(max_length=ranges.FEW_ENTRIES)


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
    tags: Annotated[dict[str, Scalar], _MANY] | None = None

    user: Label | None = None
    conversation: Label | None = None
    segment: Label | None = None
    experiments: Annotated[dict[Label, Label], _FEW] | None = None
    # The chance of getting the arm that it got.
    arm_shares: Annotated[dict[Label, Share], _FEW] | None = None

    provider: Label | None = None
    endpoint: Label | None = None
    request_model: Label | None = None
    model: Label | None = None
    service_tier: Label | None = None
    response_id: Label | None = None
    pool: Label | None = None
    zone: Label | None = None
    params: Annotated[dict[str, Scalar], _MANY] | None = None
    streamed: bool | None = None

    status: Literal["ok", "error", "cancelled", "abandoned"] | None = None
    error_type: Label | None = None
    duration_s: Seconds | None = None
    ttft_s: Seconds | None = None
    # Where the model request lay, when one row stands for a function and its only request.
    request_offset_s: Seconds | None = None
    request_duration_s: Seconds | None = None
    finish_reason: Label | None = None
    tool_calls: Annotated[list[Label], _MANY] | None = None
    health: Annotated[list[Label], _FEW] | None = None
    logprob_mean: Annotated[float, Meta(ge=ranges.LEAST_LOGPROB, le=0)] | None = None

    input_tokens: InputTokens | None = None
    cache_read_tokens: InputTokens | None = None
    cache_write_tokens: InputTokens | None = None  # the one-hour kind included
    cache_write_1h_tokens: InputTokens | None = None
    output_tokens: OutputTokens | None = None
    reasoning_tokens: OutputTokens | None = None
    # What else is billed, by unit: audio and image tokens, seconds, characters, hosted tools.
    usage: Annotated[dict[Label, Amount], _FEW] | None = None
    # What else decides the rates, such as `speed` and `region`.
    billing: Annotated[dict[Label, Label], _FEW] | None = None
    usage_gap: Label | None = None  # why the usage is missing, or less than what was billed
    cost_usd: Annotated[float, Meta(ge=0, le=ranges.COST_USD)] | None = None
    energy_j: Joules | None = None

    input_text: str | None = None
    output_text: str | None = None
    system_text: str | None = None
    context_text: str | None = None
    output_chars: Annotated[int, Meta(ge=0, le=ranges.OUTPUT_CHARS)] | None = None
    sample_rate: Share | None = None
    # Absent: not scanned. Empty: scanned and clean.
    flags: Annotated[list[Label], _MANY] | None = None
    scan_rate: Share | None = None  # the share of calls like it that were scanned; 1 if absent
    held: Held | None = None

    def __post_init__(self) -> None:
        _Event.__post_init__(self)
        if 0 < (self.scan_rate or 0) < ranges.LEAST_CHANCE:
            raise ValueError(too_unlikely("scan_rate"))
        # Without text the rate weighs nothing, and an app may well keep next to none.
        if 0 < (self.sample_rate or 0) < ranges.LEAST_CHANCE and any(
            text is not None
            for text in (self.input_text, self.output_text, self.system_text, self.context_text)
        ):
            raise ValueError(too_unlikely("sample_rate"))
        if self.usage:
            for name, amount in self.usage.items():
                if amount > (most := _most_of(name)):
                    raise ValueError(_beyond(f"usage.{name[:60]}", f"at most {most:,}"))


class Feedback(_Event, tag="feedback", kw_only=True):
    """A rating, a value or a comment for a call or a conversation."""

    call_id: Id | None = None
    conversation: Label | None = None
    # Makes it a preference: a score of 1 favours `call_id`, 0 this call, and 0.5 is a tie.
    versus_call_id: Id | None = None
    name: Label | None = None
    score: Share | None = None
    value_usd: Value | None = None
    comment: str | None = None

    def __post_init__(self) -> None:
        _Event.__post_init__(self)
        if not self.call_id and not self.conversation:
            raise ValueError("feedback needs `call_id` or `conversation`")


class Outcome(_Event, tag="outcome", kw_only=True):
    """Money earned or lost. Outcomes with different ids add up."""

    value_usd: Value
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
    duration_s: Annotated[float, Meta(ge=0, le=ranges.SAMPLE_S)]
    energy_j: Joules
    host: Label | None = None
    zone: Label | None = None
    device_name: Label | None = None
    method: Label | None = None
    host_energy_j: Joules | None = None  # this device's share of the host's CPU and RAM
    host_method: Label | None = None

    def __post_init__(self) -> None:
        _Event.__post_init__(self)
        most_j = ranges.DEVICE_WATTS * max(self.duration_s, 1)
        if self.energy_j > most_j or (self.host_energy_j or 0) > most_j:
            name = "energy_j" if self.energy_j > most_j else "host_energy_j"
            raise ValueError(_beyond(name, f"at most {ranges.DEVICE_WATTS:,} for each second"))


class Drop(_Event, tag="drop", kw_only=True):
    """A count of events that a sender had to give up, so that the loss shows in the store."""

    reason: Label
    count: Annotated[int, Meta(ge=0, le=ranges.DROPS)]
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
    if not 0 <= ts < ranges.LAST_TS:
        raise ValueError(f"`ts` is not between 1970 and 2100 in Unix seconds: {ts}")
    return ts


def _beyond(field: str, bound: str) -> str:
    return f"`{field}` is beyond its plausible range: it must be {bound}"


def too_unlikely(field: str) -> str:
    return _beyond(field, f"0, or at least {ranges.LEAST_CHANCE:f}")


@functools.lru_cache(maxsize=1024)
def _most_of(unit: str) -> int:
    found = (most for pattern, most in ranges.USAGE.items() if re.search(pattern, unit))
    return next(found, ranges.OTHER_USAGE)


def _in_plain_words(error: Exception) -> str:
    """The reason for which an event was refused."""
    if found := _BEYOND.fullmatch(str(error)):
        kind, sign, bound, field = found.groups()
        limit = f"at {'most' if sign == '<' else 'least'} {float(bound):,.0f}"
        return _beyond(field, limit + " entries long" * (kind in ("array", "object")))
    return _MISSING.sub(r"\1 is missing", str(error))


def decode(line: bytes) -> Event:
    """Parse one JSON event. Raises ValueError with the reason."""
    if len(line) > MAX_EVENT_BYTES:
        raise ValueError(f"the event is larger than {MAX_EVENT_BYTES:,} bytes")
    try:
        return _decoder.decode(line)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(_in_plain_words(error)) from None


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
