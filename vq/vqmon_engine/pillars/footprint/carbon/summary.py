"""What a report says about how a period's energy and carbon were found."""

from typing import Any

from vqmon.settings import Settings
from vqmon_engine.pillars.footprint.carbon import grid
from vqmon_engine.store import Store
from vqmon_model.dimensions import PLACE_SQL
from vqmon_model.where import EVERYTHING, Where

PERIOD = "ts >= {start:Time} AND ts < {end:Time}"
# Every window that the period touches counts in full.
WINDOWS = "bucket >= toStartOfFiveMinutes({start:Time}) AND bucket < {end:Time}"
OF_APP = "({app:Nullable(String)} IS NULL OR app = {app:Nullable(String)})"

_ENERGY = """
SELECT
    energy_source, count() AS requests, sum(c.energy_j) AS energy_j,
    sum(coalesce(c.energy_low_j, c.energy_j)) AS energy_low_j,
    sum(coalesce(c.energy_high_j, c.energy_j)) AS energy_high_j,
    sum(c.host_energy_j) AS host_energy_j
FROM %s AND (c.energy_j IS NOT NULL OR is_request AND status != 'error')
GROUP BY energy_source"""

_CARBON = """
SELECT
    carbon_source, site_zone AS carbon_zone, site_pue AS pue, count() AS requests,
    sum(c.carbon_g) AS carbon_g, sum(c.embodied_g) AS embodied_g
FROM %s AND energy_j IS NOT NULL GROUP BY carbon_source, carbon_zone, pue"""

_POOLS = f"""
SELECT
    pool, argMax(p.zone, bucket) AS zone, argMax(p.pue, bucket) AS pue,
    sum(p.device_j) AS device_j, sum(p.attributed_j) AS attributed_j, sum(p.idle_j) AS idle_j,
    sum(p.unassigned_j) AS unassigned_j, sum(p.host_j) AS host_j,
    sum(p.idle_cost_usd) AS idle_cost_usd,
    sum(p.sampled_request_s) / nullIf(sum(p.request_s), 0) AS coverage,
    arraySort(groupUniqArrayArray(p.methods)) AS methods,
    arraySort(groupUniqArrayArray(p.host_methods)) AS host_methods
FROM pool_energy AS p
WHERE {WINDOWS} AND %s
GROUP BY pool ORDER BY pool"""


def calls(where: Where) -> str:
    """The period's facts as `c`, with a WHERE to which more can be added."""
    chosen = f"{PERIOD} AND {OF_APP} AND {where.sql('facts', 'c')}"
    return f"(SELECT *, {PLACE_SQL} FROM facts FINAL) AS c WHERE {chosen}"


def summarise(
    store: Store,
    settings: Settings,
    start: float,
    end: float,
    app: str | None = None,
    where: Where = EVERYTHING,
) -> dict[str, Any]:
    """Coverage is of requests that did not fail. Under a filter, the pools used count in full."""
    values = {"start": start, "end": end, "app": app}
    energy = store.rows(_ENERGY % calls(where), **values)
    carbon = store.rows(_CARBON % calls(where), **values)
    used = f"pool IN (SELECT pool FROM {calls(where)})" if app or where else "true"
    pools = store.rows(_POOLS % used, **values)
    idle_g = store.value(
        f"""
        SELECT sum(carbon_g) FROM overheads FINAL
        WHERE kind = 'idle' AND {WINDOWS} AND pool IN {{pools:Array(String)}}""",
        pools=[pool["pool"] for pool in pools],
        **values,
    )
    requests = sum(group["requests"] for group in energy)
    energy_sources, grid_sources = _tally(energy, "energy_source"), _tally(carbon, "carbon_source")
    return {
        "requests": requests,
        "energy_coverage": sum(energy_sources.values()) / requests if requests else None,
        "carbon_coverage": sum(grid_sources.values()) / requests if requests else None,
        "energy_j": _total(energy, "energy_j"),
        "energy_low_j": _total(energy, "energy_low_j"),
        "energy_high_j": _total(energy, "energy_high_j"),
        "host_energy_j": _total(energy, "host_energy_j"),
        "idle_energy_j": _total(pools, "idle_j"),
        "operational_g": _total(carbon, "carbon_g"),
        "embodied_g": _total(carbon, "embodied_g"),
        "idle_g": idle_g,
        "basis": grid.basis(store),
        "energy_sources": energy_sources,
        "grid_sources": grid_sources,
        "zones": _tally(carbon, "carbon_zone"),
        "pues": sorted({round(row["pue"], 3) for row in (*carbon, *pools) if row["pue"]}),
        "pools": pools,
    }


def _tally(groups: list[dict[str, Any]], label: str) -> dict[str, int]:
    names = sorted({group[label] for group in groups} - {""})
    return {name: sum(g["requests"] for g in groups if g[label] == name) for name in names}


def _total(rows: list[dict[str, Any]], name: str) -> float | None:
    known = [row[name] for row in rows if row[name] is not None]
    return sum(known) if known else None
