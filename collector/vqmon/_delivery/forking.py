"""Holds `fork` back, briefly, while a thread of ours may be importing.

A child that inherits half an import hangs when it, or the app in it, imports the same module.
"""

import contextlib
import os
import threading
import time
from collections.abc import Iterator
from typing import Literal

IMPORTS_S = 15.0  # a fraction of a second's work, but a throttled container may need this long
_WORK_S = 2.0
_TURN_WAIT_S = 5.0

_gates = {"writer": threading.RLock(), "exporters": threading.RLock()}
_overdue_at = dict.fromkeys(_gates, 0.0)  # when to stop waiting for a holder that must be stuck
_forker = threading.local()


@contextlib.contextmanager
def no_fork(who: Literal["writer", "exporters"], *, imports: bool = False) -> Iterator[None]:
    gate = _gates[who]
    is_held = gate.acquire(timeout=_TURN_WAIT_S)
    _overdue_at[who] = time.monotonic() + (IMPORTS_S if imports else _WORK_S)
    try:
        yield
    finally:
        if is_held:
            gate.release()


def _before() -> None:
    give_up_at = time.monotonic() + IMPORTS_S
    _forker.held = []
    for who, gate in _gates.items():
        while not (is_held := gate.acquire(timeout=0.05)):
            if time.monotonic() > min(_overdue_at[who], give_up_at):
                break
        if is_held:
            _forker.held.append(gate)


def _in_parent() -> None:
    for gate in vars(_forker).pop("held", ()):
        gate.release()


def _in_child() -> None:
    vars(_forker).clear()
    _gates.update({who: threading.RLock() for who in _gates})


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_in_parent, after_in_child=_in_child)
