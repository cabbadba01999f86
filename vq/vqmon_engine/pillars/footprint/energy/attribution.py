"""Splits what a pool's GPUs used in one window among its requests and idle time.

A model of power, fitted to the pool's own readings, says how a slice of a few seconds divides.
The meter says how much there is to divide, so the parts always add up to what was measured.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vqmon_engine.pillars.footprint.energy.meter import (
    Floats,
    Meter,
    accumulate,
    open_at,
    running_sum,
)
from vqmon_engine.pillars.footprint.energy.timing import (
    MOST_STALL,
    Requests,
    find_phases,
    least_squares,
)

MARGIN_S = 60  # how much of the time before a window helps to fit the model
# A counter lags by up to 0.1 s. That averages out in longer slices, which overlapping calls need.
_SLICE_S = 1.0
_BATCHED_SLICE_S = 4.0
# How many seconds of evidence a rise in power needs: when busy, in prefill, for a larger batch.
_DOUBT_S = np.diag([0, 0.003, 0.1, 0.3])[1:]
_LEAST_PACE = 1e-3


class Shares(NamedTuple):
    """An item for each request, and a last one for idle time."""

    energy_j: Floats
    host_j: Floats
    gpu_s: Floats
    seconds: Floats
    sampled_s: Floats


def attribute(requests: Requests, meter: Meter, length: float) -> Shares:
    """The shares of the time from 0 to `length`."""
    if not len(requests.start):
        return Shares(
            *meter.between(np.array([0, length])), meter.seconds(length), *np.zeros((2, 1))
        )
    cuts = _cut(requests, meter, length)
    line = _Timeline(requests, np.concatenate([cuts, meter.changes]))
    middles = line.edges[:-1] + line.lengths / 2
    reporting = meter.reporting(middles)
    device_s = line.lengths * reporting
    inside = (middles > 0) & (middles < length)
    # Slices are numbered from 1, with one more on either side for what lies beyond the cuts.
    slice_of = np.searchsorted(cuts, middles)
    energy_j, host_j = (np.concatenate([[0], joules, [0]]) for joules in meter.between(cuts))

    def by_slice(amounts: Floats) -> Floats:
        return np.bincount(slice_of, amounts, len(cuts) + 1).astype(float, copy=False)

    def scaled(measured: Floats, modelled: Floats) -> Floats:
        factor: Floats = _ratio(measured, by_slice(modelled * device_s))[slice_of]
        return factor * device_s * inside

    loads = (np.ones(len(middles)), line.busy, line.prefill_load, line.batch)
    features = np.array([by_slice(load * device_s) for load in loads]).T
    idle_w, busy_w, prefill_w, batch_w = _fit_power(features[1:-1], energy_j[1:-1])
    in_prefill = (idle_w + busy_w) * line.prefill_time + prefill_w * line.prefill_load
    in_decode = (idle_w + busy_w) * line.decode_time + batch_w * line.batch
    in_idle = idle_w * (1 - line.busy)
    joules = scaled(energy_j, in_prefill + in_decode + in_idle)
    sampled = line.lengths * inside * reporting / meter.expected(middles)
    gpu_s = line.share_by_time(device_s * inside)
    return Shares(
        energy_j=line.share(joules * in_prefill, joules * in_decode, joules * in_idle),
        host_j=line.share_by_time(scaled(host_j, loads[0])) if host_j.any() else 0 * gpu_s,
        gpu_s=gpu_s,
        seconds=line.during_each(line.lengths * inside),
        sampled_s=line.during_each(sampled),
    )


def _cut(requests: Requests, meter: Meter, length: float) -> Floats:
    short = meter.readings(np.arange(-MARGIN_S, length, _SLICE_S))
    long = meter.readings(np.arange(-MARGIN_S, length, _BATCHED_SLICE_S))
    running = open_at(short, np.sort(requests.start), np.sort(requests.end))
    cuts = np.concatenate([long, short[running < 2]])
    # A sliver at the edge of the window might miss the counter's step, and hold no energy.
    is_clear = (np.abs(cuts) > _SLICE_S / 2) & (cuts < length - _SLICE_S / 2)
    return np.unique(np.concatenate([[-MARGIN_S, 0, length], cuts[is_clear]]))


def _fit_power(features: Floats, joules: Floats) -> Floats:
    """A device's watts when idle, and what being busy, prefill and each batched call add."""
    no_rise = np.zeros(len(_DOUBT_S))
    watts = least_squares(np.concatenate([features, _DOUBT_S]), np.concatenate([joules, no_rise]))
    watts[0] += 1e-6 * (1 + watts.sum())  # a moment with zero weight would lose its energy
    return watts


