"""What every rule reports: stretches of time in which it held."""

import shlex
from dataclasses import dataclass

from vqmon_engine.times import iso
from vqmon_model.durations import DAY_S

LOOKBACK_S = 14 * DAY_S

Key = tuple[str, str]  # an app and a subject


@dataclass(frozen=True, kw_only=True)
class Episode:
    app: str = ""
    subject: str = ""
    since: float  # when the trouble began
    since_earliest: float | None = None  # its range, where it is an estimate
    since_latest: float | None = None
    raised: float  # when the rule first held
    through: float  # it is known to have held until then
    is_over: bool = False
    summary: str
    cause: str = ""
    look: str
    call_id: str = ""
    value: float | None = None
    baseline: float | None = None

    @property
    def key(self) -> Key:
        return self.app, self.subject


def command(*words: str, app: str | None = None, start: float | None = None) -> str:
    """A vqmon command that is safe to paste into a shell."""
    options = (["--app", app] if app else []) + ([] if start is None else ["--from", iso(start)])
    return shlex.join(["vqmon", *words, *options])


def in_words(seconds: float) -> str:
    for unit, size in (("day", DAY_S), ("hour", 3600), ("minute", 60)):
        if seconds >= 2 * size or seconds == size:
            count = round(seconds / size)
            return f"{count} {unit}{'s' * (count > 1)}"
    return f"{seconds:.0f} seconds"
