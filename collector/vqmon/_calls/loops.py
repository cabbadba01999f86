"""Tells a one-off thread from a long-lived worker, by whether its code is inside a loop."""

import dis
import functools
import os
from types import CodeType, FrameType

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_PLUMBING = ("threading", "vqmon")


def is_looping(frame: FrameType | None) -> bool:
    """Checks the thread's target and the app's code. Loops in client libraries are only retries."""
    target = None
    while frame is not None:
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in _PLUMBING:
            if not _is_library(frame.f_code.co_filename) and _is_in_loop(frame):
                return True
            target = frame
        frame = frame.f_back
    return target is not None and _is_in_loop(target)


def _is_library(path: str) -> bool:
    return "-packages" + os.sep in path or path.startswith(_STANDARD_LIBRARY)


def _is_in_loop(frame: FrameType) -> bool:
    return any(start <= frame.f_lasti <= end for start, end in _loops(frame.f_code))


@functools.lru_cache(maxsize=512)
def _loops(code: CodeType) -> list[tuple[int, int]]:
    steps = list(dis.get_instructions(code))
    lines = {step.offset: (step.positions and step.positions.lineno) or 0 for step in steps}
    jumps = (s for s in steps if "JUMP_BACKWARD" in s.opname and "NO_INTERRUPT" not in s.opname)
    return [
        (jump.argval, jump.offset)
        for jump in jumps
        # From Python 3.12 an `except` block jumps back too, but to a later line.
        if "IF" in jump.opname or not 0 < lines[jump.offset] < lines[jump.argval]
    ]
