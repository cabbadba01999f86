"""Tells each receiver of each change once, and tries again until it has been told."""

import logging
import time
import uuid
from collections.abc import Sequence

import httpx2
import msgspec
from msgspec.structs import asdict, replace

from vqmon.settings import Settings
from vqmon_engine.analysis.alerts import grouping, lifecycle, messages
from vqmon_engine.analysis.alerts.episodes import command
from vqmon_engine.analysis.alerts.lifecycle import Alert
from vqmon_engine.analysis.alerts.settings import AlertSettings, Receiver
from vqmon_engine.jobs import Context
from vqmon_engine.serve_settings import ServeSettings
from vqmon_engine.store import Row
from vqmon_model.durations import DAY_S

_log = logging.getLogger("vqmon.alerts")
_TIMEOUT_S = 10
_FIRST_RETRY_S, _LONGEST_RETRY_S = 5, 600
_RESEND_S, _RESOLVED_FOR_S = 60, 300  # Alertmanager keeps nothing over a restart
_GIVE_UP_S = 7 * DAY_S  # after the alert has resolved
# How long an alert may outlast the one that spoke for it. Drift takes days to see a recovery.
_OUTLASTS_S, _DRIFT_OUTLASTS_S = 6 * 3600, 2 * DAY_S


class DeliveryError(Exception):
    """Its message never holds the URL, which can be a secret."""

    def __init__(self, reason: str, *, is_about_message: bool = False, wait_s: float = 0) -> None:
        super().__init__(reason)
        self.is_about_message = is_about_message
        self.wait_s = wait_s


class _Delivery(msgspec.Struct, frozen=True):
    alert: str
    receiver: str
    told: str = ""
    told_at: float = 0
    failures: int = 0
    retry_at: float = 0
    error: str = ""


def deliver(context: Context) -> None:
    store, now = context.store, context.now
    recent = f"state = 'firing' OR resolved_at > toDateTime({max(int(now) - _GIVE_UP_S, 0)})"
    alerts = lifecycle.load(store, recent)
    if not alerts:
        return
    rows = store.rows(f"""
        SELECT * FROM alert_deliveries FINAL
        WHERE alert IN (SELECT id FROM alert_episodes FINAL WHERE {recent})""")
    past = {(d.alert, d.receiver): d for d in msgspec.convert(rows, list[_Delivery])}
    silences = lifecycle.silences(store, now)
    firing = {(alert.rule, alert.key) for alert in alerts if alert.state == "firing"}
    for name, receiver in context.settings.section("alerts", AlertSettings).receivers.items():
        may_send = True
        told = {alert for (alert, to), record in past.items() if to == name and record.told}
        for alert in sorted(alerts, key=_urgency):
            last = past.get((alert.id, name), _Delivery(alert.id, name))
            is_silenced = lifecycle.is_silenced(alert, silences)
            # Alertmanager knows an alert by its labels, which a successor shares.
            is_replaced = alert.state == "resolved" and (alert.rule, alert.key) in firing
            if is_replaced and receiver.type == "alertmanager":
                continue
            news = _news(receiver, alert, last, is_silenced, now)
            if news is None:
                continue
            others = grouping.companions(alert, alerts) if receiver.group else []
            if not last.told and any(
                _speaks_for(other, alert, receiver, other.id in told, silences, now)
                for other in others
            ):
                record = _Delivery(alert.id, name)
            elif not may_send or last.retry_at > now:
                # Noted, so that it is still reported if it resolves before the receiver is back.
                record = replace(last, error=last.error or "It waits behind another alert")
            else:
                record, may_send = _attempt(context, receiver, alert, others, last, news)
            if record != last:
                store.insert(
                    "alert_deliveries",
                    [asdict(record) | {"version": store.new_version("alert_deliveries")}],
                )


def _urgency(alert: Alert) -> tuple[object, ...]:
    return alert.severity != "critical", bool(alert.part_of), grouping.rank(alert)


