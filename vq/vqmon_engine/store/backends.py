"""What carries SQL to an engine, wherever that runs."""

import contextlib
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

from vqmon.errors import VqmonError
from vqmon_model.connection import deduplicating

_READ_ONLY = {
    "cancel_http_readonly_queries_on_client_close": 1,
    "max_execution_time": 300,
    "max_memory_usage": 1 << 30,
    "max_result_bytes": 256 << 20,
    "readonly": 1,  # last, as it locks the rest
}
_DAMAGE = re.compile(
    r"\((CHECKSUM_DOESNT_MATCH|CANNOT_READ_ALL_DATA|CORRUPTED_DATA|UNKNOWN_CODEC|CANNOT_DECOMPRESS"
    r"|TOO_LARGE_SIZE_COMPRESSED|BAD_SIZE_OF_FILE_IN_DATA_PART|NO_FILE_IN_DATA_PART)\)"
)


class StoreError(VqmonError):
    """The store refused a statement or could not be reached."""


class DamageError(StoreError):
    """A statement met a part that cannot be read."""


Listener = Callable[[str, bytes], object]  # told the table and the lines of each insert


class Backend(Protocol):
    listeners: list[Listener]

    def run(self, sql: str, read_only: bool) -> bytes: ...

    def insert(
        self,
        table: str,
        lines: bytes,
        columns: Sequence[str] | None = None,
        token: str | None = None,
    ) -> None:
        """`lines` are JSON objects, or with `columns`, JSON arrays. `encoding` makes them.

        A table that keeps a deduplication window drops a second insert with the same `token`.
        Without a token nothing is dropped.
        """

    def close(self) -> None: ...


class Session(Protocol):
    """One connection, which runs one statement at a time."""

    version: str

    def run(self, sql: str) -> bytes: ...
    def insert(self, target: str, form: str, lines: bytes, settings: dict[str, object]) -> None: ...
    def close(self) -> None: ...


class SessionPool:
    """One session for each thread that is busy."""

    def __init__(self, open_session: Callable[[dict[str, int]], Session]) -> None:
        self.listeners: list[Listener] = []
        self._open_session = open_session
        self._idle: dict[bool, list[Session]] = {False: [], True: []}
        self._lock = threading.Lock()

    def run(self, sql: str, read_only: bool) -> bytes:
        with self._borrow(read_only) as session:
            try:
                return session.run(sql)
            except StoreError as error:
                if found := _DAMAGE.search(str(error)):
                    raise DamageError(
                        f"a file of the store is damaged ({found[1]}). `vqmon doctor` says which, "
                        "and `vqmon rebuild` mends what can be."
                    ) from error
                raise

    def insert(
        self,
        table: str,
        lines: bytes,
        columns: Sequence[str] | None = None,
        token: str | None = None,
    ) -> None:
        target, form = table, "JSONEachRow"
        if columns:
            target, form = f"{table} (`{'`, `'.join(columns)}`)", "JSONCompactEachRow"
        with self._borrow(read_only=False) as session:
            settings = deduplicating(session.version, token) if token else {}
            session.insert(target, form, lines, settings)
        for listener in self.listeners:
            listener(table, lines)

    def close(self) -> None:
        for sessions in self._idle.values():
            while sessions:
                sessions.pop().close()

    @contextlib.contextmanager
    def _borrow(self, read_only: bool) -> Iterator[Session]:
        with self._lock:
            idle = self._idle[read_only]
            session = idle.pop() if idle else self._open_session(_READ_ONLY if read_only else {})
        try:
            yield session
        finally:
            idle.append(session)
