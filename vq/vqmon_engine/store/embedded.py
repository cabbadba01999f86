"""ClickHouse inside this process. Rows go to it from memory, so no file ever holds a copy."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import quote

from vqmon.errors import missing_extra
from vqmon_engine.store.backends import SessionPool, StoreError
from vqmon_engine.store.binding import literal
from vqmon_model.connection import session_settings

DATABASE = "vqmon"
_CONFIG = Path(__file__).with_name("embedded.xml")
# Larger inserts are streamed. A stream starts more slowly than a statement with inline rows, but
# takes a quarter of the work for each byte.
_STREAM_BYTES = 256 << 10
# Below this, starting the threads that parse costs more than they save.
_PARALLEL_BYTES = 4 << 20


def open_embedded(folder: Path) -> SessionPool:
    """A process can hold the engine on one folder at a time."""
    return SessionPool(lambda settings: _Session(folder, settings))


class _Session:
    def __init__(self, folder: Path, settings: Mapping[str, object]) -> None:
        try:
            import chdb
        except ModuleNotFoundError:
            raise missing_extra("server", "The embedded store") from None

        self.version: str = chdb.engine_version
        self._failures = (RuntimeError, UnicodeDecodeError, chdb.ChdbError)
        path = os.path.realpath(folder)
        if "?" in path:
            raise StoreError(f"the embedded store cannot have a ? in its path, as {path} has")
        try:
            with self._explained(f"cannot open the store in {folder}: ", most=20_000):
                self._connection = chdb.connect(f"{path}?config-file={quote(str(_CONFIG))}")
        except StoreError as error:
            raise _briefly(error, folder) from None
        try:
            self.run(f"CREATE DATABASE IF NOT EXISTS {DATABASE}")
            self.run(f"USE {DATABASE}")
            own = {"input_format_parallel_parsing": 0}
            self.run(f"SET {_listed({**session_settings(self.version), **own, **settings})}")
        except StoreError:
            self.close()
            raise

    def run(self, sql: str | bytes) -> bytes:
        if isinstance(sql, str):
            sql = sql.encode(errors="replace")
        with self._explained():
            return self._connection.query(sql, "TabSeparated").bytes() or b""

    def insert(self, target: str, form: str, lines: bytes, settings: dict[str, object]) -> None:
        if len(lines) > _PARALLEL_BYTES:
            settings = {**settings, "input_format_parallel_parsing": 1}
        head = f"INSERT INTO {target}" + (f" SETTINGS {_listed(settings)}" if settings else "")
        if len(lines) > _STREAM_BYTES and hasattr(self._connection, "send_insert"):
            with self._explained(), self._connection.send_insert(head, form) as stream:
                stream.append(lines)
                stream.finish()
        else:
            # After an empty line, the engine would read the rest as another statement.
            rows = b"\n".join(filter(None, lines.split(b"\n")))
            self.run(b"%s FORMAT %s\n%s" % (head.encode(), form.encode(), rows))

    def close(self) -> None:
        self._connection.close()

    @contextlib.contextmanager
    def _explained(self, preface: str = "", most: int = 2000) -> Iterator[None]:
        try:
            yield
        except self._failures as error:
            message = str(error)
            for cause in (error, error.__context__):
                if isinstance(cause, UnicodeDecodeError):  # the engine quoted half a character
                    message = cause.object.decode(errors="replace")
            raise StoreError(preface + message.strip()[:most]) from error


def _briefly(error: StoreError, folder: Path) -> StoreError:
    """Shortens the error about a table that does not load, which quotes its whole definition."""
    file = re.search(r"file (store/\S+/(\w+)\.sql)", str(error))
    code = re.search(r"\(([A-Z_]{5,})\)", str(error))
    if not (file and code):
        return StoreError(str(error)[:2000])
    return StoreError(
        f"cannot open the store in {folder}: {file[2]} does not load ({code[1]}), as {file[1]} or "
        "the table's files are damaged or unreadable. Put them back, or `vqmon restore` a backup."
    )


def _listed(settings: Mapping[str, object]) -> str:
    return ", ".join(f"{name} = {literal(value)}" for name, value in settings.items())
