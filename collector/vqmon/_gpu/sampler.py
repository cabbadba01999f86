"""Turns readings of cards into `gpu` events. What could not be read is a gap, never a zero."""

import socket
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from vqmon import _runtime
from vqmon._gpu.cards import Card, NoCardsError
from vqmon._gpu.cpu import Processor
from vqmon._gpu.host import HostPower

_POWER_EVERY_S = 0.1  # how often NVML refreshes its power reading
_LONGEST_POWER_GAP_S = 2.0
_LONGEST_COUNTER_GAP_S = 120.0
_MOST_W = 5000.0  # a larger rise is a counter that was set, not energy that was used
_CLOCK_STEP_S = 0.05
_FIRST_SEARCH_S = 0.25
_LONGEST_SEARCH_S = 30.0


class _Mark(NamedTuple):
    wall: float
    steady: float
    joules: float


class _Track:
    """One card's readings since its last event."""

    def __init__(self, card: Card | Processor) -> None:
        self.card = card
        self.has_counter = True
        self._mark: _Mark | None = None
        self._power: tuple[float, float] | None = None
        self._integral_j = 0.0

    def integrate(self) -> None:
        watts, now = self.card.power_w(), time.monotonic()
        if self._power and now - self._power[0] <= _LONGEST_POWER_GAP_S:
            self._integral_j += (watts + self._power[1]) / 2 * (now - self._power[0])
        else:
            self._mark = None
        self._power = (now, watts)

    def close(self) -> tuple[float, float, float] | None:
        """The start, length and energy of the interval that ends now, if it can be trusted."""
        joules = self.card.counter_j() if self.has_counter else None
        if joules is None:
            self.has_counter = False
            self.integrate()
            joules = self._integral_j
        now = _Mark(time.time(), time.monotonic(), joules)
        last, self._mark = self._mark, now
        if last is None:
            return None
        length, used = now.steady - last.steady, now.joules - last.joules
        if not 0 < length <= _LONGEST_COUNTER_GAP_S or not 0 <= used <= _MOST_W * max(length, 1):
            return None
        # Intervals meet exactly, unless the wall clock was set in between.
        if abs(now.wall - last.wall - length) < _CLOCK_STEP_S and now.wall > last.wall:
            length = now.wall - last.wall
        return now.wall - length, length, used


class Sampler:
    """`find_cards` is asked again from time to time, since cards fail and models load late."""

    def __init__(
        self,
        pool: str,
        find_cards: Callable[[], Sequence[Card | Processor]],
        emit: Callable[[dict[str, Any]], object],
        interval_s: float,
        zone: str | None = None,
        host_power: HostPower | None = None,
    ) -> None:
        self._find_cards, self._emit, self._host_power = find_cards, emit, host_power
        self._interval_s = interval_s
        self._labels = {"v": 1, "type": "gpu", "pool": pool, "host": socket.gethostname()}
        self._labels |= {"zone": zone} if zone else {}
        self._tracks: dict[str, _Track] = {}
        self._next_event = self._next_search = 0.0
        self._search_pause = _FIRST_SEARCH_S

    def run(self, stop: threading.Event) -> None:
        while not stop.wait(self.step()):
            pass
        self._close_intervals()

    def step(self) -> float:
        """Do what is due. Returns the seconds until more is."""
        now = time.monotonic()
        if now >= self._next_search:
            self._search(now)
        if not self._tracks:
            return self._next_search - now
        by_power = [track for track in self._tracks.values() if not track.has_counter]
        if now >= self._next_event:
            self._close_intervals()
            self._next_event = now + self._interval_s
        else:
            for track in by_power:
                self._guarded(track, track.integrate)
        pause = max(self._next_event - time.monotonic(), 0)
        has_counters = all(track.has_counter for track in self._tracks.values())
        return pause if has_counters else min(pause, _POWER_EVERY_S)

    def _search(self, now: float) -> None:
        self._next_search = now + self._search_pause
        self._search_pause = min(self._search_pause * 1.5, _LONGEST_SEARCH_S)
        try:
            cards = self._find_cards()
        except NoCardsError:
            return
        # A card stays once it is found: it is the pool's while idle, or while it is failing.
        for card in cards:
            self._tracks.setdefault(card.uuid, _Track(card)).card = card

    def _close_intervals(self) -> None:
        host = self._host_power.read() if self._host_power and self._tracks else None
        for track in self._tracks.values():
            if not (interval := self._guarded(track, track.close)):
                continue
            start, length, joules = interval
            event = self._labels | {
                "id": uuid.uuid4().hex,
                "ts": start,
                "duration_s": length,
                "energy_j": round(joules, 3),
                "device": track.card.uuid,
                "device_name": track.card.name,
                "method": track.card.counter_method if track.has_counter else "nvml_power",
            }
            if host:
                event |= {
                    "host_energy_j": round(host.watts * length, 3),
                    "host_method": host.method,
                }
            self._emit(event)

    @staticmethod
    def _guarded(track: _Track, read: Callable[[], Any]) -> Any:
        try:
            return read()
        except Exception as error:
            _runtime.warn(f"gpu {track.card.uuid}", f"cannot read {track.card.uuid}: {error}")
            return None
