"""Adds the shares up for each call and for each pool, and applies their prices."""

import math

from vqmon_engine.jobs import Context, Windows
from vqmon_engine.pillars.footprint.energy.loading import POOLED
from vqmon_engine.pillars.footprint.energy.settings import EnergySettings
from vqmon_engine.pillars.footprint.energy.sites import Origin, Site, pool_site, site_of
from vqmon_engine.pillars.footprint.energy.spans import REQUEST_S
from vqmon_engine.store import Row

_ORIGIN = "c.provider, c.endpoint, c.model, c.request_model, c.pool, c.zone, c.energy_j IS NOT NULL"
_TEXTS = ("zone", "last_zone")
_SITE = (*_TEXTS, "pue", "usd_per_gpu_s", "usd_per_j", "g_per_gpu_s")
_ROUNDING = 1e-6

_SHARES = """
SELECT
    call_us, call_key, sum(call_j) AS joules, sum(call_host_j) AS host_j,
    sum(call_gpu_s) AS seconds, sum(call_sampled_s) AS sampled_s, max(zone) AS sampler_zone,
    max(arrayExists(method -> startsWith(method, 'cpu_load_estimate'), methods)) AS from_load
FROM energy_shares FINAL
ARRAY JOIN call_us, call_key, call_j, call_host_j, call_gpu_s, call_sampled_s
WHERE %s GROUP BY call_us, call_key"""

# NaN carries "unknown" through the arithmetic, and `known` makes it null.
_CALLS = f"""
WITH
    (x -> if(isNaN(x), NULL, x)) AS known,
    transform(cityHash64({_ORIGIN}), {{keys:Array(UInt64)}}, {{picks:Array(UInt32)}}, 1) AS pick,
    %(site)s,
    {REQUEST_S} AS latency_s,
    least(coalesce(s.sampled_s / latency_s, 0) + {_ROUNDING}, 1) AS coverage,
    coverage >= {{least:Float64}} AND s.sampled_s > 0 AS measured
SELECT
    c.ts AS ts, c.id AS id,
    coalesce(c.energy_j, if(measured, s.joules, NULL)) AS energy_j,
    multiIf(
        c.energy_j IS NOT NULL, 'reported',
        measured AND s.from_load, 'estimated',
        measured, if(coverage > 0.999, 'measured', 'partly_measured'),
        ''
    ) AS energy_source,
    NULL AS energy_low_j,
    NULL AS energy_high_j,
    if(s.sampled_s > 0, coverage, 0) AS energy_coverage,
    if(measured, nullIf(s.host_j, 0), NULL) AS host_energy_j,
    if(measured, s.seconds, NULL) AS gpu_s,
    known(gpu_s * the_usd_per_gpu_s) AS gpu_cost_usd,
    known((energy_j + coalesce(host_energy_j, 0)) * the_usd_per_j) AS electricity_cost_usd,
    multiIf(the_zone != '', the_zone, s.sampler_zone != '', s.sampler_zone, the_last_zone)
        AS site_zone,
    the_pue AS site_pue,
    known(gpu_s * the_g_per_gpu_s) AS hardware_g
FROM (%(calls)s) AS c
LEFT JOIN (%(shares)s) AS s
    ON s.call_us = toUnixTimestamp64Micro(c.ts) AND s.call_key = cityHash64(c.id)
"""

_POOLS = """
WITH (call_us, call_key) IN (
    SELECT toUnixTimestamp64Micro(ts), cityHash64(id) FROM call_energy FINAL
    WHERE %(origins)s AND energy_coverage > 0 AND gpu_s IS NULL
) AS refused
SELECT
    toUInt32(s.bucket) AS bucket, pool, any(s.zone) AS zone,
    any(s.methods) AS methods, any(s.host_methods) AS host_methods,
    any(s.idle_j) + sum(call_j) AS device_j,
    sumIf(call_j, NOT refused) AS attributed_j,
    sumIf(call_j, refused) AS unassigned_j,
    any(s.idle_j) + unassigned_j AS idle_j,
    any(s.idle_host_j) + sum(call_host_j) AS host_j,
    any(s.idle_host_j) + sumIf(call_host_j, refused) AS idle_host_j,
    any(s.idle_s) + sum(call_gpu_s) AS device_s,
    any(s.idle_s) + sumIf(call_gpu_s, refused) AS idle_s,
    sum(call_s) AS request_s,
    least(sum(call_sampled_s), request_s) AS sampled_request_s
FROM (SELECT * FROM energy_shares FINAL WHERE %(windows)s) AS s
LEFT ARRAY JOIN call_us, call_key, call_j, call_host_j, call_gpu_s, call_s, call_sampled_s
GROUP BY s.bucket, pool"""


def total_calls(context: Context, windows: Windows, reached: Windows) -> None:
    """For the pool calls that began in `windows`, whose shares lie in `reached`."""
    store, settings = context.store, context.settings
    calls = f"""
        SELECT * FROM ({POOLED})
        WHERE {windows.sql()} AND (is_request OR energy_j IS NOT NULL)"""
    groups = store.columns(f"SELECT DISTINCT cityHash64({_ORIGIN}), {_ORIGIN} FROM ({calls}) AS c")
    keys, *origins = groups.values()
    if not keys:
        store.sweep("call_energy", windows.sql(), store.new_version("call_energy"))
        return
    # Site 1 is the fallback for a call that arrives between the two queries. It is soon redone.
    sites = {Site("", "", settings.pue): 1}
    picks = [
        sites.setdefault(site_of(settings, Origin(*origin)), len(sites) + 1)
        for origin in zip(*origins, strict=True)
    ]
    columns = {name: [getattr(site, name) for site in sites] for name in _SITE}
    site = ", ".join(
        f"{{{name}:Array({'String' if name in _TEXTS else 'Float64'})}}[pick] AS the_{name}"
        for name in columns
    )
    store.replace(
        "call_energy",
        windows.sql(),
        _CALLS % {"site": site, "calls": calls, "shares": _SHARES % reached.sql("bucket")},
        keys=keys,
        picks=picks,
        least=settings.section("energy", EnergySettings).min_coverage,
        **columns,
    )


def total_pools(context: Context, windows: Windows, origins: Windows) -> None:
    """For `windows`, whose calls began in `origins`."""
    rows = context.store.rows(_POOLS % {"windows": windows.sql("bucket"), "origins": origins.sql()})
    sites = {name: pool_site(context.settings, name) for name in {row["pool"] for row in rows}}
    priced = (_price(row, sites[row["pool"]]) for row in rows)
    context.store.replace_rows("pool_windows", windows.sql("bucket"), priced)


def _price(row: Row, site: Site) -> Row:
    row |= {"zone": site.zone or row["zone"] or site.last_zone, "pue": site.pue}
    if not row["device_s"]:
        return row | dict.fromkeys(("device_j", "attributed_j", "unassigned_j", "idle_j"))
    joules = row["idle_j"] + (row["idle_host_j"] or 0)
    items = (row["idle_s"] * site.usd_per_gpu_s, joules * site.usd_per_j)
    costs = [cost for cost in items if not math.isnan(cost)]
    return row | {
        "idle_cost_usd": sum(costs) if costs else None,
        "idle_embodied_g": row["idle_s"] * site.g_per_gpu_s,
    }
