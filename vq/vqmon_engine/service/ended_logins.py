"""The logins that were signed out. They are in the store, which all engines share and keep."""

import hashlib
import math
import threading
import time

from vqmon_engine.service.access import Session
from vqmon_engine.store import Store

# How long another engine on the same ClickHouse server may take to learn of a sign-out.
_SHARED_S = 2


class EndedLogins:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._ids: set[str] = set()
        self._read_again_at = -math.inf

    def __contains__(self, session: Session) -> bool:
        with self._lock:
            if time.monotonic() >= self._read_again_at:
                self._ids.update(self._store.column("SELECT id FROM ended_logins"))
                wait_s = _SHARED_S if self._store.kind == "server" else math.inf
                self._read_again_at = time.monotonic() + wait_s
            return _id(session) in self._ids

    def add(self, session: Session) -> None:
        self._store.insert("ended_logins", [{"id": _id(session), "expires": session.expires}])
        with self._lock:
            self._ids.add(_id(session))


def _id(session: Session) -> str:
    # Whoever may query the store must not learn a cookie from it.
    return hashlib.sha256(session.cookie.encode()).hexdigest()
