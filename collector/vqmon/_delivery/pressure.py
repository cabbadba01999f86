"""Scans fewer calls for personal data when the writer falls behind, so that no event is dropped.

Scanning and redacting text is nearly all that a long reply costs. The share that is scanned goes
into each scanned event, so that rates stay unbiased, and the rest are counted in the ledger.
"""

import math
import threading

_BACKLOG_S = 2.0  # of CPU time, if all that waits were scanned
_CROWD_ITEMS = 10_000
_MEMORY_ITEMS = 32  # how many of the latest scans the estimate of their cost rests on
_MOST_HALVINGS = 10


class Pressure:
    def __init__(self) -> None:
        self.share = 1.0
        self.skipped = 0
        self.writer: int | None = None  # the thread that is emptying the queue
        self._cpu_s = 0.0
        self._items = float(_MEMORY_ITEMS)

    def observe(self, cpu_s: float, scanned: int) -> None:
        kept = math.exp(-max(scanned, 1) / _MEMORY_ITEMS)
        self._cpu_s = self._cpu_s * kept + cpu_s
        self._items = self._items * kept + max(scanned, 1)

    def adjust(self, waiting: int, left_s: float) -> None:
        """`left_s` is the time left for scanning, which is finite only at exit."""
        if left_s <= 0:
            self.share = 0.0
            return
        backlog_s = waiting * self._cpu_s / self._items
        excess = max(backlog_s / min(_BACKLOG_S, left_s / 2), (waiting / _CROWD_ITEMS) ** 4, 1)
        self.share = 0.5 ** min(math.ceil(math.log2(excess)), _MOST_HALVINGS)


current = Pressure()


def scan_share(key: int) -> float:
    """The share of calls that are scanned now, or 0 if this root call's tree is to be skipped."""
    pressure = current
    is_writer = pressure.writer == threading.get_ident()
    # The key's lowest 32 bits decide whether text is kept, so these are independent of that.
    if is_writer and (key >> 32 & 0xFFFFFFFF) < pressure.share * 2**32:
        return pressure.share
    pressure.skipped += 1
    return 0.0


def start_afresh() -> Pressure:
    global current
    current = Pressure()
    return current
