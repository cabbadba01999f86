"""The fold: takes its tasks in batches, and commits what each adds to the facts and the sums."""

import contextlib
import gc
from collections.abc import Iterator, Sequence
from weakref import WeakKeyDictionary

from vqmon_engine.jobs import Context, Job, Windows
from vqmon_engine.pipeline import spans, work
from vqmon_engine.pipeline.batch import Deriver
from vqmon_engine.pipeline.enriching import Enricher
from vqmon_engine.pipeline.work import Work
from vqmon_engine.store import Store, journal, queue
from vqmon_model.tables import TABLES
from vqmon_model.tasks import FOLD, IMPLAUSIBLE, Task, for_times

_INPUTS = (
    "raw_calls", "call_index", "spans", "duplicate_calls", "awaited", "raw_feedback",
    "outcome_links", "raw_findings", "text_checks", "call_checks", "call_energy", "grid_points",
    "review_labels", "judge_verdicts", "held_text",
)  # fmt: skip

# Most stores never use these. Each is given with the table through which it is written.
_OFTEN_EMPTY = {
    "spans": "spans",
    "duplicate_calls": "duplicate_calls",
    "awaited": "awaited",
    "raw_outcomes": "inbox_outcomes",
    "outcome_links": "outcome_links",
    "held_text": "inbox_held",
}


class _Fold:
    def __init__(self, store: Store, enricher: Enricher) -> None:
        self.deriver = Deriver(enricher)
        self._entry: journal.Entry | None = None  # its own latest batch
        self._written: set[str] = set()
        self._empty: list[str] = []
        if store.kind == "embedded":  # every insert then passes through this process
            store.backend.listeners.append(lambda table, _: self._written.add(table))
            self._empty = store.column(f"""
                SELECT name FROM system.tables
                WHERE database = currentDatabase() AND name IN {[*_OFTEN_EMPTY]} AND total_rows = 0
                """)

    def step(self, store: Store) -> Work | None:
        """Handles one batch, if any task is waiting."""
        waiting, latest = _look(store)
        if latest != self._entry:
            self.deriver = Deriver(self.deriver.enricher)
            store.sync(*TABLES.values())
            journal.recover(store)
            self._entry = latest
        if not waiting:
            return None
        if checks := [task for task in waiting if task.topic == IMPLAUSIBLE]:
            self._set_aside(store, checks)
            waiting = [task for task in _look(store)[0] if task.topic != IMPLAUSIBLE]
        self._entry = None
        store.sync(*_INPUTS)
        planned = work.plan(store, waiting)
        planned.empty = [name for name in self._empty if _OFTEN_EMPTY[name] not in self._written]
        filled = _with_rows(store, {"held_text", "spans"}.difference(planned.empty))
        if "held_text" not in filled:
            planned.empty.append("held_text")
        sent = [key for key in planned.sent if key[1] not in planned.ids["rebuild"]]
        if sent and "spans" in filled:
            spans.settle(store, Windows.of_calls(sent))
            # Spans that `settle` hid or corrected join this batch, or a request would count twice.
            known = {task.token for task in waiting}
            posted = [task for task in _look(store)[0] if task.token not in known]
            work.add_tasks(store, planned, [task for task in posted if task.topic == "spans"])
        with _without_collecting():
            rows, posted = self.deriver.derive(store, planned, latest.batch + 1)
            self._entry = journal.commit(store, latest.batch + 1, rows, [*planned.tasks, *posted])
            del rows  # or the collector would begin by looking through them all
        planned.has_more |= self._entry is None
        return planned

    def _set_aside(self, store: Store, checks: Sequence[Task]) -> None:
        from vqmon_engine.ingest.implausible import take_out

        period = min(task.first for task in checks), max(task.last for task in checks)
        is_done = take_out(store, self.deriver.enricher.settings, *period)
        again = () if is_done else for_times(IMPLAUSIBLE, period)
        store.insert("tasks", [*(task.done() for task in checks), *again])


@contextlib.contextmanager
def _without_collecting() -> Iterator[None]:
    """Turns off garbage collection, which would take a fifth of a batch's time.

    A batch makes millions of objects, but no reference cycles.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _with_rows(store: Store, tables: set[str]) -> set[str]:
    if not tables:
        return set()
    counts = ", ".join(f"(SELECT count() FROM {name}) AS n_{name}" for name in sorted(tables))
    [found] = store.rows(f"SELECT {counts}")
    return {name for name in tables if found[f"n_{name}"]}


def _look(store: Store) -> tuple[Sequence[Task], journal.Entry]:
    """The fold's tasks and latest batch, in one query: queries are most of a small batch's cost."""
    rows = store.rows(f"""
        SELECT {queue.COLUMNS} FROM tasks FINAL
        WHERE job = '{journal.JOB}' OR job = '{FOLD}' AND version = 0
        ORDER BY job DESC, token LIMIT {queue.MOST_TASKS + 1}""")
    waiting = [Task(**row) for row in rows]
    if waiting and waiting[0].job == journal.JOB:
        return waiting[1:], journal.Entry(waiting[0].version, waiting[0].topic)
    return waiting, journal.Entry()


_folds: WeakKeyDictionary[Store, _Fold] = WeakKeyDictionary()


def run(context: Context) -> None:
    store = context.store
    fold = _folds.get(store)
    if fold is None:
        fold = _folds[store] = _Fold(store, Enricher(context.settings))
    elif fold.deriver.enricher.settings is not context.settings:
        fold.deriver.enricher = Enricher(context.settings)
    done = total = 0
    while (planned := fold.step(store)) and planned.has_more:
        done += planned.size
        if done >= work.BATCH_CALLS and done >= total:
            total = done + work.size_of_backlog(store)
        if not context.carry_on(done, max(done, total)):
            return
    if total:
        context.carry_on(total, total)


job = Job(FOLD, tick=run, every_s=3.5)
