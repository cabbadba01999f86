"""Erases one person's text and identifiers, and keeps them from coming back.

Statements name the person only by hash, because ClickHouse keeps the text of each mutation.
"""

import contextlib
import hashlib
import re
from typing import NamedTuple, get_args

from filelock import FileLock

from vqmon.errors import VqmonError
from vqmon.settings import Settings
from vqmon_engine.ingest import dead_letters
from vqmon_engine.ingest.privacy import stored_user
from vqmon_engine.ingest.spool import drain_spool
from vqmon_engine.jobs.job import Lane
from vqmon_engine.store import Row, Store, journal
from vqmon_engine.store.binding import among
from vqmon_engine.store.tidying import delete_old_files

_IS_USER = "hex(SHA256(user)) IN {users:Array(String)}"
_IDS = "{ids:Array(String)}"
# Rows that are nothing but the text, a judgement or a hash of it.
_DELETED_BY_CALL = ("review_labels", "judge_queue", "held_text", "kept_text")


class Erased(NamedTuple):
    calls: int
    dead_letters: int
    needs_key: bool  # the store has hashed users, among whom this one could not be looked for


def forget(store: Store, settings: Settings, user: str) -> Erased:
    """Safe to repeat, and to kill: the raw rows, by which the rest is found, go last."""
    if not user.strip():
        raise VqmonError("the user's id is empty")
    names = {user, stored_user(user, settings)}
    users = [_hash(name) for name in names]
    drain_spool(store, settings)
    _bar(store, users)
    with contextlib.ExitStack() as locks:
        # A job under way could write again what it has already read.
        for lane in get_args(Lane):
            locks.enter_context(FileLock(settings.home / f"jobs-{lane}.lock", mode=0o600))
        journal.blank(store)
        own = store.columns(
            f"SELECT DISTINCT id, conversation FROM raw_calls WHERE {_IS_USER}", users=users
        )
        conversations = set(own["conversation"]) - {""}
        unnamed = _unnamed_calls(store, set(own["id"]), conversations)
        ids = unnamed.union(own["id"])
        keys = {*(f"call:{id_}" for id_ in ids), *(f"conversation:{c}" for c in conversations)}
        _bar(store, list(map(_hash, keys)))
        talks = f"target_conversation IN {_IDS} AND comment IS NOT NULL"
        _alter(store, "raw_feedback", "UPDATE comment = NULL", talks, ids=conversations)
        letters = _erase_dead_letters(store, names, keys | names)
        _erase_derived(store, users, ids)
        _erase_raw(store, ids)
        _erase_derived(store, users, ids)  # again, for the jobs of engines on other machines
    if store.kind == "embedded":
        personal = [t["name"] for t in _tables(store) if t["texts"] or t["has_user"]]
        delete_old_files(store, ["tasks", "dimension_days", *personal])
    can_match_hashes = any(name.startswith("hmac:") for name in names)
    hashed = "SELECT 1 FROM raw_calls WHERE startsWith(user, 'hmac:') LIMIT 1"
    return Erased(len(ids), letters, not can_match_hashes and bool(store.value(hashed)))


def _hash(key: str) -> str:
    return hashlib.sha256(key.encode(errors="replace")).hexdigest().upper()


def _bar(store: Store, hashes: list[str]) -> None:
    """From here on, the store itself erases these on arrival."""
    store.execute(
        "INSERT INTO forgotten (user_hash) SELECT unhex(arrayJoin({hashes:Array(String)}))",
        hashes=hashes,
    )


def _unnamed_calls(store: Store, own: set[str], conversations: set[str]) -> set[str]:
    """Calls without a user in the person's conversations, and below or above their calls."""

    def unnamed(condition: str, ids: set[str]) -> set[str]:
        sql = f"SELECT DISTINCT id FROM raw_calls WHERE user = '' AND {condition}"
        return set(store.column(sql, ids=ids)) if ids else set()

    found = unnamed(f"conversation IN {_IDS}", conversations)
    start = own | found
    for step in (
        f"parent_id IN {_IDS}",
        f"id IN (SELECT parent_id FROM call_index WHERE id IN {_IDS})",
    ):
        edge = start
        while edge := unnamed(step, edge) - found:
            found |= edge
    return found


