"""Keeps the stored analyses and the leaderboard fresh, for the dashboards and alerts.

An analysis reads the whole experiment. A large one therefore waits until a fiftieth of it has
changed or an hour has passed, which keeps the cost in step with the new data.
"""

from collections import defaultdict
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from vqmon.errors import VqmonError
from vqmon_engine.analysis.experiments.settings import Experiments
from vqmon_engine.analysis.score.settings import VqSettings
from vqmon_engine.jobs import WINDOW_S, Context, Job, Windows, amortising
from vqmon_engine.pillars.value import ValueSettings
from vqmon_engine.store import StoreError

if TYPE_CHECKING:
    from vqmon_engine.analysis.experiments.analysis import Analysis

_SMALL_PAIRS = 5_000
# One call can name a hundred experiments. Those too small for any verdict take turns.
_TINY_UNITS, _MOST_TINY = 20, 10


def _note_changes(context: Context, windows: Windows) -> None:
    # The sums say which experiments ran in these windows, and the tasks how much changed there.
    ran = context.store.rows(f"""
        SELECT arrayJoin(variants) AS variant, groupUniqArray(toUInt32(bucket)) AS starts,
            sum(units) AS seen
        FROM unit_rollup WHERE grain = {WINDOW_S} AND {windows.sql("bucket")} GROUP BY variant""")
    changed: dict[str, set[int]] = defaultdict(set)
    seen: dict[str, float] = defaultdict(float)
    for row in ran:
        for name in _names_in(context, row["variant"], row["starts"][0]):
            changed[name].update(row["starts"])
            seen[name] += row["seen"]
    if changed:
        known = context.store.load_state("experiments") or {}
        for name, starts in changed.items():
            entry = known.setdefault(name, {"changed": 0, "units": 0, "at": 0})
            entry["changed"] += sum(windows.counts.get(start, 1) for start in starts)
            entry["seen"] = entry.get("seen", 0) + seen[name]
        context.store.save_state("experiments", known)


def _names_in(context: Context, variant: str, start: int) -> list[str]:
    """A variant reads 'experiment: arm', and either may hold a colon itself."""
    if variant.count(": ") == 1:
        return [variant.partition(": ")[0]]
    return context.store.column(
        f"""
        SELECT DISTINCT arrayJoin(mapKeys(experiments)) FROM units
        WHERE bucket = toDateTime({start}) AND has(variants, {{variant:String}})""",
        variant=variant,
    )


def _refresh(context: Context) -> None:
    known = context.store.load_state("experiments") or {}
    chosen = context.settings.section("experiments", Experiments)
    shared = [
        context.settings.section("vq", VqSettings).model_dump_json(),
        context.settings.section("value", ValueSettings).model_dump_json(),
    ]
    tiny = 0
    for name, entry in known.items():
        settings = [*shared, chosen[name].model_dump_json() if name in chosen else ""]
        waited = context.now - entry["at"]
        if settings != entry.get("settings") or _is_due(
            entry["changed"], entry["units"], amortising.SMALL_CALLS, waited
        ):
            is_tiny = entry.get("seen", 0) + entry["units"] < _TINY_UNITS
            tiny += is_tiny
            if is_tiny and tiny > _MOST_TINY:
                continue
            units = _store_analysis(context, name)
            known[name] = {"changed": 0, "units": units, "at": context.now, "settings": settings}
            context.store.save_state("experiments", known)
    _refresh_leaderboard(context)


def _is_due(changed: int, size: int, small: int, waited: float) -> bool:
    return changed > 0 and amortising.is_ripe(changed, size, waited, small)


def _store_analysis(context: Context, name: str) -> int:
    """Returns how many units it read."""
    from vqmon_engine.analysis.experiments.analysis import analyse
    from vqmon_engine.analysis.experiments.metrics import UNITS
    from vqmon_engine.analysis.experiments.samples import NoSuchExperimentError

    looks, verdicts, units = [], [], 0
    try:
        analysis = analyse(context.store, context.settings, name, history=True)
    except NoSuchExperimentError:
        pass
    except StoreError:
        raise
    except VqmonError as problem:
        # One experiment's mistake must not stop the others.
        times = {"ts": int(context.now), "started": int(context.now)}
        summary = f"It cannot be analysed: {problem}"
        verdicts = [{"experiment": name, **times, "verdict": "keep running", "summary": summary}]
    else:
        looks, verdicts = _look_rows(analysis), [_verdict_row(analysis)]
        latest = analysis.data.looks[analysis.data.ended]
        units = int(sum(sample.sums[:, UNITS].sum() for sample in latest.values()))
    for table, rows in (("experiment_looks", looks), ("experiment_verdicts", verdicts)):
        context.store.replace_rows(table, "experiment = {name:String}", rows, name=name)
    return units


def _look_rows(analysis: "Analysis") -> list[dict[str, Any]]:
    plan = analysis.plan
    roles = dict.fromkeys(plan.guardrails, "guardrail") | {plan.primary: "primary"}
    rows = []
    for time, arms in analysis.looks.items():
        users = analysis.users(time)
        for arm, metrics in arms.items():
            for name, found in metrics.items():
                figures = analysis.figures(name, found)
                del figures["variance_removed"]
                rows.append(
                    {
                        "experiment": analysis.name,
                        "ts": int(time),
                        "arm": arm,
                        "metric": name,
                        "control": plan.control,
                        "role": roles.get(name, "other"),
                        "users": users[arm],
                        "control_users": users[plan.control],
                        **figures,
                        "guardrail": figures["guardrail"] or "",
                        "withheld": found.withheld,
                    }
                )
    return rows


def _verdict_row(analysis: "Analysis") -> dict[str, Any]:
    return {
        "experiment": analysis.name,
        "ts": int(analysis.data.ended),
        "started": int(analysis.data.started),
        "control": analysis.plan.control,
        "primary_metric": analysis.plan.primary,
        "users": analysis.all_users,
        "verdict": analysis.verdict.call,
        "winner": analysis.verdict.winner or "",
        "days_left": analysis.verdict.days_left,
        "summary": analysis.verdict.summary,
        "warnings": analysis.warnings,
    }


def _refresh_leaderboard(context: Context) -> None:
    store = context.store
    pairs = store.value("""
        SELECT (SELECT count() FROM raw_feedback WHERE versus_call_id != '')
            + (SELECT count() FROM judged_pairs)""")
    last = store.load_state("leaderboard") or {"pairs": 0, "calls": 0, "at": 0}
    # New calls count too, since a preference may come before the calls that it is about.
    calls = store.value("SELECT count() FROM call_index") if pairs else 0
    changed = abs(pairs - last["pairs"]) + (calls != last["calls"])
    if _is_due(changed, pairs, _SMALL_PAIRS, context.now - last["at"]):
        from vqmon_engine.analysis.experiments.leaderboard import leaderboard

        store.replace_rows("leaderboard_ratings", "1", map(asdict, leaderboard(store)))
        store.save_state("leaderboard", {"pairs": pairs, "calls": calls, "at": context.now})


job = Job(
    "experiments", _note_changes, tick=_refresh, lane="watch", every_s=120, eager=True,
    idle_s=600, rest=20,
)  # fmt: skip
