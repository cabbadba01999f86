"""Runs the jobs, once for `compute` or lane by lane for `serve`."""

import contextlib
import logging
import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import get_args

from vqmon.settings import Settings
from vqmon_engine.jobs import Windows, locks
from vqmon_engine.jobs.job import Context, Job, Lane
from vqmon_engine.pipeline.leadership import Leadership
from vqmon_engine.pipeline.registry import load_jobs
from vqmon_engine.pipeline.schedule import REBUILD, Schedule
from vqmon_engine.store import Row, Store, StoreError, queue
from vqmon_model import tasks

_log = logging.getLogger("vqmon.jobs")
_HEARTBEAT_S = 60
_POLL_S = 2
_TURN_S = 10  # a job with a backlog lets the others of its lane have a turn this often
_BATCH_KEYS = 200_000
_BATCH_WINDOWS = 4_032
_MOST_ROUNDS = 10

OnProgress = Callable[[str, int, int], None]  # a job's name, how much is done, how much is due


class Runner:
    def __init__(
        self,
        store: Store,
        settings: Settings,
        jobs: Sequence[Job] | None = None,
        clock: Callable[[], float] = time.time,
        *,
        latest: Callable[[], Settings] | None = None,
    ) -> None:
        """`latest` gives the settings as they are now, and is asked before each job runs."""
        self._store = store
        self.settings = settings
        self._jobs = load_jobs() if jobs is None else jobs
        self._clock = clock
        self._leaders = {lane: Leadership(store, lane) for lane in get_args(Lane)}
        self._schedule = Schedule(self._jobs)
        self._runs: dict[str, Row] = {}
        self._rebuilding = True  # until the store has said otherwise
        self._latest = latest
        self._locks = {lane: locks.lane_lock(settings.home, lane) for lane in self._leaders}

    def refresh_settings(self) -> None:
        """New settings make every job due, as a start does."""
        if self._latest and (settings := self._latest()) is not self.settings:
            self.settings = settings
            self._wake_all()

    def _wake_all(self) -> None:
        self._schedule.wake((job.name, "calls") for job in self._jobs)

    def redo_since(self, start: float, on_progress: OnProgress | None = None) -> dict[str, str]:
        """`run_once`, redoing everything from `start` on.

        A `serve` on the same home pauses its `figures` and `text` lanes, so it takes none of these
        tasks.

        Its alerts go on meanwhile.
        """
        with self._locks["figures"], self._locks["text"]:
            queue.post_since(self._store, "redo", start)
            return self.run_once(on_progress)

    def run_once(self, on_progress: OnProgress | None = None) -> dict[str, str]:
        """Bring every job up to date. Returns the errors, by job."""
        errors: dict[str, str] = {}

        def run(job: Job) -> None:
            if error := self._run_alone(job, on_progress):
                errors[job.name] = error

        def catch_up(jobs: Sequence[Job]) -> None:
            """Reruns woken jobs, since a job may post tasks for an earlier one, often the fold."""
            for _ in range(_MOST_ROUNDS):
                for job in jobs:
                    if job.name not in errors and self._schedule.is_woken(job.name):
                        run(job)

        with self._listening():
            self._schedule.wake((waiting.job, "") for waiting in queue.backlog(self._store))
            for place, job in enumerate(self._jobs):
                if not job.reads_events:
                    catch_up(self._jobs[:place])
                run(job)
            catch_up(self._jobs)
        self._record(self._jobs)
        return errors

    def _run_alone(self, job: Job, on_progress: OnProgress | None) -> str:
        def carry_on(done: int, total: int) -> bool:
            if on_progress:
                on_progress(job.name, done, total)
            return True

        leader = self._leaders[job.lane]
        with self._locks[job.lane]:
            try:
                if (job.exclusive and not leader.claim()) or self._must_wait(job):
                    self._schedule.take_woken(job.name)
                    return ""
                return self._run(job, carry_on)
            finally:
                if job.exclusive:
                    leader.release()

    @contextlib.contextmanager
    def in_background(self) -> Iterator[None]:
        """Keep every lane running on a thread of its own."""
        self._wake_all()
        threads = [
            threading.Thread(target=self._keep_running, args=(lane,), name=f"vqmon-{lane}")
            for lane in self._leaders
        ]
        with self._listening():
            for thread in threads:
                thread.start()
            try:
                yield
            finally:
                self._schedule.stop()
                for thread in threads:
                    thread.join()

    @contextlib.contextmanager
    def _listening(self) -> Iterator[None]:
        listeners = self._store.backend.listeners
        listeners.append(self._schedule.on_insert)
        try:
            yield
        finally:
            listeners.remove(self._schedule.on_insert)

    def _keep_running(self, lane: Lane) -> None:
        leader, schedule = self._leaders[lane], self._schedule
        jobs = [job for job in self._jobs if job.lane == lane]
        # Other machines write to a server too, and only asking shows what they posted.
        polls = self._store.kind == "server" and lane == "figures"
        recorded = polled = -math.inf
        while not schedule.stopped:
            patience_s = _POLL_S if polls else recorded + _HEARTBEAT_S - time.monotonic()
            job = schedule.next_job(lane, max(patience_s, 0.1))
            started = time.monotonic()
            try:
                if polls and started >= polled + _POLL_S:
                    polled = started
                    schedule.wake(queue.due_topics(self._store))
                is_news = job is not None and self._take_turn(job, started)
                if is_news or started >= recorded + _HEARTBEAT_S:
                    recorded = started
                    if leader.claim():
                        self._record(jobs)
            except (StoreError, OSError) as error:
                _log.warning("The %s jobs cannot reach the store: %s", lane, error)
                if job:
                    schedule.ran(job, started, failed=True, unfinished=True)
        with contextlib.suppress(StoreError):
            if leader.claim():
                self._record(jobs)
            leader.release()

    def _take_turn(self, job: Job, started: float) -> bool:
        """Runs the job. Returns True on its first run, or if its error differs from last time."""
        unfinished = False

        def carry_on(done: int, total: int) -> bool:
            nonlocal unfinished
            unfinished = self._schedule.stopped or time.monotonic() > started + _TURN_S
            if unfinished and self._rebuilding and job.name == tasks.FOLD:
                _log.info("Deriving the figures again: %s calls to go.", f"{total - done:,}")
            return not unfinished

        before = self._runs.get(job.name, {}).get("error")
        locks.give_way(self.settings.home)
        with self._locks[job.lane]:
            may_run = job.on_every_engine or self._leaders[job.lane].claim(fresh=job.exclusive)
            if not may_run or self._must_wait(job):
                self._schedule.ran(job, started, failed=True, unfinished=True)
                return False
            self.refresh_settings()
            error = self._run(job, carry_on)
        self._schedule.ran(job, started, failed=bool(error), unfinished=unfinished)
        return error != before

    def _must_wait(self, job: Job) -> bool:
        """Half-filled sums would look like a fall in traffic, and raise or resolve alerts."""
        if job.on_every_engine:
            return False
        if self._schedule.take_woken(REBUILD) or self._rebuilding:
            self._rebuilding = queue.is_rebuilding(self._store)
        return self._rebuilding and job.name != tasks.FOLD

    def _run(self, job: Job, carry_on: Callable[[int, int], bool]) -> str:
        started, error = time.monotonic(), ""
        is_woken = self._schedule.take_woken(job.name)
        try:
            if job.update and is_woken:
                self._update(job, job.update, carry_on)
            if job.tick and not self._schedule.stopped:
                job.tick(Context(self._store, self.settings, self._clock(), carry_on))
        except Exception as problem:
            error = f"{type(problem).__name__}: {problem}"[:1000]
            _log.error("The %s job failed: %s", job.name, error)
            _log.debug("Traceback", exc_info=True)
            self._schedule.wake([(job.name, "calls")])
        duration_s = time.monotonic() - started
        self._runs[job.name] = {"job": job.name, "duration_s": duration_s, "error": error}
        return error

    def _update(
        self,
        job: Job,
        update: Callable[[Context, Windows], None],
        carry_on: Callable[[int, int], bool],
    ) -> None:
        waiting = queue.waiting(self._store, job.name)
        self._store.sync("raw_calls", "raw_gpu", "raw_outcomes", "facts", "unit_rows", "sums")
        is_all, total = len(waiting) < queue.MOST_TASKS, len(waiting)
        while waiting and carry_on(total - len(waiting), total):
            batch = queue.first_batch(waiting, _BATCH_KEYS)
            windows = Windows.of_tasks(queue.keys_of(self._store, batch))
            posted: list[tasks.Task] = []
            for part in windows.split(_BATCH_WINDOWS):
                update(Context(self._store, self.settings, self._clock(), carry_on), part)
                posted += part.tasks(job.output) if job.output else ()
            # In one insert, so that no kill can lose what follows from finished work.
            self._store.insert("tasks", [*(task.done() for task in batch), *posted])
            self._schedule.wake((name, "") for name in job.wakes)
            waiting = waiting[len(batch) :]
        if waiting or not is_all:
            self._schedule.wake([(job.name, "")])
        elif total:
            carry_on(total, total)

    def _record(self, jobs: Sequence[Job]) -> None:
        """Stores each job's last result. Repeating this shows that an idle job's lane is alive."""
        runs = [self._runs[job.name] for job in jobs if job.name in self._runs]
        rows = [run | {"latest": True} for run in runs]
        self._store.insert("job_runs", rows + [run for run in runs if not run["error"]])
