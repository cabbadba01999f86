"""Alerts as they are stored: from pending to firing to resolved, and their silences."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Literal

import msgspec
from msgspec.structs import asdict, replace

from vqmon.errors import VqmonError
from vqmon.settings.validation import unknown
from vqmon_engine.analysis.alerts.episodes import Episode, Key
from vqmon_engine.analysis.alerts.settings import AlertSettings, Rule, Severity
from vqmon_engine.store import Store
from vqmon_engine.store.queries import Row


class Alert(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    rule: str
    kind: str
    app: str = ""
    subject: str = ""
    severity: Severity
    state: Literal["pending", "firing", "resolved"]
    since: int
    pending_at: int
    fired_at: int | None = None
    resolved_at: int | None = None
    summary: str
    cause: str = ""
    look: str
    call_id: str = ""
    value: float | None = None
    baseline: float | None = None
    since_earliest: int | None = None
    since_latest: int | None = None
    part_of: str = ""  # the first alert that began with this one

    @property
    def key(self) -> Key:
        return self.app, self.subject


def load(store: Store, where: str) -> list[Alert]:
    rows = store.rows(f"SELECT * FROM alert_episodes FINAL WHERE {where} ORDER BY since, id")
    return msgspec.convert(rows, list[Alert], strict=False)


def reconcile(
    store: Store, name: str, rule: Rule, episodes: Sequence[Episode], known: list[Alert], now: float
) -> list[Alert]:
    """Bring a rule's stored alerts, `known`, in line with all that it reports now. Returns them."""
    alerts = {alert.id: alert for alert in known}
    opened = {alert.key: alert for alert in known if alert.state != "resolved"}
    for episode in sorted(episodes, key=lambda episode: (not episode.is_over, episode.since)):
        if not episode.is_over:
            alert = _held(name, rule, episode, opened.pop(episode.key, None), now)
        elif same := [alert for alert in known if _is_about(alert, episode)]:
            if episode.key not in opened or opened[episode.key].id not in {a.id for a in same}:
                continue
            alert = _resolved(_held(name, rule, episode, opened.pop(episode.key), now), now)
        elif episode.through - episode.raised >= rule.hold:
            alert = as_past(name, rule, episode)
        else:
            continue
        alerts[alert.id] = alert
    alerts |= {alert.id: _resolved(alert, now) for alert in opened.values()}
    save(store, [alert for alert in alerts.values() if alert not in known])
    return list(alerts.values())


def close(store: Store, alerts: Iterable[Alert], now: float) -> None:
    save(store, [_resolved(alert, now) for alert in alerts if alert.state != "resolved"])


def as_past(name: str, rule: Rule, episode: Episode) -> Alert:
    """The alert with the times it would have had, had the rule been watching all along."""
    alert = _held(name, rule, episode, None, episode.raised + rule.hold)
    return _resolved(alert, episode.through) if episode.is_over else alert


def is_new(episode: Episode, known: Iterable[Alert]) -> bool:
    """Whether reconciling it would add an alert."""
    if episode.is_over:
        return not any(_is_about(alert, episode) for alert in known)
    return all(alert.key != episode.key or alert.state == "resolved" for alert in known)


def _is_about(alert: Alert, episode: Episode) -> bool:
    if alert.key != episode.key or alert.since >= episode.through:
        return False
    return alert.resolved_at is None or episode.raised <= alert.resolved_at


def _held(name: str, rule: Rule, episode: Episode, known: Alert | None, now: float) -> Alert:
    since, earliest, latest = int(episode.since), episode.since_earliest, episode.since_latest
    if known and earliest is None:  # keep the known start, unless this is a new estimate
        since, earliest, latest = known.since, known.since_earliest, known.since_latest
    pending_at = known.pending_at if known else int(episode.raised)
    fired_at = known.fired_at if known else None
    if fired_at is None and episode.through - pending_at >= rule.hold:
        fired_at = int(now)
    identity = "\0".join([name, *episode.key, str(since)])
    return Alert(
        id=known.id if known else hashlib.sha256(identity.encode()).hexdigest()[:10],
        rule=name,
        kind=rule.type,
        app=episode.app,
        subject=episode.subject,
        severity=rule.severity,
        state="pending" if fired_at is None else "firing",
        since=since,
        pending_at=pending_at,
        fired_at=fired_at,
        summary=episode.summary,
        cause=episode.cause or (known.cause if known else ""),
        look=known.look if known else episode.look,
        call_id=episode.call_id,
        value=episode.value,
        baseline=episode.baseline,
        since_earliest=None if earliest is None else int(earliest),
        since_latest=None if latest is None else int(latest),
        part_of=known.part_of if known else "",
    )


def _resolved(alert: Alert, now: float) -> Alert:
    return replace(alert, state="resolved", resolved_at=int(now))


def save(store: Store, alerts: list[Alert]) -> None:
    if alerts:
        version = store.new_version("alert_episodes")
        # An alert that clears while still pending never fired, so it is deleted.
        rows = [
            {**asdict(alert), "version": version}
            | {"deleted": alert.state == "resolved" and alert.fired_at is None}
            for alert in alerts
        ]
        store.insert("alert_episodes", rows)


def silence(
    store: Store, settings: AlertSettings, target: str, app: str, until: float, reason: str
) -> None:
    """`target` is an alert's id or a rule's name. A time in the past lifts the silence."""
    known = [*settings.rules, *store.column("SELECT id FROM alerts WHERE state != 'resolved'")]
    if target not in known and target not in store.column("SELECT target FROM alert_silences"):
        raise VqmonError(unknown("rule or open alert", target, target, known))
    save_silence(store, target, app, until, reason)


def save_silence(store: Store, target: str, app: str, until: float, reason: str) -> None:
    row = {"target": target, "app": app, "until": int(until), "reason": reason}
    store.insert("alert_silences", [{**row, "version": store.new_version("alert_silences")}])


def silences(store: Store, now: float) -> list[Row]:
    return store.rows(
        "SELECT target, app, until, reason FROM alert_silences FINAL "
        "WHERE until > {now:Time} ORDER BY until",
        now=now,
    )


def is_silenced(alert: Alert, active: Iterable[Row]) -> bool:
    return any(
        row["target"] in (alert.id, alert.rule) and row["app"] in ("", alert.app) for row in active
    )
