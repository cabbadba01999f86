"""Records the windows that each pool call and GPU interval runs in, to save scanning for them."""

from vqmon_engine.jobs import WINDOW_S, Windows
from vqmon_engine.pillars.footprint.energy.meter import SHORTEST_S
from vqmon_engine.store import Store

LONGEST_S = 86_400  # a call that lasts longer is left out
_LENGTH = "coalesce(request_duration_s, duration_s - coalesce(request_offset_s, 0))"
# Null where it is unknown, which `greatest` would pass over.
REQUEST_S = f"if({_LENGTH} < {SHORTEST_S}, {SHORTEST_S}, {_LENGTH})"


def record(store: Store, windows: Windows, *sources: str) -> None:
    """Each source selects the `ts` of a row, and the Unix time `finish` at which it ends."""
    rows = " UNION ALL ".join(f"SELECT ts, finish FROM ({source})" for source in sources)
    store.execute(f"""
        INSERT INTO energy_spans (bucket, origin)
        SELECT arrayJoin(range(toUInt32(origin), toUInt32(max(finish)) + 1, {WINDOW_S})),
            toStartOfFiveMinutes(ts) AS origin
        FROM ({rows}) WHERE {windows.sql()} GROUP BY origin""")


def reached(store: Store, origins: Windows) -> Windows:
    return _select(store, "bucket", origins.sql("origin"))


def origins(store: Store, windows: Windows) -> Windows:
    return _select(store, "origin", windows.sql("bucket"))


def occupied(store: Store, windows: Windows) -> Windows:
    return _select(store, "bucket", windows.sql("bucket"))


def _select(store: Store, column: str, where: str) -> Windows:
    return Windows(
        store.column(f"SELECT DISTINCT toUInt32({column}) FROM energy_spans WHERE {where}")
    )
