"""Looks for damage, and keeps what it found for the page, the metrics and the alerts.

Listing the detached parts is cheap, and done every few minutes. Reading all of the store is not,
so the time between two full checks grows with its size.
"""

import contextlib
import itertools
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary

from vqmon_engine.jobs import Context, Job
from vqmon_engine.store import Store, StoreError, journal, parts, queue
from vqmon_engine.store.parts import Part
from vqmon_engine.times import iso
from vqmon_engine.upkeep import agreement
from vqmon_engine.upkeep.agreement import Disagreement
from vqmon_engine.wording import counted, usd
from vqmon_model.damage import NOTICE

SMALL_BYTES = 200 << 20  # such a store is read in full at each start, and by `doctor`
_LEAST_PAUSE_S = 1800
_BYTES_A_SECOND = 50_000
_STATE = "damage.checked"
_FIGURES = ("lost", "uncounted", "unrated", "sums")
KINDS = ("detached", "unreadable", *_FIGURES)


class Damage(NamedTuple):
    kind: str
    subject: str  # a table, the file of its definition, or 'figures'
    summary: str


class _Findings:
    """What a full check has found so far."""

    def __init__(self) -> None:
        self.unreadable: list[Part] = []
        self.figures: Disagreement | None = Disagreement()  # None if they cannot be compared now
        self.is_journal_behind = False

    def damage(self) -> list[Damage]:
        found = of_parts("unreadable", self.unreadable)
        if self.is_journal_behind:
            found.append(Damage("sums", "tasks", "New calls cannot be added to the sums."))
        return found + (of_figures(self.figures) if self.figures else [])


def _check_parts(store: Store, findings: _Findings) -> Iterator[None]:
    """Yields after each step."""
    for table, partition in parts.sizes(store):
        for part in parts.unreadable(store, table, partition):
            if table in parts.VITAL:
                parts.detach(store, part)
            else:
                findings.unreadable.append(part)
        yield


def _check_figures(store: Store, findings: _Findings) -> Iterator[None]:
    """Yields after each step."""
    figures = findings.figures or Disagreement()
    try:
        applied = store.value(f"SELECT {queue.APPLIED}")
        findings.is_journal_behind = journal.latest(store).batch < applied
        for stretch in agreement.stretches(store):
            if not agreement.compare(store, stretch, figures):
                findings.figures = None
                return
            yield
    except StoreError:
        if not findings.unreadable:
            raise
        findings.figures = None


def _of_definitions(store: Store) -> list[Damage]:
    """The engine reads these files only as it starts, so it runs on when one is damaged."""
    if store.kind == "server":
        return []
    root = Path(store.value("SELECT path FROM system.disks WHERE name = 'default'"))
    listing = "SELECT metadata_path FROM system.tables WHERE database = currentDatabase()"
    files = [root / path for path in store.column(listing)]
    parses = store.value(
        "SELECT arrayMap(text -> formatQueryOrNull(text) IS NOT NULL, {texts:Array(String)})",
        texts=[_text_of(file) for file in files],
    )
    still_there = {root / path for path in store.column(listing)}
    return [
        Damage(
            "unreadable",
            file.name,
            f"The definition of {file.stem} is damaged, so the store will not open again. "
            f"Put {file} back from a backup before `vqmon serve` stops.",
        )
        for file, is_whole in zip(files, parses, strict=True)
        if not is_whole and file in still_there
    ]


def _text_of(file: Path) -> str:
    try:
        return file.read_text("utf-8", errors="replace")
    except OSError:
        return ""


def _full_check(store: Store, now: float) -> Iterator[None]:
    findings = _Findings()
    yield from _check_parts(store, findings)
    yield from _check_figures(store, findings)
    kinds = ("unreadable", *(_FIGURES if findings.figures else ()))
    _keep(store, kinds, findings.damage() + _of_definitions(store), now)
    store.save_state(_STATE, now)


