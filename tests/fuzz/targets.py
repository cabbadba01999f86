"""Each parser of ours as a function of bytes. It may refuse them, but raises only on a fault."""

import contextlib
import json
import re
from pathlib import Path
from types import SimpleNamespace

from vqmon._delivery.destinations import LOCAL
from vqmon._delivery.spool import Spool
from vqmon.errors import VqmonError
from vqmon_engine.analysis.reconcile.bills import read_bill
from vqmon_engine.analysis.reconcile.naming import Models
from vqmon_engine.analysis.reconcile.records import Options
from vqmon_engine.ingest import otlp
from vqmon_engine.ingest.files import load_file
from vqmon_engine.ingest.grid_files import read_points
from vqmon_engine.ingest.grid_layouts import Hints
from vqmon_engine.ingest.otlp import protocol
from vqmon_engine.ingest.spool import drain_spool
from vqmon_engine.ingest.textfiles import open_text
from vqmon_engine.store import StoreError, guard


class Sink:
    """Stands in for a store, at a thousand times its speed. It only checks that rows are JSON."""

    def __init__(self):
        self.backend = SimpleNamespace(
            insert=lambda _, lines: [*map(json.loads, lines.split(b"\n")[:-1])]
        )

    def column(self, sql, **values):
        return []

    def value(self, sql, **values):
        return None

    def insert(self, table, rows):
        pass


def _saved(data):
    Path("input").write_bytes(data)
    return Path("input")


def events(data, store, settings):
    with contextlib.suppress(VqmonError), open_text(_saved(data)) as file:
        try:
            load_file(store, settings, file)
        except StoreError as error:
            raise AssertionError("the store refused what the parser let through") from error


def grid(data, store, settings):
    with contextlib.suppress(VqmonError):
        for point in read_points(_saved(data), Hints(zone="DE")):
            assert 0 <= point.ts < 2**32
            assert point.duration_s > 0
            assert point.g_per_kwh >= 0


def bills(data, store, settings):
    with contextlib.suppress(VqmonError):
        for line in read_bill([_saved(data)], Models([]), Options(None, None, None)).lines:
            assert line.start < line.end
            json.dumps(line.usd, allow_nan=False)


def traces(data, store, settings):
    try:
        spans = protocol.parse(data, protocol.MEDIA_TYPES[data.startswith(b"{")])
    except ValueError:
        return
    otlp.receive(store, settings, spans)


def spool(data, store, settings):
    """A segment, a cursor and a ledger, parted by NUL. No whole line may go missing."""
    segment, cursor, ledger = [*data.split(b"\0", 2), b"", b""][:3]
    queue = Spool(settings)
    folder = queue.backlog(LOCAL).folder
    folder.mkdir(parents=True, exist_ok=True)

    def fill():
        for old in folder.iterdir():
            old.unlink()
        (folder / "name").write_text(LOCAL)
        (folder / "1.jsonl").write_bytes(segment)
        (folder / "cursor").write_bytes(cursor)
        (queue.folder / "ledger.json").write_bytes(ledger)

    fill()
    assert queue.status().waiting_bytes[LOCAL] <= len(segment)
    queue.backlog(LOCAL).evict(1)
    fill()
    sent = drain_spool(store, settings)
    if b"1.jsonl" not in cursor and b"\\" not in cursor:
        assert sent == sum(map(bool, segment.split(b"\n")[:-1]))
    assert not (segment and (folder / "1.jsonl").exists())


_REACHING = re.compile(
    r"^ *(Set\b|(?!Select|TablesIn|Describe|Explain|Show)\w+Query\b"
    r"|Function (?i:file|url|s3|remote|executable|merge|dictGet|cluster|mysql|loop)\s"
    r"|TableIdentifier (system\.(?!(columns|functions|numbers|one|parts|tables)\b)|default\.))",
    re.MULTILINE,
)


def queries(data, store, settings):
    """Nothing is run. What the guard lets through is only parsed, and its tree is searched."""
    try:
        checked = guard._check(store, data.decode(errors="replace"))
        tree = store.backend.run(f"EXPLAIN AST {checked}\nFORMAT TabSeparated", True)
    except (guard.QueryError, StoreError):
        return
    assert not _REACHING.search(tree.decode(errors="replace")), checked


TARGETS = {target.__name__: target for target in (events, grid, bills, traces, spool, queries)}
