"""Our side: what the store has for the days of a bill."""

from collections.abc import Iterator
from typing import NamedTuple

from vqmon.settings import Settings
from vqmon_engine.analysis.reconcile.bills import FEES
from vqmon_engine.pillars.cost import catalogue
from vqmon_engine.pillars.cost.rates import Group, locate
from vqmon_engine.store import Store
from vqmon_model.durations import DAY_S

_REQUESTS = """
SELECT
    intDiv(toUnixTimestamp(ts), 86400) AS day, provider, endpoint, model, pool,
    unpriced_reason AS reason, unpriced,
    cost_source IN ('partial_usage', 'lower_bound') AS is_short,
    sum(cost_usd) AS usd, countIf(status != 'error' OR has_usage) AS requests,
    sum(input_tokens) AS inputs, sum(cache_read_tokens) AS reads, sum(output_tokens) AS outputs,
    arrayMap(n -> toFloat64(n), [%s]) AS fees
FROM call_facts
WHERE ts >= {start:Time} AND ts < {end:Time} AND is_request
    AND ({app:String} = '' OR app = {app:String})
GROUP BY day, provider, endpoint, model, pool, reason, unpriced, is_short
HAVING requests > 0
"""


class Entry(NamedTuple):
    day: int
    provider: str
    model: str
    usd: float
    counts: dict[str, float]
    fees: dict[str, float]  # how many, by the name of the fee
    shortfall: str  # why `usd` is less than these requests cost, if it is


def model_names(store: Store) -> list[str]:
    return store.column("SELECT DISTINCT model FROM call_sums WHERE grain = 86400 LIMIT 10000")


def entries(store: Store, settings: Settings, start: int, end: int, app: str) -> Iterator[Entry]:
    fees = ", ".join(f"sum(usage['{unit}'])" for unit in FEES.values())
    for row in store.rows(_REQUESTS % fees, start=start * DAY_S, end=end * DAY_S, app=app):
        group = Group(row["provider"], row["endpoint"], row["model"], "", "", row["pool"])
        group = locate(settings, group)
        if group.pool:
            continue
        lack = "priced as lower bounds" if row["is_short"] else "unpriced" * row["unpriced"]
        yield Entry(
            row["day"],
            catalogue.provider_id(group.provider) or group.provider or group.endpoint,
            row["model"],
            row["usd"] or 0.0,
            {
                "requests": row["requests"],
                "input_tokens": row["inputs"] or 0,
                "cache_read_tokens": row["reads"] or 0,
                "output_tokens": row["outputs"] or 0,
            },
            dict(zip(FEES, row["fees"], strict=True)),
            f"{lack} ({row['reason']})" if lack and row["reason"] else lack,
        )
