"""Builds each grain of a rollup from the next finer one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from vqmon_engine.jobs import WINDOW_S, Context, Windows

GRAINS = (WINDOW_S, 3600, 86_400)


@dataclass(frozen=True)
class Rollup:
    table: str
    source: str
    time_column: str
    labels: Sequence[str]
    # For each column: how to get it from the source, and how to add it up again. Both read `s`.
    measures: Mapping[str, tuple[str, str]]

    def from_source(self, where: str) -> str:
        """A SELECT of five-minute sums over the source rows that match `where`."""
        return self._select(WINDOW_S, self.time_column, 0, f"{self.source} WHERE {where}")

    def update(self, context: Context, windows: Windows) -> None:
        select = self.from_source(windows.sql(self.time_column))
        context.store.replace(self.table, _scope(WINDOW_S, windows), select)
        for finer, grain in pairwise(GRAINS):
            wider = Windows(windows, grain)
            source = f"{self.table} FINAL WHERE {_scope(finer, wider)}"
            select = self._select(grain, "bucket", 1, source)
            context.store.replace(self.table, _scope(grain, wider), select)

    def _select(self, grain: int, time_column: str, stage: int, source: str) -> str:
        labels = ", ".join(self.labels)
        measures = ", ".join(f"{ways[stage]} AS {name}" for name, ways in self.measures.items())
        return f"""
            SELECT toUInt32({grain}) AS grain,
                toDateTime(intDiv(toUnixTimestamp(s.{time_column}), {grain}) * {grain}, 'UTC')
                    AS bucket,
                sipHash64(toString(({labels}))) AS labels, {labels}, {measures}
            FROM (SELECT * FROM {source}) AS s
            GROUP BY bucket, {labels}"""


def summed(*names: str) -> dict[str, tuple[str, str]]:
    return {name: (f"sum(s.{name})", f"sum(s.{name})") for name in names}


def _scope(grain: int, windows: Windows) -> str:
    return f"grain = {grain} AND {windows.sql('bucket')}"
