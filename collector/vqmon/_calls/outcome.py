"""`vqmon.outcome`: money earned or lost, from any process, at any later time."""

from typing import Any

from vqmon._calls.config import Config
from vqmon._calls.feedback import MAX_ID_BYTES, send
from vqmon._calls.identity import hash_user
from vqmon._calls.values import label, number


def outcome(
    value_usd: float,
    *,
    id: object = None,
    call_id: str | None = None,
    conversation: object = None,
    user: object = None,
) -> None:
    """Record money earned or lost. Outcomes add up.

    The first of `call_id`, `conversation` and `user` that is given says what it counts for. A bad
    outcome is logged and counted as dropped.

    Args:
        value_usd: The amount. It is negative for a loss, such as a refund.
        id: Your own id for it, such as an order's number. One id counts once, so a retry is safe.
        call_id: The call that earned it, from `last_call_id`.
        conversation: The conversation that earned it.
        user: A user, whose latest conversation or call before it gets the credit.
    """

    def fields(config: Config) -> dict[str, Any]:
        given = {"id": id, "call_id": call_id, "conversation": conversation, "user": user}
        labels = {name: text for name, value in given.items() if (text := label(value))}
        if not labels.keys() - {"id"}:
            raise ValueError("it needs a `call_id`, a `conversation` or a `user`")
        if any(len(labels.get(name, "").encode()) > MAX_ID_BYTES for name in ("id", "call_id")):
            raise ValueError(f"an id has at most {MAX_ID_BYTES} bytes")
        if (amount := number(value_usd, -1e15)) is None:
            raise ValueError("`value_usd` must be a finite number")
        if config.user_key and "user" in labels:
            labels["user"] = hash_user(labels["user"], config.user_key)
        return {"type": "outcome", "value_usd": amount, **labels}

    send("outcome", fields)
