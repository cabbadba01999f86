"""The judge's daily budget. A request is booked before it is sent, so a kill cannot overspend."""

import uuid
from dataclasses import asdict, dataclass, replace

from vqmon_engine.jobs import WINDOW_S, Context
from vqmon_engine.pillars.quality.settings import JudgeSettings
from vqmon_model.durations import DAY_S


@dataclass(frozen=True)
class Usage:
    input_tokens: int
    output_tokens: int
    cost_usd: float | None


@dataclass(frozen=True)
class Booking:
    id: str
    app: str
    judge: str
    usage: Usage


class Budget:
    """`share` of the limits for the UTC day of `context.now`, whoever else is spending."""

    def __init__(self, context: Context, share: float) -> None:
        limits = context.settings.section("judge", JudgeSettings)
        self._store = context.store
        self._now = context.now
        self._most_usd = share * limits.daily_usd
        self._most_requests = share * limits.daily_requests

    def reserve(self, app: str, judge: str, most: Usage) -> Booking | None:
        """Book the most that a request can use, or return None if that does not fit."""
        day = self._now // DAY_S * DAY_S
        [spent] = self._store.rows(
            """
            SELECT count() AS requests, sum(coalesce(cost_usd, 0)) AS usd FROM judge_spend FINAL
            WHERE ts >= {start:Time} AND ts < {end:Time}""",
            start=day,
            end=day + DAY_S,
        )
        if spent["requests"] >= self._most_requests:
            return None
        if spent["usd"] + (most.cost_usd or 0) > self._most_usd:
            return None
        booking = Booking(uuid.uuid4().hex, app, judge, most)
        self._write(booking, version=1)
        return booking

    def settle(self, booking: Booking, billed: Usage) -> None:
        self._write(replace(booking, usage=billed), version=2)

    def release(self, booking: Booking) -> None:
        """For a request that was not served, and so not billed."""
        self._write(booking, version=2, deleted=True)

    def _write(self, booking: Booking, version: int, deleted: bool = False) -> None:
        row = {"ts": self._now, "id": booking.id, "app": booking.app, "judge": booking.judge}
        row |= {**asdict(booking.usage), "version": version, "deleted": int(deleted)}
        self._store.insert("judge_spend", [row])
        bucket = int(self._now) // WINDOW_S * WINDOW_S
        self._store.execute(
            f"""
            INSERT INTO overheads (bucket, kind, app, pool, cost_usd, version, deleted)
            SELECT toDateTime({bucket}), 'judge', {{app:String}}, '', sum(cost_usd),
                {self._store.new_version("overheads")}, count() = 0
            FROM judge_spend FINAL
            WHERE ts >= toDateTime({bucket}) AND ts < toDateTime64({bucket + WINDOW_S}, 6)
                AND app = {{app:String}}""",
            app=booking.app,
        )
        self._store.touch("overheads", [bucket])
