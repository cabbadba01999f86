"""What the engine reads and writes with. Times are Unix seconds on the Python side."""

import functools
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, Literal

import msgspec

from vqmon_engine.store.backends import Backend
from vqmon_engine.store.binding import bind
from vqmon_model import tasks
from vqmon_model.encoding import TimeColumns, encode_rows, time_columns

Row = dict[str, Any]


class Store:
    """Safe to share between threads. Keyword arguments fill `{name:Type}` placeholders."""

    def __init__(self, backend: Backend, kind: Literal["embedded", "shared", "server"]) -> None:
        self.backend = backend
        self.kind = kind
        self._time_columns: dict[str, TimeColumns] = {}

    def execute(self, sql: str, /, **values: Any) -> bytes:
        return self.backend.run(bind(sql, values), False)

    def columns(self, sql: str, /, **values: Any) -> dict[str, list[Any]]:
        """The result by column. NaN and infinity come back as None."""
        result = msgspec.json.decode(
            self.execute(f"{sql}\nFORMAT JSONColumnsWithMetadata", **values)
        )
        columns = {}
        for column in result["meta"]:
            cells = result["data"].get(column["name"], [])
            if column["type"].removeprefix("Nullable(").startswith("DateTime"):
                cells = [cell and datetime.fromisoformat(cell).timestamp() for cell in cells]
            columns[column["name"]] = cells
        return columns

    def rows(self, sql: str, /, **values: Any) -> list[Row]:
        columns = self.columns(sql, **values)
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def column(self, sql: str, /, **values: Any) -> list[Any]:
        return next(iter(self.columns(sql, **values).values()))

    def value(self, sql: str, /, **values: Any) -> Any:
        """The first cell, or None if there is no row."""
        return next(iter(self.column(sql, **values)), None)

    def insert(
        self,
        table: str,
        rows: Iterable[Mapping[str, Any] | msgspec.Struct],
        token: str | None = None,
    ) -> None:
        """A table with a deduplication window drops a second insert with the same `token`."""
        if rows := list(rows):
            if table not in self._time_columns:
                described = self.columns(f"DESCRIBE TABLE {table}")
                self._time_columns[table] = time_columns(described["name"], described["type"])
            self.backend.insert(table, encode_rows(rows, self._time_columns[table]), None, token)

    def touch(self, topic: str, times: Iterable[float]) -> None:
        """Tell the jobs that read `topic` that the windows holding `times` have changed."""
        self.insert("tasks", list(tasks.for_times(topic, times)))

    def new_version(self, table: str, *others: str) -> int:
        """A number above every version in these tables. It does not depend on any clock."""
        latest = " UNION ALL ".join(f"SELECT max(version) FROM {name}" for name in (table, *others))
        return int(max(self.column(latest))) + 1

    def replace(self, table: str, scope: str, select: str, /, **values: Any) -> None:
        """Make the rows of `table` that match `scope` those of `select`, matched by column name.

        The table is a `ReplacingMergeTree(version, deleted)`. `select` gives every other column
        that has no DEFAULT.
        """
        version = self.new_version(table)
        names = self._required_columns[table]
        self.execute(
            f"INSERT INTO {table} ({names}, version) SELECT {names}, {version} FROM ({select})",
            **values,
        )
        self.sweep(table, scope, version, **values)

    def replace_rows(
        self, table: str, scope: str, rows: Iterable[Mapping[str, Any]], /, **values: Any
    ) -> None:
        """`replace`, for rows made in Python."""
        version = self.new_version(table)
        self.insert(table, ({**row, "version": version} for row in rows))
        self.sweep(table, scope, version, **values)

    def sweep(self, table: str, scope: str, version: int, /, **values: Any) -> None:
        """Mark as deleted the rows in `scope` that were not written again under `version`."""
        stale = f"FROM {table} FINAL WHERE ({scope}) AND version < {version}"
        # Nearly always there is none, and looking reads far fewer columns than copying.
        if self.value(f"SELECT count() {stale}", **values):
            self.execute(
                f"INSERT INTO {table} SELECT * REPLACE ({version} AS version, 1 AS deleted) "
                f"FROM (SELECT * {stale})",
                **values,
            )

    def load_state(self, key: str) -> Any:
        text = self.value("SELECT value FROM state FINAL WHERE key = {key:String}", key=key)
        return None if text is None else msgspec.json.decode(text)

    def save_state(self, key: str, value: object) -> None:
        text = msgspec.json.encode(value).decode()
        self.insert("state", [{"key": key, "value": text, "version": self.new_version("state")}])

    def sync(self, *tables: str) -> None:
        """Waits for replication. Tables replicate separately, so a task can precede its rows."""
        for table in tables if self.kind == "server" and self.replicated else ():
            self.execute(f"SYSTEM SYNC REPLICA {table} LIGHTWEIGHT")

    @functools.cached_property
    def replicated(self) -> bool:
        engine = self.value("SELECT engine FROM system.databases WHERE name = currentDatabase()")
        return bool(engine == "Replicated")

    @functools.cached_property
    def _required_columns(self) -> dict[str, str]:
        found = self.columns("""
            SELECT table, arrayStringConcat(groupArray(name), ', ') AS names FROM system.columns
            WHERE database = currentDatabase() AND default_kind = ''
                AND name NOT IN ('version', 'deleted')
            GROUP BY table""")
        return dict(zip(found["table"], found["names"], strict=True))
