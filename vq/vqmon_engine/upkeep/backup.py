"""Copies the embedded store while it is in use.

The jobs wait while ClickHouse freezes each table, which only makes hard links. So all that the jobs
write is of one instant. Events go on arriving, and a restore has those of the last minutes folded
again. The copy has the layout of a store, without its links.
"""

import hashlib
import os
import shutil
import time
import uuid
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

import msgspec

from vqmon.errors import VqmonError
from vqmon.settings import Settings
from vqmon_engine.ingest.spool import drain_spool
from vqmon_engine.jobs import locks
from vqmon_engine.pipeline.runner import OnProgress
from vqmon_engine.store import Store, folder
from vqmon_engine.store.embedded import DATABASE

MANIFEST = "backup.json"
ON_A_SERVER = (
    "this is for the embedded store, and VQMON_STORE names a ClickHouse server. Use its own "
    "BACKUP DATABASE and RESTORE DATABASE, and run `vqmon rebuild` after a restore: "
    "see docs/repair.md."
)
_UNFINISHED = "unfinished"
_WITHOUT_ROWS = ("View", "MaterializedView", "Null")
_MUTATION_WAIT_S = 600


class Manifest(msgspec.Struct):
    vqmon: str
    made: float
    calls: int
    files: dict[str, tuple[int, str]]  # by path: the size and the SHA-256

    @property
    def size(self) -> int:
        return sum(size for size, _ in self.files.values())


def back_up(store: Store, settings: Settings, target: Path, on_progress: OnProgress) -> Manifest:
    source, name = settings.home / "store", uuid.uuid4().hex
    frozen = source / folder.SNAPSHOTS / name
    try:
        with locks.backup_lock(settings.home):
            _make_room(target, source)
            drain_spool(store, settings)
            shutil.rmtree(frozen.parent, ignore_errors=True)
            try:
                with locks.paused(settings.home):
                    calls = store.value("SELECT sum(calls) FROM call_sums WHERE grain = 86400")
                    manifest = Manifest(version("vqmon"), time.time(), calls, {})
                    _freeze(store, source, frozen)
                    files = sorted(path for path in frozen.rglob("*") if path.is_file())
                for done, file in enumerate(files):
                    on_progress("files", done, len(files))
                    path = file.relative_to(frozen)
                    manifest.files[path.as_posix()] = copy(file, target / "store" / path)
            finally:
                shutil.rmtree(frozen, ignore_errors=True)
            # The manifest comes last, by a rename, so that only a complete backup has a manifest.
            (target / _UNFINISHED).write_bytes(msgspec.json.encode(manifest))
            flush([target / _UNFINISHED, target / "store", *(target / "store").rglob("*")])
            (target / _UNFINISHED).rename(target / MANIFEST)
            flush([target])
    except OSError as error:
        raise VqmonError(
            f"the backup is not whole: {error.strerror}: {error.filename or target}"
        ) from None
    return manifest


def _make_room(target: Path, source: Path) -> None:
    if target.resolve().is_relative_to(source.resolve()):
        raise VqmonError(f"{target} lies inside the store")
    target.mkdir(mode=0o700, parents=True, exist_ok=True)
    names = set(os.listdir(target)) - {"lost+found"}
    if names and not (_UNFINISHED in names and names <= {_UNFINISHED, "store"}):
        holds = "holds a backup already" if MANIFEST in names else "is not empty"
        raise VqmonError(f"{target} {holds}. Name a new folder.")
    (target / _UNFINISHED).touch(0o600)
    shutil.rmtree(target / "store", ignore_errors=True)
    (target / "store").mkdir(mode=0o700)


def _freeze(store: Store, source: Path, frozen: Path) -> None:
    _wait_for_mutations(store)
    # A writer stores events and then their task, so no event is frozen long before its task.
    for table in store.rows(f"""
        SELECT name, engine, toString(uuid) AS id FROM system.tables
        WHERE database = currentDatabase() AND engine NOT IN {list(_WITHOUT_ROWS)}
        ORDER BY name = 'tasks', name = 'spans', name = 'call_index', name"""):
        if not table["engine"].endswith("MergeTree"):
            raise VqmonError(
                f"{table['name']} is a {table['engine']} table, which cannot be frozen"
            )
        store.execute(f"ALTER TABLE `{table['name']}` FREEZE WITH NAME '{frozen.name}'")
        place = folder.place_of(table["id"])
        (frozen / place).mkdir(parents=True, exist_ok=True)
        shutil.copy(source / place / "format_version.txt", frozen / place)
    database = store.value("SELECT toString(uuid) FROM system.databases WHERE name = database()")
    definitions = folder.place_of(database)
    shutil.copytree(source / definitions, frozen / definitions)
    (frozen / "metadata").mkdir()
    shutil.copy(source / "metadata" / f"{DATABASE}.sql", frozen / "metadata")


def _wait_for_mutations(store: Store) -> None:
    """Waits out mutations, which a killed command may leave running and a freeze would miss."""
    deadline = time.monotonic() + _MUTATION_WAIT_S
    while running := store.rows("""
        SELECT table, latest_fail_reason AS failure FROM system.mutations
        WHERE database = currentDatabase() AND NOT is_done"""):
        if running[0]["failure"] or time.monotonic() > deadline:
            raise VqmonError(f"a change to {running[0]['table']} is stuck: see `vqmon doctor`")
        time.sleep(0.2)


def flush(paths: Iterable[Path]) -> None:
    """Returns once these files and folders are on disk."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def copy(source: Path, target: Path) -> tuple[int, str]:
    """Returns the file's size and SHA-256."""
    target.parent.mkdir(parents=True, exist_ok=True)
    digest = hashlib.sha256()
    with source.open("rb") as reading, target.open("wb") as writing:
        while block := reading.read(1 << 20):
            digest.update(block)
            writing.write(block)
        return writing.tell(), digest.hexdigest()
