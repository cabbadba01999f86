"""What has yet to reach the figures."""

from collections import Counter

from vqmon._delivery.destinations import LOCAL
from vqmon._delivery.spool import Spool
from vqmon.settings import Settings
from vqmon_engine.store import Store, queue
from vqmon_model.tasks import READERS

_MAIN_JOBS = ("fold", "energy", "outcomes")  # every event passes one of these


def spooled_bytes(settings: Settings) -> int:
    return Spool(settings).status().waiting_bytes.get(LOCAL, 0)


def due_windows(store: Store) -> Counter[str]:
    """By the job's name: at most how many five-minute windows it has yet to handle."""
    due = Counter({job: 0 for jobs in READERS.values() for job in jobs})
    for waiting in queue.backlog(store):
        due[waiting.job] = max(due[waiting.job], waiting.windows)
    return due


def describe(store: Store, settings: Settings, *, of_any_job: bool = False) -> str:
    """A few words on what is waiting, or '' if nothing is."""
    if spooled_bytes(settings):
        return "Events are waiting in the spool"
    due = due_windows(store)
    if any(due[job] for job in _MAIN_JOBS):
        return "Jobs have work waiting"
    others = ", ".join(sorted(+due)) * of_any_job
    return others and f"Work is waiting for {others}"
