"""The jobs of rollouts. While no rollout runs, they only check whether a marker file exists.

On a ClickHouse server another machine may start a rollout, so each engine also asks the store.
"""

from collections.abc import Callable

from vqmon_engine.analysis.experiments.rollout import Rollout, load
from vqmon_engine.analysis.rollouts import publishing
from vqmon_engine.jobs import Context, Job


def _guard(context: Context) -> None:
    store, settings = context.store, context.settings
    is_due = publishing.is_watched(settings) or publishing.is_unsure(store, settings)
    if is_due or store.kind == "server":
        latest = publishing.publish(store, settings)
        if running := [one for one in latest if one.is_running]:
            from vqmon_engine.analysis.rollouts.guarding import catch_failures

            _for_each(context, running, catch_failures)


def _advance(context: Context) -> None:
    if publishing.is_watched(context.settings):
        from vqmon_engine.analysis.rollouts.guarding import advance

        _for_each(context, [one for one in load(context.store) if one.is_running], advance)


def _for_each(
    context: Context, rollouts: list[Rollout], work: Callable[[Context, Rollout], None]
) -> None:
    """Runs `work` on every rollout even if some raise, then raises the first error."""
    failures = []
    for rollout in rollouts:
        try:
            work(context, rollout)
        except Exception as error:
            failures.append(error)
    if failures:
        raise failures[0]


# Not in the lane of the analyses, any of which could keep it waiting.
guard_job = Job("rollout_guard", tick=_guard, idle_s=5, rest=5, on_every_engine=True)
# Its tasks only say that a decision was taken, which the alerts should hear of at once.
job = Job(
    "rollouts", lambda *_: None, tick=_advance, lane="watch", idle_s=20, rest=10, wakes=("alerts",)
)
