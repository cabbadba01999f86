"""`vqmon.feedback`: a rating, a value or a comment, from any process, at any later time."""

import time
from collections.abc import Callable
from typing import Any

from vqmon import _delivery, _runtime
from vqmon._calls import config
from vqmon._calls.identity import new_key, to_id
from vqmon._calls.values import as_text, label, number

MAX_ID_BYTES = 128


def feedback(
    call_id: str | None = None,
    *,
    score: float | None = None,
    value_usd: float | None = None,
    name: str | None = None,
    conversation: object = None,
    versus_call_id: str | None = None,
    comment: str | None = None,
) -> None:
    """Rate a call or a conversation, or say what it was worth. It works from any process.

    The latest feedback for a target and `name` replaces the earlier. Bad feedback is logged and
    counted as dropped.

    Args:
        call_id: The call, from `last_call_id`.
        score: From 0 for bad to 1 for good. From 0.5 on it counts as a success.
        value_usd: What it was worth in all. For amounts that add up, use `outcome`.
        name: Keeps kinds of feedback on one target apart, such as `"thumbs"` and `"survey"`.
        conversation: A conversation to rate, in place of a call.
        versus_call_id: Makes it a preference: a score of 1 favours `call_id`, and 0 this call.
        comment: The user's own words. They are redacted, and need no score.
    """
    given = (call_id, score, value_usd, name, conversation, versus_call_id, comment)
    send("feedback", lambda _: feedback_fields(*given))


def send(kind: str, fields: Callable[[config.Config], dict[str, Any]]) -> None:
    """Submits an event, or counts it as dropped if `fields` raises ValueError."""
    try:
        current = config.current or config.load()
        if current.disabled:
            return
        event: dict[str, Any] = {"v": 1, "id": to_id(new_key()), "ts": time.time()}
        try:
            event |= fields(current)
        except ValueError as problem:
            config.warn(f"{kind} was dropped: {problem}")
            event |= {"type": "drop", "reason": f"bad_{kind}", "count": 1}
            if "app" in current.labels:
                event["app"] = current.labels["app"]
        _delivery.submit(_Commented(event, current) if "comment" in event else event)
    except Exception:
        _runtime.internal_error(kind)


class _Commented:
    """Leaves the redaction of a comment to the writer thread."""

    def __init__(self, event: dict[str, Any], current: config.Config) -> None:
        self._event, self._config = event, current

    def to_events(self) -> list[dict[str, Any]]:
        comment = self._config.storable(self._event["comment"], self._config.max_text_chars)
        return [self._event | {"comment": comment}]


def feedback_fields(
    call_id: object = None,
    score: object = None,
    value_usd: object = None,
    name: object = None,
    conversation: object = None,
    versus_call_id: object = None,
    comment: object = None,
) -> dict[str, Any]:
    """Raises ValueError with the reason."""
    fields: dict[str, Any] = {
        "type": "feedback",
        "call_id": label(call_id),
        "conversation": label(conversation),
        "versus_call_id": label(versus_call_id),
        "name": label(name),
        "score": number(score, 0, 1),
        "value_usd": number(value_usd, -1e15),
        "comment": (as_text(comment) or "").strip() or None,
    }
    fields = {key: value for key, value in fields.items() if value is not None}
    if "call_id" not in fields and "conversation" not in fields:
        raise ValueError("it needs a `call_id` or a `conversation`")
    if any(len(fields.get(key, "").encode()) > MAX_ID_BYTES for key in fields if "id" in key):
        raise ValueError(f"a call id has at most {MAX_ID_BYTES} bytes")
    if score is not None and "score" not in fields:
        raise ValueError("`score` must be a number from 0 to 1")
    if value_usd is not None and "value_usd" not in fields:
        raise ValueError("`value_usd` must be a finite number")
    if score is None and value_usd is None and "comment" not in fields:
        raise ValueError("it needs a `score` or a `value_usd`, or else a `comment`")
    if "versus_call_id" in fields and not fields.keys() >= {"call_id", "score"}:
        raise ValueError("a preference needs a `call_id` and a `score`")
    return fields
