"""Turns the intervals that samplers sent into one reading for a set of devices."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

SHORTEST_S = 1e-3
MISSED_S = 300
_HAIRLINE_S = 0.05  # a sender's rounding or the time a reading takes, rather than a gap


class Intervals(NamedTuple):
    """What was sent for one device. `host_j` is 0 where it is unknown."""

    start: Floats
    end: Floats
    energy_j: Floats
    host_j: Floats


class Device:
    """One device's running totals. Where intervals overlap, their mean power counts."""

    def __init__(self, sent: Intervals) -> None:
        start, end = sent.start, sent.end
        self.edges, places = np.unique(np.concatenate([start, end]), return_inverse=True)
        first, last = places.reshape(2, -1)
        lengths = np.diff(self.edges)
        copies = running_sum(first, last, len(lengths))

        def totals(joules: Floats) -> Floats:
            watts = running_sum(first, last, len(lengths), joules / (end - start))
            mean = np.where(copies > 0, watts / np.maximum(copies, 1), 0)
            return accumulate(mean * lengths)

        self.energy_j = totals(sent.energy_j)
        self.host_j = totals(sent.host_j) if sent.host_j.any() else 0 * self.edges
        silent = np.flatnonzero((copies == 0) & (lengths > _HAIRLINE_S))
        self.run_starts = np.concatenate([self.edges[:1], self.edges[silent + 1]])
        self.run_ends = np.concatenate([self.edges[silent], self.edges[-1:]])
        # A counter read faster than it refreshes gives zeros, and only its steps are true edges.
        self.steps = np.unique(np.concatenate([end[sent.energy_j > 0], self.run_starts]))


class Meter:
    def __init__(self, devices: Sequence[Device], expected: int = 0) -> None:
        self._devices = devices
        self._expected = expected
        self._starts = np.sort(np.concatenate([[], *(d.run_starts for d in devices)]))
        self._ends = np.sort(np.concatenate([[], *(d.run_ends for d in devices)]))
        self._steps = max(devices, key=_spacing).steps if devices else np.empty(0)
        self.changes = np.concatenate([self._starts, self._ends])

    def reporting(self, times: Floats) -> Floats:
        """How many devices were being sampled at each time."""
        return open_at(times, self._starts, self._ends)

    def expected(self, times: Floats) -> Floats:
        """How many devices should be reporting. A silent device counts for `MISSED_S` more."""
        first = np.sort([device.edges[0] for device in self._devices])
        last = np.sort([device.edges[-1] + MISSED_S for device in self._devices])
        return np.maximum(open_at(times, first, last), max(self._expected, 1))

    def between(self, edges: Floats) -> tuple[Floats, Floats]:
        """The GPUs' and the hosts' joules between each edge and the next."""
        energy, host = np.zeros((2, len(edges)))
        for device in self._devices:
            energy += np.interp(edges, device.edges, device.energy_j)
            host += np.interp(edges, device.edges, device.host_j)
        return np.diff(energy), np.diff(host)

    def seconds(self, length: float) -> Floats:
        """The GPU-seconds that were sampled from 0 to `length`."""
        return np.array([(self._ends.clip(0, length) - self._starts.clip(0, length)).sum()])

    def readings(self, times: Floats) -> Floats:
        """The next reading after each time, if any, of the device that is read least often."""
        places = self._steps.searchsorted(times)
        return self._steps[places[places < len(self._steps)]]


def running_sum(
    first: NDArray[np.intp], last: NDArray[np.intp], size: int, weights: Floats | None = None
) -> Floats:
    """For each of `size` places, the weights of the spans from `first` up to `last` over it."""
    steps = np.bincount(first, weights, size + 1) - np.bincount(last, weights, size + 1)
    sums: Floats = np.maximum(steps[:size].cumsum(dtype=np.float64), 0)
    return sums


def accumulate(amounts: Floats) -> Floats:
    totals = np.zeros(len(amounts) + 1)
    amounts.cumsum(out=totals[1:])
    return totals


def open_at(times: Floats, starts: Floats, ends: Floats) -> Floats:
    return np.subtract(starts.searchsorted(times), ends.searchsorted(times), dtype=float)


def _spacing(device: Device) -> float:
    return float((device.run_ends - device.run_starts).sum() / len(device.steps))
