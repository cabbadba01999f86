"""One destination's folder in the spool.

It holds segments of JSON Lines, named so that they sort by age. A process appends only to a segment
of its own, which it keeps locked. So a segment that has data and no lock is finished, however its
writer ended. A cursor file says how many bytes of each were acknowledged.
"""

import contextlib
import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import msgspec

from vqmon._delivery import files
from vqmon._delivery.losses import Ledger, drop_event, tally
from vqmon.errors import VqmonError

Send = Callable[[list[bytes]], object]
_Todo = dict[str, int | None]  # how far to read each segment, once it has been opened

_SUFFIX = ".jsonl"
BLOCK_BYTES = 4096
_SEGMENTS_A_BATCH = 32  # each is an open file meanwhile
_STALE_S = 3600


class _Batch:
    def __init__(self) -> None:
        self.lines: list[bytes] = []
        self.size = 0
        self.offsets: dict[str, int] = {}
        # Kept open and locked while they are sent, so that eviction does not count them as lost.
        self.finished: list[files.File] = []
        self.partial: files.File | None = None
        self.torn = 0

    def release(self) -> None:
        for segment in filter(None, [*self.finished, self.partial]):
            segment.close()


class Backlog:
    def __init__(self, folder: Path, name: str, ledger: Ledger, app: str | None) -> None:
        self.folder = folder
        self.name = name
        self.ledger = ledger
        self.app = app
        self._unsaved: dict[str, int] = {}  # the cursor, while it cannot be written to disk

    def new_segment(self) -> files.File:
        self.folder.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        files.make_private(self.folder.parent)
        files.make_private(self.folder)
        if not (self.folder / "name").exists():
            files.replace(self.folder / "name", self.name.encode(errors="replace"))
        segment = files.File(self._new_path(time.time_ns()), os.O_CREAT | os.O_EXCL | os.O_APPEND)
        try:
            segment.lock(timeout=1)
        except OSError:
            segment.close()
            segment.path.unlink()
            raise
        return segment

    def sizes(self) -> dict[str, int]:
        """Each segment's size, oldest first."""
        found = {}
        if not os.path.isdir(self.folder):  # which is also the answer if it is out of reach
            return {}
        with contextlib.suppress(FileNotFoundError), os.scandir(self.folder) as entries:
            for entry in entries:
                with contextlib.suppress(FileNotFoundError):
                    if entry.name.endswith(_SUFFIX) and entry.is_file():
                        found[entry.name] = entry.stat().st_size
        return dict(sorted(found.items()))

    def _names(self) -> Iterator[str]:
        """Far cheaper than `sizes`, and in no order."""
        if os.path.isdir(self.folder):
            with contextlib.suppress(FileNotFoundError), os.scandir(self.folder) as entries:
                yield from (e.name for e in entries if e.name.endswith(_SUFFIX) and e.is_file())

    def cursor(self) -> dict[str, int]:
        try:
            saved = msgspec.json.decode((self.folder / "cursor").read_bytes(), type=dict[str, int])
        except (OSError, ValueError, msgspec.DecodeError):
            saved = {}  # sending again is harmless
        return {
            name: max(saved.get(name, 0), self._unsaved.get(name, 0))
            for name in saved | self._unsaved
        }

    def waiting_bytes(self, marks: Mapping[str, int] | None = None) -> int:
        """What is not acknowledged yet, or how much of an earlier `sizes()` is not."""
        cursor = self.cursor()
        return sum(
            max((size if marks is None else min(size, marks.get(name, 0))) - cursor.get(name, 0), 0)
            for name, size in self.sizes().items()
        )

    def disk_bytes(self) -> int:
        return sum(max(size, BLOCK_BYTES) for size in self.sizes().values())

    def report_drops(self, counts: Mapping[str, int]) -> None:
        """Write `drop` events to a segment that sorts first, so that they are sent next."""
        events = [drop_event(why, n, self.app, self.name) for why, n in counts.items() if n]
        if events:
            with contextlib.suppress(OSError):  # the ledger still has them
                files.replace(self._new_path(0), msgspec.json.Encoder().encode_lines(events))

    def drain(self, send: Send, batch_bytes: int, stop: threading.Event, *, wait: bool) -> int:
        """Send what is there now. If another sender holds the lock, wait for it or return 0."""
        if not any(self._names()):
            return 0
        try:
            turn = files.File(self.folder / "lock", os.O_CREAT)
        except OSError as error:
            raise VqmonError(f"cannot use the spool in {self.folder}: {error.strerror}") from None
        with turn:
            while not turn.lock(timeout=0.1 if wait else 0):
                if not wait or stop.is_set():
                    return 0
            todo: _Todo = dict.fromkeys(sorted(self._names(), reverse=True))
            cursor = {name: offset for name, offset in self.cursor().items() if name in todo}
            sent = 0
            while todo and not stop.is_set():
                batch = _Batch()
                try:
                    self._fill(batch, todo, cursor, batch_bytes)
                    if batch.lines:
                        send(batch.lines)
                    self._acknowledge(batch, cursor)
                finally:
                    batch.release()
                sent += len(batch.lines)
            return sent

    def evict(self, wanted_bytes: int) -> int:
        """Give up the oldest segments that are not in use. Returns the bytes freed."""
        freed = lost = 0
        earlier: Counter[str] = Counter()
        for name, size in self.sizes().items():
            if freed >= wanted_bytes:
                break
            with contextlib.suppress(FileNotFoundError), files.File(self.folder / name) as segment:
                if size and segment.lock():
                    unsent = segment.read_lines(self.cursor().get(name, 0), segment.size())
                    count, reported = tally(unsent)
                    _remove(segment)
                    freed += max(size, BLOCK_BYTES)
                    lost += count
                    earlier += reported
        self.ledger.dropped("spool_full", lost, self.name)
        self.report_drops(earlier + Counter(spool_full=lost))
        return freed

    def _fill(self, batch: _Batch, todo: _Todo, cursor: dict[str, int], room: int) -> None:
        """Move lines into `batch` from the segments in `todo`, whose last is the oldest."""
        while todo and batch.size < room and len(batch.finished) < _SEGMENTS_A_BATCH:
            name, size = todo.popitem()
            try:
                segment = files.File(self.folder / name)
            except (FileNotFoundError, PermissionError):  # evicted, or written by another user
                continue
            batch.finished.append(segment)
            size = segment.size() if size is None else size
            # An empty segment may be so new that its writer has yet to lock it.
            is_stale = not size and os.fstat(segment.descriptor).st_mtime < time.time() - _STALE_S
            is_finished = bool(size or is_stale) and segment.lock()
            if is_finished:
                size = segment.size()
            offset = cursor.get(name, 0)
            wanted = min(size - offset, room - batch.size)
            data = segment.read_lines(offset, wanted) if wanted > 0 else b""
            batch.lines += filter(None, data.split(b"\n"))
            batch.size += len(data)
            if data:
                batch.offsets[name] = offset = offset + len(data)
            if offset < size and batch.size >= room:
                todo[name] = size
                batch.partial = batch.finished.pop()
            elif not is_finished:
                batch.finished.pop().close()
            elif offset < size:
                batch.torn += 1
                batch.offsets[name] = size

    def _acknowledge(self, batch: _Batch, cursor: dict[str, int]) -> None:
        cursor.update(batch.offsets)
        for segment in batch.finished:  # first, which makes room for the cursor on a full disk
            with contextlib.suppress(OSError):
                _remove(segment)
                cursor.pop(segment.path.name, None)
        if batch.offsets:
            try:
                files.replace(self.folder / "cursor", msgspec.json.encode(cursor))
                self._unsaved = {}
            except OSError:
                self._unsaved = dict(cursor)
        if batch.torn:
            self.ledger.dropped("torn_line", batch.torn, self.name)
            self.report_drops({"torn_line": batch.torn})
            self.ledger.save()

    def _new_path(self, created_ns: int) -> Path:
        return self.folder / f"{created_ns:020}-{os.urandom(6).hex()}{_SUFFIX}"


def _remove(segment: files.File) -> None:
    if os.name == "nt":  # which cannot remove an open file
        segment.close()
    segment.path.unlink()
