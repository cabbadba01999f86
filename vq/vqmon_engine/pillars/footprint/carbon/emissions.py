"""Operational carbon: energy, times PUE, times the grid's intensity at that place and time."""

from collections.abc import Collection

from vqmon_engine.jobs import WINDOW_S, Windows
from vqmon_engine.pillars.footprint.carbon import grid
from vqmon_engine.pillars.footprint.carbon.yearly import yearly
from vqmon_engine.pillars.footprint.energy.hosted import J_PER_KWH
from vqmon_engine.store import Store
from vqmon_model.facts import Fact

_MOST_WINDOWS = 10_000


def grams(joules: float, pue: float, g_per_kwh: float | None) -> float | None:
    return None if g_per_kwh is None else joules / J_PER_KWH * pue * g_per_kwh


class Intensities:
    """Caches grid intensity by window. Make a new instance when the stored points change."""

    def __init__(self) -> None:
        self._windows: dict[int, dict[str, tuple[float | None, str]]] = {}
        self._is_marginal: bool | None = None

    def load(self, store: Store, windows: set[int]) -> None:
        if len(self._windows) > _MOST_WINDOWS:
            self._windows = {}
        if missing := windows - self._windows.keys():
            if self._is_marginal is None:
                self._is_marginal = grid.basis(store) == "marginal"
            slots = grid.slots(Windows(missing))
            points = store.columns(f"SELECT zone, toUInt32(slot), g_per_kwh, source FROM ({slots})")
            self._windows.update((window, {}) for window in missing)
            for zone, window, g_per_kwh, source in zip(*points.values(), strict=True):
                self._windows[window][zone] = (g_per_kwh, source)

    def at(self, zone: str, window: int) -> tuple[float | None, str]:
        """Grams a kWh and their source, in a window that was loaded."""
        # The yearly tables hold averages, which may not stand in for a marginal figure.
        return self._windows[window].get(zone) or (
            (None, "") if self._is_marginal else yearly(zone)
        )

    def apply(self, store: Store, facts: Collection[Fact]) -> None:
        size_us = WINDOW_S * 10**6
        self.load(store, {f.ts_us // size_us * WINDOW_S for f in facts if f.energy_j is not None})
        for fact in facts:
            if fact.energy_j is None:
                fact.intensity_g_per_kwh, fact.carbon_source, fact.carbon_g = None, "", None
                continue
            intensity, fact.carbon_source = self.at(
                fact.site_zone, fact.ts_us // size_us * WINDOW_S
            )
            fact.intensity_g_per_kwh = intensity
            fact.carbon_g = grams(
                fact.energy_j + (fact.host_energy_j or 0), fact.site_pue, intensity
            )
