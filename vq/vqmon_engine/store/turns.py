"""Lets one of the engines that share a server migrate at a time.

Creating a table either succeeds or finds it there, so a table serves as the lock. Its holder keeps
touching it, and whoever finds it stale creates the one with the next number.
"""

import contextlib
import logging
import threading
import time
from collections.abc import Iterator

from vqmon_engine.store.backends import StoreError
from vqmon_engine.store.queries import Store

STALE_S = 30
_log = logging.getLogger("vqmon.store")
_LOCKS = """
    SELECT toUInt32(substring(name, 11)) AS number, now() - metadata_modification_time AS age_s
    FROM system.tables WHERE database = currentDatabase() AND match(name, '^migrating_[0-9]+$')
    ORDER BY number"""


@contextlib.contextmanager
def migrating(store: Store) -> Iterator[None]:
    if store.kind == "embedded":  # a lock on the folder keeps others out
        yield
        return
    name, done = _take(store), threading.Event()

    def keep_fresh() -> None:
        while not done.wait(STALE_S / 6):
            with contextlib.suppress(StoreError):
                store.execute(f"ALTER TABLE {name} MODIFY COMMENT '{time.time_ns()}'")

    thread = threading.Thread(target=keep_fresh, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        with contextlib.suppress(StoreError):
            for lock in store.rows(_LOCKS):
                store.execute(f"DROP TABLE IF EXISTS migrating_{lock['number']}")


def _take(store: Store) -> str:
    is_announced = False
    while True:
        locks = store.rows(_LOCKS)
        if not locks or locks[-1]["age_s"] > STALE_S:
            name = f"migrating_{locks[-1]['number'] + 1 if locks else 0}"
            try:
                store.execute(f"CREATE TABLE {name} (held UInt8) ENGINE = Null")
            except StoreError as error:
                if "TABLE_ALREADY_EXISTS" not in str(error):
                    raise
            else:
                return name
        if not is_announced:
            is_announced = True
            _log.warning("Waiting for another vqmon to finish migrating the store.")
        time.sleep(0.5)
