"""The embedded store's files: puts right what would keep the engine from opening them."""

import os
import re
import shutil
from pathlib import Path

from vqmon_engine.store.embedded import DATABASE

SNAPSHOTS = "shadow"  # where ClickHouse freezes tables
_UUID = re.compile(rb"UUID '([0-9a-f-]{36})'")
_WHOLE_MUTATION = re.compile(rb"format version: 1\n.*\ncommands: .*\n", re.DOTALL)


def beside(folder: Path, role: str) -> Path:
    """On the same disk as the store, even if that is a link, so that a rename can swap them."""
    real = Path(os.path.realpath(folder))
    return real.with_name(f"{real.name}.{role}")


def prepare(folder: Path) -> None:
    """For whoever holds the store's lock, before the engine starts."""
    finish_restore(folder)
    shutil.rmtree(folder / SNAPSHOTS, ignore_errors=True)
    _drop_followed_links(folder)
    for version in folder.glob("store/*/*/format_version.txt"):
        if not version.stat().st_size:
            version.write_text("1")
        for mutation in version.parent.glob("mutation_*.txt"):
            _set_aside_if_torn(mutation)


def finish_restore(folder: Path) -> None:
    """A restore is committed once its folder is named `restored`. These steps can be repeated."""
    real, restored = Path(os.path.realpath(folder)), beside(folder, "restored")
    replaced = beside(folder, "replaced")
    if restored.exists():
        if real.exists():
            real.rename(replaced)
        restored.rename(real)
    for leftover in (replaced, beside(folder, "restoring")):
        shutil.rmtree(leftover, ignore_errors=True)


def place_of(uuid: str) -> Path:
    """Where a table or a database has its files, from the store's folder."""
    return Path("store", uuid[:3], uuid)


def _drop_followed_links(folder: Path) -> None:
    """ClickHouse keeps links to its folders, which a copy may have turned into second folders.

    It refuses to start on those, and makes the links again if they are missing.
    """
    definitions = folder / "metadata" / DATABASE
    if definitions.is_symlink() or not definitions.is_dir():
        return
    found = _UUID.search(definitions.with_suffix(".sql").read_bytes())
    if found and (folder / place_of(found[1].decode())).is_dir():
        shutil.rmtree(folder / "data" / DATABASE, ignore_errors=True)
        shutil.rmtree(definitions)


def _set_aside_if_torn(mutation: Path) -> None:
    """Moves a half-written mutation file to `detached`, so it is reported as a broken part."""
    if not _WHOLE_MUTATION.fullmatch(mutation.read_bytes()):
        number = mutation.stem.removeprefix("mutation_")
        aside = mutation.parent / "detached" / f"broken_mutation_{number}_{number}_0"
        aside.mkdir(parents=True, exist_ok=True)
        mutation.rename(aside / mutation.name)
