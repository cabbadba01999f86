"""A fifth simulated app with two rollouts. Only traffic is simulated: the real jobs decide."""

import random
from collections.abc import Iterator
from typing import Any

import msgspec

from vqmon.settings import Settings
from vqmon_engine.analysis.experiments.rollout import Rollout
from vqmon_engine.analysis.rollouts import log
from vqmon_engine.ingest.events import ingest_lines
from vqmon_engine.pipeline.registry import jobs_in, load_jobs
from vqmon_engine.pipeline.runner import Runner
from vqmon_engine.store import Store

APP = "order-emails"
# The first is a cheaper tier that times out under load. The second only saves tokens.
TRIALS = {"flex-tier": "flex", "shorter-prompt": "short"}
_STEPS = (20, 50, 100)
_ROUND_S, _ROUND_CALLS, _MOST_ROUNDS = 4 * 3600, 600, 12
_OVERLOADED_CALLS = 200  # a rollback does not wait for a whole round


def load_rollouts(store: Store, settings: Settings, start: float, seed: int) -> int:
    """Returns the number of events. They cover less than two days from `start`."""
    rng, now, count = random.Random(f"{seed} {APP}"), start, 0
    figures = Runner(store, settings, load_jobs(jobs_in("fold", "rates")))
    guards = Runner(store, settings, load_jobs(jobs_in("rollouts")), clock=lambda: now)
    for name, arm in TRIALS.items():
        now += 600
        deciding = log.Log(store, settings, now, "dara (simulated)")
        rollout = deciding.start(name, arm, _STEPS, 3600, "It should cost less.")
        for _ in range(_MOST_ROUNDS):
            calls = _OVERLOADED_CALLS if _is_overloaded(rollout) else _ROUND_CALLS
            began, now = now, now + _ROUND_S * calls / _ROUND_CALLS
            times = sorted(rng.uniform(began, now - 60) for _ in range(calls))
            events = [event for ts in times for event in _email(rng, rollout, ts)]
            lines = list(map(msgspec.json.encode, events))
            count += ingest_lines(store, settings, lines, "demo").accepted
            figures.run_once()
            guards.run_once()
            if not (rollout := log.find(store, name)).is_running:
                break
    return count


def _is_overloaded(rollout: Rollout) -> bool:
    return rollout.arm == "flex" and rollout.percent != _STEPS[0]


def _email(rng: random.Random, rollout: Rollout, ts: float) -> Iterator[dict[str, Any]]:
    """The events of one drafted email. Each email is for a new user."""
    name, share = rollout.experiment, (rollout.percent or 0) / 100
    arm, chance = (rollout.arm, share) if rng.random() < share else ("control", 1 - share)
    key = f"{APP}-{rng.getrandbits(48):x}"
    call = {
        "v": 1, "type": "call", "id": key, "ts": ts, "environment": "simulated", "kind": "llm",
        "app": APP, "name": "draft", "provider": "openai", "model": "gpt-5-mini", "user": key,
        "service_tier": "flex" if arm == "flex" else None, "release": "1.1.0",
        "experiments": {name: arm}, "arm_shares": {name: chance},
        "duration_s": rng.lognormvariate(0, 0.2),
    }  # fmt: skip
    if rng.random() < (0.6 if arm == "flex" and _is_overloaded(rollout) else 0.002):
        yield call | {"status": "error", "error_type": "TimeoutError"}
        return
    input_tokens = int((700 if arm == "short" else 1800) * rng.lognormvariate(0, 0.2))
    yield call | {"input_tokens": input_tokens, "output_tokens": rng.randint(90, 160), "flags": []}
    if rng.random() < 0.7:
        rating = {"id": f"{key}-rating", "call_id": key, "score": float(rng.random() < 0.95)}
        yield {"v": 1, "type": "feedback", "ts": ts + 30, **rating}
