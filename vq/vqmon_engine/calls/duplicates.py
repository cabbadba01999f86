"""Hides copies of a call that the raw table's key cannot collapse."""

from vqmon_engine.jobs import Context, Job, Windows


def _hide(context: Context, windows: Windows) -> None:
    store = context.store
    # Of one id under several times, the earliest stays, whichever arrived first.
    copies = f"""
        SELECT arrayJoin(arrayPopFront(arraySort(groupUniqArray(i.ts)))) AS ts, id
        FROM call_index AS i
        WHERE id IN (SELECT id FROM raw_calls WHERE {windows.sql()})
        GROUP BY id HAVING min(i.ts) != max(i.ts)"""
    if times := store.column(f"SELECT DISTINCT toStartOfFiveMinutes(ts) FROM ({copies})"):
        store.execute(f"INSERT INTO duplicate_calls (ts, id) {copies}")
        store.touch("events", times)


job = Job("duplicates", _hide, inputs=("calls",), output="events")
