"""Loads a file of events: JSON Lines, a JSON array, CSV or Parquet."""

import codecs
import contextlib
import functools
import hashlib
import itertools
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, TypeVar

import msgspec

from vqmon.errors import VqmonError
from vqmon.events import Call, Event, decode
from vqmon.settings import Settings
from vqmon_engine.ingest import history, json_values
from vqmon_engine.ingest.coercion import (
    FIELD_NAMES,
    NUMBER_FIELDS,
    Coercion,
    field_name,
    plain_call,
)
from vqmon_engine.ingest.events import count_deleted, ingest
from vqmon_engine.ingest.history.scores import Scales
from vqmon_engine.ingest.json_text import load_json
from vqmon_engine.ingest.notation import DateOrder, DecimalMark, Notation
from vqmon_engine.ingest.spreadsheets import NoHeaderError, Table, column_name
from vqmon_engine.ingest.textfiles import TextFile
from vqmon_engine.store import Store
from vqmon_model.rejections import kind_of
from vqmon_model.writing import Rejected

T = TypeVar("T")

_BATCH_BYTES = 12 << 20
_BATCH_ROWS = 40_000
_FOREIGN_NUMBERS = ("spend", "total_cost", "value")
_PLACES_KEPT = 5


@dataclass
class Loaded:
    accepted: int = 0
    rejected: int = 0
    left_out: int = 0  # understood, but not wanted: the notes say why
    untimed: int = 0  # calls without a duration
    moved_roots: int = 0
    reasons: Counter[str] = field(default_factory=Counter)  # rejected rows, by `kind_of` reason
    problems: list[Rejected] = field(default_factory=list)  # the first few of each kind
    notes: list[str] = field(default_factory=list)
    error: str = ""  # why the end of the file was not reached

    def add(self, batch: "_Batch") -> None:
        self.accepted += len(batch.events) - batch.added
        self.rejected += len(batch.rejected)
        self.left_out += batch.left_out
        # A trace gets its duration from its observations.
        self.untimed += sum(
            type(event) is Call and event.duration_s is None and event.id != event.trace_id
            for event in batch.events
        )
        for problem in batch.rejected:
            self.reasons[kind := kind_of(problem.reason)] += 1
            if self.reasons[kind] <= _PLACES_KEPT:
                self.problems.append(problem._replace(payload=b""))


@dataclass
class _Batch:
    events: list[Event] = field(default_factory=list)
    rejected: list[Rejected] = field(default_factory=list)
    size: int = 0
    added: int = 0  # events beyond one for a row
    left_out: int = 0


def load_file(
    store: Store,
    settings: Settings,
    file: TextFile,
    *,
    decimal: DecimalMark | None = None,
    date_order: DateOrder | None = None,
    app: str | None = None,
    scales: Scales | None = None,
    on_progress: Callable[[int, int], None] | None = None,
) -> Loaded:
    """Store the good rows, and the bad ones as dead letters. Loading again changes nothing."""
    loaded, deleted = Loaded(), 0
    foreign = history.History(store, settings, scales or {})
    reader = _Reader(file, settings, foreign, decimal, date_order)

    def write(batch: _Batch) -> None:
        events = foreign.stitched(batch.events)
        for event in events if app else ():
            if type(event) is Call:
                event.app = event.app or app
        ingest(store, settings, events, batch.rejected)

    writing: Future[Any] | None = None
    # The next batch is parsed while the store takes this one.
    with ThreadPoolExecutor(1) as writer:
        for batch in reader.batches():
            if writing:
                writing.result()
            loaded.add(batch)
            deleted += count_deleted(store, batch.events)
            writing = writer.submit(write, batch)
            if on_progress:
                on_progress(file.position, file.size)
        if writing:
            writing.result()
    loaded.notes, loaded.error = [*file.notes, *foreign.notes()], reader.error
    if deleted:
        loaded.notes.append(f"{deleted:,} of them were deleted, and stay out: see `vqmon delete`")
    loaded.moved_roots = foreign.moved_roots
    return loaded


