"""A host's CPU and RAM as one device, for a model that runs without a card."""

import contextlib
import socket
import time
from pathlib import Path

from vqmon._gpu.host import HostPower
from vqmon.errors import VqmonError

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


class Processor:
    """Has the interface of a `Card` with an energy counter."""

    def __init__(self, power: HostPower) -> None:
        self.uuid, self.name = f"CPU-{_host_id()}", power.cpu_name[:256]
        self.counter_method = power.method
        self._power = power
        self._joules, self._read_at = 0.0, time.monotonic()

    def counter_j(self) -> float:
        now = time.monotonic()
        elapsed, self._read_at = now - self._read_at, now
        self._joules += self.power_w() * elapsed
        return self._joules

    def power_w(self) -> float:
        reading = self._power.read()
        if reading is None:
            self._joules -= 1e9  # as after a counter's reset, which leaves a gap
            raise VqmonError("CodeCarbon gave no reading")
        return reading.watts


def _host_id() -> str:
    """The same in every container on a kernel, so that two agents count the host once."""
    with contextlib.suppress(OSError):
        return _BOOT_ID.read_text().strip()
    return socket.gethostname()[:200]
