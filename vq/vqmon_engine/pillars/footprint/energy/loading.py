"""Reads the calls and GPU intervals of pools into arrays."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vqmon import ranges
from vqmon_engine.jobs import Windows
from vqmon_engine.pillars.footprint.energy.meter import SHORTEST_S
from vqmon_engine.pillars.footprint.energy.spans import LONGEST_S, REQUEST_S
from vqmon_engine.store import Store
from vqmon_model.dimensions import POOL

Records = NDArray[np.void]

_CALL_COLUMNS = {
    "key": ("cityHash64(id)", "<u8"),
    "offset": ("coalesce(request_offset_s, 0)", "<f8"),
    "length": (f"assumeNotNull({REQUEST_S})", "<f8"),
    "ttft": ("coalesce(ttft_s, nan)", "<f8"),
    "prompt": ("coalesce(input_tokens - toFloat64(coalesce(cache_read_tokens, 0)), nan)", "<f8"),
    "output": ("coalesce(toFloat64(output_tokens), nan)", "<f8"),
}
_GPU_COLUMNS = {
    "offset": ("toFloat64(0)", "<f8"),
    "length": (f"greatest(duration_s, {SHORTEST_S})", "<f8"),
    "energy_j": ("energy_j", "<f8"),
    "host_j": ("coalesce(host_energy_j, 0)", "<f8"),
}
# Implausibly long intervals are skipped, as the fold may not have set them aside yet.
INTERVALS = f"""
    SELECT *, toFloat64(ts) + greatest(duration_s, {SHORTEST_S}) AS finish FROM raw_gpu FINAL
    WHERE duration_s <= {ranges.SAMPLE_S}"""
# The calls that ran on a pool, with its name as `served_by`. The fold has found out which.
POOLED = f"""
    SELECT * FROM call_events
    INNER JOIN (
        SELECT ts, id, toString(place[{POOL + 1}]) AS served_by FROM facts FINAL
        WHERE energy_coverage IS NOT NULL
    ) AS f USING (ts, id)"""
# Those of them that are requests of known length, with the Unix time `finish` at which each ends.
POOL_CALLS = f"""
    SELECT *, toFloat64(ts) + coalesce(request_offset_s, 0) + coalesce({REQUEST_S}, nan) AS finish
    FROM ({POOLED}) WHERE is_request AND finish - toFloat64(ts) <= {LONGEST_S}"""


class Sampler(NamedTuple):
    pool: str
    device: str
    zone: str
    method: str
    host_method: str


class Rows:
    """Records in order of time. Their field `label` is a position in `labels`."""

    def __init__(self, records: Records, labels: Sequence[tuple[str, ...]]) -> None:
        self.labels = labels
        self.none = records[:0]
        self._records = records
        self._ts = records["ts_us"] / 1e6
        self._reach = np.maximum.accumulate(self._ts + records["offset"] + records["length"])

    def overlapping(self, origin: int, start: float, end: float) -> Records:
        """The records that run between `start` and `end`, in seconds from `origin`."""
        first = self._reach.searchsorted(origin + start - 1)
        near = self._records[first : self._ts.searchsorted(origin + end)]
        begins = starts(near, origin)
        found: Records = near[(begins < end) & (begins + near["length"] > start)]
        return found


def starts(records: Records, origin: int) -> NDArray[np.float64]:
    seconds: NDArray[np.float64] = (records["ts_us"] - origin * 10**6) / 1e6 + records["offset"]
    return seconds


def load_calls(store: Store, windows: Windows) -> Rows:
    return _load(store, POOL_CALLS, windows, ("served_by",), _CALL_COLUMNS)


def load_intervals(store: Store, windows: Windows) -> Rows:
    return _load(store, INTERVALS, windows, Sampler._fields, _GPU_COLUMNS)


def _load(
    store: Store,
    source: str,
    windows: Windows,
    labels: Sequence[str],
    columns: dict[str, tuple[str, str]],
) -> Rows:
    names = ", ".join(labels)
    rows = f"FROM ({source}) WHERE {windows.sql()}"
    found = store.columns(
        f"SELECT DISTINCT cityHash64({names}) AS hash, {names} {rows} ORDER BY {names}"
    )
    hashes = found.pop("hash")
    columns = {
        "ts_us": ("toUnixTimestamp64Micro(ts)", "<i8"),
        "label": (
            f"toInt32(indexOf(CAST({hashes} AS Array(UInt64)), cityHash64({names})) - 1)",
            "<i4",
        ),
        **columns,
    }
    layout: Any = [(name, kind) for name, (_, kind) in columns.items()]
    select = ", ".join(expression for expression, _ in columns.values())
    data = (
        store.execute(f"SELECT {select} {rows} ORDER BY ts, id FORMAT RowBinary") if hashes else b""
    )
    records = np.frombuffer(data, layout)
    # Drop rows whose label arrived between the two queries: their window is queued again anyway.
    return Rows(records[records["label"] >= 0], list(zip(*found.values(), strict=True)))
