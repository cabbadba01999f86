"""Carries the current call into a thread pool, which unlike a task starts with an empty context."""

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

from vqmon._calls import config
from vqmon._calls.frames import OUTSIDE, Frame, here

_patched: dict[type, object] = {}


def patch_thread_pool(module: ModuleType) -> None:
    """Only vqmon's own variable is carried over, and only for the length of the job."""
    pool = module.ThreadPoolExecutor
    original = pool.submit

    @functools.wraps(original)
    def submit(self: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        frame = here.get()
        is_off = config.current is not None and not config.current.clients
        # That subclass pickles its jobs, for another interpreter.
        if frame is OUTSIDE or is_off or type(self).__name__ == "InterpreterPoolExecutor":
            return original(self, function, *args, **kwargs)
        return original(self, _run_in, frame, function, *args, **kwargs)

    if _patched.setdefault(pool, submit) is submit:
        pool.submit = submit


def _run_in(frame: Frame, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    token = here.set(frame)
    try:
        return function(*args, **kwargs)
    finally:
        here.reset(token)
