"""Applies the numbered migrations. Each statement can be repeated, so a killed run resumes."""

import functools
import re
from importlib import resources

from vqmon_engine.store import derived, turns
from vqmon_engine.store.backends import StoreError
from vqmon_engine.store.queries import Store
from vqmon_model.connection import release_of

_LEDGER = """
CREATE TABLE IF NOT EXISTS migrations (number UInt32, applied DateTime('UTC') DEFAULT now())
ENGINE = ReplacingMergeTree ORDER BY number
"""
_DERIVING = 0  # stands in the ledger while the derived tables are being emptied
# Frequent small inserts leave many merged-away parts, which the default keeps for eight minutes.
OLD_PARTS_SETTING = "old_parts_lifetime = 30"


def migrations() -> dict[int, str]:
    files = (resources.files("vqmon_model") / "migrations").iterdir()
    return {
        int(file.name.partition("_")[0]): file.read_text(encoding="utf-8")
        for file in sorted(files, key=lambda file: file.name)
        if file.name.endswith(".sql")
    }


def migrate(store: Store) -> None:
    known = migrations()
    if _missing(store, known):
        with turns.migrating(store):
            _apply(store, known, _missing(store, known))


def derive_again(store: Store) -> None:
    """Empties the derived tables, for the fold to fill. After a kill, the next opening does it."""
    store.insert("migrations", [{"number": _DERIVING}])
    migrate(store)


def _missing(store: Store, known: dict[int, str]) -> list[int]:
    applied = set()
    if store.value("EXISTS TABLE migrations"):
        applied = set(store.column("SELECT number FROM migrations"))
    if newer := applied - known.keys() - {_DERIVING}:
        raise StoreError(
            f"this store has schema {max(newer)}, and this vqmon knows up to {max(known)}. "
            "Upgrade vqmon. The store was not changed."
        )
    missing = sorted(known.keys() - applied)
    # Damage can leave a gap. Each migration needs those before it, and may undo those after it.
    if missing and missing[0] < max(applied, default=0):
        missing = sorted(known)
    return missing + [_DERIVING] * (_DERIVING in applied)


def _apply(store: Store, known: dict[int, str], missing: list[int]) -> None:
    version = store.value("SELECT version()")
    adapt = functools.partial(_adapt, replicated=store.replicated, version=version)
    if min(known) in missing:  # so that a killed second round resumes like the first
        store.execute("TRUNCATE TABLE IF EXISTS migrations")
    for number in missing:
        for statement in [_LEDGER, *_statements(known.get(number, ""))]:
            store.execute(adapt(statement))
        if number == missing[-1]:
            derived.refresh(store, adapt, anew=number == _DERIVING)
        if number == _DERIVING:
            store.execute(f"ALTER TABLE migrations DELETE WHERE number = {_DERIVING}")
        else:
            store.insert("migrations", [{"number": number}])


def _statements(script: str) -> list[str]:
    bare = re.sub(r"(?m)(^|\s)-- .*$", "", script)
    return [statement for statement in re.split(r";\s*(?:\n|$)", bare) if statement.strip()]


def _adapt(statement: str, replicated: bool, version: str = "25.8") -> str:
    if statement.lstrip().startswith("DROP") and not replicated and release_of(version) < (26, 11):
        # Drop SYNC: before 26.11 the embedded engine would wait for ever on it, and a server
        # deletes the files soon anyway.
        return statement.rstrip().removesuffix(" SYNC")
    head, found, tail = statement.partition("\nENGINE = ")
    if not found or not re.match(r"\w*MergeTree", tail):
        return statement
    tail, has_comment, comment = tail.partition("\nCOMMENT ")
    tail += (", " if "SETTINGS " in tail else "\nSETTINGS ") + OLD_PARTS_SETTING
    if release_of(version) >= (25, 10):
        # Column statistics cost each small insert and merge more than they save any query.
        tail += ", auto_statistics_types = ''"
    # A Replicated database copies the schema by itself, but only Replicated tables copy rows.
    return head + found + ("Replicated" if replicated else "") + tail + has_comment + comment
