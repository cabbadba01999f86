"""Idle GPUs. A pause between two requests cannot be switched off, but a whole hour can."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from vqmon.settings import Settings
from vqmon_engine.analysis.advice.plans import Amount
from vqmon_engine.analysis.scope import Scope
from vqmon_engine.pillars.footprint.carbon.summary import WINDOWS
from vqmon_engine.pillars.footprint.energy.settings import Pool, Pools
from vqmon_engine.pillars.footprint.energy.sites import pool_site
from vqmon_engine.store import Row, Store
from vqmon_engine.wording import percent

_LEAST_IDLE_SHARE = 0.5  # below it, a pool's idle time is its room for peaks

_IDLE = f"""
SELECT
    pool, is_empty, sum(h.device_s) AS device_s, sum(h.idle_s) AS idle_s, sum(h.usd) AS usd,
    sum(h.joules) AS joules, sum(h.grams) AS grams, sum(h.embodied) AS embodied
FROM (
    SELECT
        pool, sum(p.request_s) = 0 AS is_empty, sum(p.device_s) AS device_s,
        sum(p.idle_s) AS idle_s, sum(p.idle_cost_usd) AS usd, sum(o.carbon_g) AS grams,
        sum(p.idle_j + coalesce(p.idle_host_j, 0)) AS joules,
        sumIf(p.idle_embodied_g, o.carbon_g IS NOT NULL) AS embodied
    FROM (SELECT * FROM pool_energy WHERE {WINDOWS} AND %s) AS p
    LEFT JOIN (
        SELECT bucket, pool, carbon_g FROM overheads FINAL WHERE kind = 'idle' AND {WINDOWS}
    ) AS o USING (bucket, pool)
    GROUP BY pool, toStartOfHour(bucket)
) AS h
GROUP BY pool, is_empty HAVING device_s > 0 ORDER BY pool"""


class Idle(NamedTuple):
    pool: str
    title: str
    assumption: str
    saving: Amount
    share: float  # of the pool's time


def idle_pools(store: Store, settings: Settings, scope: Scope) -> Iterator[Idle]:
    """Under a filter, the pools that its calls used count in full."""
    used = f"pool IN (SELECT pool FROM {scope.facts})" if scope.where else "1"
    rows = store.rows(_IDLE % used, **scope.times)
    for name in dict.fromkeys(row["pool"] for row in rows):
        own = [row for row in rows if row["pool"] == name]
        empty = [row for row in own if row["is_empty"]]
        device_s, idle_s = _sum(own, "device_s") or 1, _sum(own, "idle_s") or 0
        empty_s = _sum(empty, "idle_s") or 0
        pool = settings.section("pools", Pools).get(name) or Pool()
        if empty_s > 0 and (pool.owned or 2 * empty_s >= idle_s):
            counted, title = empty, "Switch it off in the hours without a request"
            assumption = "Those hours can be foreseen, or a request can wait for a cold start."
            if len(empty) == len(own):
                assumption = "No call names this pool. If it does work, give its calls that pool."
        elif idle_s >= _LEAST_IDLE_SHARE * device_s and not pool.owned:
            counted, title = own, "Share its GPUs, or rent them by the second"
            assumption = (
                "This is the most to gain: it takes other work to fill every pause, or a host "
                "that bills only busy seconds at the same rate."
            )
        else:
            continue
        usd, grams = _sum(counted, "usd"), _sum(counted, "grams")
        if pool.owned:
            assumption += " Its hardware is owned, so only electricity is saved."
            usd = (_sum(counted, "joules") or 0) * pool_site(settings, name).usd_per_j
            usd = None if math.isnan(usd) else usd
            grams = grams and grams - (_sum(counted, "embodied") or 0)
        facts = (
            f"It is idle {percent(idle_s / device_s)} of the time, and "
            f"{percent(empty_s / device_s)} of its hours have no request."
        )
        share = (_sum(counted, "idle_s") or 0) / device_s
        yield Idle(name, title, f"{facts} {assumption}", Amount(usd, grams), share)


def _sum(rows: list[Row], name: str) -> float | None:
    known = [row[name] for row in rows if row[name] is not None]
    return sum(known) if known else None
