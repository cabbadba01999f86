"""The jobs that apply the rules and deliver the alerts."""

from vqmon_engine.analysis.alerts.settings import AlertSettings
from vqmon_engine.jobs import Context, Job


def _evaluate(context: Context) -> None:
    from vqmon_engine.analysis.alerts.evaluation import evaluate

    evaluate(context)


def _deliver(context: Context) -> None:
    if context.settings.section("alerts", AlertSettings).receivers:
        from vqmon_engine.analysis.alerts.delivery import deliver

        deliver(context)


job = Job("alerts", tick=_evaluate, lane="watch", every_s=15, idle_s=60, exclusive=True)
delivery_job = Job(
    "alert_delivery", tick=_deliver, lane="watch", idle_s=5, exclusive=True,
    calls_out=lambda settings: True,
)  # fmt: skip
