"""Keeps the file of shares in `home` in line with the store, which it asks only when it must."""

import contextlib
import os
import weakref
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock

from vqmon import shares
from vqmon._delivery import files
from vqmon.settings import Settings
from vqmon_engine.analysis.experiments.rollout import Rollout, load
from vqmon_engine.store import Store

# Whether a store had any rollout when this process last asked. It asks once, as `home` may be new.
_has_any: "weakref.WeakKeyDictionary[Store, bool]" = weakref.WeakKeyDictionary()


def publish(store: Store, settings: Settings) -> list[Rollout]:
    """Returns the latest decision of each experiment."""
    with _lock(settings):
        latest = load(store)
        # A store with no rollouts may be the wrong store. Leave the file alone then, since emptying
        # it could undo a rollback.
        if latest:
            if (wanted := _shares(latest)) != _read(settings):
                files.replace(settings.home / shares.FILE, shares.encode(wanted))
            if any(one.is_running for one in latest):
                _marker(settings).touch(0o600)
            else:
                _marker(settings).unlink(missing_ok=True)
        _has_any[store] = bool(latest)
    return latest


@contextlib.contextmanager
def deciding(settings: Settings) -> Iterator[None]:
    """Sets the marker file, so that an engine publishes the decision if this process is killed."""
    with _lock(settings):
        _marker(settings).touch(0o600)
        yield


def published(store: Store, settings: Settings) -> shares.Shares:
    if is_unsure(store, settings):
        publish(store, settings)
    return _read(settings) or {}


def is_unsure(store: Store, settings: Settings) -> bool:
    """Whether the file may be from another time, or has been lost."""
    return store not in _has_any or (_has_any[store] and _read(settings) is None)


def is_watched(settings: Settings) -> bool:
    """Whether a rollout is running, or a decision may be unpublished."""
    return os.path.exists(_marker(settings))


def _shares(latest: list[Rollout]) -> shares.Shares:
    return {
        one.experiment: shares.Share(one.arm, one.percent and one.percent / 100, one.decided_at)
        for one in latest
    }


def _read(settings: Settings) -> shares.Shares | None:
    try:
        return shares.read(settings.home / shares.FILE)
    except ValueError:
        return None


def _marker(settings: Settings) -> Path:
    return settings.home / "rollouts.running"


@contextlib.contextmanager
def _lock(settings: Settings) -> Iterator[None]:
    settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(settings.home / "rollouts.lock", mode=0o600, is_singleton=True):
        yield
