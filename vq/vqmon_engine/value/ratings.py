"""Points new feedback at the window of its call or conversation, however old that is."""

from vqmon_engine.jobs import Context, Job, Windows


def _route(context: Context, windows: Windows) -> None:
    # Feedback that comes before its call needs nothing here: the call's arrival picks it up.
    new = f"FROM raw_feedback WHERE {windows.sql()}"
    times = context.store.column(f"""
        SELECT toStartOfFiveMinutes(ts) FROM call_index WHERE id IN (SELECT call_id {new})
        UNION DISTINCT
        SELECT max(bucket) FROM unit_parts
        WHERE unit IN (SELECT concat('c:', conversation) {new} AND call_id = '')
        GROUP BY unit""")
    context.store.touch("ratings", times)


job = Job("ratings", _route, inputs=("feedback",))
