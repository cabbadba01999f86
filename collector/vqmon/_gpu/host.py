"""CPU and RAM power from CodeCarbon's hardware classes.

CodeCarbon's trackers are not used: they read its configuration, and may look the host up online.
"""

import logging
import threading
import time
from typing import Any, NamedTuple

from vqmon import _runtime


class Reading(NamedTuple):
    watts: float
    method: str


class HostPower:
    """Splits the host's CPU and RAM power equally among all its cards, sampled or not."""

    def __init__(self, cards_on_host: int, cpu_watts: float | None = None) -> None:
        self._cards = max(cards_on_host, 1)
        self._parts: tuple[Any, Any] | None = None
        self.method = self.cpu_name = ""
        self.rated_w = cpu_watts  # None once it is known that the power is measured
        self._last_read = 0.0

    def load(self) -> None:
        """Takes a second or two. If it fails, `read` gives nothing."""
        thread = threading.get_ident()

        def is_from_others(record: logging.LogRecord) -> bool:
            return record.thread != thread

        logger = logging.getLogger("codecarbon")
        logger.addFilter(is_from_others)
        try:
            self._load()
        except ImportError:
            _runtime.warn("host power", "CPU and RAM power needs: pip install codecarbon")
        except Exception:
            _runtime.internal_error("host power")
        finally:
            logger.removeFilter(is_from_others)

    def read(self) -> Reading | None:
        """The mean power since the last reading."""
        if self._parts is None:
            return None
        now = time.monotonic()
        elapsed, self._last_read = max(now - self._last_read, 1e-3), now
        try:
            kwh = sum(part.measure_power_and_energy(elapsed)[1].kWh for part in self._parts)
        except Exception:
            _runtime.internal_error("host power")
            return None
        return Reading(max(float(kwh), 0) * 3.6e6 / elapsed / self._cards, self.method)

    def _load(self) -> None:
        from codecarbon.core.cpu import TDP, is_rapl_available
        from codecarbon.core.util import count_physical_cpus, detect_cpu_model
        from codecarbon.external.hardware import CPU
        from codecarbon.external.ram import RAM

        if is_rapl_available():
            cpu, method = CPU.from_utils("", "intel_rapl"), "cpu_rapl+ram_estimate"
            self.cpu_name, self.rated_w = detect_cpu_model() or "", None
        else:
            rated = TDP()
            watts = self.rated_w or (rated.tdp and rated.tdp * count_physical_cpus())
            cpu = CPU.from_utils("", "cpu_load", rated.model, watts)
            method = "cpu_load_estimate+ram_estimate"
            self.cpu_name, self.rated_w = rated.model or "", watts
        cpu.start()
        self._last_read = time.monotonic()
        self._parts, self.method = (cpu, RAM(tracking_mode="machine")), method
