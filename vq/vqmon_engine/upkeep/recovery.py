"""Writes calls whose events were lost back into the store, from what their facts still hold."""

from vqmon_engine.jobs import Windows
from vqmon_engine.pipeline import retention
from vqmon_engine.store import Store
from vqmon_engine.upkeep import agreement
from vqmon_model.dimensions import PLACE

_AS_THEY_ARE = (
    "ts", "id", "arrived", "kind", "parent_id", "tags", "user", "conversation", "segment",
    "experiments", "status", "duration_s", "ttft_s", "finish_reason", "health", "logprob_mean",
    "input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens", "reasoning_tokens",
)  # fmt: skip
_COLUMNS = {
    **{name: f"f.{name}" for name in _AS_THEY_ARE},
    **{name: f"f.place[{n}]" for n, name in enumerate(PLACE, 1)},
    "source": "'recovered'",
    "zone": "f.site_zone",
    # Too little is left to price the call again, so it keeps its price, or stays unpriced.
    "cost_usd": "if(f.price_problem = '', f.token_cost_usd, NULL)",
    "endpoint": "if(f.price_problem = 'unknown endpoint', 'lost.invalid', '')",
    "usage_gap": "f.usage_gap",
    "energy_j": "if(f.energy_source = 'reported', f.energy_j, NULL)",
    "sampled": "f.sample_weight > 0",
    "sample_rate": "1 / nullIf(f.sample_weight, 0)",
    "scan_rate": "if(f.scanned, 1 / greatest(JSONExtractFloat(f.mark, 2), 1), NULL)",
    # Without the flags, the safety job would withdraw these findings when it redoes the window.
    "flags": "found.flags",
}
_FLAGS = """
    SELECT call_id, groupUniqArrayArray(arrayMap(
        place -> concat(place, ':', category, ':', subcategory),
        multiIf(side IN ('quoted', 'lookalike'), ['output', side], side = 'context', ['output'],
            [side])
    )) AS flags
    FROM raw_findings FINAL WHERE detector = 'redactor' AND %s GROUP BY call_id"""


def recover_calls(store: Store) -> int:
    """Returns how many. An event that is sent again later takes the place of its stand-in."""
    recovered = 0
    for stretch in agreement.stretches(store):
        scope = stretch.sql()
        if lost := store.value(f"SELECT count() {agreement.lost_facts(scope)}"):
            store.execute(f"""
                INSERT INTO raw_calls ({", ".join(_COLUMNS)})
                SELECT {", ".join(_COLUMNS.values())}
                FROM (SELECT * {agreement.lost_facts(scope)}) AS f
                LEFT JOIN ({_FLAGS % scope}) AS found ON found.call_id = f.id""")
            recovered += lost
    return recovered


def unfounded_calls(store: Store, has_lost_parts: bool) -> int:
    """How many root calls are in the sums, though both their events and their facts are gone.

    Without a detached part or an entry in the index to show that they were there, the sums are
    simply wrong.
    """
    expired = Windows(retention.expired_days(store), 86_400)
    kept, indexed = f"NOT {expired.sql()}", 0
    if not has_lost_parts:
        for stretch in agreement.stretches(store):
            scope = f"{stretch.sql()} AND {kept}"
            indexed += store.value(f"""
                SELECT count() FROM call_index
                WHERE {scope} AND id NOT IN (SELECT id FROM raw_calls WHERE {scope})""")
        if not indexed:
            return 0
    excess = store.value(f"""
        SELECT sum(greatest(excess, 0)) FROM (
            SELECT sum(n) AS excess FROM (
                SELECT toUInt32(bucket) AS window, toInt64(calls) AS n FROM call_sums
                WHERE grain = 300 AND NOT {expired.sql("bucket")}
                UNION ALL
                SELECT toUInt32(toStartOfFiveMinutes(ts)) AS window, -toInt64(count())
                FROM call_events WHERE is_root GROUP BY window
            ) GROUP BY window)""")
    return int(excess)


def index_calls(store: Store, which: str = "1") -> None:
    """Writes these calls into the index again, where each takes the place of its old row."""
    select = store.value("""
        SELECT as_select FROM system.tables
        WHERE database = currentDatabase() AND name = 'calls_to_index'""")
    store.execute(f"""
        INSERT INTO call_index (id, ts, parent_id, conversation, bare, arrived)
        {select.replace(" FROM ", ", arrived FROM ")} WHERE {which}""")
