"""Applies the evidence to the running rollouts."""

import contextlib

from vqmon.errors import VqmonError
from vqmon.settings import Settings
from vqmon_engine.analysis.experiments.analysis import analyse, settings_of
from vqmon_engine.analysis.experiments.rollout import Rollout, strays
from vqmon_engine.analysis.experiments.samples import NoSuchExperimentError
from vqmon_engine.analysis.rollouts import failures
from vqmon_engine.analysis.rollouts.decision import Decision, decide, waiting_for
from vqmon_engine.analysis.rollouts.log import Log, OvertakenError
from vqmon_engine.jobs import Context
from vqmon_engine.store import Store, StoreError
from vqmon_engine.store.queue import APPLIED

_STALE_S = 300  # then it looks again without new calls, as settings or rates may have changed


def catch_failures(context: Context, rollout: Rollout) -> None:
    chosen = settings_of(context.settings, rollout.experiment)
    if reason := failures.check(context.store, rollout, chosen):
        Log(context.store, context.settings, context.now).take_back(rollout, "rolled back", reason)


def advance(context: Context, rollout: Rollout) -> None:
    store, now = context.store, context.now
    batch = store.value(f"SELECT {APPLIED}")
    if not _has_news(store, rollout, batch, now):
        return
    decision = assess(store, context.settings, rollout, now)
    log = Log(store, context.settings, now)
    if decision.move == "roll back":
        log.take_back(rollout, "rolled back", decision.reason)
    elif decision.move == "raise":
        # The figures may lag behind calls that already fail.
        catch_failures(context, rollout)
        with contextlib.suppress(OvertakenError):
            log.promote(rollout, decision.reason)
    else:
        check = {"experiment": rollout.experiment, "number": rollout.number, "ts": now}
        check |= {"batch": batch, "waiting": decision.reason}
        store.insert("rollout_checks", [check | {"version": store.new_version("rollout_checks")}])


def assess(store: Store, settings: Settings, rollout: Rollout, now: float) -> Decision:
    try:
        analysis = analyse(store, settings, rollout.experiment, rollout.started)
    except NoSuchExperimentError:
        return waiting_for(f"the first call in the experiment {rollout.experiment}")
    except StoreError:
        raise
    except VqmonError as problem:
        return Decision("wait", f"It cannot be analysed: {problem}")
    return decide(rollout, analysis, now, bool(strays(store, rollout, now)))


def _has_news(store: Store, rollout: Rollout, batch: int, now: float) -> bool:
    checks = store.rows(
        "SELECT ts, batch FROM rollout_checks FINAL "
        "WHERE experiment = {name:String} AND number = {number:UInt32}",
        name=rollout.experiment,
        number=rollout.number,
    )
    if not checks:
        return True
    checked, seen = checks[0].values()
    has_lasted = checked < rollout.ts + rollout.min_time_s <= now
    return bool(seen != batch or has_lasted or not 0 <= now - checked < _STALE_S)
