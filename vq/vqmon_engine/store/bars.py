"""Makes the store turn away deleted events, whoever writes them.

Every writer inserts into an inbox, from which materialized views fill the tables. From the first
deletion on, those views read the inbox through a filter. Until then an insert pays nothing for it.
"""

import re

from vqmon_engine.store.queries import Store

# For each inbox, the keys in `deleted_events` of which any one bars a row.
KEYS = {
    "inbox_calls": ("'call:' || id", "'call:' || parent_id"),
    "inbox_held": ("'call:' || id",),
    "inbox_feedback": ("'feedback:' || id", "'call:' || call_id", "'call:' || versus_call_id"),
    "inbox_outcomes": ("'outcome:' || id", "'call:' || call_id"),
    "inbox_gpu": ("'gpu:' || id",),
}
_SOURCE = re.compile(rf"FROM (?:\w+\.|`[^`]+`\.)?({'|'.join(KEYS)})\b")


def is_barred(inbox: str, rows: str) -> str:
    """A condition on `rows`, which have the inbox's columns. It looks up only their own keys."""
    named = f"SELECT arrayJoin([{', '.join(KEYS[inbox])}]) FROM {rows}"
    deleted = f"(SELECT key FROM deleted_events WHERE key IN ({named}))"
    return "(" + " OR ".join(f"{key} IN {deleted}" for key in KEYS[inbox]) + ")"


def put_up(store: Store) -> None:
    """Adds the filter to the views that lack it. Run again after a migration changes a view."""
    for view in store.rows("""
        SELECT name, as_select FROM system.tables
        WHERE database = currentDatabase() AND engine = 'MaterializedView'
            AND as_select NOT LIKE '%deleted_events%'"""):
        select, found = _SOURCE.subn(_filtered, view["as_select"])
        if found:
            store.execute(f"ALTER TABLE {view['name']} MODIFY QUERY {select}")


def _filtered(source: re.Match[str]) -> str:
    return f"FROM (SELECT * FROM {source[1]} WHERE NOT {is_barred(source[1], source[1])})"
