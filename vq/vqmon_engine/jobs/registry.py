"""Every job, in an order in which one pass brings all of them up to date."""

# Named by path, so that a job that cannot even be imported stops no other.
JOBS = (
    "vqmon_engine.calls.duplicates:job",
    "vqmon_engine.calls.links:job",
    "vqmon_engine.cost.job:job",
    "vqmon_engine.energy.job:job",
    "vqmon_engine.carbon.job:fetch_job",
    "vqmon_engine.carbon.job:job",
    "vqmon_engine.safety.job:flags_job",
    "vqmon_engine.safety.job:text_job",
    "vqmon_engine.safety.incidents:job",
    "vqmon_engine.quality.job:job",
    "vqmon_engine.quality.judge:job",
    "vqmon_engine.value.ratings:job",
    "vqmon_engine.value.units:job",
    "vqmon_engine.rollups.calls:job",
    "vqmon_engine.rollups.units:job",
    "vqmon_engine.value.rates:job",
    "vqmon_engine.drift.job:job",
    "vqmon_engine.score.job:job",
    "vqmon_engine.experiments.job:job",
    "vqmon_engine.alerts.job:job",
    "vqmon_engine.alerts.job:delivery_job",
    "vqmon_engine.store.retention:job",
)
