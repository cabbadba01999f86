"""The metrics of regression rules."""

from dataclasses import replace

from vqmon_engine.analysis.experiments import metrics
from vqmon_engine.analysis.score.settings import VqSettings


def metric(name: str, scales: VqSettings | None = None) -> metrics.Metric:
    """As in experiments, but net value is per unit, since the sums do not count users."""
    found = metrics.metric(name, scales)
    return replace(found, label="net value per unit", per_user=False) if found.per_user else found
