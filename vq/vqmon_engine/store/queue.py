"""Reads the jobs' tasks."""

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec

from vqmon_engine.store.binding import among, literal
from vqmon_engine.store.queries import Store
from vqmon_model.tasks import WINDOW_S, Keys, Task, for_times

# The number of the latest batch whose rows the fold has all written.
APPLIED = "(SELECT max(version) FROM sums WHERE kind = 'cursor')"
COLUMNS = "job, token, topic, size, first, last, batch, brief, '' AS payload, version"
MOST_TASKS = 5_000
_CLUTTER = 2_000
_decode_keys = msgspec.json.Decoder(Keys).decode


class Backlog(NamedTuple):
    job: str
    topic: str
    first: int
    last: int
    size: int  # of calls, where the tasks name them
    windows: int  # at most


def waiting(store: Store, job: str) -> list[Task]:
    """The oldest that are due, without their payloads."""
    rows = store.rows(f"""
        SELECT {COLUMNS} FROM tasks FINAL
        WHERE job = {literal(job)} AND version = 0 AND batch <= {APPLIED}
        ORDER BY token LIMIT {MOST_TASKS}""")
    return [Task(**row) for row in rows]


def first_batch(tasks: Sequence[Task], most_keys: int) -> Sequence[Task]:
    size = 0
    for taken, task in enumerate(tasks):
        size += task.size
        if taken and size > most_keys:
            return tasks[:taken]
    return tasks


def keys_of(store: Store, tasks: Sequence[Task]) -> list[Keys]:
    """The tasks must be of one job. A task that another engine has finished may have no keys."""
    payloads = {}
    if long := [task.token for task in tasks if not task.brief]:
        found = store.columns(f"""
            SELECT token, payload FROM tasks
            WHERE job = {literal(tasks[0].job)} AND version = 0 AND {among("token", long)}""")
        payloads = dict(zip(found["token"], found["payload"], strict=True))
    return [_decode_keys(task.brief or payloads.get(task.token, "{}")) for task in tasks]


def backlog(store: Store) -> list[Backlog]:
    rows = store.rows(f"""
        SELECT job, topic, min(t.first) AS first, max(t.last) AS last, sum(t.size) AS size,
            least(
                sum(intDiv(t.last, {WINDOW_S}) - intDiv(t.first, {WINDOW_S}) + 1),
                intDiv(last, {WINDOW_S}) - intDiv(first, {WINDOW_S}) + 1
            ) AS windows
        FROM tasks AS t FINAL WHERE version = 0 GROUP BY job, topic ORDER BY job, topic""")
    return [Backlog(**row) for row in rows]


def due_topics(store: Store) -> list[tuple[str, str]]:
    """The jobs that have tasks due, each with their topics."""
    found = store.columns(
        f"SELECT DISTINCT job, topic FROM tasks FINAL WHERE version = 0 AND batch <= {APPLIED}"
    )
    return list(zip(*found.values(), strict=True))


def is_rebuilding(store: Store) -> bool:
    return bool(
        store.value(
            "SELECT count() FROM tasks FINAL WHERE job = 'fold' AND topic = 'rebuild' "
            "AND version = 0"
        )
    )


def windows_since(store: Store, start: float) -> list[int]:
    """Every window from `start` on that has events."""
    windows = " UNION DISTINCT ".join(
        f"SELECT DISTINCT toUInt32(toStartOfFiveMinutes(ts)) FROM {table} "
        "WHERE ts >= toStartOfFiveMinutes({start:Time})"
        for table in ("raw_calls", "raw_gpu", "raw_feedback")
    )
    return store.column(windows, start=start)


def post_since(store: Store, topic: str, start: float) -> None:
    store.touch(topic, windows_since(store, start))


def post_to(store: Store, jobs: Iterable[str], times: Iterable[float]) -> None:
    """Has only these jobs redo the windows that hold `times`."""
    for task in itertools.islice(for_times("redo", times), 1):
        store.insert("tasks", [msgspec.structs.replace(task, job=job) for job in jobs])


def clear_done(store: Store) -> None:
    """Deletes finished tasks. Merges first, or a task could outlive the row that marks it done."""
    last, is_cluttered = store.rows(f"""
        SELECT toUInt32(max(posted)), count() > {_CLUTTER} OR sum(size) > 100 * {_CLUTTER}
        FROM tasks""")[0].values()
    if is_cluttered:
        store.execute("OPTIMIZE TABLE tasks FINAL")
        store.execute(f"""
            ALTER TABLE tasks DELETE
            WHERE version = 1 AND job != 'journal' AND posted < toDateTime({int(last)})""")