class _Timeline:
    """The moments between which nothing starts or ends, and who has the pool in each."""

    def __init__(self, requests: Requests, other_edges: Floats) -> None:
        phases = find_phases(requests)
        marks = np.concatenate([requests.start, phases.prefill, phases.decode, requests.end])
        self.edges, places = np.unique(np.concatenate([marks, other_edges]), return_inverse=True)
        self._start, self._prefill, self._decode, self._end = places[: len(marks)].reshape(4, -1)
        self.lengths = np.diff(self.edges)
        size = len(self.lengths)

        prefills = running_sum(self._prefill, self._decode, size)
        decoding = running_sum(self._decode, self._end, size) > 0
        # A request that waits while no other runs is in a slow prefill, or loading its model.
        waiting = running_sum(self._start, self._prefill, size)
        self._alone = (waiting > 0) & (prefills == 0) & ~decoding
        self._prefills = np.where(self._alone, waiting, prefills)
        self.busy = ((self._prefills > 0) | decoding).astype(float)
        self.prefill_load = np.minimum(prefills * phases.stall, MOST_STALL)
        self.decode_time = (1 - self.prefill_load) * decoding
        self.prefill_time = self.busy - self.decode_time

        # 1 for a call that takes part in every step, less for one that queued or was preempted.
        open_s = self._over(self._decode, self._end, self.decode_time * self.lengths)
        steps = np.maximum(requests.output_tokens - 1, 0)
        pace = _ratio(steps * phases.step_s, open_s)
        known = ~np.isnan(steps) & (phases.step_s > 0)
        usual = np.median(pace[known & (steps > 0)]) if (known & (steps > 0)).any() else 1
        self._pace = np.where(known, pace, usual).clip(_LEAST_PACE, 1 / _LEAST_PACE)
        self._paces = running_sum(self._decode, self._end, size, self._pace) * decoding
        self.batch = np.maximum(self._paces - 1, 0) * self.decode_time

    def share(self, prefill: Floats, decode: Floats, idle: Floats) -> Floats:
        """Each request's part of the amounts that each moment has for either phase, then idle."""
        each = _ratio(prefill, self._prefills)
        parts = (
            self._over(self._start, self._prefill, each * self._alone)
            + self._over(self._prefill, self._decode, each)
            + self._over(self._decode, self._end, _ratio(decode, self._paces)) * self._pace
        )
        return np.concatenate([parts, [idle.sum()]])

    def share_by_time(self, amounts: Floats) -> Floats:
        idle = amounts * (1 - self.busy)
        return self.share(amounts * self.prefill_time, amounts * self.decode_time, idle)

    def during_each(self, amounts: Floats) -> Floats:
        return np.concatenate([self._over(self._start, self._end, amounts), [0]])

    @staticmethod
    def _over(first: NDArray[np.intp], last: NDArray[np.intp], amounts: Floats) -> Floats:
        totals = accumulate(amounts)
        return totals[last] - totals[first]


def _ratio(amounts: Floats, among: Floats) -> Floats:
    quotient: Floats = np.divide(amounts, among, out=np.zeros(len(amounts)), where=among > 0)
    return quotient
