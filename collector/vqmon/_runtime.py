"""The process-wide state of the SDK: its settings, and the errors it kept from the app."""

import logging
import os
import sys
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vqmon.settings import Settings

_LOG_EVERY_S = 300
_MAX_TOPICS = 1000

_log = logging.getLogger("vqmon")
_settings: "Settings | None" = None
_callbacks: list[Callable[[], object]] = []
_errors: dict[str, int] = {}
_last_logged: dict[str, float] = {}


def settings() -> "Settings":
    """The current settings, read at first use. A bad one is logged and left at its default."""
    global _settings
    if _settings is None:
        # No lock, which a fork or a signal could leave held. A race only reads the settings twice.
        loaded = load({})
        if _settings is None:
            _settings = loaded
    return _settings


def replace_settings(loaded: "Settings") -> None:
    global _settings
    _settings = loaded
    _reset()


def on_reset(callback: Callable[[], object]) -> None:
    """Have `callback` run after each `configure`, and in each forked child."""
    _callbacks.append(callback)


def internal_error(where: str) -> None:
    """Count the exception being handled, which the app must not see."""
    _errors[where] = _errors.get(where, 0) + 1
    if _is_due(where):
        _log.warning("vqmon failed in %s. Your application is not affected.", where, exc_info=True)


def internal_errors() -> dict[str, int]:
    """How often each place has failed in this process."""
    return dict(_errors)


def warn(topic: str, message: str) -> None:
    """Log a problem that is not vqmon's fault, at most every five minutes for a topic."""
    if _is_due(topic):
        _log.warning("vqmon: %s", message)


def _is_due(topic: str) -> bool:
    now = time.monotonic()
    if now < _last_logged.get(topic, -_LOG_EVERY_S) + _LOG_EVERY_S:
        return False
    if len(_last_logged) >= _MAX_TOPICS:
        _last_logged.clear()
    _last_logged[topic] = now
    return True


def load(arguments: dict[str, Any]) -> "Settings":
    from pathlib import Path

    from vqmon.settings import Settings
    from vqmon.settings import load as read

    try:
        return read(arguments, on_error=lambda message: warn(message, message))
    except Exception:
        internal_error("settings")
        # Where events may go and what they may hold is unknown, so record none.
        return Settings.model_construct(home=Path(os.devnull), disabled=True)


def _reset() -> None:
    for callback in list(_callbacks):
        try:
            callback()
        except Exception:
            internal_error("reset")


def _after_fork() -> None:
    _errors.clear()
    # Looked up, not imported: a thread that did not survive may have been importing it.
    writer = sys.modules.get("vqmon._delivery.writer")
    if start_afresh := getattr(writer, "start_afresh", None):
        start_afresh()  # first, since a callback may submit
    _reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
