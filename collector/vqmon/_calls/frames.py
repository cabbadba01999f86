"""Where the running code stands: on whose behalf it works, and inside which call."""

import sys
import threading
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

import msgspec

from vqmon._calls.identity import to_id

if TYPE_CHECKING:
    from vqmon._calls.tree import Call

Arm = tuple[str, float | None]  # with its share, if `variant` assigned it


class Scope(msgspec.Struct, eq=False, gc=False):
    """Who a call is for. It is replaced, never changed, so the writer can read it at leisure."""

    user: str | None = None
    conversation: str | None = None
    segment: str | None = None
    tags: dict[str, Any] | None = None
    arms: dict[str, Arm] | None = None
    # The writer's notes, so that it hashes and redacts once for all the calls of a scope.
    written: tuple[object, dict[str, Any], float | None] | None = None

    def over(self, base: "Scope") -> "Scope":
        """This scope, with what it leaves open taken from `base`."""
        if base is NOBODY or base is self:
            return self
        arms = base.arms
        if arms and not self.may_be(base):
            arms = {name: arm for name, arm in arms.items() if arm[1] is None}
        return Scope(
            self.user or base.user,
            self.conversation or base.conversation,
            self.segment or base.segment,
            {**base.tags, **(self.tags or {})} if base.tags else self.tags,
            {**arms, **(self.arms or {})} if arms else self.arms,
        )

    def may_be(self, other: "Scope") -> bool:
        """Whether nothing says that the two are for different units of an experiment."""
        if self.user and other.user:
            return self.user == other.user
        mine, theirs = self.conversation, other.conversation
        return not (mine and theirs and mine != theirs) or bool(self.user or other.user)


class Exchange:
    """An HTTP request, whose response is to name its call."""

    def __init__(self) -> None:
        self.key: int | None = None
        self.promised: list[int] = []  # an id that has gone out before its call began


class Frame(msgspec.Struct, eq=False):
    scope: Scope
    call: "Call | None" = None
    exchange: Exchange | None = None
    outer: "Frame | None" = None

    def leave(self) -> None:
        """End a `with` block, which may be left out of order, or in another task."""
        frame: Frame | None = here.get()
        while frame is not None and frame is not self:
            frame = frame.outer
        if frame is not None:
            here.set(self.outer or OUTSIDE)


NOBODY = Scope()
OUTSIDE = Frame(NOBODY)
here: ContextVar[Frame] = ContextVar("vqmon", default=OUTSIDE)

# A cell, which a task shares with the tasks that it starts until they make a call of their own.
# That is how an id gets out of `asyncio.wait_for` and `asyncio.to_thread`.
latest: ContextVar[list[int | None] | None] = ContextVar("vqmon_latest", default=None)
latest_awaited = threading.local()


def last_call_id() -> str | None:
    """The id of the root call that is running, or else of the latest one in this thread or task."""
    call = here.get().call
    if call is not None:
        return to_id((call.root or call).key)
    cell = latest.get()
    key = cell[0] if cell else None
    if cell is None and not _is_in_event_loop():
        key = getattr(latest_awaited, "key", None)  # `asyncio.run` took its context with it
    return None if key is None else to_id(key)


def _is_in_event_loop() -> bool:
    asyncio = sys.modules.get("asyncio")
    return asyncio is not None and asyncio._get_running_loop() is not None
