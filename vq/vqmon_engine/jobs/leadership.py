"""Picks one of several engines on a ClickHouse server to run a lane.

Figures do not depend on it, as jobs are idempotent. It saves double work and double messages.
"""

import uuid

from vqmon_engine.store.queries import Store

LEASE_S = 120


class Leadership:
    def __init__(self, store: Store, lane: str) -> None:
        self._store = store
        self._row = {"lane": lane, "engine": uuid.uuid4().hex}

    def claim(self) -> bool:
        """Renew this engine's claim. The oldest claim that has not lapsed leads."""
        if self._store.kind != "server":
            return True
        live = f"""
            FROM engines FINAL
            WHERE lane = {{lane:String}} AND active AND seen > now64(6) - {LEASE_S}"""
        self._store.execute(
            f"""
            INSERT INTO engines (lane, engine, since, active)
            SELECT {{lane:String}}, {{engine:String}}, coalesce(minOrNull(since), now64(6)), true
            {live} AND engine = {{engine:String}}""",
            **self._row,
        )
        leader = self._store.value(f"SELECT engine {live} ORDER BY since, engine", **self._row)
        return bool(leader == self._row["engine"])

    def release(self) -> None:
        if self._store.kind == "server":
            self._store.insert("engines", [{**self._row, "active": False}])
