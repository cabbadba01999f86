"""Has the fold redo those unpriced calls that new settings, or a new price list, can price.

A call that has its price keeps it: only `vqmon compute --since` rewrites what was reported.
"""

from importlib.metadata import version

from vqmon.settings import Settings
from vqmon_engine.jobs import Context, Job, Windows
from vqmon_engine.pillars.cost.pricing import Pricer
from vqmon_engine.pillars.cost.rates import Group, locate
from vqmon_engine.pillars.footprint.energy.settings import Pools
from vqmon_engine.pipeline import reading
from vqmon_engine.pipeline.reading import Sent
from vqmon_engine.reloading import digest
from vqmon_engine.store import Store
from vqmon_model import tasks
from vqmon_model.durations import DAY_S

_PAGE = 100_000
# Calls of one day that have the same `kin` gain a price together.
_UNPRICED = """
    SELECT toUnixTimestamp64Micro(ts) AS ts_us, id, has_bound, toString(cityHash64(
        provider, endpoint, model, request_model, service_tier, pool, toString(billing),
        toString(mapKeys(usage)), price_problem, has_bound)) AS kin
    FROM raw_calls JOIN (
        SELECT ts, id, price_problem, cost_usd IS NOT NULL AS has_bound
        FROM facts FINAL WHERE {day} AND unpriced
    ) AS f USING (ts, id) WHERE {day}"""


def _reprice(context: Context) -> None:
    store, settings = context.store, context.settings
    basis = [digest(settings, "prices", "endpoints", "pools"), version("genai-prices")]
    last = store.load_state("prices") or {}
    before = last["before"] if last.get("basis") == basis else 2**32
    if not before:
        return
    days = store.column(f"""
        SELECT DISTINCT toUInt32(bucket) AS day FROM call_sums
        WHERE grain = {DAY_S} AND unpriced > 0 AND day < {before} ORDER BY day DESC""")
    before = 0
    for done, day in enumerate(days, 1):
        _reprice_day(store, settings, _UNPRICED.format(day=Windows([day], DAY_S).sql()))
        if not context.carry_on(done, len(days)):
            before = day
            break
    # A command that shares the store of `serve` does not record the repricing as done, because
    # `serve` may go on folding calls under other settings.
    if store.kind != "shared":
        store.save_state("prices", {"basis": basis, "before": before})


def _reprice_day(store: Store, settings: Settings, unpriced: str) -> None:
    kins = store.rows(f"""
        SELECT kin, any(has_bound) AS bounded, min((ts_us, id)).1 AS us, min((ts_us, id)).2 AS one
        FROM ({unpriced}) GROUP BY kin""")
    by_key = {(row["us"], row["one"]): row for row in kins}
    pricer = Pricer(settings)
    gaining = [
        row["kin"]
        for call in reading.sent_calls(store, by_key, False)
        if _gains(settings, pricer, call, (row := by_key[call.ts_us, call.id])["bounded"])
    ]
    after: tuple[int, str] = (-1, "")
    while gaining:
        page = store.columns(
            f"""
            SELECT ts_us, id FROM ({unpriced})
            WHERE kin IN {{gaining:Array(String)}} AND (ts_us, id) > ({after[0]}, {{id:String}})
            ORDER BY ts_us, id LIMIT {_PAGE}""",
            gaining=gaining,
            id=after[1],
        )
        keys = list(zip(*page.values(), strict=True))
        # The fold tells the other jobs what has changed.
        store.insert("tasks", [t for t in tasks.for_ids("redo", keys) if t.job == tasks.FOLD])
        if len(keys) < _PAGE:
            return
        after = keys[-1]


def _gains(settings: Settings, pricer: Pricer, call: Sent, is_bounded: bool) -> bool:
    group = Group(call.provider, call.endpoint, call.model, call.request_model, "", call.pool)
    pool = settings.section("pools", Pools).get(locate(settings, group).pool)
    if pool and (pool.usd_per_hour is not None or pool.electricity_usd_per_kwh is not None):
        return True
    try:
        price = pricer.price(call)
    except Exception:  # the fold has named the error as the call's reason
        return False
    return price.usd is not None and not (is_bounded and price.problem)


job = Job("prices", tick=_reprice, reads_events=True, exclusive=True)
