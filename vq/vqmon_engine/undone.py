"""Notes on what a read-only command's figures lack: jobs that it skips, and rejected events."""

from collections.abc import Iterator

from vqmon.settings import Settings
from vqmon_engine.pillars.footprint.carbon import fetching
from vqmon_engine.pillars.quality import judge
from vqmon_engine.pillars.safety.settings import SafetySettings
from vqmon_engine.store import Store, queue

_REMEDY = "`vqmon serve` or `vqmon compute` does that; a command that only reads does not."


def left_undone(store: Store, settings: Settings) -> list[str]:
    """Sentences to show beside the figures."""
    return [f"{gap} {_REMEDY}" for gap in _gaps(store, settings)]


def lately_set_aside(store: Store) -> list[str]:
    count = store.value("SELECT count() FROM dead_letters FINAL WHERE arrived > now() - 7 * 86400")
    told = f"Set aside in 7 days, and in no figure: {count:,} events. See `vqmon rejected`."
    return [told] if count else []


def _gaps(store: Store, settings: Settings) -> Iterator[str]:
    def waiting(job: str) -> int:
        return sum(tasks.size for tasks in queue.backlog(store) if tasks.job == job)

    if settings.section("safety", SafetySettings).calls_out() and (calls := waiting("safety_text")):
        yield (
            f"Safety figures and VQ lack the text of {calls:,} calls, as checking it means asking "
            "the judge or the moderation endpoint."
        )
    if judge.is_configured(settings) and (calls := waiting("judge") + judge.queued(store)):
        yield f"The judge's scores lack its sample of {calls:,} calls, as it has yet to be asked."
    if fetching.is_configured(settings) and store.value("""
        SELECT count() FROM raw_calls
        WHERE arrived >= (SELECT toDateTime(coalesce(max(last_success), 0)) FROM job_status
            WHERE job = 'grid')"""):
        yield "The newest calls' carbon may rest on yearly averages until the grid is asked."
