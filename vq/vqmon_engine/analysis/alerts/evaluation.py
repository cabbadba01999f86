"""Applies the rules: now, for the job, or to stored history, for a backtest."""

import functools

from vqmon.errors import VqmonError
from vqmon_engine.analysis.alerts import (
    budgets,
    crowds,
    group_limits,
    grouping,
    lifecycle,
    limits,
    liveness,
    regressions,
    signals,
)
from vqmon_engine.analysis.alerts.episodes import LOOKBACK_S, Episode
from vqmon_engine.analysis.alerts.lifecycle import Alert
from vqmon_engine.analysis.alerts.readiness import Readiness
from vqmon_engine.analysis.alerts.settings import (
    AlertSettings,
    Budget,
    Damage,
    Drift,
    Finding,
    Guardrail,
    NoData,
    Regression,
    Rollback,
    Rule,
    Shipped,
    StalledJob,
    Threshold,
)
from vqmon_engine.jobs import Context
from vqmon_model.durations import DAY_S


def evaluate(context: Context) -> None:
    """A rule that fails leaves its alerts as they are, and stops no other."""
    store, now = context.store, context.now
    rules = context.settings.section("alerts", AlertSettings).enabled
    watched_from = liveness.watching_since(context)
    is_serving = now - watched_from >= 10
    ready = Readiness(context)
    known = lifecycle.load(store, "true")

    @functools.cache
    def shifts() -> dict[str, list[Episode]]:
        chosen = {name: rule for name, rule in rules.items() if isinstance(rule, Regression)}
        return regressions.watch(context, chosen, ready, is_serving)

    def episodes(name: str, rule: Rule, own: list[Alert]) -> list[Episode]:
        opened = {alert.key for alert in own if alert.state != "resolved"}
        match rule:
            case Regression():
                return shifts()[name]
            case Threshold() if group_limits.takes(rule):
                found = group_limits.watch(context, rule, limits.judged_until(rule, ready), opened)
                return crowds.bounded(rule, found, own, now)
            case Threshold():
                return limits.watch_threshold(context, rule, ready, opened)
            case Budget():
                return crowds.bounded(rule, budgets.watch(context, rule, now, opened), own, now)
            case Guardrail():
                return signals.guardrails(store, now, now, opened)
            case NoData():
                return liveness.no_data(context, rule, watched_from, opened)
            case StalledJob():
                return liveness.stalled_jobs(context, rule, watched_from, opened)
            case Damage():
                return liveness.damage(context)
        return _history(context, rule, now - LOOKBACK_S, now)

    @functools.cache
    def judged_before_upgrade() -> dict[str, int]:
        return store.load_state("alerts.upgraded") or {}

    def is_old_news(rule: Rule, episode: Episode, own: list[Alert]) -> bool:
        if not isinstance(rule, Drift | Guardrail) or not lifecycle.is_new(episode, own):
            return False
        # What the previous release could have alerted on is not news. It is given a day to find
        # drift, and all its running time to find a failed guardrail.
        until = judged_before_upgrade().get(rule.type, 0)
        return min(episode.raised, episode.since + DAY_S) <= until

    failures, current = [], []
    for name, rule in rules.items():
        own = [alert for alert in known if alert.rule == name]
        try:
            found = [e for e in episodes(name, rule, own) if not is_old_news(rule, e, own)]
            current += lifecycle.reconcile(store, name, rule, found, own, now)
        except Exception as error:
            error.add_note(f"in the rule {name}")
            failures.append(error)
    lifecycle.save(store, grouping.regroup(current))
    # A command run from another folder sees none of the user's rules, yet they are not gone.
    defined = context.settings.section("alerts", AlertSettings).rules
    has_settings = is_serving or context.settings.file is not None
    gone = [a for a in known if a.rule not in rules and (has_settings or a.rule in defined)]
    lifecycle.close(store, gone, now)
    if failures:
        raise failures[0]


def backtest(context: Context, name: str, rule: Rule, start: float, end: float) -> list[Alert]:
    """The alerts that a rule would have fired. Nothing is stored or sent."""
    if isinstance(rule, Regression | Threshold):
        end = min(end, Readiness(context).until(rule.metric, start))
    found = _history(context, rule, start, end) if start < end else []
    alerts = [lifecycle.as_past(name, rule, episode) for episode in found]
    return [alert for alert in alerts if alert.fired_at is not None]


def has_history(rule: Rule) -> bool:
    return not isinstance(rule, NoData | StalledJob | Damage)


def _history(context: Context, rule: Rule, start: float, end: float) -> list[Episode]:
    match rule:
        case Regression():
            return regressions.replay(context, rule, start, end)
        case Threshold() if group_limits.takes(rule):
            return crowds.bounded(rule, group_limits.replay(context, rule, start, end))
        case Threshold():
            return limits.thresholds(context, rule, start, end)
        case Budget():
            return crowds.bounded(rule, budgets.replay(context, rule, start, end))
        case Finding():
            return signals.findings(context, rule, start, end)
        case Drift():
            return signals.drift(context.store, rule, start, end)
        case Guardrail():
            return signals.guardrails(context.store, start, end)
        case Rollback():
            return signals.rollouts(context, "rolled back", start, end)
        case Shipped():
            return signals.rollouts(context, "shipped", start, end)
    raise VqmonError(
        f"a rule of type {rule.type} is about the running engine, which keeps no history to test on"
    )
