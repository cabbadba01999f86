"""Keeps up with the shares of rollouts, so that `variant` finds them in memory.

They come from the engine's file in `home`, and from `vqmon serve` if its URL is configured. A
thread asks the server, and leaves the answer in `home` for other processes and for a restart.
"""

import atexit
import contextlib
import functools
import hashlib
import os
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vqmon import _runtime, shares
from vqmon._delivery import files
from vqmon._delivery.forking import no_fork
from vqmon.shares import Share, Shares

if TYPE_CHECKING:
    from vqmon.settings import Settings

_LOOK_S = 1.0
_ASK_S, _ASK_WITHOUT_ROLLOUT_S, _ASK_IF_UNKNOWN_S = 5.0, 15.0, 300.0
_WAIT_S = 2.0
_NEW_S = 600  # behind a balancer, an engine may not have heard of a new rollout yet


class _Follower:
    def __init__(self, settings: "Settings", inherited: "_Follower | None") -> None:
        from vqmon._delivery.destinations import name_of  # here, as it loads pydantic

        self.settings = settings
        self.known: Shares = {}
        self.is_stopped = False
        self._url = _url(settings)
        self._server = name_of(self._url or "")
        digest = hashlib.sha256(self._server.encode()).hexdigest()
        self._kept = settings.home / f"rollouts-{digest[:12]}.json"
        self._files = [settings.home / shares.FILE, *[self._kept] * bool(self._url)]
        self._heard: dict[Path | None, Shares] = {}  # by file, and under None from the server
        if inherited and inherited._files == self._files:
            self._heard = dict(inherited._heard)
        self._exporter: Any = None
        self._is_asking = threading.Lock()
        self._began = time.monotonic()
        self._has_tried = threading.Event()

    def look(self) -> None:
        """A file that is missing or damaged changes nothing."""
        for file in self._files:
            try:
                if (found := shares.read(file)) is not None:
                    self._heard[file] = found
            except (OSError, ValueError) as error:
                problem = f"cannot read {file}, so rollouts stay as they were: {error}"
                _runtime.warn("shares", problem)
        self.known = functools.reduce(shares.newest, list(self._heard.values()), {})
        if self._url and self._is_asking.acquire(blocking=False):
            self._start()

    def expects_rollouts(self) -> bool:
        return bool(self._url and (self.settings.rollouts_url or os.path.exists(self._kept)))

    def wait_for_server(self, seconds: float) -> None:
        """Wait for the server's first answer, until `seconds` after this follower was made."""
        if self._is_asking.locked():
            self._has_tried.wait(self._began + seconds - time.monotonic())

    def _start(self) -> None:
        try:
            threading.Thread(target=self._keep_asking, name="vqmon-rollouts", daemon=True).start()
        except RuntimeError:  # at exit, or with no thread to be had
            self._has_tried.set()

    def _keep_asking(self) -> None:
        while not self.is_stopped:
            is_served = True
            try:
                if not self._is_fresh():
                    is_served = self._ask()
            except Exception as error:
                # The exporter already warns of an outage. Warn here only if rollouts are in use.
                if self.known or self.settings.rollouts_url:
                    problem = f"no shares from {self._server}, so rollouts stay as they were"
                    _runtime.warn("rollouts", f"{problem}: {error}")
            self._has_tried.set()
            usual = _ASK_S if self.known or self._heard.get(None) else _ASK_WITHOUT_ROLLOUT_S
            time.sleep(usual if is_served else _ASK_IF_UNKNOWN_S)

    def _is_fresh(self) -> bool:
        """Whether another process of this home has only just asked."""
        with contextlib.suppress(OSError):
            return 0 <= time.time() - os.stat(self._kept).st_mtime < _ASK_S / 2
        return False

    def _ask(self) -> bool:
        """Fetch the shares. Returns False if the server at the export URL has no such route."""
        from vqmon._delivery.destinations import exporter_class

        assert self._url
        if self._exporter is None:
            with no_fork("exporters", imports=True):
                self._exporter = exporter_class(self._url)(self._url, self.settings)
        if (body := self._exporter.fetch(shares.ROUTE, shares.MAX_BYTES)) is None:
            if self.settings.rollouts_url or self.known:
                raise ValueError(f"it has no {shares.ROUTE}: is that `vqmon serve`?")
            return False
        told, recent = shares.decode(body), time.time() - _NEW_S
        before = shares.newest(self._heard.get(self._kept, {}), self._heard.get(None, {}))
        staying = {name: one for name, one in before.items() if name in told or one.at > recent}
        self._heard[None] = latest = shares.newest(staying, told)
        if latest or before:
            self._keep(latest)
        return True

    def _keep(self, latest: Shares) -> None:
        try:
            self._kept.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            files.replace(self._kept, shares.encode(latest))
        except OSError as error:
            _runtime.warn("shares", f"a restart will lose the shares of rollouts: {error}")


_follower: _Follower | None = None
_look_at = 0.0


def share_of(experiment: str) -> Share | None:
    """An experiment's rollout share. Never raises, and reads the files at most once a second."""
    global _look_at
    follower, now = _follower, time.monotonic()
    if follower is None or now >= _look_at:
        try:
            follower = _current()
            follower.look()
        except Exception:
            _runtime.internal_error("rollouts")
        _look_at = now + _LOOK_S  # set last, or another thread could skip the first read
    return follower.known.get(experiment) if follower else None


def catch_up() -> None:
    """For `configure`, which may wait: a process that starts with it knows the shares at once."""
    try:
        if (follower := _current()).expects_rollouts():
            follower.look()
            follower.wait_for_server(_WAIT_S)
            follower.look()
    except Exception:
        _runtime.internal_error("rollouts")


def _current() -> _Follower:
    global _follower
    follower = _follower
    if follower is None or follower.is_stopped:
        fresh = _Follower(_runtime.settings(), follower)
        if _follower is follower:  # else another thread was quicker
            _follower = fresh
    assert _follower
    return _follower


def _url(settings: "Settings") -> str | None:
    if settings.rollouts_url:
        return settings.rollouts_url.get_secret_value()
    servers = (url for url in settings.export if url.lower().startswith(("http://", "https://")))
    return None if settings.disabled else next(servers, None)


def _reset() -> None:
    global _look_at
    if _follower:
        _follower.is_stopped = True
    _look_at = 0.0


def _before_exit() -> None:
    """Wait for the server's answer, so that a short-lived process saves it for the next run."""
    if _follower and not _follower.is_stopped:
        _follower.wait_for_server(_WAIT_S)


_runtime.on_reset(_reset)
atexit.register(_before_exit)