def _keep(store: Store, kinds: Sequence[str], found: Sequence[Damage], now: float) -> None:
    """`found` takes the place of what was known of these kinds."""
    scope = f"kind IN {[*kinds]}"
    known = {
        Damage(row["kind"], row["subject"], row["summary"]): row["since"]
        for row in store.rows(f"SELECT * FROM damage WHERE {scope}")
    }
    if known.keys() != set(found):
        since = {one[:2]: first for one, first in known.items()}
        rows = [one._asdict() | {"since": since.get(one[:2], now)} for one in found]
        store.replace_rows("raw_damage", scope, rows)


def _keep_detached(store: Store, now: float) -> None:
    _keep(store, ["detached"], of_parts("detached", parts.detached(store)), now)


def check(store: Store, now: float, *, in_full: bool) -> list[Damage]:
    """Looks now, and returns all that is known."""
    for _ in _full_check(store, now) if in_full else ():
        pass
    _keep_detached(store, now)
    return known(store)


def notices(store: Store) -> list[str]:
    """For commands that show figures. It reads no table in full."""
    with contextlib.suppress(StoreError):  # the job and `doctor` report that
        _keep_detached(store, time.time())
    return store.column(NOTICE)


def known(store: Store) -> list[Damage]:
    rows = store.rows("SELECT kind, subject, summary FROM damage ORDER BY kind, subject")
    return [Damage(**row) for row in rows]


def size_of(store: Store) -> int:
    return sum(parts.sizes(store).values())


def pause_s(size: int) -> float:
    """Between two full checks of a store of so many bytes."""
    return max(_LEAST_PAUSE_S, size / _BYTES_A_SECOND)


def last_full_check(store: Store) -> float:
    return float(store.load_state(_STATE) or 0)


def of_parts(kind: str, found: Sequence[Part]) -> list[Damage]:
    damage = []
    for table, its_parts in itertools.groupby(found, lambda part: part.table):
        own = list(its_parts)
        names = ", ".join(f"{p.name} ({p.problem})" if p.problem else p.name for p in own[:3])
        effect = "detached, and its rows left out" if kind == "detached" else "unreadable"
        summary = (
            f"{table} has {counted(len(own), 'part')} {effect}: {names}{', …' * (len(own) > 3)}."
        )
        damage.append(Damage(kind, table, summary))
    return damage


def of_figures(found: Disagreement) -> list[Damage]:
    days = [iso(day)[:10] for day in sorted(found.days)]
    summaries = {
        "lost": found.lost
        and f"The events of {counted(found.lost, 'call')} are gone. The sums still count them.",
        "uncounted": found.uncounted
        and f"The figures lack {counted(found.uncounted, 'stored call')}.",
        "unrated": found.unrated
        and f"The feedback or outcomes of {counted(found.unrated, 'call')} are gone. The sums "
        f"still count them, with a value of {usd(found.unrated_usd)}.",
        "sums": days
        and f"The sums disagree with their calls on {', '.join(days[:3])}"
        + f" and {counted(len(days) - 3, 'more day')}" * (len(days) > 3)
        + ".",
    }
    return [Damage(kind, "figures", str(text)) for kind, text in summaries.items() if text]


# Each store's full check in progress, or None. A store has no entry until this process sees it.
_checks: WeakKeyDictionary[Store, Iterator[None] | None] = WeakKeyDictionary()


def _watch(context: Context) -> None:
    store, now = context.store, context.now
    is_first, steps = store not in _checks, _checks.get(store)
    _checks[store] = None
    _keep_detached(store, now)
    if steps is None:
        size = size_of(store)
        is_fresh = 0 <= now - last_full_check(store) < pause_s(size)
        if is_fresh and not (is_first and size < SMALL_BYTES):
            return
        steps = _full_check(store, now)
    for _ in steps:
        if not context.carry_on(0, 0):
            _checks[store] = steps
            return
    _keep_detached(store, now)


job = Job("damage", tick=_watch, lane="watch", idle_s=300)
