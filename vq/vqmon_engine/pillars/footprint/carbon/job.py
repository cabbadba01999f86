"""The job that keeps grid intensity up to date, and the one that costs idle GPUs."""

from vqmon_engine.jobs import Context, Job, Windows
from vqmon_engine.pillars.footprint.carbon.emissions import Intensities, grams
from vqmon_engine.pillars.footprint.carbon.fetching import is_configured, keep_up
from vqmon_engine.pillars.footprint.carbon.grid import adopt_basis


def _cost_idle(context: Context, windows: Windows) -> None:
    store, scope = context.store, windows.sql("bucket")
    pools = store.rows(f"""
        SELECT toUInt32(bucket) AS start, pool, zone, pue, idle_j, idle_cost_usd, idle_embodied_g,
            idle_j + coalesce(idle_host_j, 0) AS joules
        FROM pool_energy WHERE {scope} AND idle_j IS NOT NULL""")
    intensities = Intensities()
    intensities.load(store, {row["start"] for row in pools})
    rows = []
    for row in pools:
        emitted = grams(row["joules"], row["pue"], intensities.at(row["zone"], row["start"])[0])
        known = None not in (emitted, row["idle_embodied_g"])
        rows.append(
            {
                "bucket": row["start"],
                "kind": "idle",
                "pool": row["pool"],
                "cost_usd": row["idle_cost_usd"],
                "energy_j": row["idle_j"],
                "carbon_g": emitted + row["idle_embodied_g"] if known else None,
            }
        )
    store.replace_rows("overheads", f"kind = 'idle' AND {scope}", rows)


# Not in the lane of the figures or the alerts, which a slow provider must not hold up.
basis_job = Job(
    "grid_basis", tick=lambda context: adopt_basis(context.store, context.settings),
    lane="text", idle_s=300, exclusive=True, reads_events=True,
)  # fmt: skip
fetch_job = Job(
    "grid", tick=keep_up, lane="text", idle_s=300, exclusive=True, reads_events=True,
    calls_out=is_configured,
)  # fmt: skip
idle_job = Job("idle", _cost_idle, output="overheads", every_s=30, reads_events=True)