class _Reader:
    def __init__(
        self,
        file: TextFile,
        settings: Settings,
        foreign: history.History,
        decimal: DecimalMark | None,
        date_order: DateOrder | None,
    ) -> None:
        self._file = file
        self._hides_users = settings.user_key is not None
        self._notation: dict[str, Any] = {"decimal": decimal, "date_order": date_order}
        self._coercion = Coercion(Notation(**self._notation))
        self._foreign = foreign
        foreign.rows, foreign.notation = self._foreign_json, Notation(**self._notation)
        self._content: Callable[[], Iterable[bytes]] = tuple
        self._rows_read = 0
        self._batch = _Batch()
        self.error = ""

    def batches(self) -> Iterator[_Batch]:
        try:
            for _ in self._read():
                batch = self._batch
                rows = len(batch.events) + len(batch.rejected)
                if batch.size >= _BATCH_BYTES or rows >= _BATCH_ROWS:
                    self._batch = _Batch()
                    yield batch
        except VqmonError as error:
            self.error = str(error)
        if ignored := self._coercion.describe_ignored():
            self._file.note(f"ignored {ignored}")
        yield self._batch

    def _read(self) -> Iterator[None]:
        """Adds to the batch, pausing now and then."""
        if self._file.parquet_rows():
            return self._read_values(self._parquet_values)
        head = self._file.head().decode(errors="replace")
        if json_values.is_document(head):
            return self._read_values(lambda: json_values.values(self._file))
        if not head.strip() or head.lstrip().startswith("{"):
            return self._read_lines()
        try:
            table = Table(
                self._file,
                _is_header,
                is_number=lambda name: field_name(name) in {*NUMBER_FIELDS, *_FOREIGN_NUMBERS},
                is_time=lambda name: field_name(name) in ("ts", "start_time"),
                **self._notation,
            )
        except NoHeaderError:
            if re.search(r'[\r\n][^\S\r\n]*\{\s*"', head):
                return self._read_lines()
            raise VqmonError(
                f"{self._file.name} is neither JSON nor CSV with a header row that names `ts`, "
                "nor Langfuse's observations, traces or scores, nor LiteLLM's spend logs"
            ) from None
        return self._read_table(table)

    def _read_lines(self) -> Iterator[None]:
        self._content = lambda: itertools.chain.from_iterable(self._file.blocks())
        first_line = 1
        for lines in self._file.blocks():
            block = b"".join(lines)
            self._batch.size += len(block)
            if self._has_exact_keys(block) and (events := _decode_all(lines)):
                self._batch.events += events
                self._rows_read += len(events)
            else:
                for number, line in enumerate(lines, first_line):
                    if line := line.removeprefix(codecs.BOM_UTF8).strip():
                        self._add_json(number, line)
            first_line += len(lines)
            yield

    def _parquet_values(self) -> Iterator[tuple[int, bytes]]:
        encode = msgspec.json.Encoder(enc_hook=str).encode
        return enumerate(map(encode, self._file.parquet_rows() or ()), 1)

    def _read_values(self, values: Callable[[], Iterable[tuple[int, bytes]]]) -> Iterator[None]:
        self._content = lambda: (text for _, text in values())
        for number, text in values():
            self._batch.size += len(text)
            self._add_json(number, text)
            yield

    def _read_table(self, table: Table) -> Iterator[None]:
        self._coercion = Coercion(table.notation)
        self._content = lambda: (ascii(sorted(row.cells.items())).encode() for row in table)
        # `tags.Plan` must keep the spelling of its key.
        dotted = {column_name(title): title for title in table.titles if "." in title}
        if kind := history.recognise(tuple(table.names)):
            self._foreign.notation = table.notation
            self._foreign.rows = lambda: (
                (kind, row.cells) for row in _until_damage(table) if not row.problem
            )
        for row in table:
            self._batch.size += len(row.text)
            self._rows_read += 1
            cells = {dotted.get(n, n): c for n, c in row.cells.items()} if dotted else row.cells
            if kind and row.problem:
                self._reject(row.line, row.problem, {"type": kind})
            elif kind:
                self._add_foreign(row.line, kind, row.cells)
            elif row.problem:
                # With the columns out of line, any cell may be the user.
                text = "" if self._hides_users else row.text.encode(errors="replace").decode()
                user = cells.get("user", "").encode(errors="replace").decode()
                self._reject(row.line, row.problem, {"row": text.strip(), "user": user})
            elif event := plain_call(cells):
                self._batch.events.append(event)
            else:
                self._add(row.line, cells)
            yield

    def _add_json(self, line: int, text: bytes) -> None:
        self._rows_read += 1
        if self._has_exact_keys(text):
            with contextlib.suppress(ValueError):
                self._batch.events.append(decode(text))
                return
        try:
            row = load_json(text)
        except ValueError as error:
            self._reject(line, str(error), text)
        else:
            if kind := isinstance(row, dict) and history.recognise(tuple(row)):
                self._add_foreign(line, kind, row)
            else:
                self._add(line, row)

    def _add_foreign(self, line: int, kind: history.Format, row: Mapping[str, Any]) -> None:
        try:
            events = self._foreign.events(kind, row)
        except ValueError as error:
            self._reject(line, str(error), history.stub(kind, row))
        else:
            self._batch.events += events
            self._batch.added += len(events[1:])
            self._batch.left_out += not events

    def _foreign_json(self) -> Iterator[tuple[history.Format, Mapping[str, Any]]]:
        for text in _until_damage(self._content()):
            with contextlib.suppress(ValueError):
                row = load_json(text.removeprefix(codecs.BOM_UTF8).strip())
                if kind := isinstance(row, dict) and history.recognise(tuple(row)):
                    yield kind, row

    def _add(self, line: int, row: object) -> None:
        try:
            self._batch.events.append(self._coercion.event(row, self._new_id))
        except ValueError as error:
            self._reject(line, str(error), row)

    def _reject(self, line: int, reason: str, row: object) -> None:
        payload = row if isinstance(row, bytes) else msgspec.json.encode(row)
        origin = f"{os.path.basename(self._file.name)}:{line}"
        self._batch.rejected.append(Rejected(origin, reason, payload))

    def _has_exact_keys(self, lines: bytes) -> bool:
        """Whether all keys are known. The fast decoder would silently drop `Input_Tokens`."""
        try:
            _key_checker(frozenset(self._coercion.ignored)).decode_lines(lines)
        except (ValueError, RecursionError):
            return False
        return True

    def _new_id(self) -> str:
        return f"{self._hash}-{self._rows_read}"

    @functools.cached_property
    def _hash(self) -> str:
        """A hash of the rows without whitespace, so that other line endings give the same ids."""
        digest = hashlib.sha256()
        for row in _until_damage(self._content()):
            digest.update(b"".join(row.split()))
        return digest.hexdigest()[:24]


def _until_damage(rows: Iterable[T]) -> Iterator[T]:
    with contextlib.suppress(VqmonError):  # reported when the loading gets there
        yield from rows


def _is_header(names: list[str]) -> bool:
    known = FIELD_NAMES.intersection(map(field_name, names))
    return ("ts" in known and len(known) > 1) or bool(history.recognise(tuple(names)))


def _decode_all(lines: list[bytes]) -> list[Event]:
    try:
        return list(map(decode, lines))
    except ValueError:
        return []


@functools.lru_cache(maxsize=4)
def _key_checker(ignored: frozenset[str]) -> "msgspec.json.Decoder[Any]":
    keys = FIELD_NAMES | {key for key in ignored if key.isidentifier()}
    names = {f"key{number}": key for number, key in enumerate(keys)}
    fields = [(name, msgspec.Raw, None) for name in names]
    return msgspec.json.Decoder(
        msgspec.defstruct("Keys", fields, rename=names, forbid_unknown_fields=True, gc=False)
    )
