"""Lets an app's tests assert on the events that it records."""

import contextlib
from collections.abc import Iterator
from typing import Any

from vqmon import _control, _delivery

__all__ = ["Captured", "capture"]


class Captured:
    """Events as they would have been stored: sampled, redacted and hashed as configured.

    `events`, `calls`, `feedback` and `outcomes` are lists of dicts, and `clear()` empties them.
    """

    def __init__(self) -> None:
        self._events: list[dict[str, Any]] = []
        self._is_live = True

    @property
    def events(self) -> list[dict[str, Any]]:
        """All so far, in the order in which they started. An unknown field is absent."""
        if self._is_live:
            _control.flush()
        return sorted(self._events, key=lambda event: event["ts"])

    @property
    def calls(self) -> list[dict[str, Any]]:
        return [event for event in self.events if event["type"] == "call"]

    @property
    def feedback(self) -> list[dict[str, Any]]:
        return [event for event in self.events if event["type"] == "feedback"]

    @property
    def outcomes(self) -> list[dict[str, Any]]:
        return [event for event in self.events if event["type"] == "outcome"]

    def clear(self) -> None:
        """Forget the events so far."""
        del self._events[: len(self.events)]


@contextlib.contextmanager
def capture() -> Iterator[Captured]:
    """Collect the events of all threads in a `with` block, and send them nowhere else."""
    captured = Captured()
    try:
        with _delivery.intercept(captured._events.append):
            yield captured
    finally:
        captured._is_live = False
