"""Detects limits of the app's thread and process, such as an event loop or a pool's worker."""

import contextlib
import sys
from collections.abc import Callable
from typing import Any


def is_in_event_loop() -> bool:
    """Whether a wait on this thread would hold up other requests too."""
    running_loop = getattr(sys.modules.get("asyncio.events"), "_get_running_loop", None)
    if running_loop and running_loop() is not None:
        return True
    in_trio = getattr(sys.modules.get("trio.lowlevel"), "in_trio_run", None)
    return bool(in_trio and in_trio())


def may_be_terminated() -> bool:
    """A pool ends its workers with SIGTERM as soon as their last result is in."""
    process = sys.modules.get("multiprocessing.process")
    return bool(process and process.current_process().daemon)


def skips_atexit() -> bool:
    process = sys.modules.get("multiprocessing.process")
    return bool(process and process.parent_process())


def before_each_result(hook: Callable[[], object]) -> None:
    """In a pool's worker, have `hook` run once a job is over, before the pool hears of it."""
    with contextlib.suppress(AttributeError, LookupError):
        process = sys.modules["multiprocessing.process"].current_process()
        if process._target is not sys.modules["multiprocessing.pool"].worker:
            return
        results = process._args[1]._writer
        send = results.send_bytes

        def send_bytes(*arguments: Any) -> None:
            hook()
            send(*arguments)

        results.send_bytes = send_bytes
