"""Hides copies of a call that the raw table's key cannot collapse."""

from vqmon_engine.calls import spans
from vqmon_engine.jobs import Context, Job, Windows
from vqmon_engine.store import Store


def _settle(context: Context, windows: Windows) -> None:
    _hide_later_copies(context.store, windows)
    spans.settle(context.store, windows)


def _hide_later_copies(store: Store, windows: Windows) -> None:
    # Of one id under several times, the earliest stays, whichever arrived first.
    repeated = f"""
        SELECT id FROM call_index WHERE id IN (SELECT id FROM raw_calls WHERE {windows.sql()})
        GROUP BY id HAVING min(ts) != max(ts)"""
    copies = f"""
        SELECT arrayJoin(arrayPopFront(arraySort(groupUniqArray(i.ts)))) AS ts, id
        FROM call_index AS i WHERE id IN ({repeated}) GROUP BY id"""
    if times := store.column(f"SELECT DISTINCT toStartOfFiveMinutes(ts) FROM ({copies})"):
        store.execute(f"INSERT INTO duplicate_calls (ts, id) {copies}")
        store.touch("events", times)


job = Job("duplicates", _settle, inputs=("calls",), output="events")
