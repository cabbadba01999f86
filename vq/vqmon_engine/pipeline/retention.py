"""Removes what has outlived its period, counted from arrival."""

from pydantic import Field

from vqmon.settings import Section
from vqmon_engine.jobs import Context, Job
from vqmon_engine.store import Store, derived, queue
from vqmon_engine.store.tidying import delete_old_files
from vqmon_model.durations import DAY_S


class RetentionSettings(Section):
    text_days: float = Field(default=30, gt=0)
    figures_days: float = Field(default=400, gt=0)


def _periods(context: Context) -> RetentionSettings:
    # Kept in the store, so that a command run without the settings file deletes nothing early.
    given = context.settings.section("retention", RetentionSettings).model_dump(exclude_unset=True)
    stored = context.store.load_state("retention") or {}
    if stored | given != stored:
        context.store.save_state("retention", stored | given)
    return RetentionSettings(**(stored | given))


def _expire(context: Context) -> None:
    store, periods = context.store, _periods(context)
    _note_expiring_days(store, _cutoff(context, periods.figures_days))
    tables = "SELECT name FROM system.tables WHERE database = currentDatabase()"
    for table in store.column(f"{tables} AND comment = 'figures'"):
        _alter(context, table, "DELETE", "1", periods.figures_days)
    texts = store.rows(f"""
        SELECT table, groupArray(name) AS names FROM system.columns
        WHERE database = currentDatabase() AND comment = 'text'
            AND table IN ({tables} AND engine LIKE '%MergeTree')
        GROUP BY table""")
    for row in texts:
        clear = ", ".join(f"{name} = NULL" for name in row["names"])
        has_text = " OR ".join(f"{name} IS NOT NULL" for name in row["names"])
        _alter(context, row["table"], f"UPDATE {clear}", has_text, periods.text_days)
    derived.drop_kept(store)
    queue.clear_done(store)


def expired_days(store: Store) -> list[int]:
    """Days that have lost calls. Tables expire separately, so these days' sums may not match."""
    return list(store.load_state("retention.days") or ())


def _note_expiring_days(store: Store, cutoff: int) -> None:
    days = "SELECT DISTINCT toUInt32(toStartOfDay(ts)) FROM facts"
    if expiring := store.column(f"{days} WHERE arrived < toDateTime({cutoff})"):
        store.save_state("retention.days", sorted({*expired_days(store), *expiring}))


def _cutoff(context: Context, days: float) -> int:
    # Whole days expire together, so that a table is rewritten once a day at most.
    step = min(DAY_S, days * DAY_S)
    return max(0, int((context.now - days * DAY_S) // step * step))


def _alter(context: Context, table: str, action: str, condition: str, days: float) -> None:
    where = f"WHERE arrived < toDateTime({_cutoff(context, days)}) AND ({condition})"
    if context.store.value(f"SELECT 1 FROM {table} {where} LIMIT 1"):
        context.store.execute(f"ALTER TABLE {table} {action} {where}")
        if context.store.kind == "embedded":
            delete_old_files(context.store, [table])


job = Job("retention", tick=_expire, lane="watch", idle_s=3600)
