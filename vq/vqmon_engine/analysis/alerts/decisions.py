"""What a person does about an alert, on the page or on the command line."""

import time

from vqmon.errors import VqmonError
from vqmon_engine.analysis.alerts import lifecycle
from vqmon_engine.analysis.alerts.lifecycle import Alert
from vqmon_engine.store import Store
from vqmon_engine.store.binding import literal
from vqmon_engine.times import parse_duration

_LONGEST_SILENCE_S = 366 * 86_400


def end_of_silence(length: str) -> float:
    """For a silence that begins now. `length` is a duration such as 2h."""
    seconds = parse_duration(length)
    if seconds < 1:
        raise VqmonError("a silence lasts a second at least")
    if seconds > _LONGEST_SILENCE_S:
        raise VqmonError("a silence lasts a year at most: switch the rule off with enabled = false")
    return time.time() + seconds


def accept(store: Store, alert_id: str, reason: str) -> Alert:
    """Make a regression the new normal, and resolve its alert."""
    from vqmon_engine.analysis.alerts import regressions  # slow to import, and `serve` starts here

    where = f"id = {literal(alert_id)} AND kind = 'regression' AND state != 'resolved'"
    if not (found := lifecycle.load(store, where)):
        raise VqmonError(f"{alert_id!r} is not an open regression: `vqmon alerts` lists them")
    [alert] = found
    regressions.accept(store, alert.rule, alert.app, alert.since)
    store.insert("alert_acceptances", [{"alert": alert.id, "reason": reason}])
    lifecycle.close(store, found, time.time())
    return alert
