"""What is looked for, and the conditions in SQL that say so."""

import math
from dataclasses import dataclass, field
from typing import Literal

from vqmon.errors import VqmonError
from vqmon_model.exploring.rows import FOUND
from vqmon_model.facts import PROBLEMS
from vqmon_model.where import Where, quoted

Status = Literal["ok", "error", "cancelled", "abandoned", "incomplete"]
Sort = Literal["time", "cost", "value", "score", "latency", "tokens", "energy", "carbon", "calls"]

SORTED_BY: dict[Sort, str] = {
    "time": "ts", "cost": "cost_usd", "value": "value_usd", "score": "score",
    "latency": "duration_s", "tokens": "tokens", "energy": "energy_j", "carbon": "carbon_g",
    "calls": "calls",
}  # fmt: skip
MOST_ROWS = 100_000
MOST_TEXT_CHARS = 500
_BOUNDED: tuple[Sort, ...] = ("score", "cost", "latency")
_TEXTS = ("input_text", "output_text", "system_text", "context_text")


def spanned(column: str, scope: str) -> str:
    """Whether the time lies between the first and the last of `facts AS f` within `scope`."""
    first, last = (f"(SELECT {end}(ts) FROM facts AS f WHERE {scope})" for end in ("min", "max"))
    return f"{column} >= {first} AND {column} <= {last}"


@dataclass(frozen=True)
class Search:
    """A row is a root call with all beneath it, or a conversation's calls within the range."""

    start: float
    end: float
    conversations: bool = False
    # Each of these must hold for some call of the row.
    where: Where = field(default_factory=Where)
    text: str = ""
    finding: str = ""  # a category, "any" or "incident"
    in_incident: str = ""  # an incident's id, or how it starts
    finish: str = ""
    fault: str = ""  # one of PROBLEMS, or "unpriced"
    rule: str = ""  # one that it broke
    rubric: str = ""  # an item that the judge failed it on
    # These are about the row as a whole.
    status: Status | None = None
    min_score: float | None = None
    max_score: float | None = None
    min_cost: float | None = None
    max_cost: float | None = None
    min_latency: float | None = None
    max_latency: float | None = None
    sort: Sort = "time"
    ascending: bool = False
    limit: int = 50
    offset: int = 0

    def __post_init__(self) -> None:
        if len(self.text) > MOST_TEXT_CHARS:
            raise VqmonError(f"search for at most {MOST_TEXT_CHARS} characters")
        if self.limit < 1 or self.offset < 0 or self.limit + self.offset > MOST_ROWS:
            raise VqmonError(f"only the first {MOST_ROWS:,} can be listed: narrow the range")
        if self.fault not in ("", "unpriced", *PROBLEMS):
            raise VqmonError(f"a fault is one of {', '.join(PROBLEMS)} and unpriced")
        for name in _BOUNDED:
            ends = [end for end in self._ends(name) if end is not None]
            if not all(map(math.isfinite, ends)):
                raise VqmonError(f"a limit on {name} must be a finite number")
            if ends != sorted(ends):
                raise VqmonError(f"the least {name}, {ends[0]:g}, is above the most, {ends[1]:g}")
            if name == "score" and not all(0 <= end <= 1 for end in ends):
                raise VqmonError("scores run from 0 to 1")

    def _ends(self, name: Sort) -> tuple[float | None, float | None]:
        return getattr(self, f"min_{name}"), getattr(self, f"max_{name}")

    def of_rows(self) -> dict[str, str]:
        """A condition on each filtered column of `rows`. A null value fails every limit."""
        conditions = {"status": f"status = {quoted(self.status)}"} if self.status else {}
        for name in _BOUNDED:
            column, ends = SORTED_BY[name], zip((">=", "<="), self._ends(name), strict=True)
            # Rounded, lest 0.1 + 0.2 be over 0.3.
            tests = [f"round({column}, 12) {sign} {end!r}" for sign, end in ends if end is not None]
            if tests:
                conditions[column] = " AND ".join(tests)
        return conditions

    def of_calls(self, scope: str) -> list[str]:
        """Conditions on `facts AS f`, whose rows within `scope` are all that matter."""
        period = spanned("ts", scope)
        incident = f"{period} AND startsWith(incident_id, {quoted(self.in_incident)})"
        finding = {"any": "1", "incident": "x.4"}.get(self.finding, f"x.1 = {quoted(self.finding)}")
        fault = f"has(arrayConcat(f.health, f.text_health), {quoted(self.fault)})"
        asked = (
            (self.where, self.of_dimensions()),
            (self.text, self._mention(period)),
            (self.finding, f"arrayExists(x -> {finding}, {FOUND % 'f.mark'})"),
            (self.in_incident, f"""f.id IN (
                SELECT call_id FROM incident_findings FINAL WHERE {incident}
                UNION ALL SELECT call_id FROM false_alarms
                WHERE {incident} AND incident_id IN (SELECT id FROM false_incidents))"""),
            (self.finish, f"f.finish_reason = {quoted(self.finish)}"),
            (self.fault, "f.unpriced" if self.fault == "unpriced" else fault),
            (self.rule, f"has(f.rules_failed, {quoted(self.rule)})"),
            (self.rubric, f"""f.id IN (SELECT call_id FROM judge_scores
                WHERE {period} AND item = {quoted(self.rubric)} AND score < 1)"""),
        )  # fmt: skip
        return [condition for given, condition in asked if given]

    def of_dimensions(self) -> str:
        condition = self.where.sql("facts", "f")
        if ids := ", ".join(map(quoted, self.where.values.get("id", ()))):
            condition += f" AND f.ts IN (SELECT ts FROM call_index WHERE id IN ({ids}))"
        return condition

    def _mention(self, period: str) -> str:
        def among(*columns: str) -> str:
            finds = (f"positionCaseInsensitiveUTF8({one}, {quoted(self.text)})" for one in columns)
            return f"({' OR '.join(f'{find} > 0' for find in finds)})"

        comments = f"FROM latest_feedback WHERE {among('comment')}"
        # Or it would work out the latest feedback of every call.
        commented = f"call_id IN (SELECT call_id FROM raw_feedback WHERE {among('comment')})"
        return f"""({among("f.id", "f.user", "f.conversation")}
            OR arrayExists(tag -> {among("tag")}, mapValues(f.tags))
            OR f.id IN (
                SELECT id FROM raw_calls
                WHERE {period} AND {among("trace_id", "response_id", "error_type", *_TEXTS)}
                UNION ALL SELECT call_id FROM kept_text WHERE {period} AND {among(*_TEXTS)}
                UNION ALL SELECT call_id {comments} AND call_id != '' AND {commented}
            )
            OR f.conversation IN (SELECT target_conversation {comments} AND call_id = ''))"""
