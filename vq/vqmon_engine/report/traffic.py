"""Counts, latency, tokens and energy of the calls that began in a period."""

import math

from vqmon_engine.jobs import WINDOW_S
from vqmon_engine.pillars.footprint.carbon.summary import WINDOWS
from vqmon_engine.store import Row, Store
from vqmon_engine.store.binding import bind
from vqmon_model import call_measures as m
from vqmon_model.dimensions import PLACE, PLACE_SQL
from vqmon_model.fact_sums import OF_FACTS
from vqmon_model.facts import CALL_LABELS
from vqmon_model.where import Where

_TOTALS: dict[str, object] = {
    **{
        name: f"sum(c.{name})"
        for name in (
            "calls", "errors", "requests", "input_tokens", "cache_read_tokens",
            "cache_write_tokens", "output_tokens", "reasoning_tokens", "cache_saving_usd",
            "energy_j", "host_energy_j", "carbon_g", "embodied_g",
        )
    },
    "direct_cost_usd": "sum(c.cost_usd)",
    "unpriced_requests": "sum(c.unpriced)",
    "latency_coverage": m.LATENCY_COVERAGE,
    "usage_coverage": m.USAGE_COVERAGE,
    "energy_coverage": m.ENERGY_COVERAGE,
    "carbon_coverage": m.CARBON_COVERAGE,
    "sampled_share": m.SAMPLED_SHARE,
    "scanned_share": m.SCANNED_SHARE,
    **{
        f"{name}_{rank}_s": m.percentile(name, rank)
        for name in ("latency", "ttft")
        for rank in m.PERCENTILES
    },
}  # fmt: skip


def is_summed(where: Where) -> bool:
    """Whether the stored sums can answer this filter.

    They cannot for `name`: sums use each call's own name, but the filter means the root's.
    """
    return where.fits_sums() and "name" not in where.values


def call_sums(start: float, end: float, where: Where) -> str:
    """Rollup rows for the whole windows inside the period, and fresh sums for its two ends."""
    first = min(math.ceil(start / WINDOW_S) * WINDOW_S, end)
    last = max(end // WINDOW_S * WINDOW_S, first)
    if not is_summed(where):
        first = last = end
    labels = ", ".join([*PLACE, "variants", *CALL_LABELS])
    fresh = ", ".join(f"{sql} AS {name}" for name, sql in OF_FACTS.items())
    ends = "((ts >= {start:Time} AND ts < {first:Time}) OR (ts >= {last:Time} AND ts < {end:Time}))"
    return bind(
        f"""(
            SELECT * FROM (
                SELECT {labels}, {", ".join(OF_FACTS)} FROM call_sums
                WHERE grain = {WINDOW_S} AND bucket >= {{first:Time}} AND bucket < {{last:Time}}
                    AND {where.sql("sums") if is_summed(where) else "false"}
                UNION ALL
                SELECT {labels}, {fresh}
                FROM (
                    SELECT *, {PLACE_SQL} FROM facts FINAL WHERE {ends} AND {where.sql("facts")}
                ) AS f
                GROUP BY {labels}
            )
        ) AS c""",
        {"start": start, "first": first, "last": last, "end": end},
    )


def totals(store: Store, source: str) -> Row:
    select = ", ".join(f"{sql} AS {name}" for name, sql in _TOTALS.items())
    return store.rows(f"SELECT {select} FROM {source}")[0]


def energy(store: Store, source: str, start: float, end: float) -> Row:
    by_pool = f"SELECT {m.ENERGY_BY_POOL} FROM {source} GROUP BY c.pool"
    return store.rows(
        f"""
        SELECT {m.TOTAL_ENERGY} AS total_energy_j, {m.IDLE_ENERGY} AS idle_energy_j,
            {m.MEASURED_SHARE} AS measured_share
        FROM {m.with_idle(by_pool, WINDOWS)}""",
        start=start,
        end=end,
    )[0]


def models(store: Store, source: str) -> list[Row]:
    return store.rows(f"""
        SELECT provider, model, pool, sum(c.requests) AS requests,
            sum(c.input_tokens) AS input_tokens, sum(c.output_tokens) AS output_tokens,
            sum(c.cost_usd) AS direct_cost_usd, sumMap(c.unpriced_reasons) AS unpriced,
            arraySort(groupUniqArrayIf(c.energy_source, c.energy_source != '')) AS energy_sources,
            arraySort(groupUniqArrayIf(c.carbon_source, c.carbon_source != '')) AS carbon_sources
        FROM {source} GROUP BY provider, model, pool HAVING requests > 0
        ORDER BY requests DESC, model LIMIT 200""")
