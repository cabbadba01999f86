"""Brings a backup back. It is made ready beside the store, which one rename then replaces."""

import contextlib
import os
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from filelock import Timeout

from vqmon.errors import VqmonError
from vqmon.settings import Settings
from vqmon_engine.ingest import erasing, forgetting
from vqmon_engine.pipeline.runner import OnProgress
from vqmon_engine.store import Row, Store, StoreError, embedded, folder, schema
from vqmon_engine.store.opening import store_lock
from vqmon_engine.upkeep import backup, deletion, recovery, running
from vqmon_engine.upkeep.backup import Manifest
from vqmon_model import tasks

_EVENTS = ("raw_calls", "raw_feedback", "raw_outcomes", "raw_gpu")
# Rows of these tables are carried over from the replaced store. Losing them would give a
# rolled-back arm to users again, or accept a stolen login cookie.
_CARRIED = ("rollout_log", "ended_logins")
# What a writer posts for each kind of event: the topic, and the id that it names.
_POSTED = (
    ("calls", "id", "raw_calls", "1"),
    ("feedback", "call_id", "raw_feedback", "call_id != ''"),
    ("conversations", "conversation", "raw_feedback", "call_id = ''"),
    ("outcomes", "id", "raw_outcomes", "1"),
)


@dataclass
class Replaced:
    """What is known of the store that a restore replaces."""

    events: int = 0
    newer: int = 0  # those that arrived after the backup was made
    problem: str = ""  # why it cannot be read
    forgotten: list[str] = field(default_factory=list)
    deleted: list[Row] = field(default_factory=list)
    readmitted: list[str] = field(default_factory=list)
    carried: dict[str, list[Row]] = field(default_factory=dict)  # by table
    is_in_use: bool = False  # it holds something


@dataclass
class Restored:
    manifest: Manifest
    forgotten_calls: int = 0
    deleted_events: int = 0
    kept: Path | None = None  # the old store, if it could not be read


def restore(
    settings: Settings,
    source: Path,
    confirm: Callable[[Manifest, Replaced], None],
    on_progress: OnProgress,
) -> Restored:
    """`confirm` is called before a store that holds anything is replaced, and may raise."""
    if settings.store:
        raise VqmonError(backup.ON_A_SERVER)
    manifest, place = _read_manifest(source), settings.home / "store"
    staged = folder.beside(place, "restoring")
    try:
        settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        with store_lock(settings.home).acquire(timeout=3):
            folder.prepare(place)
            old = _look_at(place, manifest)
            if old.is_in_use:
                confirm(manifest, old)
            try:
                _copy(source, staged, manifest, on_progress)
                restored = _make_ready(staged, settings, manifest, old)
                backup.flush(path for path in staged.rglob("*") if path.exists())
                staged.rename(folder.beside(place, "restored"))
            finally:
                shutil.rmtree(staged, ignore_errors=True)
            if old.problem:
                restored.kept = folder.beside(place, f"damaged-{os.urandom(3).hex()}")
                place.resolve().rename(restored.kept)
            folder.finish_restore(place)
            return restored
    except Timeout:
        raise VqmonError(
            f"the store in {settings.home} is in use. Stop `vqmon serve`, and run this again."
        ) from None
    except OSError as error:
        raise VqmonError(f"cannot restore: {error.strerror}: {error.filename or staged}") from None


def _read_manifest(source: Path) -> Manifest:
    try:
        manifest = msgspec.json.decode((source / backup.MANIFEST).read_bytes(), type=Manifest)
    except (FileNotFoundError, NotADirectoryError):
        raise VqmonError(f"{source} is no whole backup: it has no {backup.MANIFEST}") from None
    except (OSError, msgspec.DecodeError) as error:
        raise VqmonError(f"cannot read {source / backup.MANIFEST}: {error}") from None
    if not manifest.files or any(os.path.isabs(p) or ".." in Path(p).parts for p in manifest.files):
        raise VqmonError(f"{source / backup.MANIFEST} does not list the files of a store")
    return manifest


@contextlib.contextmanager
def _opened(place: Path) -> Iterator[Store]:
    with contextlib.closing(embedded.open_embedded(place)) as backend:
        yield Store(backend, "embedded")


