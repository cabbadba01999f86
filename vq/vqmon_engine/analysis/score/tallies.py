"""Reads the sums of `formulas.SUMS` for cells of units."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vqmon_engine.analysis.score.formulas import SUMS, Array
from vqmon_engine.jobs import WINDOW_S
from vqmon_engine.store import Store
from vqmon_engine.store.binding import bind
from vqmon_model.facts import USER_GROUPS
from vqmon_model.where import EVERYTHING, Where

GROUPS = USER_GROUPS
GROUP = "u.user_group"


@dataclass(frozen=True)
class Tallies:
    labels: dict[str, list[Any]]
    matrix: Array  # a row for each cell, a column for each of SUMS

    def codes(self, label: str) -> tuple[list[Any], NDArray[np.intp]]:
        """The label's distinct values, and each cell's position among them."""
        positions: dict[Any, int] = {}
        codes = [positions.setdefault(value, len(positions)) for value in self.labels[label]]
        return list(positions), np.array(codes, dtype=np.intp)


def named(matrix: Array) -> dict[str, Array]:
    """Sums by name, from an array whose last axis runs over SUMS."""
    return dict(zip(SUMS, np.moveaxis(matrix, -1, 0), strict=True))


def between(start: float, end: float) -> str:
    """A condition on the unit `u`. Its bounds on the bucket let the store skip the rest."""
    return bind(
        "(u.bucket > {early:Time} AND u.bucket < {end:Time} "
        "AND u.ts >= {start:Time} AND u.ts < {end:Time})",
        {"early": start - WINDOW_S, "start": start, "end": end},
    )


def in_period(start: float, end: float, where: Where = EVERYTHING) -> str:
    """A condition on `unit_figures AS u`: it happened in the period, and matches."""
    return f"{between(start, end)} AND {where.sql('units', 'u')}"


def read(
    store: Store, where: str, labels: Mapping[str, str], view: str = "unit_figures"
) -> Tallies:
    """`labels` maps each label's name to its SQL."""
    keys = ", ".join(f"{sql} AS by_{name}" for name, sql in labels.items())
    sums = ", ".join(f"{sql} AS sum_{name}" for name, sql in SUMS.items())
    found = store.columns(f"SELECT {keys}, {sums} FROM {view} AS u WHERE {where} GROUP BY ALL")
    return Tallies(
        {name: found[f"by_{name}"] for name in labels},
        np.array([found[f"sum_{name}"] for name in SUMS], dtype=float).T,
    )
