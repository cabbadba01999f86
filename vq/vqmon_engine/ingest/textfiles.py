"""Opens text files however they were saved: compressed, in UTF-16, with any line ending.

`spreadsheets.Table` reads a CSV file on top of this.
"""

import bz2
import codecs
import contextlib
import gzip
import io
import itertools
import lzma
import os
import shutil
import stat
import sys
import tempfile
import zlib
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import IO, Any

from vqmon.errors import VqmonError
from vqmon_engine.ingest import parquet

MAX_LINE_BYTES = 2 << 20
_CHUNK_BYTES = 1 << 20
_COMPRESSIONS: dict[tuple[bytes, ...], Callable[[IO[bytes]], Any]] = {
    (b"\x1f\x8b",): gzip.open,
    tuple(b"BZh%d1AY" % level for level in range(1, 10)): bz2.open,
    (b"\xfd7zXZ\x00",): lzma.open,
}
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or a workbook: unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook: save it as CSV",
    parquet.MARK: "a Parquet file: convert it to CSV or JSON Lines",
    b"\x28\xb5\x2f\xfd": "compressed with zstd: unpack it",
}
_MARKS = {
    (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE): "utf-32",
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "utf-16",
}


class TextFile:
    """A file as UTF-8 bytes. It can be read many times, also by several readers at once."""

    def __init__(self, name: str, source: IO[bytes], encoding: str | None) -> None:
        self.name = name
        self.size = source.seek(0, os.SEEK_END)
        self.notes: list[str] = []  # what the user should know about how it was read
        self._source = source
        self._encoding = encoding
        self._first_reader: _Cursor | None = None

    @property
    def position(self) -> int:
        """How far into the file the oldest unfinished reader is, for a progress bar."""
        return self._first_reader.offset if self._first_reader else self.size

    def note(self, message: str) -> None:
        if message not in self.notes:
            self.notes.append(message)

    def parquet_rows(self) -> Iterator[dict[str, Any]] | None:
        """None for any other kind of file."""
        is_parquet = _Cursor(self._source).read(4) == parquet.MARK
        return parquet.rows(self._source, self.name) if is_parquet else None

    def head(self) -> bytes:
        """The first megabyte or so."""
        with contextlib.closing(self.chunks()) as chunks:
            return next(chunks, b"")

    def chunks(self) -> Generator[bytes]:
        cursor = _Cursor(self._source)
        self._first_reader = self._first_reader or cursor
        try:
            yield from self._as_utf8(self._unpacked(cursor))
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise VqmonError(f"{self.name} is cut short or damaged: {error}") from None
        except UnicodeError as error:
            raise VqmonError(f"{self.name} is not in the encoding it claims: {error}") from None
        finally:
            if self._first_reader is cursor:
                self._first_reader = None

    def blocks(self) -> Iterator[list[bytes]]:
        """Lists of lines with their endings. A line loses what lies past `MAX_LINE_BYTES`."""
        rest = b""
        for chunk in self.chunks():
            # The last line waits, as it may go on, or be half of a CRLF.
            *lines, rest = (rest + chunk).splitlines(keepends=True)
            if len(rest) > MAX_LINE_BYTES + 2:
                rest = rest[:MAX_LINE_BYTES] + rest[-2:]
            if lines:
                yield lines
        if rest:
            yield [rest]

    def lines(self) -> Iterator[str]:
        """Lines with their endings. Bytes that are not text stay as lone surrogates."""
        has_utf8 = False
        for line in itertools.chain.from_iterable(self.blocks()):
            try:
                text = line.decode()
                has_utf8 = has_utf8 or not line.isascii()
            except UnicodeDecodeError:
                # Excel saves CSV as Windows-1252. After UTF-8 lines, this one is just damaged.
                text = line.decode("utf-8" if has_utf8 else "cp1252", "surrogateescape")
                if not has_utf8:
                    self.note("not UTF-8, so read as Windows-1252")
            yield text

    def _unpacked(self, cursor: "_Cursor") -> Iterator[bytes]:
        stream: Any = io.BufferedReader(cursor)
        for marks, unpack in _COMPRESSIONS.items():
            if stream.peek(8).startswith(marks):
                stream = unpack(stream)
                break
        while True:
            # Small reads, so that all that precedes a cut in a compressed file is kept.
            pieces: list[bytes] = []
            size = 0
            try:
                while size < _CHUNK_BYTES and (piece := stream.read1(_CHUNK_BYTES)):
                    pieces.append(piece)
                    size += len(piece)
            except EOFError:
                yield b"".join(pieces)
                raise
            if not pieces:
                return
            yield b"".join(pieces)

    def _as_utf8(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        first = next(chunks, b"")
        for mark, advice in _NOT_TEXT.items():
            if first.startswith(mark):
                raise VqmonError(f"{self.name} is {advice}")
        encoding = self._encoding or _wide_encoding(first)
        chunks = itertools.chain([first], chunks)
        if encoding:
            chunks = (text.encode() for text in codecs.iterdecode(chunks, encoding))
        first = next(chunks, b"").removeprefix(codecs.BOM_UTF8)
        yield from filter(None, itertools.chain([first], chunks))


class _Cursor(io.RawIOBase):
    """A reading position of its own in a shared file."""

    def __init__(self, source: IO[bytes]) -> None:
        self._source = source
        self.offset = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._source.seek(self.offset)
        data = self._source.read(len(buffer))
        buffer[: len(data)] = data
        self.offset += len(data)
        return len(data)


def _wide_encoding(head: bytes) -> str | None:
    for marks, encoding in _MARKS.items():
        if head.startswith(marks):
            return encoding
    even, odd = head[:200:2], head[1:200:2]
    if odd.count(0) > len(odd) / 2 > even.count(0):
        return "utf-16-le"
    if even.count(0) > len(even) / 2 > odd.count(0):
        return "utf-16-be"
    return None


@contextlib.contextmanager
def open_text(path: str | Path, encoding: str | None = None) -> Iterator[TextFile]:
    """Open a file, or standard input for `-`. Raises VqmonError if it cannot be read."""
    try:
        "".encode(encoding or "utf-8")
    except LookupError:
        raise VqmonError(f"unknown encoding {encoding!r}") from None
    is_stdin = str(path) == "-"
    with contextlib.ExitStack() as stack:
        try:
            source: IO[bytes]
            source = sys.stdin.buffer if is_stdin else stack.enter_context(open(path, "rb"))
            if is_stdin or not stat.S_ISREG(os.fstat(source.fileno()).st_mode):
                copy = stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(source, copy)
                source = copy
        except OSError as error:
            raise VqmonError(f"cannot read {path}: {error.strerror}") from None
        yield TextFile("stdin" if is_stdin else str(path), source, encoding)
