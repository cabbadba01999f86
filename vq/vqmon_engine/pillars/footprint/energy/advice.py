"""What doctor says about pools."""

from vqmon.settings import Settings
from vqmon_engine.pillars.cost.rates import listed_endpoint
from vqmon_engine.pillars.footprint.energy.settings import Pool, Pools
from vqmon_engine.store import Store


def pool_advice(store: Store, settings: Settings, pool: str, endpoint: str) -> str:
    """What a self-hosted model still lacks for a cost: a pool, samples or a price."""
    listed = listed_endpoint(settings, endpoint)
    pool = pool or (listed and listed.pool) or ""
    if not pool:
        where = f'under [endpoints."{endpoint}"]' if endpoint else "to vqmon.monitor"
        return (
            f'Add pool = "NAME" {where}, and run `vqmon agent --pool NAME` on the model\'s host, '
            "with or without a GPU."
        )
    methods = store.column(
        "SELECT method FROM raw_gpu WHERE pool = {pool:String} LIMIT 1", pool=pool
    )
    if not methods:
        return (
            f"Its pool was never sampled. Run `vqmon agent --pool {pool}` on the model's host, "
            "with or without a GPU. That gives no cost to earlier calls."
        )
    table = settings.section("pools", Pools).get(pool) or Pool()
    if table.usd_per_hour is None and not (table.owned and table.electricity_usd_per_kwh):
        unit = "cpu" if (methods[0] or "").startswith("cpu_") else "gpu"
        return f"Its pool has no price. Set {unit}_usd_per_hour under [pools.{pool}]."
    return (
        f"The pool {pool} has a price and samples, so the agent was not running during these "
        "calls, or its clock is off."
    )


def estimated_pools(store: Store) -> list[str]:
    """A note on each pool whose samples are not a meter's."""
    rows = store.rows("""
        SELECT DISTINCT pool, toString(arrayJoin(methods)) AS method FROM pool_energy
        WHERE method LIKE 'cpu_%' ORDER BY pool, method LIMIT 20""")
    return [
        f"The pool {row['pool']} has CPU and RAM only, and its energy is "
        f"{'an' if 'load' in row['method'] else 'partly an'} estimate: {row['method']}."
        for row in rows
    ]
