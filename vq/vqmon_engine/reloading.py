"""Keeps the settings of `serve` and `ingest` in step with vqmon.toml."""

import hashlib
import json
import logging
import math
import socket
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal

from vqmon.errors import SettingsError
from vqmon.settings import Settings
from vqmon.settings.sources import current_file
from vqmon_engine.settings import load_settings
from vqmon_engine.store import Row, Store
from vqmon_model.stale_settings import RENEW_S

Command = Literal["serve", "ingest"]

_log = logging.getLogger("vqmon.settings")
_SETTLE_S = 0.5  # a file that is half written may well be valid
_KEPT = ("home", "store")
_READ_AT_START = {"serve": (*_KEPT, "serve"), "ingest": (*_KEPT, "export", "kafka")}
_DECIDE_FIGURES = (
    "drift", "endpoints", "energy", "experiments", "pools", "prices", "pue", "quality", "safety",
    "utility", "value", "vq", "zone",
)  # fmt: skip


class LiveSettings:
    """Safe to share between threads."""

    def __init__(self, settings: Settings, command: Command) -> None:
        self.current = self._first = settings
        self._command = command
        self._lock = threading.Lock()
        # The file may have changed since it was read, so the first look loads it again.
        self._seen: tuple[Path | None, bytes | None] | None = None
        self._problem = ""
        self._restart: list[str] = []
        self._told: Row | None = None
        self._told_at = -math.inf

    def look(self) -> Settings:
        """Takes up the file if it has changed. Returns the same object until then."""
        with self._lock:
            found = _read()
            if found != self._seen:
                while self._seen is not None and (later := _read(_SETTLE_S)) != found:
                    found = later
                self._seen = found
                self._take_up()
            return self.current

    def _take_up(self) -> None:
        try:
            new = load_settings()
            if self.current.file and not self.current.file.exists():
                raise SettingsError(f"{self.current.file} is gone")
        except Exception as error:  # a bad file must not stop a running engine
            self._problem = "; ".join(str(error).splitlines())[:1000]
            _log.error("The earlier settings stay, as the new ones are bad: %s", self._problem)
            return
        self._problem = ""
        self._restart = _changes(self._first, new, _READ_AT_START[self._command])
        new = new.model_copy(update={name: getattr(self._first, name) for name in _KEPT})
        changed = _changes(self.current, new, sorted({*self.current.given(), *new.given()}))
        if changed or new.file != self.current.file:
            self.current = new
        if taken := [name for name in changed if name not in self._restart]:
            _log.info("Took up %s from %s.", ", ".join(taken), new.file)
        if self._restart:
            _log.warning("Restart to take up %s.", ", ".join(self._restart))

    def tell(self, store: Callable[[], Store]) -> None:
        """Stores the settings' state for `doctor` and the page, if it changed or is due again."""
        state = {"problem": self._problem, "restart": self._restart}
        row = self._row() | state
        is_due = any(state.values()) and time.monotonic() > self._told_at + RENEW_S
        if row != self._told or is_due:
            store().insert("engine_settings", [row])
            self._told, self._told_at = row, time.monotonic()

    def withdraw(self, store: Callable[[], Store]) -> None:
        """Clears the warning about stale settings when the process ends."""
        if self._problem or self._restart:
            store().insert("engine_settings", [self._row()])

    def _row(self) -> Row:
        return {
            "command": self._command,
            "host": socket.gethostname(),
            "file": str(self.current.file or ""),
            "digests": _digests(self.current),
        }


def unlike_serve(store: Store, settings: Settings) -> tuple[list[str], str]:
    """The settings that affect figures and differ in the latest `vqmon serve`, and its file."""
    for row in store.rows(
        "SELECT digests, file FROM engine_settings WHERE command = 'serve' "
        "ORDER BY seen DESC LIMIT 1"
    ):
        ours = _digests(settings)
        return [name for name in ours if ours[name] != row["digests"].get(name)], row["file"]
    return [], ""


def digest(settings: Settings, *names: str) -> str:
    given = settings.given()
    text = json.dumps([given.get(name) or None for name in names], sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _digests(settings: Settings) -> dict[str, str]:
    return {name: digest(settings, name) for name in _DECIDE_FIGURES}


def _changes(old: Settings, new: Settings, names: Iterable[str]) -> list[str]:
    """The names of those that differ, down to the keys of a table."""
    before, after = old.given(), new.given()
    found = []
    for name in names:
        one, other = before.get(name, {}), after.get(name, {})
        if isinstance(one, dict) and isinstance(other, dict):
            found += [f"{name}.{k}" for k in sorted({*one, *other}) if one.get(k) != other.get(k)]
        elif one != other:
            found.append(name)
    return found


def _read(after_s: float = 0) -> tuple[Path | None, bytes | None]:
    time.sleep(after_s)
    file = current_file()
    try:
        return file, file.read_bytes() if file else None
    except OSError:
        return file, None
