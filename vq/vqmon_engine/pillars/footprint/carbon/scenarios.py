"""What requests would have emitted in other zones, at cleaner hours, or on another model."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from vqmon.errors import VqmonError
from vqmon.settings import Settings
from vqmon_engine.jobs import WINDOW_S, Windows
from vqmon_engine.pillars.cost.pricing import Request
from vqmon_engine.pillars.footprint.carbon import emissions, grid
from vqmon_engine.pillars.footprint.carbon.summary import calls
from vqmon_engine.pillars.footprint.carbon.yearly import yearly
from vqmon_engine.pillars.footprint.energy.hosted import J_PER_KWH
from vqmon_engine.pillars.footprint.energy.sites import Origin, site_of
from vqmon_engine.pillars.footprint.zones import canonical
from vqmon_engine.store import Row, Store
from vqmon_model.durations import DAY_S, HOUR_S
from vqmon_model.where import EVERYTHING, Where

Series = dict[int, tuple[float, str]]  # by window: grams a kWh, and their source

# A load is a list of these rows over facts, grouped by zone and slot.
LOAD_COLUMNS = f"""
    site_zone AS zone, toUInt32(toStartOfFiveMinutes(ts)) AS slot, sum(carbon_g) AS grams,
    sum((energy_j + coalesce(host_energy_j, 0)) * site_pue) / {J_PER_KWH} AS kwh"""
_LOAD = f"SELECT {LOAD_COLUMNS} FROM %s AND carbon_g IS NOT NULL GROUP BY zone, slot"


def compare(
    store: Store,
    start: float,
    end: float,
    app: str | None,
    zones: Sequence[str],
    where: Where = EVERYTHING,
) -> dict[str, Any]:
    """Operational carbon at the same energy and PUE. Without `zones`, all that have a series."""
    load = store.rows(_LOAD % calls(where), start=start, end=end, app=app)
    series = series_for(store, load, zones)
    wanted = sorted(set(map(canonical, zones)) or series)
    if not load:
        return {"actual_g": None, "zones": [], "cleanest_hour": None}
    actual = sum(row["grams"] for row in load)
    is_marginal = grid.basis(store) == "marginal"
    moved = [in_zone(load, zone, series[zone], is_marginal) for zone in wanted]
    moved.sort(key=lambda row: (row["carbon_g"] is None, row["carbon_g"]))
    cleanest = at_cleanest_hour(load, series)
    for row in (*moved, cleanest):
        row["change"] = (
            row["carbon_g"] / actual - 1 if actual and row["carbon_g"] is not None else None
        )
    return {"actual_g": actual, "zones": moved, "cleanest_hour": cleanest}


def series_for(store: Store, load: list[Row], zones: Sequence[str]) -> dict[str, Series]:
    """Each zone's series on the days of the load. `zones` must have one, or a yearly figure."""
    days = Windows((row["slot"] for row in load), DAY_S)
    series: dict[str, Series] = defaultdict(dict)
    for zone, *point in zip(
        *store.columns(
            f"SELECT zone, toUInt32(slot), g_per_kwh, source FROM ({grid.slots(days)})"
        ).values(),
        strict=True,
    ):
        series[zone][point[0]] = (point[1], point[2])
    for zone in map(canonical, zones):
        if zone not in series and yearly(zone).source == "codecarbon_world":
            raise VqmonError(f"nothing is known of the zone {zone!r}: import a series for it")
    return series


def moved_to(load: list[Row], zone: str, series: Series) -> list[Row]:
    return [
        row | {"zone": zone, "grams": row["kwh"] * (series.get(row["slot"]) or yearly(zone))[0]}
        for row in load
    ]


def in_zone(load: list[Row], zone: str, series: Series, is_marginal: bool) -> Row:
    points = [series.get(row["slot"]) or yearly(zone) for row in load]
    in_series = [row for row in load if row["slot"] in series]
    sources = {source.removesuffix(":estimated") for _, source in points}
    # A yearly figure is an average, so it cannot fill a hole in a marginal series.
    is_known = not is_marginal or len(in_series) == len(load)
    total = sum(row["grams"] for row in moved_to(load, zone, series))
    return {
        "zone": zone,
        "carbon_g": total if is_known else None,
        "series_coverage": _share(in_series, load),
        "sources": sorted(sources) if is_known else [],
    }


def at_cleanest_hour(load: list[Row], series: dict[str, Series]) -> Row:
    """Each request moves to the cleanest hour of its UTC day, in its own zone."""
    cleanest: dict[tuple[str, int], float] = {}
    for zone in {row["zone"] for row in load}:
        hours = defaultdict(list)
        for slot, (intensity, _) in series[zone].items():
            hours[slot // HOUR_S].append(intensity)
        for hour, intensities in hours.items():
            if len(intensities) == HOUR_S // WINDOW_S:
                day, mean = (zone, hour * HOUR_S // DAY_S), sum(intensities) / len(intensities)
                cleanest[day] = min(cleanest.get(day, mean), mean)
    grams, movable = 0.0, []
    for row in load:
        day = (row["zone"], row["slot"] // DAY_S)
        if day in cleanest and row["slot"] in series[row["zone"]]:
            grams += min(row["kwh"] * cleanest[day], row["grams"])
            movable.append(row)
        else:
            grams += row["grams"]
    return {"carbon_g": grams if movable else None, "series_coverage": _share(movable, load)}


def hosted_grams(
    settings: Settings, request: Request, latency_s: float | None
) -> tuple[float, float] | None:
    """The operational and embodied carbon of a hosted request, at its zone's yearly average."""
    names = (request.provider, request.endpoint, request.model, request.request_model)
    site = site_of(settings, Origin(*names, request.pool, zone="", reported=False))
    if site.estimate is None or request.output_tokens is None:
        return None
    uncached = max((request.input_tokens or 0) - (request.cache_read_tokens or 0), 0)
    joules, embodied_g = site.estimate.midpoint(uncached, request.output_tokens, latency_s)
    intensity = yearly(site.zone or site.last_zone).g_per_kwh
    return emissions.grams(joules, site.pue, intensity) or 0.0, embodied_g


def _share(part: list[Row], load: list[Row]) -> float | None:
    total = sum(row["kwh"] for row in load)
    return sum(row["kwh"] for row in part) / total if total else None