def _erase_dead_letters(store: Store, names: set[str], keys: set[str]) -> int:
    mention = re.compile(rf"(?<![\w.@-])({'|'.join(map(re.escape, names))})(?![\w@-]|\.\w)")
    # A short number is in every payload, so only a longer name counts wherever it stands.
    is_telling = min(map(len, names)) >= 4
    theirs = [
        letter["id"]
        for page in dead_letters.pages(store)
        for letter in page
        if (payload := letter["payload"])
        and (
            dead_letters.owner_keys(payload.encode()) & keys
            or (is_telling and mention.search(payload))
        )
    ]
    dead_letters.discard(store, theirs)
    return len(theirs)


def _erase_derived(store: Store, users: list[str], ids: set[str]) -> None:
    _erase_tags(store, ids)
    for table in _tables(store):
        name = table["name"]
        if name == "raw_calls":
            continue
        if table["has_user"]:
            action = "DELETE" if table["user_is_key"] else "UPDATE user = ''"
            _alter(store, name, action, _IS_USER, users=users)
        if name in _DELETED_BY_CALL:
            _alter(store, name, "DELETE", f"call_id IN {_IDS}", ids=ids)
        elif table["has_call_id"] and table["texts"]:
            has_text = f"call_id IN {_IDS} AND coalesce({', '.join(table['texts'])}) IS NOT NULL"
            _alter(store, name, f"UPDATE {_cleared(table['texts'])}", has_text, ids=ids)


def _erase_tags(store: Store, ids: set[str]) -> None:
    unit = "if(conversation = '', 'r:' || root_id, 'c:' || conversation)"
    units = store.column(f"SELECT DISTINCT {unit} FROM facts WHERE id IN {_IDS}", ids=ids)
    action = "UPDATE tags = defaultValueOfArgumentType(tags)"
    for table in ("unit_rows", "unit_states"):
        _alter(store, table, action, f"notEmpty(tags) AND unit IN {_IDS}", ids=units)
    _alter(store, "facts", action, f"notEmpty(tags) AND id IN {_IDS}", ids=ids)
    days = f"SELECT DISTINCT toUInt32(toStartOfDay(bucket)) FROM unit_rows WHERE unit IN {_IDS}"
    on_days = among("toUInt32(day)", store.column(days, ids=units))
    for table in ("dimension_day_index", "dimension_days"):  # their job makes these days again
        _alter(store, table, "DELETE", on_days)


def _erase_raw(store: Store, ids: set[str]) -> None:
    texts = next(table["texts"] for table in _tables(store) if table["name"] == "raw_calls")
    action = f"UPDATE user = '', tags = map(), {_cleared(texts)}"
    _alter(store, "raw_calls", action, f"id IN {_IDS}", ids=ids)


def _tables(store: Store) -> list[Row]:
    return store.rows("""
        SELECT c.table AS name, groupArrayIf(c.name, c.comment = 'text') AS texts,
            max(c.name = 'call_id') AS has_call_id, max(c.name = 'user') AS has_user,
            max(c.name = 'user' AND c.is_in_sorting_key) AS user_is_key
        FROM system.columns AS c
        WHERE c.database = currentDatabase() AND c.table IN (
            SELECT t.name FROM system.tables AS t
            WHERE t.database = currentDatabase() AND t.engine LIKE '%MergeTree'
        )
        GROUP BY c.table""")


def _cleared(columns: list[str]) -> str:
    return ", ".join(f"{name} = NULL" for name in columns)


def _alter(store: Store, table: str, action: str, condition: str, **values: object) -> None:
    if store.value(f"SELECT 1 FROM {table} WHERE {condition} LIMIT 1", **values):
        store.execute(f"ALTER TABLE {table} {action} WHERE {condition}", **values)