def _look_at(place: Path, manifest: Manifest) -> Replaced:
    old = Replaced()
    if not place.is_dir() or not os.listdir(place):
        return old
    try:
        with _opened(place) as store:
            tables = store.columns("""
                SELECT name, total_rows FROM system.tables
                WHERE database = currentDatabase() AND total_rows > 0""")["name"]
            if "forgotten" in tables:
                old.forgotten = store.column("SELECT hex(user_hash) FROM forgotten")
            if "deleted_events" in tables:
                old.deleted = store.rows("SELECT * EXCEPT done FROM deleted_events FINAL")
            if "state" in tables:
                with contextlib.suppress(StoreError):  # without it, the events only stay barred
                    old.readmitted = deletion.readmitted(store)
            for table in set(_CARRIED).intersection(tables):
                old.carried[table] = store.rows(f"SELECT * FROM {table}")
            for table in set(_EVENTS).intersection(tables):
                with contextlib.suppress(StoreError):  # it may be why the backup is wanted
                    events, newer = store.rows(
                        f"SELECT count(), countIf(arrived >= {int(manifest.made)}) FROM {table}"
                    )[0].values()
                    old.events, old.newer = old.events + events, old.newer + newer
            is_damaged = store.value("SELECT count() FROM system.detached_parts")
            old.is_in_use = bool(is_damaged or {*_EVENTS, "grid_points"}.intersection(tables))
    except StoreError as error:
        old.problem, old.is_in_use = str(error), True
    return old


def _copy(source: Path, staged: Path, manifest: Manifest, on_progress: OnProgress) -> None:
    staged.mkdir(mode=0o700)
    for done, (path, expected) in enumerate(manifest.files.items()):
        on_progress("files", done, len(manifest.files))
        file = source / "store" / path
        if not file.is_file() or backup.copy(file, staged / path) != expected:
            raise VqmonError(
                f"the backup is damaged: {file} is missing or changed. Nothing was restored."
            )


def _make_ready(staged: Path, settings: Settings, manifest: Manifest, old: Replaced) -> Restored:
    restored = Restored(manifest)
    with _opened(staged) as store:
        schema.migrate(store)
        _post_latest_again(store, int(manifest.made) - tasks.IN_FLIGHT_S)
        for table, carried in old.carried.items():
            had = store.rows(f"SELECT * FROM {table}")
            store.insert(table, [row for row in carried if row not in had])
        known = set(store.column("SELECT hex(user_hash) FROM forgotten"))
        if hashes := sorted(set(old.forgotten) - known):
            restored.forgotten_calls = forgetting.erase(store, settings, hashes)[0]
        keys = set(store.column("SELECT key FROM deleted_events"))
        if rows := [row for row in old.deleted if row["key"] not in keys]:
            deletion.decide(store, rows)
            restored.deleted_events = len(rows)
        # Only a finished deletion may be readmitted.
        is_due = rows or (old.readmitted and deletion.pending(store))
        if is_due and (errors := running.run(store, settings, running.FOLDING)):
            raise VqmonError(f"cannot delete from the backup what was deleted since: {errors}")
        if old.readmitted:
            deletion.readmit_again(store, old.readmitted, [row["key"] for row in old.deleted])
    return restored


def _post_latest_again(store: Store, since: int) -> None:
    """Tables were frozen one after the other, so the last events may lack their task or index."""
    lately = f"arrived >= toDateTime({max(since, 0)})"
    recovery.index_calls(store, lately)
    indexed = f"FROM call_index WHERE {lately}"
    stored = f"SELECT id FROM raw_calls WHERE (ts, id) IN (SELECT ts, id {indexed})"
    unstored = store.column(f"SELECT id {indexed} AND id NOT IN ({stored})")
    erasing.alter(store, "call_index", "DELETE", "id IN {ids:Array(String)}", ids=unstored)
    for topic, id_, table, which in _POSTED:
        found = store.columns(
            f"SELECT toUnixTimestamp64Micro(ts), {id_} FROM {table} WHERE {lately} AND {which}"
        )
        store.insert("tasks", tasks.for_ids(topic, sorted(zip(*found.values(), strict=True))))
    store.touch(
        "gpu", store.column(f"SELECT DISTINCT toStartOfMinute(ts) FROM raw_gpu WHERE {lately}")
    )
