"""Writes this process's events into one backlog, or holds them while the disk refuses."""

import contextlib
import errno
import math
import os
import threading
import time
from collections import Counter, deque

import msgspec

from vqmon._delivery import files
from vqmon._delivery.backlog import BLOCK_BYTES, Send
from vqmon._delivery.losses import drop_event, tally
from vqmon._delivery.spool import Spool
from vqmon._runtime import warn

_RETRY_S = 1.0
_SEAL_AFTER_S = 5.0


class Appender:
    """Used by the writer thread, but for `send_buffer`, which the destination's thread calls."""

    def __init__(self, spool: Spool, destination: str) -> None:
        self.backlog = spool.backlog(destination)
        self._spool = spool
        self._segment: files.File | None = None
        self._size = 0
        self._check_at = 0.0
        self._retry_at = 0.0
        self._trouble = "disk_unwritable"
        self._emptying = threading.Lock()  # so a flush cannot miss lines that the other thread took
        self._lock = threading.Lock()  # guards the rest, and is never held over I/O
        self._buffer: deque[bytes] = deque()
        self._buffered_bytes = 0  # includes lines that are being written or sent
        self._unreported: Counter[str] = Counter()

    @property
    def is_buffering(self) -> bool:
        return bool(self._buffered_bytes or self._unreported)

    def append(self, lines: bytes) -> bool:
        """Returns whether a segment was filled."""
        self.retry()
        if time.monotonic() >= self._retry_at:
            lines = self._write(lines)
        if lines:
            with self._lock:
                self._buffer.append(lines)
                self._buffered_bytes += len(lines)
            self._trim(self._spool.limits.buffer_bytes)
        return self._segment is None

    def retry(self, *, now: bool = False) -> None:
        """Move the buffer to the disk, if that works again."""
        is_due = self.is_buffering and (now or time.monotonic() >= self._retry_at)
        if is_due and self._emptying.acquire(blocking=False):
            try:
                rest = b""
                while not rest and (lines := self._take()):
                    rest = self._write(lines)
                    self._put_back(lines, rest)
            finally:
                self._emptying.release()

    def send_buffer(self, send: Send) -> None:
        """Send the lines held in memory straight to the destination."""
        with self._emptying:
            left = self._buffered_bytes
            while left >= 0 and (lines := self._take()):
                rest = lines
                try:
                    send(lines[:-1].split(b"\n"))
                    rest = b""
                finally:
                    self._put_back(lines, rest)
                left -= len(lines)

    def tidy(self) -> None:
        """Finish a segment that is being read, so that delivered text does not linger in it."""
        if self._segment and time.monotonic() >= self._check_at:
            self._check_at = time.monotonic() + _SEAL_AFTER_S
            if self._segment.path.name in self.backlog.cursor():
                self.seal()

    def seal(self) -> None:
        if self._segment:
            self._segment.close()
            self._segment = None

    def abandon(self) -> None:
        """Count what is still in memory as lost."""
        self._trim(0)

    def _write(self, lines: bytes) -> bytes:
        """Returns the lines that could not be written."""
        written = 0
        try:
            if self._segment and not os.fstat(self._segment.descriptor).st_nlink:
                self.seal()  # somebody removed the folder
            if self._segment is None:
                self._segment, self._size = self.backlog.new_segment(), 0
                self._check_at = time.monotonic() + _SEAL_AFTER_S
            while written < len(lines):
                written += os.write(self._segment.descriptor, lines[written:])
        except OSError as error:
            written = lines.rfind(b"\n", 0, written) + 1
            self._give_up_segment(self._size + written, error)
            return lines[written:]
        blocks = math.ceil((self._size + written) / BLOCK_BYTES) - math.ceil(
            self._size / BLOCK_BYTES
        )
        self._size += written
        self._retry_at = 0.0
        if self._size >= self._spool.segment_bytes:
            self.seal()
        if blocks:
            with contextlib.suppress(OSError):
                self._spool.note_growth(blocks)
        return b""

    def _give_up_segment(self, whole_bytes: int, error: OSError) -> None:
        if self._segment:
            with contextlib.suppress(OSError):
                os.ftruncate(self._segment.descriptor, whole_bytes)
                if not whole_bytes:
                    self._segment.path.unlink()
            self.seal()
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        self._trouble = "disk_full" if is_full else "disk_unwritable"
        self._retry_at = time.monotonic() + _RETRY_S
        warn(
            "spool",
            f"cannot write to {self._spool.folder} ({error.strerror}). Events wait in memory, up "
            f"to {self._spool.limits.buffer_bytes:,} bytes. VQMON_HOME moves the spool.",
        )

    def _take(self) -> bytes:
        """Take lines from the buffer, preceded by `drop` events for what the buffer has lost."""
        with self._lock:
            chunks, size = [], 0
            while self._buffer and size < self._spool.segment_bytes // 4:
                chunks.append(self._buffer.popleft())
                size += len(chunks[-1])
            app, name = self.backlog.app, self.backlog.name
            drops = [drop_event(why, n, app, name) for why, n in self._unreported.items()]
            news = msgspec.json.Encoder().encode_lines(drops)
            self._buffered_bytes += len(news)
            self._unreported.clear()
        return news + b"".join(chunks)

    def _put_back(self, taken: bytes, rest: bytes) -> None:
        with self._lock:
            self._buffered_bytes -= len(taken) - len(rest)
            if rest:
                self._buffer.appendleft(rest)

    def _trim(self, limit: int) -> None:
        lost = 0
        with self._lock:
            while self._buffer and self._buffered_bytes > limit:
                oldest = self._buffer.popleft()
                cut = oldest.find(b"\n", self._buffered_bytes - limit - 1) + 1 or len(oldest)
                if cut < len(oldest):
                    self._buffer.appendleft(oldest[cut:])
                self._buffered_bytes -= cut
                count, reported = tally(oldest[:cut])
                self._unreported += reported + Counter({self._trouble: count})
                lost += count
        self.backlog.ledger.dropped(self._trouble, lost, self.backlog.name)
