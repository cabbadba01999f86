"""Samples the energy of the GPUs that this process runs a model on."""

import atexit
import os
import threading
import time

from vqmon import _runtime

_MOST_POOLS = 16
_EXIT_S = 0.5

_stop = threading.Event()
_threads: dict[str, threading.Thread] = {}


def ensure_sampler(pool: str) -> None:
    """Start sampling for `pool`, unless that has been done. Returns at once and never raises."""
    try:
        if pool in _threads or len(_threads) >= _MOST_POOLS:
            return
        thread = threading.Thread(target=_run, args=(pool, _stop), name="vqmon gpu", daemon=True)
        if _threads.setdefault(pool, thread) is thread:
            # Register anew, so that this runs before the writer's exit handler in any import order.
            atexit.unregister(_finish)
            atexit.register(_finish)
            thread.start()
    except RuntimeError:  # out of threads, or Python is exiting
        pass
    except Exception:
        _runtime.internal_error("gpu sampler")


def _run(pool: str, stop: threading.Event) -> None:
    try:
        from vqmon._gpu.in_app import sample_own_cards

        sample_own_cards(pool, stop)
    except Exception:
        _runtime.internal_error("gpu sampler")


def _finish() -> None:
    """Have each sampler close its interval, so that the last call is covered."""
    _stop.set()
    deadline = time.monotonic() + _EXIT_S
    for thread in list(_threads.values()):
        if thread.is_alive():
            thread.join(max(deadline - time.monotonic(), 0))
    _forget()


def _forget() -> None:
    global _stop
    _stop = threading.Event()
    _threads.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget)
