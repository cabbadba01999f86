"""Every job, in an order in which one pass brings nearly all of them up to date."""

import pkgutil
from collections.abc import Iterable

from vqmon_engine.jobs import Context, Job

# Named by path, so that a job that cannot even be imported stops no other.
JOBS = (
    "vqmon_engine.pipeline.fold:job",
    "vqmon_engine.pipeline.repricing:job",
    "vqmon_engine.upkeep.deletion:job",
    "vqmon_engine.pipeline.outcomes:job",
    "vqmon_engine.pillars.footprint.energy.job:job",
    "vqmon_engine.pillars.footprint.carbon.job:basis_job",
    "vqmon_engine.pillars.footprint.carbon.job:fetch_job",
    "vqmon_engine.pillars.footprint.carbon.job:idle_job",
    "vqmon_engine.pillars.safety.job:flags_job",
    "vqmon_engine.pillars.safety.job:text_job",
    "vqmon_engine.pillars.quality.job:job",
    "vqmon_engine.pillars.safety.incidents:job",
    "vqmon_engine.pillars.quality.judge:job",
    "vqmon_engine.pipeline.kept_text:job",
    "vqmon_engine.pipeline.kept_text:expiry_job",
    "vqmon_engine.pipeline.rates:job",
    "vqmon_engine.pipeline.dimension_days:job",
    "vqmon_engine.analysis.drift.job:job",
    "vqmon_engine.analysis.score.job:job",
    "vqmon_engine.analysis.experiments.job:job",
    "vqmon_engine.analysis.advice.job:job",
    "vqmon_engine.analysis.rollouts.job:guard_job",
    "vqmon_engine.analysis.rollouts.job:job",
    "vqmon_engine.upkeep.damage:job",
    "vqmon_engine.analysis.alerts.job:job",
    "vqmon_engine.analysis.alerts.job:delivery_job",
    "vqmon_engine.pipeline.retention:job",
)
# The packages and modules whose jobs make the facts and sums. The other jobs only read those.
FIGURES = ("fold", "repricing", "deletion", "outcomes", "pillars", "kept_text", "rates")
# Those of them that follow the settings or the clock. The rest have nothing to do without tasks.
UNPROMPTED = ("fold", "repricing", "carbon", "kept_text", "rates")
PROMPTED_JOBS = {
    "fold", "deletion", "outcomes", "energy", "safety_flags", "safety_text", "quality", "incidents",
    "judge",
}  # fmt: skip


def jobs_in(*packages: str) -> list[str]:
    return [path for path in JOBS if set(packages).intersection(path.partition(":")[0].split("."))]


def load_jobs(paths: Iterable[str] = JOBS) -> list[Job]:
    return [_load(path) for path in paths]


def _load(path: str) -> Job:
    try:
        job: Job = pkgutil.resolve_name(path)
    except Exception as error:
        reason = f"cannot load {path}: {error!r}"

        def fail(_: Context) -> None:
            raise RuntimeError(reason)

        return Job(path.removeprefix("vqmon_engine."), tick=fail, lane="watch", idle_s=3600)
    return job
