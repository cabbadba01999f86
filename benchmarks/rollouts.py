"""How guarded rollouts end, on seeded simulated users with a daily cycle.

    python -m benchmarks.rollouts [--runs 100] [--only WORDS]

Each run starts at a random hour with the steps 1, 10, 50 and 100 and the default settings. It goes
through the engine's two checks whenever the arm's calls in the step have grown by a third, and
after every 10 while the arm fails half of them. Harmful arms get a fifth of the runs.
"""

import argparse
import math
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.random import Generator

from benchmarks.simulated_units import add_up, unit_sums
from vqmon_engine.analysis.experiments.analysis import Analysis
from vqmon_engine.analysis.experiments.metrics import metric
from vqmon_engine.analysis.experiments.rollout import Rollout
from vqmon_engine.analysis.experiments.samples import Samples, Step
from vqmon_engine.analysis.experiments.sequential import GROUPS, Sample, compare
from vqmon_engine.analysis.experiments.settings import DEFAULT_GUARDRAILS, Experiment
from vqmon_engine.analysis.experiments.verdict import Plan, Verdict
from vqmon_engine.analysis.rollouts import failures
from vqmon_engine.analysis.rollouts.decision import decide

DAY_S, CALLS_A_DAY, USERS, MOST_DAYS = 86_400, 20_000, 50_000, 7
ARMS = ("new", "control")
PLAN = Plan("control", "score", False, dict(DEFAULT_GUARDRAILS), False, "1%", Experiment().alpha)


@dataclass(frozen=True)
class World:
    """What the arm adds to each rate from the step `harms_from` on, and the errors of the peak."""

    errors: float = 0
    incidents: float = 0
    satisfied: float = 0
    harms_from: float = 1
    peak_errors: float = 0.02


HARMLESS = {
    "no different": World(),
    "no different, both arms fail 20% at the peak": World(peak_errors=0.2),
}
HARMFUL = {
    "fails half its calls": World(errors=0.5),
    "the same, but only from the 50% step": World(errors=0.5, harms_from=50),
    "5 points more errors": World(errors=0.05),
    "2 points more incidents": World(incidents=0.02),
    "10 points less satisfied": World(satisfied=-0.1),
}


class Ending(NamedTuple):
    state: str
    harmed_users: int
    days: float


class Calls(NamedTuple):
    user: np.ndarray
    is_new: np.ndarray
    failed: np.ndarray
    rated: np.ndarray
    happy: np.ndarray
    incident: np.ndarray

    def sample(self, arm: str) -> Sample:
        own = Calls(*(column[self.is_new == (arm == "new")] for column in self))
        sums = unit_sums(len(own.user), rated=own.rated, success=own.happy, incident=own.incident)
        users = np.bincount(np.unique(own.user) % GROUPS, minlength=GROUPS)
        return Sample(users, add_up(sums | {"errors": own.failed}, own.user % GROUPS, GROUPS))


def joined(parts: list[Calls]) -> Calls:
    return Calls(*map(np.concatenate, zip(*parts, strict=True)))


def traffic(
    rng: Generator, world: World, people: np.ndarray, percent: float, start: float, seconds: float
) -> Calls:
    """The peak has four times the calls of the night, more errors and less patience."""
    times = rng.uniform(start, start + seconds, rng.poisson(1.6 * CALLS_A_DAY * seconds / DAY_S))
    busy = (1 + np.sin(2 * np.pi * times / DAY_S)) / 2
    busy = busy[rng.random(len(busy)) < 0.25 + 0.75 * busy]
    user = (USERS * rng.random(len(busy)) ** 1.5).astype(int)
    place, ease = people[:, user]
    is_new = 100 * place < percent
    harm = is_new * (percent >= world.harms_from)
    chances = (
        0.002 + world.peak_errors * busy**2 + world.errors * harm,
        0.4,
        ease - 0.1 * busy + world.satisfied * harm,
        0.002 + world.incidents * harm,
    )
    failed, rated, happy, incident = (1.0 * (rng.random(len(user)) < p) for p in chances)
    return Calls(user, is_new, failed, rated * (1 - failed), happy, incident)


