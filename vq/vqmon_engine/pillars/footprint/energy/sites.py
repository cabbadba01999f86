"""Where a group of like calls ran, and what a joule and a GPU-second cost there."""

import math
from typing import NamedTuple

from vqmon.settings import Endpoint, Settings
from vqmon_engine.pillars.cost.rates import SELF_HOSTED, Group, listed_endpoint, locate
from vqmon_engine.pillars.footprint.energy.hosted import J_PER_KWH, Estimate, estimate
from vqmon_engine.pillars.footprint.energy.settings import Pool, Pools
from vqmon_engine.pillars.footprint.zones import canonical

_YEAR_S = 365 * 86_400


class Origin(NamedTuple):
    provider: str
    endpoint: str
    model: str
    request_model: str
    pool: str
    zone: str
    reported: bool


class Site(NamedTuple):
    """Where calls ran, and the rates there. What is unknown is NaN.

    The zone used is `zone`, else the one that the pool's samplers name, else `last_zone`.
    """

    zone: str
    last_zone: str
    pue: float
    pool: str = ""
    usd_per_gpu_s: float = math.nan
    usd_per_j: float = math.nan  # PUE included
    g_per_gpu_s: float = math.nan
    estimate: Estimate | None = None


def site_of(settings: Settings, origin: Origin) -> Site:
    group = Group(*origin[:4], service_tier="", pool=origin.pool)
    group = locate(settings, group)
    listed = listed_endpoint(settings, origin.endpoint) or Endpoint()
    zone = canonical(origin.zone or listed.zone)
    if group.pool:
        return pool_site(settings, group.pool, zone)
    is_hosted = group.provider and group.provider not in SELF_HOSTED and not origin.reported
    if is_hosted and (found := estimate(group.provider, group.model, group.request_model)):
        return Site(zone, canonical(found.country), found.pue, estimate=found)
    return Site(zone, canonical(settings.zone), settings.pue)


def pool_site(settings: Settings, name: str, zone: str = "") -> Site:
    pool = settings.section("pools", Pools).get(name) or Pool()
    pue = pool.pue or settings.pue
    hourly, tariff = pool.usd_per_hour, pool.electricity_usd_per_kwh
    return Site(
        zone=zone or canonical(pool.zone),
        last_zone=canonical(settings.zone),
        pue=pue,
        pool=name,
        usd_per_gpu_s=math.nan if hourly is None else hourly / 3600,
        # Rent includes electricity.
        usd_per_j=math.nan if tariff is None or not pool.owned else tariff * pue / J_PER_KWH,
        g_per_gpu_s=pool.embodied_kg_per_gpu * 1000 / (pool.lifetime_years * _YEAR_S),
    )
