"""Keeps the last week's advice for the page and Grafana. It reads every call, so it runs seldom."""

from dataclasses import asdict

from vqmon_engine.analysis.advice.ranking import advise
from vqmon_engine.analysis.scope import Scope
from vqmon_engine.jobs import Context, Job
from vqmon_model.durations import DAY_S
from vqmon_model.where import Where

_WEEK_S = 7 * DAY_S
_MOST_REQUESTS = 10_000_000  # above this, read fewer days: the job holds up the detectors
_REST_S = 6 * 3600
_CHANGED_SHARE = 0.1  # a change of this share of the week's requests or cost ends the rest early


def _refresh(context: Context) -> None:
    store, start = context.store, max(context.now - _WEEK_S, 0)
    [totals] = store.rows(
        f"""
        SELECT sum(requests) AS all_requests, coalesce(sum(cost_usd), 0) AS all_usd,
            sumIf(requests, bucket >= {{since:Time}} AS is_recent) AS week_requests,
            coalesce(sumIf(cost_usd, is_recent), 0) AS week_usd
        FROM call_sums WHERE grain = {DAY_S}""",
        since=start // DAY_S * DAY_S,
    )
    last = store.load_state("advice") or dict.fromkeys([*totals, "at"], 0)
    new = {name: totals[f"all_{name}"] - last[f"all_{name}"] for name in ("requests", "usd")}
    share = _CHANGED_SHARE if 0 <= context.now - last["at"] < _REST_S else 1e-9
    is_due = any(abs(more) > share * last[f"week_{name}"] for name, more in new.items())
    if not is_due and new["requests"] >= 0:  # what was deleted must not linger here
        return
    days = max(7 * _MOST_REQUESTS // max(totals["week_requests"], _MOST_REQUESTS), 1)
    report = advise(context, Scope(max(context.now - days * DAY_S, 0), context.now, Where()))
    shared = {"ts": context.now, "notes": report.notes}
    rows = [{"rank": n, **asdict(one), **shared} for n, one in enumerate(report.advice, 1)]
    store.replace_rows("advice", "1", rows)
    store.save_state("advice", totals | {"at": context.now})


# The `dimension_days` job wakes it, so that no tasks pile up while it rests.
job = Job("advice", tick=_refresh, lane="text", every_s=600, idle_s=_REST_S)
