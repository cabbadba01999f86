"""Owner-only files, and locks on them that end with their process and stay out of its forks."""

import contextlib
import errno
import os
import sys
import time
from pathlib import Path
from typing import Self

_BINARY = getattr(os, "O_BINARY", 0)
_open_files: set["File"] = set()

if sys.platform == "win32":
    import msvcrt

    def _set_lock(descriptor: int, held: bool) -> None:
        os.lseek(descriptor, 1 << 30, os.SEEK_SET)  # past the data, as these locks bar reading
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK if held else msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    def _set_lock(descriptor: int, held: bool) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if held else fcntl.LOCK_UN)


class File:
    """An open file that can be locked against other threads and processes."""

    def __init__(self, path: Path, flags: int = 0) -> None:
        self.path = path
        self._pid = os.getpid()
        self._locked = False
        try:
            self.descriptor = os.open(path, os.O_RDWR | _BINARY | flags, 0o600)
        except OSError as error:
            if error.errno not in (errno.EROFS, errno.EACCES) or not os.path.exists(path):
                raise
            self.descriptor = os.open(path, os.O_RDONLY | _BINARY)  # enough to drain it
        _open_files.add(self)

    def lock(self, timeout: float = 0) -> bool:
        deadline = time.monotonic() + timeout
        while not self._locked:
            try:
                _set_lock(self.descriptor, True)
                self._locked = True
            except (BlockingIOError, PermissionError):
                if time.monotonic() >= deadline:
                    break
                time.sleep(0.005)
        return self._locked

    def size(self) -> int:
        return os.fstat(self.descriptor).st_size

    def read_lines(self, offset: int, size: int) -> bytes:
        """The whole lines that start within `size` bytes of `offset`."""
        with open(self.descriptor, "rb", closefd=False) as stream:
            stream.seek(offset)
            data = stream.read(size)
            if not data.endswith(b"\n"):
                data += stream.readline()
        return data[: data.rfind(b"\n") + 1]

    def close(self) -> None:
        if self in _open_files:
            _open_files.discard(self)
            # A forked child shares the lock, so only the process that took it unlocks. Closing
            # alone would not release it while a child has the file open.
            if self._locked and self._pid == os.getpid():
                with contextlib.suppress(OSError):
                    _set_lock(self.descriptor, False)
            with contextlib.suppress(OSError):
                os.close(self.descriptor)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def make_private(folder: Path) -> None:
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.stat().st_mode & 0o077:
        with contextlib.suppress(PermissionError):  # a mounted volume; the files are private too
            folder.chmod(0o700)


def replace(path: Path, data: bytes) -> None:
    """Write `path` so that a reader sees all of it or none."""
    draft = path.with_name(f"{os.urandom(6).hex()}.tmp")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | _BINARY, 0o600), "wb") as file:
            file.write(data)
        draft.replace(path)
    except OSError:
        with contextlib.suppress(OSError):
            draft.unlink()
        raise


def _close_inherited() -> None:
    for file in list(_open_files):
        file.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_inherited)
