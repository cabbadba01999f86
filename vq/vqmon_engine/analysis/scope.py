"""Which calls advice and replays look at."""

from dataclasses import dataclass

from vqmon_model.dimensions import PLACE_SQL
from vqmon_model.where import Where

_PERIOD = "ts >= {start:Time} AND ts < {end:Time}"


@dataclass(frozen=True)
class Scope:
    """Its SQL takes `**scope.times`."""

    start: float
    end: float
    where: Where

    @property
    def times(self) -> dict[str, float]:
        return {"start": self.start, "end": self.end}

    @property
    def facts(self) -> str:
        """A subquery. `name` also picks a nested function's requests, as it can change alone."""
        values = dict(self.where.values)
        named = Where({"name": values.pop("name")} if "name" in values else {})
        return f"""(
            SELECT *, {PLACE_SQL} FROM facts FINAL WHERE {_PERIOD} AND {Where(values).sql("facts")}
                AND ({named.sql("facts")} OR {named.sql("calls")}))"""

    @property
    def calls(self) -> str:
        """A condition on `call_events`. Only facts know what a call inherits from its parents."""
        chosen = f" AND (ts, id) IN (SELECT ts, id FROM {self.facts})"
        return _PERIOD + chosen * bool(self.where)
