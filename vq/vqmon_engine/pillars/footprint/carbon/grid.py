"""Stores points of grid intensity, and says which one holds in each window."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from vqmon.settings import Settings
from vqmon_engine.jobs import WINDOW_S, Windows
from vqmon_engine.pillars.footprint.carbon.settings import CarbonSettings
from vqmon_engine.store import Store

LONGEST_STEP_S = 86_400
MOST_G_PER_KWH = 3000  # brown coal is under half of this, so more is a wrong unit
_FINAL = 1 << 62  # added to a version, so that no estimate replaces a final figure
# Windows with calls or pool energy. Windows not yet processed are left out: their jobs will read
# the current points anyway.
BUSY_WINDOWS = f"""
    SELECT toUInt32(bucket) AS bucket FROM sums WHERE kind = 'calls' AND grain = {WINDOW_S}
    UNION ALL SELECT toUInt32(bucket) FROM pool_windows"""


class Point(NamedTuple):
    zone: str
    basis: str
    ts: int
    duration_s: int
    g_per_kwh: float
    source: str
    estimated: bool


def basis(store: Store) -> str:
    return str(store.value("SELECT argMax(basis, version) FROM grid_basis") or "lifecycle")


def adopt_basis(store: Store, settings: Settings) -> None:
    """The basis is kept in the store and changed for all of it, so that no total mixes two."""
    wanted = settings.section("carbon", CarbonSettings).basis
    if wanted and wanted != basis(store):
        store.insert("grid_basis", [{"basis": wanted, "version": store.new_version("grid_basis")}])
    _announce(store)


def save(store: Store, points: Iterable[Point]) -> int:
    """Add or revise points, and make their windows due. Returns how many changed anything."""
    given: dict[tuple[object, ...], Point] = {}
    for point in sorted(points, key=lambda point: not point.estimated):
        given[point[:4]] = point
    if not given:
        return 0
    stored = store.columns(
        """
        SELECT zone, basis, toUInt32(ts) AS start, duration_s, g_per_kwh, source, estimated
        FROM grid_points FINAL
        WHERE zone IN {zones:Array(String)} AND ts BETWEEN {first:UInt32} AND {last:UInt32}""",
        zones={point.zone for point in given.values()},
        first=min(point.ts for point in given.values()),
        last=max(point.ts for point in given.values()),
    )
    for old in map(Point._make, zip(*stored.values(), strict=True)):
        new = given.get(old[:4])
        if new and (new == old or new.estimated > old.estimated):
            del given[old[:4]]
    version = store.value(f"SELECT max(version % {_FINAL}) + 1 FROM grid_points")
    if given:
        rows = (
            point._asdict() | {"version": version + _FINAL * (not point.estimated)}
            for point in given.values()
        )
        store.insert("grid_points", rows)
    _announce(store, version if given else None)
    return len(given)


def slots(windows: Windows, zones: str = "1") -> str:
    """A SELECT of the best point for each zone and window: final before estimated, then finest.

    `zones` is a condition on the column `zone`.
    """
    first, last = (windows.starts[0], windows.starts[-1] + windows.size) if windows else (0, 0)
    return f"""
        SELECT zone, slot, best.1 AS g_per_kwh, best.2 AS source
        FROM (
            SELECT zone, slot, argMin((g_per_kwh, label), (estimated, duration_s, ts)) AS best
            FROM (
                SELECT *, concat(source, ':', basis, if(estimated, ':estimated', '')) AS label,
                    toDateTime(arrayJoin({_covered("ts", "duration_s")}), 'UTC') AS slot
                FROM grid_intensity
                WHERE {zones} AND ts BETWEEN {max(first - LONGEST_STEP_S, 0)} AND {last}
            )
            WHERE {windows.sql("slot")} GROUP BY zone, slot
        )"""


def _covered(start: str, length: str) -> str:
    """The windows whose starts lie in a span."""
    first = f"intDiv(toUInt32({start}) + {WINDOW_S - 1}, {WINDOW_S}) * {WINDOW_S}"
    return f"range(toUInt64({first}), toUInt64(toUInt32({start}) + {length}), {WINDOW_S})"


def _announce(store: Store, written: int | None = None) -> None:
    """Queue the windows of every grid change since the last call, to be computed again.

    It compares with what is stored, so a process that is killed after a write loses no correction.
    """
    series: Sequence[list[str]] = store.column(
        "SELECT DISTINCT [toString(zone), toString(basis)] AS name FROM grid_points ORDER BY name"
    )
    newest = store.value(f"SELECT max(version % {_FINAL}) FROM grid_points")
    now = {"basis": basis(store), "series": series, "version": newest}
    before = store.load_state("grid") or {"basis": "lifecycle", "series": [], "version": 0}
    if now == before and not written:
        return
    # A zone's first point on a better basis displaces its whole series on the other.
    zones = {zone for zone, name in series if [zone, name] not in before["series"]}
    changed = store.column(
        f"""
        SELECT DISTINCT bucket FROM ({BUSY_WINDOWS}) WHERE {{all:Bool}} OR bucket IN (
            SELECT arrayJoin({_covered("ts", "duration_s")}) FROM grid_points
            WHERE version % {_FINAL} > {{seen:UInt64}} OR zone IN {{zones:Array(String)}}
        )""",
        all=now["basis"] != before["basis"],
        seen=min(before["version"], (written or _FINAL) - 1),  # another writer may have got ahead
        zones=zones,
    )
    # Any task makes the fold drop the points that it holds, even if no window has calls yet.
    store.touch("grid", changed or [0])
    store.save_state("grid", now)
