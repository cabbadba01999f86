"""Rules that pass on what other jobs found: findings, drift, failing guardrails, rollouts."""

from collections.abc import Collection
from itertools import groupby

from vqmon_engine.analysis.alerts import crowds
from vqmon_engine.analysis.alerts.episodes import Episode, Key, command
from vqmon_engine.analysis.alerts.settings import Drift, Finding
from vqmon_engine.analysis.drift.series import VERSION
from vqmon_engine.analysis.experiments.metrics import metric
from vqmon_engine.analysis.experiments.rollout import Action, load
from vqmon_engine.analysis.rollouts.publishing import published
from vqmon_engine.jobs import Context
from vqmon_engine.store import Store
from vqmon_engine.store.binding import bind, literal
from vqmon_engine.store.queries import Row
from vqmon_model.durations import DAY_S

_LEVELS = ["low", "medium", "high", "critical"]
# An alert that resolves without having recovered says so.
_DRIFT_ENDINGS = {
    "new normal": " It was not seen to recover, and its days are now the baseline.",
    "no traffic": " It was not seen to recover: there is too little traffic left to check.",
}


def findings(context: Context, rule: Finding, start: float, end: float) -> list[Episode]:
    """Findings of one app and category are one episode until `window` passes without another."""
    period, chosen = _period("ts", start, end), _own(rule.app)
    if rule.where:
        matching = crowds.where_of(rule, context.settings).sql("facts")
        found = f"(ts, id) IN (SELECT ts, call_id FROM findings WHERE {period})"
        chosen = (
            f"call_id IN (SELECT id FROM facts FINAL WHERE {period} AND {found} AND {matching})"
        )
    rows = context.store.rows(
        f"""
        SELECT app, category, min(ts) AS first, max(ts) AS last, uniqExact(call_id) AS calls,
            argMax((call_id, subcategory, side, name, model), ts) AS example
        FROM findings
        WHERE {period} AND {chosen}
            AND severity IN {literal(_LEVELS[_LEVELS.index(rule.level) :])}
        GROUP BY app, category, toStartOfFiveMinutes(ts) ORDER BY app, category, first"""
    )
    runs: list[list[Row]] = []
    for _, own in groupby(rows, lambda row: (row["app"], row["category"])):
        last = -rule.window
        for row in own:
            if row["first"] - last >= rule.window:
                runs.append([])
            runs[-1].append(row)
            last = row["last"]
    return [_finding_episode(rule, run, end) for run in runs]


def _finding_episode(rule: Finding, run: list[Row], end: float) -> Episode:
    latest, calls = run[-1], sum(row["calls"] for row in run)
    call_id, subcategory, side, name, model = latest["example"]
    level = rule.level if rule.level == "critical" else f"{rule.level} or worse"
    places = [f"{subcategory or latest['category']} in the {side or 'call'}"]
    places += [f"{kind} {label}" for kind, label in (("function", name), ("model", model)) if label]
    return Episode(
        app=latest["app"],
        subject=latest["category"],
        since=run[0]["first"],
        raised=run[0]["first"],
        through=min(latest["last"] + rule.window, end),
        is_over=latest["last"] + rule.window <= end,
        summary=f"{latest['app']} had {calls:,} call{'s' * (calls > 1)} with a {level} finding "
        f"of {latest['category']}.",
        cause=f"The latest: {', '.join(places)}.",
        look=command("incidents"),
        call_id=call_id,
        value=calls,
    )


def drift(store: Store, rule: Drift, start: float, end: float) -> list[Episode]:
    rows = store.rows(f"""
        SELECT * FROM drift_findings
        WHERE {_period("ts", 0, end + 1)} AND {_own(rule.app)}
            AND (ended IS NULL OR ended >= toDateTime({max(int(start), 0)}))
        ORDER BY ts""")
    return [
        Episode(
            app=row["app"],
            subject=row["series"],
            since=row["since"],
            since_earliest=row["since_earliest"],
            since_latest=row["since_latest"],
            raised=row["ts"],
            through=min(row["ended"] or end, end),
            is_over=row["ended"] is not None and row["ended"] <= end,
            summary=f"Drift in {row['app']}: {row['summary'].removesuffix('.')}."
            + _DRIFT_ENDINGS.get(row["outcome"], "") * (row["series"] != VERSION),
            cause=row["cause"],
            look=command("drift", app=row["app"]),
            call_id=next(iter(row["examples"]), ""),
            value=row["value"],
            baseline=row["expected"],
        )
        for row in rows
    ]


