"""What `vqmon rollout` and `vqmon doctor` say of a rollout."""

from collections.abc import Iterator
from typing import Any, Literal

from vqmon.settings import Settings
from vqmon.settings.validation import nearest
from vqmon_engine.analysis.experiments.rollout import Rollout, load, strays
from vqmon_engine.store import Store
from vqmon_engine.times import iso

_SILENT_S = 600
_UNGUARDED_S = 180  # an engine tells the store of its jobs once a minute
_RECENT_DAYS = 7
_UNGUARDED = "No `vqmon serve` is running, so only `vqmon compute` raises it or rolls it back."


def plain(rollout: Rollout) -> dict[str, Any]:
    return {
        "experiment": rollout.experiment,
        "state": "running" if rollout.is_running else rollout.action,
        "arm": rollout.arm,
        "percent": rollout.percent,
        "steps": rollout.steps,
        "min_time_s": rollout.min_time_s,
        "started": iso(rollout.started),
    }


def of(store: Store, settings: Settings, history: list[Rollout], now: float) -> dict[str, Any]:
    """`history` holds the decisions of one experiment."""
    latest, waiting = history[-1], None
    if latest.is_running:
        from vqmon_engine.analysis.rollouts.guarding import assess  # slow to import

        decision = assess(store, settings, latest, now)
        openings = {"roll back": "It is due to be rolled back: ", "raise": "It is due to go on. "}
        waiting = openings.get(decision.move, "") + decision.reason
    steps = [
        {"time": iso(one.ts)}
        | {name: getattr(one, name) for name in ("action", "arm", "percent", "actor", "reason")}
        for one in history
    ]
    warnings = list(_problems(store, latest, now))
    return plain(latest) | {"waiting": waiting, "warnings": warnings, "history": steps}


def checks(store: Store, now: float) -> Iterator[tuple[Literal["ok", "problem"], str]]:
    for one in load(store):
        problems = list(_problems(store, one, now))
        yield from (("problem", f"{one.experiment}: {problem}") for problem in problems)
        if one.is_running and not problems:
            yield "ok", f"{one.experiment}: {one.arm} is at {one.percent:g}%."


def warnings_at_start(store: Store, rollout: Rollout) -> Iterator[str]:
    """A mistyped name is no error, as the app that has it may be deployed next."""
    seen = store.rows(f"""
        SELECT DISTINCT experiment, arm FROM unit_rollup
        ARRAY JOIN arrayMap(v -> splitByString(': ', v)[1], variants) AS experiment,
            arrayMap(v -> substring(v, position(v, ': ') + 2), variants) AS arm
        WHERE grain = 86400 AND bucket > now() - INTERVAL {_RECENT_DAYS} DAY LIMIT 1000""")
    arms = [row["arm"] for row in seen if row["experiment"] == rollout.experiment]
    if not arms and (like := nearest(rollout.experiment, {row["experiment"] for row in seen})):
        yield f"No recent call is in {rollout.experiment!r}. Did you mean {like!r}?"
    elif rollout.arm not in arms and (like := nearest(rollout.arm, set(arms))):
        yield f"No recent call has the arm {rollout.arm!r}. Did you mean {like!r}?"
    if not rollout.is_running:
        yield "With 100% as its first step, no guardrail was tested."
    elif not _is_guarded(store):
        yield _UNGUARDED


def _problems(store: Store, rollout: Rollout, now: float) -> Iterator[str]:
    yield from strays(store, rollout, now)
    if not rollout.is_running:
        return
    if not _is_guarded(store):
        yield _UNGUARDED
    if now > rollout.ts + _SILENT_S and not store.value(
        "SELECT 1 FROM raw_calls WHERE ts >= {start:Time} AND experiments[{name:String}] != '' "
        "LIMIT 1",
        start=rollout.ts,
        name=rollout.experiment,
    ):
        yield (
            f"No call has been in this experiment since {iso(rollout.ts)}. Check its name, and "
            "that `vqmon.variant` is called with a user or a conversation in `vqmon.context`."
        )


def _is_guarded(store: Store) -> bool:
    if store.kind != "server":
        return store.kind == "shared"
    return bool(
        store.value(
            f"SELECT count() FROM engines FINAL WHERE active AND seen > now() - {_UNGUARDED_S}"
        )
    )
