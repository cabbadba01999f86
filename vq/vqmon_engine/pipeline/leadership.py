"""Picks one of several engines on a ClickHouse server to run a lane.

Figures do not depend on it, as jobs are idempotent. It saves double work and double messages.
"""

import math
import time
import uuid

from vqmon_engine.store.queries import Store

LEASE_S = 120
_RENEW_S = 20


def _live() -> str:
    return f"""
        FROM engines FINAL
        WHERE lane = {{lane:String}} AND active AND abs(seen - now64(6)) < {LEASE_S}"""


def is_led(store: Store, lane: str) -> bool:
    return bool(store.value(f"SELECT count() {_live()}", lane=lane))


class Leadership:
    def __init__(self, store: Store, lane: str) -> None:
        self._store = store
        self._row = {"lane": lane, "engine": uuid.uuid4().hex}
        self._leads, self._renewed = False, -math.inf

    def claim(self, *, fresh: bool = True) -> bool:
        """Renew this engine's claim. The oldest claim that has not lapsed leads."""
        if self._store.kind != "server":
            return True
        if not fresh and time.monotonic() < self._renewed + _RENEW_S:
            return self._leads
        self._store.execute(
            f"""
            INSERT INTO engines (lane, engine, since, active)
            SELECT {{lane:String}}, {{engine:String}}, coalesce(minOrNull(since), now64(6)), true
            {_live()} AND engine = {{engine:String}}""",
            **self._row,
        )
        leader = self._store.value(f"SELECT engine {_live()} ORDER BY since, engine", **self._row)
        self._leads, self._renewed = bool(leader == self._row["engine"]), time.monotonic()
        return self._leads

    def release(self) -> None:
        if self._store.kind == "server":
            self._store.insert("engines", [{**self._row, "active": False}])
