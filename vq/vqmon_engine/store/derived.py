"""Makes the derived tables and the views, and has the tables filled again when they change."""

import hashlib
from collections.abc import Callable

from vqmon_engine.store import bars, journal, queue
from vqmon_engine.store.queries import Store
from vqmon_model import dimension_days, dimensions, facts, implausible, tables, views

# A call keeps the price and the site that it was given, whatever the settings say by now.
_KEEP = (
    """
    INSERT INTO call_costs (ts, id, price_usd, price_source, price_problem, cache_saving_usd)
    SELECT ts, id, token_cost_usd, price_source, price_problem, cache_saving_usd
    FROM facts FINAL WHERE price_source != 'reported'""",
    """
    INSERT INTO call_energy (ts, id, energy_j, site_zone, site_pue)
    SELECT ts, id, energy_j, site_zone, site_pue
    FROM facts FINAL WHERE energy_j IS NOT NULL AND energy_coverage IS NULL""",
)


def fingerprint() -> str:
    layouts = [
        *tables.statements(),
        dimensions.PLACE,
        facts.CALL_LABELS + facts.CALL_SUMS,
        facts.UNIT_LABELS + facts.UNIT_SUMS,
        (facts.BY_CATEGORY, *facts.SAFETY_SUMS),
    ]
    return hashlib.sha256(repr(layouts).encode()).hexdigest()[:16]


def refresh(store: Store, adapt: Callable[[str], str], anew: bool = False) -> None:
    """Every step can be repeated, so a killed run resumes."""
    if anew or store.load_state("derived") != fingerprint():
        _empty(store, adapt)
    for statement in [dimension_days.ADD_COLUMNS, *views.statements()]:
        store.execute(statement)
    for statement in implausible.statements():
        store.execute(adapt(statement))
    if store.value("SELECT count() FROM deleted_events"):
        bars.put_up(store)


def _empty(store: Store, adapt: Callable[[str], str]) -> None:
    if store.value("EXISTS TABLE facts"):
        for statement in _KEEP:
            store.execute(statement)
    for table, statement in zip(tables.TABLES.values(), tables.statements(), strict=True):
        store.execute(adapt(f"DROP TABLE IF EXISTS {table} SYNC"))
        store.execute(adapt(statement))
    # Commit an empty batch, so that `journal.recover` cannot write the last batch to the new
    # tables.
    journal.commit(store, journal.latest(store).batch + 1, {}, [])
    queue.post_since(store, "rebuild", 0)
    store.save_state("derived", fingerprint())


def drop_kept(store: Store) -> None:
    """Deletes the prices and sites saved for a rebuild, once the new facts hold them."""
    if store.value("SELECT count() FROM call_costs") and not queue.is_rebuilding(store):
        store.execute("ALTER TABLE call_energy DELETE WHERE energy_coverage IS NULL")
        store.execute("TRUNCATE TABLE call_costs")
