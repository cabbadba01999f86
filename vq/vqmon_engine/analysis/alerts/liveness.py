"""Rules about things that fail to happen: no data and stalled jobs; and about a damaged store.

The first two count only the time for which this engine has run without a break. On a store that is
computed now and then, nothing is expected to happen in between.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from weakref import WeakKeyDictionary

from vqmon_engine.analysis.alerts.episodes import Episode, Key, command, in_words
from vqmon_engine.analysis.alerts.settings import AlertSettings, NoData, StalledJob
from vqmon_engine.jobs import WINDOW_S, Context
from vqmon_engine.pipeline.registry import load_jobs
from vqmon_engine.store import Store
from vqmon_engine.store.binding import literal
from vqmon_engine.times import iso
from vqmon_model.durations import DAY_S

_BREAK_S = 300
_USUAL_CALLS = 20
_RETIRED_S = 7 * DAY_S
_FAILED_DELIVERIES = 5
# Kept in memory, so that separate commands never count as one unbroken run of the engine.
_runs: WeakKeyDictionary[Store, tuple[float, float]] = WeakKeyDictionary()


def watching_since(context: Context) -> float:
    """Notes this run, and returns the start of the unbroken series of runs that it is part of."""
    since, last = _runs.get(context.store, (context.now, context.now))
    if not 0 <= context.now - last <= _BREAK_S:
        since = context.now
    _runs[context.store] = since, context.now
    return since


def no_data(
    context: Context, rule: NoData, watched_from: float, opened: Collection[Key]
) -> list[Episode]:
    store, now = context.store, context.now
    if now - watched_from < rule.after and not opened:
        return []
    own = f"app = {literal(rule.app)}" if rule.app else "true"
    # Check `raw_calls` too, so that a stalled fold is not mistaken for a silent app.
    silent = store.column(f"""
        SELECT DISTINCT app FROM call_sums
        WHERE grain = {DAY_S} AND {own} AND bucket > toDateTime({int(now) - _RETIRED_S - DAY_S})
            AND app NOT IN (SELECT app FROM raw_calls WHERE {_within(now - rule.after, now + 600)})
        """)
    episodes = []
    for app in silent:
        last = store.value(f"""
            SELECT maxOrNull(bucket) FROM call_sums
            WHERE grain = {WINDOW_S} AND app = {literal(app)}
                AND bucket > toDateTime({int(now) - _RETIRED_S}) AND bucket < toDateTime({int(now)})
            """)
        if last is None:
            continue
        last = store.value(
            f"SELECT max(ts) FROM raw_calls WHERE app = {literal(app)} AND {_within(last, now)}"
        )
        quiet_from = max(last, watched_from)
        if (app, "") in opened or (
            now - quiet_from >= rule.after
            and _usual_calls(context, app, last, quiet_from) >= _USUAL_CALLS
        ):
            episodes.append(
                Episode(
                    app=app,
                    since=last,
                    raised=min(quiet_from + rule.after, now),
                    through=now,
                    summary=f"{app} has sent no calls since {iso(last)}, at a time when it "
                    "usually does.",
                    cause="The app has stopped, or its events do not reach the store.",
                    look=command("doctor"),
                )
            )
    return episodes


def _usual_calls(context: Context, app: str, last: float, quiet_from: float) -> float:
    """The fewest calls that the app had in the same hours of a day in the week before."""
    length = min(context.now - quiet_from, DAY_S)
    found = context.store.columns(f"""
        SELECT toUInt32(bucket) AS time, sum(calls) FROM call_sums
        WHERE grain = {WINDOW_S} AND app = {literal(app)}
            AND bucket >= toDateTime({int(last) - 8 * DAY_S})
        GROUP BY time""")
    windows = list(zip(*found.values(), strict=True))
    began = min(time for time, _ in windows)
    ends = [context.now - days * DAY_S for days in range(1, 16)]
    ends = [end for end in ends if began <= end - length and end <= last][:7]
    # An app under a day old can only be compared with the stretch just before.
    return float(
        min(
            sum(calls for time, calls in windows if end - length - WINDOW_S < time <= end)
            for end in ends or [last]
        )
    )


def _within(start: float, end: float) -> str:
    return f"ts >= toDateTime({max(int(start), 0)}) AND ts < toDateTime64({int(end)}, 6)"


def stalled_jobs(
    context: Context, rule: StalledJob, watched_from: float, opened: Collection[Key]
) -> list[Episode]:
    now = context.now
    if now == watched_from and not opened:
        return []
    episodes = []
    for subject, fine_at, summary, cause in _troubles(context):
        raised = max(fine_at, watched_from) + rule.after
        # A restart must not resolve it, so an open alert counts the time before as well.
        if raised <= now or (("", subject) in opened and fine_at + rule.after <= now):
            episodes.append(
                Episode(
                    subject=subject,
                    since=fine_at or watched_from,
                    raised=min(raised, now),
                    through=now,
                    summary=summary,
                    cause=cause,
                    look=command("alerts", "test") if "receiver" in subject else command("doctor"),
                )
            )
    return episodes


def damage(context: Context) -> list[Episode]:
    """One alert for all of it, since a broken part also makes the sums disagree."""
    found = context.store.rows("SELECT summary, since FROM damage ORDER BY since, kind, subject")
    if not found:
        return []
    return [
        Episode(
            subject="store",
            since=found[0]["since"],
            raised=min(found[0]["since"], context.now),
            through=context.now,
            summary="The store is damaged, so its figures may be wrong.",
            cause=" ".join(row["summary"] for row in found[:3]),
            look=command("doctor"),
        )
    ]


def _troubles(context: Context) -> Iterator[tuple[str, float, str, str]]:
    """What may be stalled: a subject, when it was last fine, a summary and a cause."""
    store = context.store
    status = {row["job"]: row for row in store.rows("SELECT * FROM job_status")}
    lanes = defaultdict(list)
    for job in load_jobs():
        lanes[job.lane].append(job)
        if (row := status.get(job.name)) and row["error"]:
            # Only the error's type: its message can quote the data that caused it.
            cause = f"It raises {row['error'].partition(':')[0]}."
            yield job.name, row["last_success"] or 0, f"The {job.name} job keeps failing.", cause

    # A job that hangs holds up its whole lane, which then stops saying that it is alive.
    for lane, jobs in lanes.items():
        runs = [status[job.name]["last_run"] for job in jobs if job.name in status]
        active = max(runs, default=0)
        names = ", ".join(job.name for job in jobs)
        idle = f" for {in_words(context.now - active)}" if active else ""
        summary = f"The {lane} jobs have made no progress{idle}."
        if lane != "watch":
            yield f"{lane} jobs", active, summary, f"One of them hangs: {names}."

    receivers = context.settings.section("alerts", AlertSettings).receivers
    for row in store.rows(f"""
        SELECT receiver, max(told_at) AS fine_at, argMax(error, retry_at) AS problem
        FROM alert_deliveries FINAL GROUP BY receiver
        HAVING maxIf(failures, retry_at > {context.now - 3600}) >= {_FAILED_DELIVERIES}"""):
        if row["receiver"] in receivers:
            summary = f"Alerts are not reaching the receiver {row['receiver']}."
            yield f"receiver {row['receiver']}", row["fine_at"], summary, f"{row['problem']}."
