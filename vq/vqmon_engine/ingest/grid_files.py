"""Reads grid intensity from the downloads of Electricity Maps, NESO and RTE, or any table."""

import itertools
import re
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

from vqmon.errors import VqmonError
from vqmon_engine.ingest.grid_layouts import ZONES, Hints, Layout, open_table
from vqmon_engine.ingest.spreadsheets import Row, Table
from vqmon_engine.ingest.textfiles import open_text
from vqmon_engine.jobs import WINDOW_S
from vqmon_engine.pillars.footprint.carbon.grid import LONGEST_STEP_S, MOST_G_PER_KWH, Point
from vqmon_engine.pillars.footprint.zones import canonical
from vqmon_engine.times import iso

_ESTIMATED = ("data_estimated", "estimated")
_WITH_OFFSET = re.compile(r":\d\d(\.\d+)? ?(z|utc|[+-]\d\d(:?\d\d)?)$|^[\d.]{9,}$", re.I)
_EMPTY = {"", "-", "n/a", "na", "#n/a", "nan", "nd", "null", "none"}
_YES = {"true", "t", "yes", "y", "1", "1.0", "wahr", "vrai", "verdadero", "vero", "waar"}


def read_points(path: Path, hints: Hints) -> list[Point]:
    """All of a file's points. One bad row raises, as the others may then be wrong too."""
    with open_text(path, hints.encoding) as file:
        table, layout = open_table(file, hints)
        found: dict[tuple[str, str, int], Point] = {}
        for row in table:
            try:
                for point in _points(row, table, layout):
                    _add(found, point)
            except ValueError as error:
                raise VqmonError(f"{file.name}, line {row.line}: {_with_flag(error)}") from None
        if not found:
            raise VqmonError(f"{file.name} holds no intensity")
        points: list[Point] = []
        for _, series in itertools.groupby(sorted(found.values()), key=lambda point: point[:2]):
            points += _with_steps(file.name, list(series))
        return points


def _points(row: Row, table: Table, layout: Layout) -> list[Point]:
    if layout.source == "rte" and len(row.cells) == 1:
        return []  # the disclaimer on the last line
    if row.problem:
        raise ValueError(row.problem)
    cells = {name: text for name, text in row.cells.items() if text.lower() not in _EMPTY}
    estimated = any(cells.get(name, "").lower() in _YES for name in _ESTIMATED)
    columns = {name: layout.bases[name] for name in sorted(cells.keys() & layout.bases.keys())}
    if not columns and layout.forecast in cells:
        columns, estimated = {layout.forecast: "direct"}, True
    if not columns:
        return []
    if not cells.keys() >= set(layout.time):
        raise ValueError("the time is missing")
    written = cells[layout.time[-1]]
    if len(layout.time) > 1 and re.match(r"\d\d?:", written):  # a clock, after its day
        written = f"{cells[layout.time[0]]} {written}"
    seconds = table.notation.time(written)
    if layout.timezone and not _WITH_OFFSET.search(written):
        clock = datetime.fromtimestamp(seconds, UTC).replace(tzinfo=layout.timezone)
        seconds = clock.timestamp()
        if seconds != clock.replace(fold=1).timestamp():
            return []  # as clocks change, this time comes twice or never
    ts = round(seconds / WINDOW_S) * WINDOW_S
    if abs(ts - seconds) > 1:  # a spreadsheet's arithmetic can leave 00:59:59.999
        raise ValueError(f"{iso(seconds)} is not at a whole five minutes")
    # From the cells as written, because NA is Namibia.
    zone = layout.zone or canonical(next(filter(None, map(row.cells.get, ZONES)), ""))
    if not zone:
        raise ValueError("the zone is missing: give --zone")
    points = []
    for name, basis in columns.items():
        value = table.notation.number(cells[name])
        if not 0 <= value <= MOST_G_PER_KWH:
            raise ValueError(f"{cells[name]!r} is not between 0 and {MOST_G_PER_KWH:,} g/kWh")
        points.append(Point(zone, basis, ts, layout.usual_step_s, value, layout.source, estimated))
    return points


def _add(found: dict[tuple[str, str, int], Point], point: Point) -> None:
    if found.setdefault(point[:3], point).g_per_kwh != point.g_per_kwh:
        raise ValueError(
            f"{point.zone} has two intensities at {iso(point.ts)}: "
            "did the times lose their hours, or become local time?"
        )


def _with_steps(file: str, series: list[Point]) -> list[Point]:
    """Sets each point's duration to the smallest step between rows. Missing rows stay gaps."""
    gaps = Counter(later.ts - earlier.ts for earlier, later in itertools.pairwise(series))
    step = min(gaps, default=series[0].duration_s)
    if step > 3600 and (step != LONGEST_STEP_S or gaps[step] < gaps.total() / 2):
        if step >= 28 * LONGEST_STEP_S:
            raise VqmonError(f"{file} has monthly or yearly rows: download hourly or daily ones")
        step = series[0].duration_s
    return [point._replace(duration_s=step) for point in series]


def _with_flag(error: ValueError) -> str:
    text = str(error).replace("name the decimal mark", "give --decimal")
    return text.replace("name the order", "give --date-order")
