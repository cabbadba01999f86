"""Takes the decisions of rollouts. Each is one row, stored before it is published.

Two decisions taken from the same state get the same number, and the more cautious one counts.
"""

from collections.abc import Sequence

from msgspec.structs import asdict, replace

from vqmon.errors import VqmonError
from vqmon.events import MAX_LABEL_CHARS
from vqmon.settings import Settings
from vqmon.settings.validation import unknown
from vqmon_engine.analysis.experiments.rollout import Action, Rollout, current, load
from vqmon_engine.analysis.experiments.settings import Experiments
from vqmon_engine.analysis.rollouts import publishing
from vqmon_engine.store import Store

ENGINE = "vqmon"  # as an actor
STEPS = "1,10,50,100"
_MOST_STEPS = 12
_MOST_REASON_CHARS = 2000
_MOST_ATTEMPTS = 5
_LONGEST_STEP_S = 366 * 86_400


def parse_steps(text: str) -> tuple[float, ...]:
    problem = VqmonError(
        f"steps are at most {_MOST_STEPS} rising percentages from 0.01 to 100, such as {STEPS}, "
        f"not {text!r}"
    )
    try:
        steps = [round(float(word.strip().removesuffix("%")), 2) for word in text.split(",")]
    except ValueError:
        raise problem from None
    is_rising = steps == sorted(set(steps)) and all(0 < step <= 100 for step in steps)
    if not is_rising or len(steps) > _MOST_STEPS:
        raise problem
    return tuple(steps)


class Log:
    """Decides at the time `now`, in the name of `actor`."""

    def __init__(self, store: Store, settings: Settings, now: float, actor: str = ENGINE) -> None:
        self._store, self._settings, self._now, self._actor = store, settings, now, actor

    def start(
        self, name: str, arm: str, steps: Sequence[float], min_time_s: float, reason: str = ""
    ) -> Rollout:
        for kind, label in (("an experiment", name), ("an arm", arm)):
            if not 0 < len(label) <= MAX_LABEL_CHARS or not label.isprintable():
                raise VqmonError(
                    f"the name of {kind} is 1 to {MAX_LABEL_CHARS} printable characters"
                )
        if min_time_s > _LONGEST_STEP_S:
            raise VqmonError("the least time of a step is a year at most")
        chosen = self._settings.section("experiments", Experiments).get(name)
        if arm == ((chosen and chosen.control) or "control"):
            raise VqmonError(f"{arm!r} is the control of {name!r}: give the arm to try against it")
        last = current(self._store, name)
        if last and last.is_running:
            raise VqmonError(
                f"{name!r} is already rolling out {last.arm!r}, at {last.percent:g}%. "
                "Promote it, or stop it first."
            )
        now = self._after(last)
        first = Rollout(
            experiment=name, number=last.number + 1 if last else 1, ts=now, started=now,
            action="started" if steps[0] < 100 else "shipped", arm=arm, percent=steps[0],
            steps=tuple(steps), min_time_s=min_time_s, actor=self._actor, reason=reason,
        )  # fmt: skip
        return self._in_force(first)

    def promote(self, last: Rollout, reason: str = "") -> Rollout:
        """To the next step, and from the last one to everyone."""
        if not last.is_running:
            raise VqmonError(f"the rollout of {last.experiment!r} was {last.action}: start anew")
        percent = last.next_percent or 100
        action: Action = "raised" if percent < 100 else "shipped"
        return self._in_force(self._following(last, action, percent, reason))

    def take_back(self, last: Rollout, action: Action, reason: str = "") -> Rollout:
        """Gives the arm to nobody, whichever step that rollout has reached meanwhile."""
        started, last = last.started, find(self._store, last.experiment)
        for _ in range(_MOST_ATTEMPTS):
            is_out_of_reach = last.percent is None and self._actor == ENGINE
            if last.percent == 0 or last.started != started or is_out_of_reach:
                return last
            last = self._write(self._following(last, action, 0, reason))
        raise VqmonError(f"the rollout of {last.experiment!r} keeps changing: try again")

    def release(self, last: Rollout, reason: str = "") -> Rollout:
        if last.percent is None:
            return last
        return self._in_force(self._following(last, "released", None, reason))

    def _following(self, last: Rollout, action: Action, to: float | None, reason: str) -> Rollout:
        step = replace(last, number=last.number + 1, ts=self._after(last), percent=to)
        return replace(step, action=action, actor=self._actor, reason=reason)

    def _after(self, last: Rollout | None) -> float:
        """Apps keep the latest decision, so a slow clock must not date one before the last."""
        return round(max(self._now, last.decided_at + 0.001 if last else 0), 6)

    def _in_force(self, step: Rollout) -> Rollout:
        found = self._write(step)
        if (found.arm, found.percent) != (step.arm, step.percent):
            raise OvertakenError(
                f"the rollout of {step.experiment!r} was {found.action} meanwhile, by {found.actor}"
            )
        return found

    def _write(self, step: Rollout) -> Rollout:
        """Returns the decision now in force, which may be another's."""
        row = asdict(step) | {"reason": _cut(step.reason)}
        del row["decided_at"]
        with publishing.deciding(self._settings):
            self._store.insert("rollout_log", [row])
            latest = publishing.publish(self._store, self._settings)
        self._store.touch("rollouts", [self._now])
        return next(one for one in latest if one.experiment == step.experiment)


class OvertakenError(VqmonError):
    """Another decision was taken at the same time, and counts instead."""


class UnknownRolloutError(VqmonError):
    """The experiment has never had a rollout."""


def find(store: Store, name: str) -> Rollout:
    if found := current(store, name):
        return found
    if known := [one.experiment for one in load(store)]:
        raise UnknownRolloutError(unknown("rollout", name, name, known))
    raise UnknownRolloutError("there is no rollout yet: `vqmon rollout start` begins one")


def _cut(reason: str) -> str:
    reason = reason.encode(errors="replace").decode()
    return reason if len(reason) <= _MOST_REASON_CHARS else reason[: _MOST_REASON_CHARS - 1] + "…"
