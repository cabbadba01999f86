"""What rules with `by` share: names for their alerts, and a bound on how many there can be."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from vqmon.settings import Settings
from vqmon_engine.analysis.alerts.episodes import Episode, Key, command
from vqmon_engine.analysis.alerts.lifecycle import Alert
from vqmon_engine.analysis.alerts.settings import AlertSettings, Budget, Finding, Threshold
from vqmon_engine.ingest.privacy import as_stored
from vqmon_engine.jobs import WINDOW_S
from vqmon_engine.store import Store, matching
from vqmon_model.durations import DAY_S
from vqmon_model.where import Where

_OTHERS = "the others"
_MOST_LOOKS = 60


def where_of(rule: Budget | Threshold | Finding, settings: Settings) -> Where:
    return as_stored(Where.parse(rule.where, rule.app), settings)


def key_of(rule: Budget | Threshold, by: str | None, value: str) -> Key:
    """`forget` finds a user's alerts by this subject."""
    return (value, "") if by == "app" else (rule.app or "", f"{by}={value}" if by else "")


def name_of(rule: Budget | Threshold, key: Key) -> str:
    app, subject = key
    whose = f"{subject} in {app}" if app and subject else subject or app or "All apps together"
    return whose + f" ({', '.join(rule.where)})" * bool(rule.where)


def look_at(rule: Budget | Threshold, key: Key, start: float, *words: str) -> str:
    app, subject = key
    filters = [word for text in (*rule.where, subject) if text for word in ("--where", text)]
    return command("report", *words, *filters, app=app, start=start)


def bounded(
    rule: Budget | Threshold,
    episodes: Sequence[Episode],
    known: Sequence[Alert] = (),
    now: float | None = None,
) -> list[Episode]:
    """At most `max_alerts` are open, or begin within a day. One more stands for all the others.

    Episodes earlier in the list get the alerts. Without `now`, the episodes are past ones.
    """
    if rule.by is None:
        return list(episodes)
    own = [alert for alert in known if alert.subject != _OTHERS]
    opened = {alert.key for alert in own if alert.state != "resolved"}
    spans = [(alert.fired_at or 0.0, alert.resolved_at or math.inf) for alert in own]
    kept, others = [], []
    for episode in episodes:
        at = now or episode.raised
        if episode.key not in opened:
            if sum(began > at - DAY_S or ended > at for began, ended in spans) >= rule.max_alerts:
                others.append(episode)
                continue
            spans.append((at, episode.through if episode.is_over else math.inf))
        kept.append(episode)
    runs: list[list[Episode]] = []
    until = -math.inf
    for episode in sorted(others, key=lambda episode: episode.since):
        if episode.since >= until:
            runs.append([])
        runs[-1].append(episode)
        until = max(until, episode.through if episode.is_over else math.inf)
    return kept + [_for_others(rule, rule.by, run) for run in runs]


def _for_others(rule: Budget | Threshold, by: str, run: list[Episode]) -> Episode:
    count, first = len({episode.key for episode in run}), run[0]
    if isinstance(rule, Budget):
        look = command("alerts", "budgets")
    else:
        look = look_at(rule, (rule.app or "", ""), first.since - rule.window, "--by", by)
    return Episode(
        app=rule.app or "",
        subject=_OTHERS,
        since=first.since,
        raised=first.raised,
        through=max(episode.through for episode in run),
        is_over=all(episode.is_over for episode in run),
        summary=f"The rule also holds for {count:,} more value{'s' * (count > 1)} of {by}, "
        f"beyond the {rule.max_alerts} that get an alert each.",
        look=look,
        value=count,
    )


def replay(
    watch: Callable[[float, Collection[Key]], list[Episode]], start: float, end: float
) -> list[Episode]:
    """The past of a rule that can only say what holds at one time, from evenly spaced looks."""
    step = math.ceil((end - start) / _MOST_LOOKS / WINDOW_S) * WINDOW_S
    past: list[Episode] = []
    opened: dict[Key, Episode] = {}
    for at in reversed(range(int(end) // WINDOW_S * WINDOW_S, int(start), -max(step, WINDOW_S))):
        found = {episode.key: episode for episode in watch(at, opened.keys())}
        past += [
            replace(e, through=at, is_over=True) for e in opened.values() if e.key not in found
        ]
        opened = {
            key: replace(opened.get(key, episode), through=at) for key, episode in found.items()
        }
    return sorted([*past, *opened.values()], key=lambda episode: episode.raised)


def blind_rules(store: Store, settings: Settings, now: float) -> list[str]:
    """A sentence for each rule whose `where` or `by` fits no call of the last week."""
    found, week = [], (max(now - 7 * DAY_S, 0), now)
    for name, rule in settings.section("alerts", AlertSettings).enabled.items():
        if not isinstance(rule, Budget | Threshold | Finding):
            continue
        problem = matching.why_none(store, where_of(rule, settings), *week) if rule.where else ""
        if not problem and not isinstance(rule, Finding) and rule.by:
            problem = matching.why_no_values(store, rule.by, *week)
        if problem:
            found.append(f"The rule {name} has had nothing to watch for a week. {problem}")
    return found