def step_of(calls: Calls, percent: float) -> Step:
    look = {arm: calls.sample(arm) for arm in ARMS}
    shares = dict(zip(ARMS, (percent / 100, 1 - percent / 100), strict=True))
    return Step(shares, {0: look}, {arm: int(look[arm].users.sum()) for arm in ARMS})


def guardrails(steps: list[Step]) -> Analysis:
    """Without the other metrics, and the checks of like data, which can only hold a step up."""
    enrolled = dict(sum((Counter(step.enrolled) for step in steps), Counter()))
    data = Samples(0, 0, steps[-1].looks, enrolled, 0, {}, steps)
    pair = data.pair(0, *ARMS)
    found = {name: compare(metric(name), *pair, PLAN.alpha) for name in PLAN.guardrails}
    return Analysis("", PLAN, data, {0: {"new": found}}, {}, Verdict("keep running", ""), [])


def run(world: World, seed: int) -> Ending:
    rng = np.random.default_rng(seed)
    people = np.array([rng.random(USERS), rng.beta(17, 3, USERS)])
    now = start = rng.uniform(0, DAY_S)
    rollout = Rollout(
        experiment="", number=1, ts=now, action="started", arm="new", percent=1,
        steps=(1, 10, 50, 100), min_time_s=600, started=now, actor="", reason="",
    )  # fmt: skip
    done: list[Step] = []
    parts: list[Calls] = []
    harmed: set[int] = set()
    while rollout.percent < 100 and now < start + MOST_DAYS * DAY_S:
        percent, so_far = rollout.percent, sum(part.is_new.sum() for part in parts)
        is_harmful = percent >= world.harms_from
        wanted = 10 if is_harmful and world.errors >= 0.5 else max(so_far / 3, 35)
        seconds = wanted / (CALLS_A_DAY * percent / 100) * DAY_S
        parts.append(traffic(rng, world, people, percent, now, seconds))
        now += seconds
        harmed.update(parts[-1].user[parts[-1].is_new & is_harmful].tolist())
        calls = joined(parts)
        step = step_of(calls, percent)
        decision = decide(rollout, guardrails([*done, step]), now)
        if decision.move == "roll back" or fails_now(calls, done):
            return Ending("rolled back", len(harmed), (now - start) / DAY_S)
        if decision.move == "raise":
            done, parts = [*done, step], []
            rollout = replace(rollout, ts=now, percent=rollout.next_percent)
    state = "shipped" if rollout.percent == 100 else "waiting"
    return Ending(state, len(harmed), (now - start) / DAY_S)


def fails_now(calls: Calls, done: list[Step]) -> bool:
    """Early in a step, the arm's latest users include some of the step before."""
    own = np.flatnonzero(calls.is_new)
    first = own[-failures.LATEST_USERS] if len(own) > failures.LATEST_USERS else 0
    latest = Calls(*(column[first:] for column in calls))
    pairs = [tuple(latest.sample(arm) for arm in ARMS)]
    if done and len(own) < failures.LATEST_USERS:
        kept = min((failures.LATEST_USERS - len(own)) / done[-1].enrolled["new"], 1)
        is_kept = np.arange(GROUPS) < kept * GROUPS
        before = done[-1].looks[0].values()
        pairs.append(tuple(Sample(s.users * is_kept, s.sums * is_kept[:, None]) for s in before))
    return bool(failures.judge(pairs, "new", Experiment()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--only", default="", help="Only scenarios with this in their name.")
    options = parser.parse_args()
    for number, (name, world) in enumerate((HARMLESS | HARMFUL).items()):
        if options.only in name:
            runs = options.runs if name in HARMLESS else math.ceil(options.runs / 5)
            endings = [run(world, 100_000 * number + seed) for seed in range(runs)]
            states = Counter(ending.state for ending in endings)
            line = f"{name:46} " + ", ".join(f"{n} {state}" for state, n in sorted(states.items()))
            line += f"; median {24 * np.median([ending.days for ending in endings]):.0f} h"
            if name in HARMFUL:
                users = [ending.harmed_users for ending in endings]
                line += f"; users harmed: median {np.median(users):,.0f}, most {max(users):,}"
            print(line, flush=True)


if __name__ == "__main__":
    main()
