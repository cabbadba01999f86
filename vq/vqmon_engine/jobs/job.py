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
    # Long work says how much of how much it has done, and stops if the answer is False.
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
    # It reads whole windows, so it rests this many times as long as it took.
    rest: float = 0
    # The jobs to run soon after it has handled tasks, though they get none from it.
    wakes: tuple[str, ...] = ()
    # It needs nothing that the jobs before it tell the fold, so one pass can fold that later.
    reads_events: bool = False
    # It acts on the outside world, so only the leading engine runs it.
    exclusive: bool = False
    # Whether it would ask or tell a service outside. A command that only reads then leaves it out.
    calls_out: Callable[[Settings], bool] = lambda settings: False
    # It serves its own machine and reads no sums, so it waits for neither the lead nor a rebuild.
    on_every_engine: bool = False
