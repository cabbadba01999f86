"""Holds `fork` back, briefly, while a thread of ours may be importing.

A child that inherits half an import hangs when it, or the app in it, imports the same module.
"""

import contextlib
import os
import threading
import time
from collections.abc import Iterator
from typing import Literal

_FORK_WAIT_S = 2.0
_TURN_WAIT_S = 5.0

_gates = {"writer": threading.RLock(), "exporters": threading.RLock()}
_forker = threading.local()


@contextlib.contextmanager
def no_fork(who: Literal["writer", "exporters"]) -> Iterator[None]:
    gate = _gates[who]
    is_held = gate.acquire(timeout=_TURN_WAIT_S)
    try:
        yield
    finally:
        if is_held:
            gate.release()


def _before() -> None:
    deadline = time.monotonic() + _FORK_WAIT_S
    _forker.held = []
    for gate in _gates.values():
        if gate.acquire(timeout=max(deadline - time.monotonic(), 0)):
            _forker.held.append(gate)


def _in_parent() -> None:
    for gate in vars(_forker).pop("held", ()):
        gate.release()


def _in_child() -> None:
    vars(_forker).clear()
    _gates.update({who: threading.RLock() for who in _gates})


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_in_parent, after_in_child=_in_child)
