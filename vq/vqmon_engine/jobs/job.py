"""The shape of a job."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from vqmon.settings import Settings
from vqmon_engine.jobs.windows import Windows
from vqmon_engine.store.queries import Store

Lane = Literal["figures", "text", "watch"]


@dataclass(frozen=True)
class Context:
    store: Store
    settings: Settings
    now: float
    # Long work calls this with (done, total), and stops if it returns False.
    carry_on: Callable[[int, int], bool] = lambda done, total: True


@dataclass(frozen=True)
class Job:
    """Work that may be killed at any point and run again without changing its result."""

    name: str  # `vqmon_model.tasks.READERS` says which topics come to it
    # Called with each batch of its tasks, oldest first.
    update: Callable[[Context, Windows], None] | None = None
    # The topic under which the same calls or windows are posted after each batch.
    output: str | None = None
    # Called on every run, after the batches.
    tick: Callable[[Context], None] | None = None
    # `serve` gives each lane a thread, so that slow detectors do not hold up cost and value.
    lane: Lane = "figures"
    # Under `serve`: the least time between runs, and the most if no task wakes it.
    every_s: float = 0
    idle_s: float | None = None
    # Its first figures should not wait for `every_s`: see `Schedule`.
    eager: bool = False
    # After a run, the job pauses for this multiple of the run's duration.
    rest: float = 0
    # The jobs to run soon after it has handled tasks, though they get none from it.
    wakes: tuple[str, ...] = ()
    # The job does not need earlier jobs' results to be folded, so `run_once` starts it without
    # letting those jobs catch up first.
    reads_events: bool = False
    # It acts on the outside world, so only the leading engine runs it.
    exclusive: bool = False
    # Whether the job would contact an outside service. Read-only commands skip such jobs.
    calls_out: Callable[[Settings], bool] = lambda settings: False
    # The job serves its own machine and reads no sums, so it also runs on engines that do not lead,
    # and during a rebuild.
    on_every_engine: bool = False
