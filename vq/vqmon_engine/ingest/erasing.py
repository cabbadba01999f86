"""What forgetting a person and deleting events share."""

import contextlib
import shutil
from collections.abc import Collection

from filelock import Timeout

from vqmon.settings import Settings
from vqmon_engine.jobs import locks
from vqmon_engine.store import Row, Store, folder
from vqmon_engine.store.binding import among
from vqmon_engine.store.tidying import delete_old_files


def tables(store: Store) -> list[Row]:
    """Every table that holds rows, with its text columns and whether it names calls or users."""
    return store.rows("""
        SELECT c.table AS name, groupArrayIf(c.name, c.comment = 'text') AS texts,
            max(c.name = 'call_id') AS has_call_id, max(c.name = 'versus_call_id') AS has_versus,
            max(c.name = 'user') AS has_user,
            max(c.name = 'user' AND c.is_in_sorting_key) AS user_is_key
        FROM system.columns AS c
        WHERE c.database = currentDatabase() AND c.table IN (
            SELECT t.name FROM system.tables AS t
            WHERE t.database = currentDatabase() AND t.engine LIKE '%MergeTree'
        )
        GROUP BY c.table""")


def alter(store: Store, table: str, action: str, condition: str, **values: object) -> None:
    """Rewrites the table only if a row matches."""
    if all(values.values()) and store.value(
        f"SELECT 1 FROM {table} WHERE {condition} LIMIT 1", **values
    ):
        store.execute(f"ALTER TABLE {table} {action} WHERE {condition}", **values)


def drop_dimension_days(store: Store, days: Collection[int]) -> None:
    """Deletes these days' sums by dimension, which name users and tags. A job rebuilds them."""
    for table in ("dimension_day_index", "dimension_days"):
        alter(store, table, "DELETE", among("toUInt32(day)", days))


def delete_copies(store: Store, settings: Settings) -> None:
    """Deletes files that still hold erased data: old parts, and a killed backup's snapshot."""
    if store.kind == "embedded":  # an engine that keeps running deletes old parts by itself
        telling = [t["name"] for t in tables(store) if t["texts"] or t["has_user"]]
        delete_old_files(store, ["tasks", "dimension_days", "alert_episodes", *telling])
    with contextlib.suppress(Timeout), locks.backup_lock(settings.home).acquire(blocking=False):
        shutil.rmtree(settings.home / "store" / folder.SNAPSHOTS, ignore_errors=True)
