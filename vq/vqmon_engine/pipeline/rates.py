"""Stores the value settings and each day's overheads as rates, for the views to apply."""

import hashlib
from collections import defaultdict
from collections.abc import Callable
from itertools import takewhile
from typing import Any

from vqmon_engine.jobs import Context, Job, Windows
from vqmon_engine.pillars.value import AppValue, ValueSettings
from vqmon_engine.store import Store
from vqmon_model.durations import DAY_S

_MOST_QUIET_DAYS = 7


def applied_value_settings(store: Store) -> dict[str, Any]:
    return dict((store.load_state("day_rates") or {}).get("settings", {}))


def unrated_days(store: Store) -> list[int]:
    """Days that the value settings have yet to be applied to."""
    return store.column(f"""
        SELECT DISTINCT toUInt32(bucket) FROM unit_rollup
        WHERE grain = {DAY_S}
            AND (toDate(bucket), app, pool) NOT IN (SELECT day, app, pool FROM day_rates FINAL)""")


def _share_out(context: Context) -> None:
    store = context.store
    settings = context.settings.section("value", ValueSettings)
    rates = _rates(context, settings)
    digest = hashlib.sha256(repr(rates).encode()).hexdigest()
    applied = {"rates": digest, "settings": settings.model_dump()}
    if applied != store.load_state("day_rates"):
        unrated = _hours_of(store, unrated_days(store))
        store.replace_rows("day_rates", "1", rates)
        store.touch("first_rates", unrated)  # scored before this, they had no imputed value
        store.save_state("day_rates", applied)


def _hours_of(store: Store, days: list[int]) -> list[float]:
    if not days:
        return []
    within = Windows(days, DAY_S).sql("bucket")
    return store.column(f"SELECT DISTINCT bucket FROM unit_rollup WHERE grain = 3600 AND {within}")


def _rates(context: Context, settings: ValueSettings) -> list[dict[str, object]]:
    traffic = context.store.rows(f"""
        SELECT toUInt32(bucket) AS day, app, pool, sum(calls) AS calls, sum(pool_energy_j) AS joules
        FROM unit_rollup WHERE grain = {DAY_S} GROUP BY day, app, pool ORDER BY day, app, pool""")
    overheads = context.store.rows("""
        SELECT toUInt32(toStartOfDay(bucket)) AS day, kind, if(kind = 'idle', pool, app) AS owner,
            coalesce(sum(cost_usd), 0) AS usd, coalesce(sum(carbon_g), 0) AS grams
        FROM overheads FINAL GROUP BY day, kind, owner""")
    spent = {(row["day"], row["kind"], row["owner"]): row for row in overheads}
    bases: dict[tuple[int, str, str], float] = defaultdict(float)
    for row in traffic:
        bases[row["day"], "all", ""] += row["calls"]
        bases[row["day"], "app", row["app"]] += row["calls"]
        bases[row["day"], "pool", row["pool"]] += row["joules"]

    def per(amount_on: Callable[[int], float], day: int, among: str, owner: str) -> float:
        """The amount of the day, and of the quiet days just before it, per call or joule."""
        earlier = range(day - DAY_S, day - (_MOST_QUIET_DAYS + 1) * DAY_S, -DAY_S)
        quiet = list(takewhile(lambda before: not bases.get((before, among, owner)), earlier))
        # After a week without traffic, the app or pool counts as having been out of service.
        days = [day, *(quiet if len(quiet) < _MOST_QUIET_DAYS else ())]
        base = bases[day, among, owner]
        return sum(map(amount_on, days)) / base if base else 0.0

    def fixed(of: AppValue) -> Callable[[int], float]:
        return lambda day: of.fixed_usd_per_day * min(max((context.now - day) / DAY_S, 0), 1)

    def overhead(kind: str, owner: str, unit: str) -> Callable[[int], float]:
        return lambda day: spent.get((day, kind, owner), {}).get(unit, 0.0)

    rates: list[dict[str, object]] = []
    for row in traffic:
        day, app, pool = row["day"], row["app"], row["pool"]
        own = settings.apps.get(app, AppValue())
        incident_usd = settings.incident_usd if own.incident_usd is None else own.incident_usd
        valuation, success_usd = settings.valuation(app)
        rates.append(
            {
                "day": day // DAY_S,
                "app": app,
                "pool": pool,
                "valuation": valuation,
                "success_usd": success_usd,
                "incident_usd": incident_usd or 0,
                "carbon_usd_per_g": settings.carbon_usd_per_tonne / 1e6,
                "fixed_usd_per_call": per(fixed(settings), day, "all", "")
                + per(fixed(own), day, "app", app),
                "judge_usd_per_call": per(overhead("judge", app, "usd"), day, "app", app),
                "idle_usd_per_j": per(overhead("idle", pool, "usd"), day, "pool", pool),
                "idle_g_per_j": per(overhead("idle", pool, "grams"), day, "pool", pool),
            }
        )
    return rates


# Its tasks only wake it: new overheads, or an app's first calls of a day.
job = Job("rates", lambda *_: None, tick=_share_out, every_s=3, idle_s=60, rest=20)
