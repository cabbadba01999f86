"""Erases one person's text and identifiers, and keeps them from coming back.

Statements name the person only by hash, because ClickHouse keeps the text of each mutation.
"""

import hashlib
import re
from collections.abc import Set
from typing import NamedTuple

from vqmon.errors import VqmonError
from vqmon.settings import Settings
from vqmon_engine.ingest import dead_letters
from vqmon_engine.ingest.erasing import alter, delete_copies, drop_dimension_days, tables
from vqmon_engine.ingest.privacy import stored_user
from vqmon_engine.ingest.spool import drain_spool
from vqmon_engine.jobs import locks
from vqmon_engine.store import Store, journal
from vqmon_model.facts import UNIT_OF_FACT
from vqmon_model.where import TAG

_TELLING_CHARS = 4
_IS_USER = "hex(SHA256(user)) IN {users:Array(String)}"
_IDS = "{ids:Array(String)}"
# Rows that are nothing but the text, a judgement or a hash of it.
_DELETED_BY_CALL = ("review_labels", "judge_queue", "held_text", "kept_text")


class Erased(NamedTuple):
    calls: int
    dead_letters: int
    needs_key: bool  # the store has hashed users, among whom this one could not be looked for


def forget(store: Store, settings: Settings, user: str) -> Erased:
    """Safe to repeat or interrupt: the raw rows, which locate all other data, are erased last."""
    if not user.strip():
        raise VqmonError("the user's id is empty")
    names = {user, stored_user(user, settings)}
    drain_spool(store, settings)
    calls, letters = erase(store, settings, [_hash(name) for name in names], names)
    can_match_hashes = any(name.startswith("hmac:") for name in names)
    hashed = "SELECT 1 FROM raw_calls WHERE startsWith(user, 'hmac:') LIMIT 1"
    return Erased(calls, letters, not can_match_hashes and bool(store.value(hashed)))


def erase(
    store: Store, settings: Settings, users: list[str], names: Set[str] = frozenset()
) -> tuple[int, int]:
    """Takes the hashes of users, and their `names` if known. Counts calls and dead letters."""
    _bar(store, users)
    # A job under way could write again what it has already read.
    with locks.paused(settings.home):
        journal.blank(store)
        own = store.columns(
            f"SELECT DISTINCT id, conversation FROM raw_calls WHERE {_IS_USER}", users=users
        )
        conversations = set(own["conversation"]) - {""}
        unnamed = _unnamed_calls(store, set(own["id"]), conversations)
        ids = unnamed.union(own["id"])
        keys = {*(f"call:{id_}" for id_ in ids), *(f"conversation:{c}" for c in conversations)}
        hashes = list(map(_hash, keys))
        _bar(store, hashes)
        talks = f"target_conversation IN {_IDS} AND comment IS NOT NULL"
        alter(store, "raw_feedback", "UPDATE comment = NULL", talks, ids=conversations)
        letters = _erase_dead_letters(store, names, {*users, *hashes})
        _erase_derived(store, users, ids)
        _erase_raw(store, ids)
        _erase_derived(store, users, ids)  # again, for the jobs of engines on other machines
    delete_copies(store, settings)
    return len(ids), letters


def _hash(key: str) -> str:
    return hashlib.sha256(key.encode(errors="replace")).hexdigest().upper()


def _bar(store: Store, hashes: list[str]) -> None:
    """Records the hashes as forgotten, so that the store erases matching events on arrival."""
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


def _erase_dead_letters(store: Store, names: Set[str], hashes: Set[str]) -> int:
    # A short name such as "12" occurs in any payload, so only longer names are searched as text.
    telling = "|".join(re.escape(name) for name in names if len(name) >= _TELLING_CHARS)
    mention = re.compile(rf"(?<![\w.@-])({telling})(?![\w@-]|\.\w)")

    def is_theirs(payload: str) -> bool:
        keys = dead_letters.owner_keys(payload.encode())
        if not names:
            words = (word.rstrip(".") for word in re.findall(r"[\w.@-]+", payload))
            keys.update(word for word in words if len(word) >= _TELLING_CHARS)
        return any(_hash(key) in hashes for key in keys) or bool(
            telling and mention.search(payload)
        )

    theirs = dead_letters.find(store, is_theirs)
    dead_letters.discard(store, theirs)
    return len(theirs)


def _erase_derived(store: Store, users: list[str], ids: set[str]) -> None:
    _erase_tags(store, ids)
    _erase_alerts(store, users, ids)
    for table in tables(store):
        name = table["name"]
        if name == "raw_calls":
            continue
        if table["has_user"]:
            action = "DELETE" if table["user_is_key"] else "UPDATE user = ''"
            alter(store, name, action, _IS_USER, users=users)
        if name in _DELETED_BY_CALL:
            alter(store, name, "DELETE", f"call_id IN {_IDS}", ids=ids)
        elif table["has_call_id"] and table["texts"]:
            has_text = f"call_id IN {_IDS} AND coalesce({', '.join(table['texts'])}) IS NOT NULL"
            alter(store, name, f"UPDATE {_cleared(table['texts'])}", has_text, ids=ids)


def _erase_alerts(store: Store, users: list[str], ids: set[str]) -> None:
    """Removes the users, and tag values that only their calls have, from alerts of rules with `by`.

    An open alert then resolves, as its rule no longer finds its subject.
    """
    subject = "replaceRegexpOne(subject, '^[a-z]+ of [0-9-]+: ', '')"  # without a budget's period
    user = f"extract({subject}, '(?s)^user=(.*)$')"
    action = "UPDATE subject = 'forgotten', summary = 'Its user was forgotten.', look = ''"
    alter(store, "alert_episodes", action, _IS_USER.replace("(user)", f"({user})"), users=users)
    by_tag = f"FROM alert_episodes WHERE startsWith({subject}, '{TAG}')"
    if ids and store.value(f"SELECT count() {by_tag}"):
        theirs = f"""
            SELECT '{TAG}' || tag_key || '=' || tag_value AS named FROM raw_calls
            ARRAY JOIN mapKeys(tags) AS tag_key, mapValues(tags) AS tag_value
            WHERE named IN (SELECT {subject} {by_tag}) GROUP BY named HAVING min(id IN {_IDS})"""
        alerts = store.column(f"SELECT id {by_tag} AND {subject} IN ({theirs})", ids=ids)
        alter(store, "alert_episodes", action, f"id IN {_IDS}", ids=alerts)


def _erase_tags(store: Store, ids: set[str]) -> None:
    units = store.column(f"SELECT DISTINCT {UNIT_OF_FACT} FROM facts WHERE id IN {_IDS}", ids=ids)
    action = "UPDATE tags = defaultValueOfArgumentType(tags)"
    for table in ("unit_rows", "unit_states"):
        alter(store, table, action, f"notEmpty(tags) AND unit IN {_IDS}", ids=units)
    alter(store, "facts", action, f"notEmpty(tags) AND id IN {_IDS}", ids=ids)
    days = f"SELECT DISTINCT toUInt32(toStartOfDay(bucket)) FROM unit_rows WHERE unit IN {_IDS}"
    drop_dimension_days(store, store.column(days, ids=units))


def _erase_raw(store: Store, ids: set[str]) -> None:
    texts = next(table["texts"] for table in tables(store) if table["name"] == "raw_calls")
    action = f"UPDATE user = '', tags = map(), {_cleared(texts)}"
    alter(store, "raw_calls", action, f"id IN {_IDS}", ids=ids)


def _cleared(columns: list[str]) -> str:
    return ", ".join(f"{name} = NULL" for name in columns)
