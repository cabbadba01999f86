"""Runs the jobs that a reader, a deletion or a rebuild needs, but none that calls out."""

from collections.abc import Sequence

from vqmon.settings import Settings
from vqmon_engine.pipeline.registry import FIGURES, jobs_in, load_jobs
from vqmon_engine.pipeline.runner import OnProgress, Runner
from vqmon_engine.store import Store

FOLDING = ("fold", "deletion", "outcomes")
ALL_FIGURES = (*FIGURES, "dimension_days", "drift", "score", "experiments", "advice")


def run(
    store: Store, settings: Settings, packages: Sequence[str], on_progress: OnProgress | None = None
) -> dict[str, str]:
    """Returns the errors, by job."""
    jobs = [job for job in load_jobs(jobs_in(*packages)) if not job.calls_out(settings)]
    return Runner(store, settings, jobs).run_once(on_progress)