def guardrails(
    store: Store, start: float, end: float, opened: Collection[Key] = ()
) -> list[Episode]:
    """From a guardrail's failing until it passes, or its experiment has had no calls for a day.

    Arms that a rollout guards or has taken back are left out: the rollback rule reports those.
    """
    rows = store.rows(f"""
        SELECT * FROM experiment_intervals
        WHERE guardrail != '' AND {_period("ts", 0, end + 1)} AND experiment IN (
            SELECT experiment FROM experiments WHERE ts >= toDateTime({max(int(start) - DAY_S, 0)})
        ) AND (experiment, arm) NOT IN (SELECT experiment, arm FROM rollouts WHERE percent < 100)
        ORDER BY experiment, arm, metric, ts""")
    episodes = []
    for (name, arm, figure), own in groupby(
        rows, lambda r: (r["experiment"], r["arm"], r["metric"])
    ):
        looks, subject = list(own), f"{name}: {arm}: {figure}"
        passed = max((look["ts"] for look in looks if look["guardrail"] == "passed"), default=0)
        failed = [look for look in looks if look["guardrail"] == "failed" and look["ts"] > passed]
        latest = looks[-1]
        is_failing = latest["guardrail"] == "failed" or ("", subject) in opened
        if not is_failing or latest["guardrail"] == "passed" or latest["difference"] is None:
            continue
        of, since = metric(figure), (failed or [latest])[0]["ts"]
        episodes.append(
            Episode(
                subject=subject,
                since=since,
                raised=since,
                through=min(latest["ts"] + DAY_S, end),
                is_over=latest["ts"] + DAY_S <= end,
                summary=f"In the experiment {name}, {arm} fails the guardrail on {of.label}: "
                f"{of.show(latest['value'])} against {of.show(latest['control_value'])} in "
                f"{latest['control']}, with a margin of {of.show(latest['margin'])}.",
                cause=f"The arm {arm}, as users were assigned to it at random.",
                look=command("ab", name),
                value=latest["value"],
                baseline=latest["control_value"],
            )
        )
    return episodes


def rollouts(context: Context, action: Action, start: float, end: float) -> list[Episode]:
    """From each such decision until the next about its experiment, or for a day."""
    if not published(context.store, context.settings):
        return []
    episodes, steps = [], load(context.store, history=True)
    # A rollout that starts at 100% ships with no step before.
    for before, step, after in zip([*steps[:1], *steps], steps, [*steps[1:], None], strict=False):
        name, through = step.experiment, step.ts + DAY_S
        through = min(through, after.ts) if after and after.experiment == name else through
        if step.action == action and step.ts < end + 1 and through > start:
            taken_back = f"was rolled back from {before.percent or 0:g}% of users"
            what = "has shipped to all users" if action == "shipped" else taken_back
            episodes.append(
                Episode(
                    subject=f"{name}: {step.arm}",
                    since=step.ts,
                    raised=step.ts,
                    through=max(min(through, end), step.ts),
                    is_over=through <= end,
                    summary=f"The rollout of {step.arm} in {name} {what}.",
                    cause=step.reason,
                    look=command("rollout", "status", name),
                )
            )
    return episodes


def _period(column: str, start: float, end: float) -> str:
    times = {"start": max(start, 0), "end": end}
    return bind(f"{column} >= {{start:Time}} AND {column} < {{end:Time}}", times)


def _own(app: str | None) -> str:
    return f"app = {literal(app)}" if app else "true"
