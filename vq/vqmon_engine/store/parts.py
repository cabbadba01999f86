"""Finds the parts of tables that ClickHouse has set aside, or cannot read."""

import re
from collections.abc import Collection
from typing import NamedTuple

from vqmon_engine.store.backends import StoreError
from vqmon_engine.store.binding import literal
from vqmon_engine.store.queries import Store

# Without these no job runs and no alert is sent, so an unreadable part is detached unasked.
VITAL = (
    "migrations", "tasks", "state", "job_runs", "engines", "raw_damage",
    "alert_episodes", "alert_deliveries", "alert_silences",
)  # fmt: skip
# Spare copies, and parts on their way in or out.
_HARMLESS = "^(ignored|clone|attaching|deleting|tmp|merge-not|mutate-not|covered-by-broken)"
_GONE = ("UNKNOWN_TABLE", "NO_SUCH_DATA_PART")  # merged or dropped meanwhile
_NOT_ITS_FAULT = re.compile("MEMORY_LIMIT_EXCEEDED|ABORTED|errno: 24")


class Part(NamedTuple):
    table: str
    name: str
    problem: str


def detached(store: Store) -> list[Part]:
    rows = store.rows(f"""
        SELECT table, name, coalesce(reason, '') AS problem
        FROM system.detached_parts
        WHERE database = currentDatabase() AND NOT match(problem, '{_HARMLESS}')
        ORDER BY table, name""")
    return [Part(**row) for row in rows]


def sizes(store: Store) -> dict[tuple[str, str], int]:
    """The bytes of each table's partitions."""
    rows = store.rows("""
        SELECT table, partition_id, sum(bytes_on_disk) AS size FROM system.parts
        WHERE database = currentDatabase() AND active GROUP BY table, partition_id ORDER BY ALL""")
    return {(row["table"], row["partition_id"]): row["size"] for row in rows}


def unreadable(store: Store, table: str, partition: str) -> list[Part]:
    """Reads all of the partition, and compares it with its checksums."""
    try:
        checked = store.rows(
            f"CHECK TABLE `{table}` PARTITION ID {literal(partition)} "
            "SETTINGS check_query_single_value_result = 0, max_threads = 1"
        )
    except StoreError as error:
        if any(code in str(error) for code in _GONE):
            return []
        raise
    return [
        Part(table, row["part_path"], code[-1] if code else row["message"][:100])
        for row in checked
        if not row["is_passed"] and not _NOT_ITS_FAULT.search(row["message"])
        for code in [re.findall(r"\(([A-Z_]{5,})\)", row["message"])]
    ]


def detach(store: Store, part: Part) -> None:
    """Its files stay, in the table's folder `detached`."""
    engine = "SELECT engine FROM system.tables WHERE database = currentDatabase() AND name = "
    # Skip replicated tables: a replica fetches a sound copy by itself, and DETACH would remove the
    # sound copies on all the other replicas.
    if not store.value(engine + literal(part.table)).startswith(("Replicated", "Shared")):
        store.execute(f"ALTER TABLE `{part.table}` DETACH PART {literal(part.name)}")


def detach_unreadable(store: Store, tables: Collection[str]) -> None:
    for table, partition in sizes(store):
        for part in unreadable(store, table, partition) if table in tables else ():
            detach(store, part)


def drop(store: Store, part: Part) -> None:
    store.execute(
        f"ALTER TABLE `{part.table}` DROP DETACHED PART {literal(part.name)} "
        "SETTINGS allow_drop_detached = 1"
    )
