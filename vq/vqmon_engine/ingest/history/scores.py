"""Reads Langfuse's scores as feedback. An export does not say what scale a score is on."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from vqmon.errors import VqmonError
from vqmon.events import Event
from vqmon_engine.ingest.history.langfuse import call_id
from vqmon_engine.ingest.history.records import Record, as_event, key_of

# As the user writes it: "1..5" from worst to best, "bad,fine,good", or "skip".
Scales = dict[str, str]

_SKIP, _UNIT, _STARS = "skip", "0..1", "1..5"
_NUMBER = r"-?\d{1,9}(?:\.\d{1,9})?"
_RANGE = re.compile(rf"({_NUMBER})\.\.({_NUMBER})")
_USUAL = ("-1..1", "0..5", "0..10", "0..100")
_WORDS = {
    word: score
    for score, words in {
        1.0: "true yes good positive like liked up thumbsup pass correct helpful",
        0.5: "neutral",
        0.0: "false no bad negative dislike disliked down thumbsdown fail incorrect unhelpful",
    }.items()
    for word in words.split()
} | {"👍": 1.0, "👎": 0.0}
_MORE_IS_WORSE = re.compile(
    r"toxic|hallucinat|harm(?!less)|bias|error|fail|refus|inject|jailbr|pii|risk|unsafe|violat"
    r"|latency|duration|cost|token|escalat|frustrat|complain|dislike|thumbsdown|negative"
)
_NEEDLESS = frozenset((
    "authoruserid", "configid", "createdat", "environment", "projectid", "queueid", "tracename",
    "tracetags", "updatedat", "userid", "executiontraceid", "trace",
))  # fmt: skip


def parse_scales(options: Iterable[str]) -> Scales:
    scales = {}
    for option in options:
        name, _, scale = (part.strip() for part in option.rpartition("="))
        ends = _RANGE.fullmatch(scale)
        is_range = ends and float(ends[1]) != float(ends[2])
        if not name or not (is_range or scale == _SKIP or ("," in scale and ".." not in scale)):
            raise VqmonError(
                f"--score takes NAME=WORST..BEST, NAME=LABEL,LABEL,… or NAME=skip, not {option!r}"
            )
        scales[name] = scale
    return scales


def _ends(scale: str) -> tuple[float, float] | None:
    ends = _RANGE.fullmatch(scale)
    return (float(ends[1]), float(ends[2])) if ends else None


def _is_within(scale: str, values: set[float]) -> bool:
    ends = _ends(scale)
    return ends is not None and min(ends) <= min(values) and max(values) <= max(ends)


def _likely(values: set[float], earlier: str) -> str | None:
    if _is_within(earlier, values):
        return earlier
    if _is_within(_UNIT, values):
        return _UNIT
    if 5 in values and values <= {1, 2, 3, 4, 5}:
        return _STARS
    return next((scale for scale in _USUAL if _ends(scale) == (min(values), max(values))), None)


def _type_of(record: Record) -> str:
    return (record.text("data_type") or "NUMERIC").upper()


class Scores:
    """Turns scores into feedback.

    `named` holds the user's scales. `inferred` holds those of earlier files, and this file's are
    added to it.
    """

    def __init__(
        self, records: Iterable[Record], named: Mapping[str, str], inferred: Scales
    ) -> None:
        self._named = named
        self._scales: dict[str, str | None] = {}
        self._changed: dict[str, str] = {}
        seen: dict[str, set[float]] = defaultdict(set)
        for record in records:
            try:
                if _type_of(record) == "NUMERIC" and (value := record.number("value")) is not None:
                    seen[record.label("name") or ""].add(value)
            except ValueError:
                continue  # the main pass rejects the row
        for name, values in seen.items():
            earlier = inferred.get(name, "")
            self._scales[name] = scale = named.get(name) or _likely(values, earlier)
            if scale and scale != _SKIP:
                inferred[name] = scale
                if earlier not in ("", scale):
                    self._changed[name] = earlier

    def events(self, record: Record) -> list[Event]:
        name, trace_id = record.label("name") or "", record.id("trace_id")
        session, observation = record.id("session_id"), record.id("observation_id")
        if reason := self._why_not(record, name, bool(trace_id or session)):
            record.notes[f"left out the score {name!r}: {reason}"] += 1
            return []
        words, comment = record.text("string_value"), record.text("comment")
        value = record.value("value")
        if _type_of(record) in ("TEXT", "CORRECTION"):
            score, comment = None, "\n".join(filter(None, (words, comment)))
            if not comment:
                raise ValueError("`string_value` is missing")
        else:
            score = self._score(record, name, words or str(value))
        event = {
            "type": "feedback",
            "id": record.required("id"),
            "ts": record.start("timestamp"),
            "call_id": trace_id and call_id(trace_id, observation),
            "conversation": None if trace_id else session,
            "name": name or None,
            "score": score,
            "comment": comment,
        }
        record.note_unread(_NEEDLESS)
        return [as_event(event)]

    def _why_not(self, record: Record, name: str, has_target: bool) -> str:
        """Why the score is left out, or '' if it is imported.

        Feedback counts as users' satisfaction, so any other score needs `--score` to get in.
        """
        source, how = (record.text("source") or "").upper(), f"--score '{name}=WORST..BEST'"
        if not has_target:
            return "it is of no trace or session"
        if name in self._named:
            return "as asked" * (self._named[name] == _SKIP)
        if source == "EVAL":
            return f"a model gave it. To count it as a rating, give {how}"
        if _MORE_IS_WORSE.search(key_of(name)):
            return f"more of it may be worse. To count it as a rating, give {how}"
        return ""

    def _score(self, record: Record, name: str, words: str) -> float:
        kind, named = _type_of(record), self._named.get(name, "")
        if named and not _ends(named):
            labels = [word.strip().casefold() for word in named.split(",")]
            if words.casefold() not in labels:
                raise ValueError(f"{words[:40]!r} is not among the labels given for `{name}`")
            return labels.index(words.casefold()) / (len(labels) - 1)
        word = _WORDS.get(key_of(words) or words)
        if kind == "CATEGORICAL" and not named:
            if word is None:
                raise ValueError(
                    f"{words[:40]!r} has no known place in `{name}`: give --score "
                    f"'{name}=WORST,…,BEST'"
                )
            return word
        value = word if kind == "BOOLEAN" and word is not None else record.number("value")
        scale = named or (_UNIT if kind == "BOOLEAN" else self._scales.get(name))
        if value is None:
            raise ValueError("`value` is missing")
        if not scale or not (ends := _ends(scale)):
            raise ValueError(f"the scale of `{name}` is unknown: give --score '{name}=WORST..BEST'")
        if not _is_within(scale, {value}):
            raise ValueError(f"{value:g} is outside {scale}, the scale of `{name}`")
        if kind == "NUMERIC" and not named:
            record.notes[f"read the score {name!r} as {scale}, from worst to best"] += 1
        if earlier := self._changed.get(name):
            record.notes[f"{name!r} was read as {earlier} before: import those files again"] += 1
        return abs((value - ends[0]) / (ends[1] - ends[0]))
