"""Turns the fold's tasks into the ids that one batch is about."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from vqmon_engine.jobs import WINDOW_S, Windows
from vqmon_engine.store import Store, queue
from vqmon_model import tasks
from vqmon_model.tasks import Keys, Task

BATCH_CALLS = 25_000
_CALLS = "SELECT ts, id FROM raw_calls WHERE {scope}"
# For a topic that names whole windows: the times and ids that it is about.
_SOURCES = {
    "calls": _CALLS + " AND (ts, id) NOT IN (SELECT ts, id FROM facts WHERE {scope})",
    "redo": _CALLS,
    "rebuild": _CALLS,
    "feedback": """
        SELECT ts, if(call_id = '', 'c:' || conversation, 'r:' || call_id) AS id
        FROM raw_feedback WHERE {scope}""",
    "findings": "SELECT ts, call_id AS id FROM raw_findings WHERE {scope}",
    "checks": _CALLS + " AND sampled",
    "ratings": """
        SELECT ts, call_id AS id FROM review_labels WHERE {scope}
        UNION ALL SELECT ts, call_id FROM judge_verdicts WHERE {scope}""",
    "energy": "SELECT ts, id FROM call_energy WHERE {scope} AND energy_coverage IS NOT NULL",
    "grid": "SELECT ts, id FROM facts WHERE {scope} AND energy_j IS NOT NULL",
}


@dataclass
class Work:
    ids: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))  # by topic
    sent: list[tuple[int, str]] = field(default_factory=list)  # the calls to read
    tasks: list[Task] = field(default_factory=list)  # those done, and what is left of them
    empty: Collection[str] = ()  # tables that had no row when the tasks were read
    has_more: bool = False
    size: int = 0

    def of(self, *topics: str) -> set[str]:
        return set().union(*(self.ids.get(topic, ()) for topic in topics))

    def add(self, topic: str, times_us: Sequence[int], ids: Sequence[str]) -> None:
        self.ids[topic].update(ids)
        self.size += len(ids)
        if topic in ("calls", "spans", "redo", "rebuild"):
            self.sent += zip(times_us, ids, strict=True)


def plan(store: Store, waiting: Sequence[Task]) -> Work:
    """Takes the oldest tasks, and one page of those that name whole windows."""
    work = Work()
    named = queue.first_batch([task for task in waiting if task.size], BATCH_CALLS)
    wide = [task for task in waiting if not task.size]
    wide = [task for task in wide if task.topic == wide[0].topic]
    add_tasks(store, work, named)
    if wide:
        pages = list(zip(wide, queue.keys_of(store, wide), strict=True))
        # A task that is partly done continues alone. Tasks not yet begun share a page.
        pages = [page for page in pages if page[1].after][:1] or pages
        wide = [task for task, _ in pages]
        windows = Windows(start for _, keys in pages for start in keys.windows)
        _page(store, work, wide[0].topic, windows, pages[0][1].after)
    work.has_more |= len(named) + len(wide) < len(waiting) or len(waiting) >= queue.MOST_TASKS
    work.tasks += [task.done() for task in wide]
    return work


def add_tasks(store: Store, work: Work, named: Sequence[Task]) -> None:
    for task, keys in zip(named, queue.keys_of(store, named), strict=True):
        work.add(task.topic, keys.times_us, keys.ids)
        work.tasks.append(task.done())


def _page(
    store: Store, work: Work, topic: str, windows: Windows, after: tuple[int, str] | None
) -> None:
    after_us, after_id = after or (0, "")
    scope = f"{windows.sql()} AND ts >= toDateTime({after_us // 10**6})"
    found = store.columns(
        f"""
        SELECT toUnixTimestamp64Micro(ts) AS ts_us, id FROM ({_SOURCES[topic].format(scope=scope)})
        WHERE (ts_us, id) > ({after_us}, {{id:String}}) ORDER BY ts, id LIMIT {BATCH_CALLS}""",
        id=after_id,
    )
    times_us, ids = found["ts_us"], found["id"]
    if topic == "feedback":
        for target in ids:
            work.ids["conversations" if target[0] == "c" else "feedback"].add(target[2:])
    else:
        work.add(topic, times_us, ids)
    if len(ids) == BATCH_CALLS:
        left = [start for start in windows if (start + WINDOW_S) * 10**6 > times_us[-1]]
        rest = tasks.for_windows(topic, Keys(windows=left, after=(times_us[-1], ids[-1])))
        work.tasks += [task for task in rest if task.job == tasks.FOLD]
        work.has_more = True


def size_of_backlog(store: Store) -> int:
    """About how many calls the fold has yet to handle."""
    size = 0
    for waiting in queue.backlog(store):
        if waiting.job == tasks.FOLD:
            period = (
                f"ts >= toDateTime({waiting.first}) AND ts < toDateTime64({waiting.last + 1}, 6)"
            )
            size += waiting.size or store.value(f"SELECT count() FROM raw_calls WHERE {period}")
    return size
