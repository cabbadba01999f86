"""Keeps the jobs of the processes that share a VQMON_HOME out of each other's way."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import get_args

from filelock import BaseFileLock, FileLock

from vqmon_engine.jobs.job import Lane


def lane_lock(home: Path, lane: str) -> BaseFileLock:
    """The lock is re-entrant: the thread that holds it can acquire it again."""
    return FileLock(home / f"jobs-{lane}.lock", mode=0o600, is_singleton=True)


def give_way(home: Path) -> None:
    """Call between jobs, so that a lane that is always busy cannot keep `paused` waiting."""
    with lane_lock(home, "waiting"):
        pass


@contextlib.contextmanager
def paused(home: Path) -> Iterator[None]:
    """Waits for running jobs and blocks new ones. A job in the `figures` lane may call this too."""
    locks = [lane_lock(home, lane) for lane in get_args(Lane)]
    with contextlib.ExitStack() as held:
        with contextlib.nullcontext() if locks[0].is_locked else lane_lock(home, "waiting"):
            for lock in locks:
                held.enter_context(lock)
        yield


def backup_lock(home: Path) -> BaseFileLock:
    return FileLock(home / "backup.lock", mode=0o600)
