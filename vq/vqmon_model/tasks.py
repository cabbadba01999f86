"""Tasks tell a job what has changed. One is posted after its data is stored, never before."""

import os
import time
from collections.abc import Iterable, Iterator, Sequence

import msgspec

WINDOW_S = 300
IN_FLIGHT_S = 600  # the longest that a writer takes between storing events and posting their task
FOLD = "fold"
IMPLAUSIBLE = "implausible"  # the topic on which the fold is told of stored events beyond range
# The jobs that each topic goes to.
READERS = {
    # Posted with the events
    "calls": (FOLD,),
    "feedback": (FOLD, "drift"),  # the ids are of calls
    "conversations": (FOLD, "drift"),  # feedback on them
    "outcomes": ("outcomes",),
    "gpu": ("energy",),
    # Posted by the fold
    "text": ("safety_text", "quality", "judge"),
    "flags": ("safety_flags",),
    "pool": ("energy",),
    "incidents": ("incidents",),
    "units": ("dimension_days", "score", "experiments"),
    "traffic": ("drift",),
    "latest": ("outcomes",),
    "held": ("kept_text",),  # the ids are of units
    # Posted by other jobs and by commands
    "spans": (FOLD,),  # hidden or corrected
    "checks": (FOLD,),
    "findings": (FOLD,),
    "ratings": (FOLD,),  # by the judge, or in review
    "energy": (FOLD,),
    "pool_energy": ("idle",),
    "grid": (FOLD, "idle"),
    "overheads": ("rates",),
    "first_rates": ("score",),
    "redo": (FOLD, "energy", "idle", "score", "drift", "experiments"),
    "rebuild": (FOLD,),
    IMPLAUSIBLE: (FOLD,),
    "rollouts": ("rollouts",),  # a decision was taken
}
_MOST_KEYS = 10_000
_BRIEF_KEYS = 200


class Keys(msgspec.Struct, omit_defaults=True):
    """Either single things, by their ids and times, or all that lies in five-minute windows."""

    ids: Sequence[str] = ()
    times_us: Sequence[int] = ()
    windows: Sequence[int] = ()
    counts: Sequence[int] = ()  # how many calls changed in each window, where that is known
    after: tuple[int, str] | None = None  # the time and id up to which the windows are done


class Task(msgspec.Struct):
    """A row of `tasks`. Small keys stand in `brief`, so that one read finds and fetches them."""

    job: str
    token: str
    topic: str = ""
    size: int = 0
    first: int = 0
    last: int = 0
    batch: int = 0  # it is not due before the fold has applied this batch
    brief: str = ""
    payload: str = ""
    version: int = 0  # 1 once it is done

    def done(self) -> "Task":
        return Task(self.job, self.token, version=1)


def for_ids(topic: str, keys: Sequence[tuple[int, str]]) -> Iterator[Task]:
    """`keys` are times in microseconds, and ids."""
    for start in range(0, len(keys), _MOST_KEYS):
        times, ids = zip(*keys[start : start + _MOST_KEYS], strict=True)
        yield from _tasks(topic, Keys(ids, times), min(times) // 10**6, max(times) // 10**6)


def for_times(topic: str, times: Iterable[float]) -> Iterator[Task]:
    starts = sorted({int(moment) // WINDOW_S * WINDOW_S for moment in times})
    return for_windows(topic, Keys(windows=starts))


def for_windows(topic: str, keys: Keys) -> Iterator[Task]:
    if keys.windows:
        yield from _tasks(topic, keys, min(keys.windows), max(keys.windows) + WINDOW_S - 1)


def _tasks(topic: str, keys: Keys, first: int, last: int) -> Iterator[Task]:
    # The time only keeps the queue roughly in order.
    token = f"{time.time_ns():016x}{os.urandom(8).hex()}"
    text = msgspec.json.encode(keys).decode()
    is_brief = len(keys.ids) + len(keys.windows) <= _BRIEF_KEYS
    brief, payload = (text, "") if is_brief else ("", text)
    for job in READERS[topic]:
        yield Task(job, token, topic, len(keys.ids), first, last, 0, brief, payload)
