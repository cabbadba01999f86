"""Chooses how to reach the store, and brings its schema up to date."""

import contextlib
import logging
import time
from collections.abc import Iterator
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from vqmon.settings import Settings
from vqmon_engine.store import embedded, folder, parts, schema, server
from vqmon_engine.store.backends import DamageError, StoreError
from vqmon_engine.store.queries import Store
from vqmon_engine.store.sharing import SharedBackend, share
from vqmon_engine.store.tidying import tidy_if_cluttered

_log = logging.getLogger("vqmon.store")
_WAIT_S = 600


@contextlib.contextmanager
def open_store(settings: Settings, *, serving: bool = False) -> Iterator[Store]:
    """Open the store. With `serving`, other commands may use it through this process."""
    with contextlib.ExitStack() as stack:
        _make_private(settings.home)
        address_file = settings.home / "store.json"
        if settings.store:
            store = Store(server.open_server(settings.store.get_secret_value()), "server")
        else:
            store = _embedded(settings.home, address_file, serving, stack)
        stack.callback(store.backend.close)
        try:
            if serving and store.kind == "embedded":
                parts.detach_unreadable(store, parts.VITAL)
            schema.migrate(store)
        except DamageError:
            parts.detach_unreadable(store, parts.VITAL)
            schema.migrate(store)
        if serving and store.kind == "embedded":
            stack.enter_context(share(store.backend, address_file))
        yield store
        if store.kind == "embedded":
            tidy_if_cluttered(store)


def _make_private(path: Path) -> None:
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise StoreError(f"cannot create {path}: {error.strerror}. Set VQMON_HOME.") from None


def store_lock(home: Path) -> BaseFileLock:
    """Whoever holds it may open the embedded store."""
    return FileLock(home / "store.lock", mode=0o600, thread_local=False)


def _embedded(home: Path, address_file: Path, serving: bool, stack: contextlib.ExitStack) -> Store:
    lock = store_lock(home)
    started = time.monotonic()
    announced = False
    while True:
        try:
            stack.enter_context(lock.acquire(blocking=False))
        except Timeout:
            pass
        except OSError as error:
            raise StoreError(f"cannot write to {home}: {error.strerror}") from None
        else:
            try:
                folder.prepare(home / "store")
            except OSError as error:
                raise StoreError(f"cannot open the store in {home}: {error}") from None
            _make_private(home / "store")
            return Store(embedded.open_embedded(home / "store"), "embedded")
        if shared := SharedBackend.find(address_file):
            if not serving:
                return Store(shared, "shared")
            shared.close()
            raise StoreError(f"`vqmon serve` is already running on {home}")
        waited = time.monotonic() - started
        if waited > _WAIT_S:
            raise StoreError(f"another vqmon command has held the store in {home} for {_WAIT_S} s")
        if waited > 3 and not announced:
            announced = True
            _log.warning("Waiting for another vqmon command to finish with the store.")
        time.sleep(0.05)
