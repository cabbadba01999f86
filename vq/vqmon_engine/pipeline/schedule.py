"""When each job is next due under `serve`. A task wakes its job; nothing asks the store."""

import math
import threading
import time
from collections.abc import Iterable, Sequence

import msgspec

from vqmon_engine.jobs.job import Job, Lane
from vqmon_model.tasks import FOLD

REBUILD = "rebuild"  # counts as woken once a task of this topic has been seen
_EVENTS = ("calls", "feedback", "conversations")
# What other jobs tell the fold can wait for the batch that the next events bring.
_LAZY_S = 5
_RETRY_S = 10
_LONGEST_REST_S = 600
# After the first task of each of these topics, eager jobs run more often for a while, since someone
# may be watching an empty panel.
_FIRSTS = frozenset({"units", "feedback", "conversations", "outcomes"})
_EAGER_FOR_S = 60
_EAGER_EVERY_S = 5


class _Posted(msgspec.Struct):
    job: str
    topic: str = ""
    version: int = 0


_decode_posted = msgspec.json.Decoder(_Posted).decode_lines


class Schedule:
    def __init__(self, jobs: Sequence[Job]) -> None:
        self._jobs = {job.name: job for job in jobs}
        self._changed = threading.Condition()
        self._due = dict.fromkeys(self._jobs, 0.0)
        self._rested = dict.fromkeys(self._jobs, 0.0)  # no run starts before this
        self._started = dict.fromkeys(self._jobs, -math.inf)
        self._awaited = set(_FIRSTS)
        self._eager_until = -math.inf
        self._committing: list[_Posted] = []
        self._woken: set[str] = set()
        self.stopped = False

    def on_insert(self, table: str, lines: bytes) -> None:
        """Sees all that this process writes to the store, for itself or for a command."""
        if table == "tasks":
            posted = _decode_posted(lines)
            new = [task for task in posted if not task.version]
            if posted[-1].job == "journal":  # its tasks wait until its rows are written
                self._committing = new
            else:
                self.wake((task.job, task.topic) for task in new)
        elif table == "sums":
            committed, self._committing = self._committing, []
            self.wake((task.job, task.topic) for task in committed)

    def wake(self, tasks: Iterable[tuple[str, str]]) -> None:
        """Takes the job and the topic of each task."""
        now = time.monotonic()
        with self._changed:
            for name, topic in set(tasks):
                if topic in self._awaited:
                    self._awaited.remove(topic)
                    self._eager_until = now + _EAGER_FOR_S
                if name in self._due:
                    wanted = now + _LAZY_S * (name == FOLD and topic not in _EVENTS)
                    self._due[name] = min(self._due[name], wanted)
                    self._woken.update([name, REBUILD] if topic == REBUILD else [name])
            self._changed.notify_all()

    def is_woken(self, name: str) -> bool:
        return name in self._woken

    def take_woken(self, name: str) -> bool:
        with self._changed:
            is_woken = name in self._woken
            self._woken.discard(name)
            return is_woken

    def next_job(self, lane: Lane, patience_s: float) -> Job | None:
        """Waits for the lane's job that is due first. None if stopped, or out of patience."""
        names = [name for name, job in self._jobs.items() if job.lane == lane]
        give_up = time.monotonic() + patience_s
        with self._changed:
            while not self.stopped and (now := time.monotonic()) < give_up:
                times = {name: self._next_start(name) for name in names}
                name = min(names, key=times.__getitem__, default="")
                if times.get(name, math.inf) <= now:
                    self._due[name] = math.inf
                    return self._jobs[name]
                self._changed.wait(min(times.get(name, math.inf), give_up) - now)
        return None

    def _next_start(self, name: str) -> float:
        job, due = self._jobs[name], self._due[name]
        is_eager = job.eager and due < self._eager_until
        gap_s = min(job.every_s, _EAGER_EVERY_S) if is_eager else job.every_s
        return max(due, self._rested[name], self._started[name] + gap_s)

    def ran(self, job: Job, started: float, *, failed: bool, unfinished: bool) -> None:
        now = time.monotonic()
        with self._changed:
            rest_s = min(job.rest * (now - started), _LONGEST_REST_S)
            self._started[job.name] = started
            self._rested[job.name] = now + max(rest_s, _RETRY_S * failed)
            again = now if failed or unfinished else started + (job.idle_s or math.inf)
            self._due[job.name] = min(self._due[job.name], again)

    def stop(self) -> None:
        with self._changed:
            self.stopped = True
            self._changed.notify_all()
