"""The user, conversation, segment, tags and experiment arms that a call is labelled with."""

from typing import Any

import msgspec

Arm = tuple[str, float | None]  # with its share, if `variant` assigned it


class Scope(msgspec.Struct, eq=False, gc=False):
    """Who a call is for. It is replaced, never changed, so the writer can read it at leisure."""

    user: str | None = None
    conversation: str | None = None
    segment: str | None = None
    tags: dict[str, Any] | None = None
    arms: dict[str, Arm] | None = None
    # The writer's cache, so that it hashes and redacts once for all the calls of a scope.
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
        """Whether the two scopes could be for the same user or, lacking users, conversation."""
        if self.user and other.user:
            return self.user == other.user
        mine, theirs = self.conversation, other.conversation
        return not (mine and theirs and mine != theirs) or bool(self.user or other.user)


NOBODY = Scope()
