"""Advises a cleaner zone if the owner picks the zone, and a cleaner hour if the work can wait."""

import shlex
from collections.abc import Iterator, Sequence

from vqmon_engine.analysis.advice.plans import Change, Plan
from vqmon_engine.analysis.advice.terms import NOBODY_WAITS
from vqmon_engine.analysis.advice.workloads import KEY, Workload, any_of, by_key
from vqmon_engine.analysis.scope import Scope
from vqmon_engine.pillars.footprint.carbon import grid, scenarios
from vqmon_engine.pillars.footprint.zones import canonical
from vqmon_engine.store import Store
from vqmon_engine.wording import percent


class Grids:
    def __init__(
        self, store: Store, scope: Scope, workloads: Sequence[Workload], zones: Sequence[str]
    ) -> None:
        """Without `zones`, it tries those that have a series, and those of other workloads."""
        rows = store.rows(
            f"""
            SELECT {KEY}, {scenarios.LOAD_COLUMNS} FROM {scope.facts}
            WHERE is_request AND carbon_g IS NOT NULL AND ({any_of(workloads) or 0})
            GROUP BY {KEY}, zone, slot""",
            **scope.times,
        )
        self._loads = by_key(rows)
        self._series = scenarios.series_for(store, rows, zones)
        chosen = (one.key for one in workloads if one.is_placed or one.pool)
        in_use = {row["zone"] for key in chosen for row in self._loads[key]} - {""}
        self._zones = sorted(set(map(canonical, zones)) or {*self._series, *in_use})
        self._are_named = bool(zones)
        self._is_marginal = grid.basis(store) == "marginal"

    def zones(self, workload: Workload) -> Iterator[Change]:
        load = self._loads[workload.key]
        if not load or not (workload.is_placed or workload.pool or self._are_named):
            return
        for zone in self._zones:
            found = scenarios.in_zone(load, zone, self._series[zone], self._is_marginal)
            if found["carbon_g"] is not None:
                yield Change(
                    "zone",
                    Plan(zone=zone),
                    f"Run in {zone}",
                    "It can run there with the same energy, PUE and price, and its data may go "
                    f"there. A series covers {percent(found['series_coverage'])} of the energy, "
                    "and a yearly average the rest."
                    + " Idle time is left out."
                    * bool(workload.pool),
                    f"vqmon carbon {workload.key.flags()} --zone {shlex.quote(zone)}",
                )

    def hours(self, workload: Workload) -> Iterator[Change]:
        if workload.can_wait and self._loads[workload.key]:
            yield Change(
                "hour",
                Plan(at_cleanest_hour=True),
                "Run in each day's cleanest hour",
                f"{NOBODY_WAITS} This is the most to gain: it takes that hour to be known ahead, "
                "and a day's work to fit in it.",
                f"vqmon carbon {workload.key.flags()}",
            )

    def factor(self, workload: Workload, plan: Plan) -> float:
        """The factor by which the plan's zone and hour change the operational carbon."""
        load = self._loads[workload.key]
        before = sum(row["grams"] for row in load) if plan.zone or plan.at_cleanest_hour else 0
        if not before:
            return 1.0
        if plan.zone:
            load = scenarios.moved_to(load, plan.zone, self._series[plan.zone])
        after: float = sum(row["grams"] for row in load)
        if plan.at_cleanest_hour:
            cleanest = scenarios.at_cleanest_hour(load, self._series)["carbon_g"]
            after = after if cleanest is None else cleanest
        return after / float(before)