def _speaks_for(
    other: Alert, alert: Alert, receiver: Receiver, was_told: bool, silences: list[Row], now: float
) -> bool:
    """Whether the receiver has heard, or will hear, of `alert`'s cause through `other`."""
    if other.severity not in ("critical", alert.severity):
        return False
    if other.resolved_at is not None:
        grace = _DRIFT_OUTLASTS_S if alert.kind == "drift" else _OUTLASTS_S
        return was_told and now < other.resolved_at + grace
    is_due = wants(receiver, other) and not lifecycle.is_silenced(other, silences)
    return was_told or (is_due and _urgency(other) < _urgency(alert))


def _news(
    receiver: Receiver, alert: Alert, last: _Delivery, is_silenced: bool, now: float
) -> str | None:
    """What the receiver must be told now, if anything."""
    repeats = receiver.type == "alertmanager" and now - last.told_at >= _RESEND_S
    if alert.resolved_at is not None:
        if last.told == "resolved":
            return "resolved" if repeats and now - alert.resolved_at < _RESOLVED_FOR_S else None
        # Say nothing of an alert that ended before it could be sent, as in imported history.
        is_owed = last.told == "firing" or (last.error and not is_silenced)
        return "resolved" if is_owed else None
    if not last.told and not wants(receiver, alert):
        return None
    if is_silenced:
        # Alertmanager would go on repeating it.
        return "silenced" if receiver.type == "alertmanager" and last.told == "firing" else None
    return "firing" if last.told != "firing" or repeats else None


def wants(receiver: Receiver, alert: Alert) -> bool:
    is_own = receiver.apps is None or alert.app in (*receiver.apps, "")
    return is_own and receiver.min_severity in ("warning", alert.severity)


def _attempt(
    context: Context,
    receiver: Receiver,
    alert: Alert,
    others: list[Alert],
    last: _Delivery,
    news: str,
) -> tuple[_Delivery, bool]:
    """The new record, and whether the receiver is worth trying with other alerts."""
    now = context.now
    if news == "silenced":
        alert = replace(alert, state="resolved", resolved_at=int(now))
    try:
        send(context.settings, receiver, alert, now, [a for a in others if a.state == "firing"])
    except DeliveryError as error:
        backoff = min(_FIRST_RETRY_S * 2 ** min(last.failures, 10), _LONGEST_RETRY_S)
        wait = max(backoff, error.wait_s)
        _log.warning("Cannot alert %s: %s. Trying again in %d s.", last.receiver, error, wait)
        failed = replace(last, failures=last.failures + 1, retry_at=now + wait, error=str(error))
        return failed, error.is_about_message
    return _Delivery(last.alert, last.receiver, news, now), True


def send(
    settings: Settings, receiver: Receiver, alert: Alert, now: float, others: Sequence[Alert] = ()
) -> None:
    page = settings.section("serve", ServeSettings).public_url
    link = f"{page.rstrip('/')}/?alert={alert.id}" if page else None
    url, body, headers = messages.request(receiver, alert, others, link, now)
    try:
        with httpx2.stream("POST", url, content=body, headers=headers, timeout=_TIMEOUT_S) as reply:
            status, retry_after = reply.status_code, reply.headers.get("Retry-After", "")
    except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
        raise DeliveryError(f"No answer ({type(error).__name__})") from None
    if not 200 <= status < 300:
        wait = min(int(retry_after), 3600) if retry_after.isdecimal() else 0
        reason = f"It answered {status} {httpx2.codes.get_reason_phrase(status)}".strip()
        raise DeliveryError(reason, is_about_message=status in (400, 413, 422), wait_s=wait)


def send_trial(settings: Settings, receiver: Receiver) -> None:
    """Fires a trial alert, and resolves it where it would otherwise stay open."""
    now = int(time.time())
    trial = Alert(
        id=f"trial-{uuid.uuid4().hex[:8]}",
        rule="trial",
        kind="trial",
        severity=receiver.min_severity,
        state="firing",
        since=now,
        pending_at=now,
        fired_at=now,
        summary="This is a trial alert from vqmon. Nothing is wrong.",
        look=command("alerts"),
    )
    send(settings, receiver, trial, now)
    if receiver.type == "pagerduty":
        send(settings, receiver, replace(trial, state="resolved", resolved_at=now), now)
