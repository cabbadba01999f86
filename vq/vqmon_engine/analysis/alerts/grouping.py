"""Which alerts have one cause, so that they make one notification."""

from collections.abc import Iterable

from msgspec.structs import replace

from vqmon_engine.analysis.alerts.lifecycle import Alert

# The kinds that are grouped, those that say most first. A limit that the user set stands alone.
_KINDS = ("finding", "regression", "drift", "guardrail")
_SLACK_S = 1800


def regroup(alerts: Iterable[Alert]) -> list[Alert]:
    """The firing alerts that turn out to be part of an earlier one, marked so."""
    firing = [alert for alert in alerts if alert.state == "firing" and alert.kind in _KINDS]
    leading = {alert.part_of for alert in firing}
    firsts: list[Alert] = []
    joined = []
    for alert in sorted(firing, key=rank):
        if alert.part_of:
            continue
        first = next((first for first in firsts if _began_together(first, alert)), None)
        # Each kind of critical finding needs its own answer.
        if first and alert.id not in leading and alert.kind != "finding":
            joined.append(replace(alert, part_of=first.id))
        else:
            firsts.append(alert)
    return joined


def in_history(alerts: list[Alert]) -> list[Alert]:
    """Past alerts by the time they fired, each grouped with those that were firing then."""
    found: dict[str, Alert] = {}
    for alert in sorted(alerts, key=rank):
        found[alert.id] = alert
        at = alert.fired_at or 0
        then = [a for a in found.values() if a.resolved_at is None or a.resolved_at >= at]
        for joined in regroup(replace(a, state="firing") for a in then):
            found[joined.id] = replace(found[joined.id], part_of=joined.part_of)
    return list(found.values())


def rank(alert: Alert) -> tuple[int, bool, int, bool, bool, str]:
    """Sorts first the alert that should speak for its group. VQ, a mere summary, sorts late."""
    kind = _KINDS.index(alert.kind) if alert.kind in _KINDS else 0
    is_mild = alert.severity != "critical"
    is_echo = alert.subject == "output_topics"  # replies follow their prompts
    return alert.fired_at or 0, is_mild, kind, alert.rule == "vq", is_echo, alert.id


def companions(alert: Alert, alerts: Iterable[Alert]) -> list[Alert]:
    own = alert.part_of or alert.id
    return [a for a in alerts if (a.part_of or a.id) == own and a.id != alert.id]


def _began_together(first: Alert, second: Alert) -> bool:
    if "guardrail" in (first.kind, second.kind):
        arms = {(alert.kind, alert.subject.rpartition(": ")[0]) for alert in (first, second)}
        return len(arms) == 1
    start = max(alert.since_earliest or alert.since for alert in (first, second))
    end = min(alert.since_latest or alert.since for alert in (first, second))
    return first.app == second.app and start <= end + _SLACK_S
