"""Learns from a pool's latencies when each request was really in prefill.

The time to a first token includes queueing and the network, which use no GPU. The fastest
requests of each size show what is left without them.
"""

import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vqmon_engine.pillars.footprint.energy.meter import Floats, accumulate, running_sum

# The quantile of latency that counts as undisturbed. It is lower for whole requests, which are
# disturbed more often than single phases.
_FAST_PHASE, _FAST_REQUEST = 0.2, 0.05
_ROUNDS = 12
_SETTLED = 0.005
_MOST_ROWS = 1000
_TICK_S = 1e-5
MOST_STALL = 0.99  # so that a call that only ever decodes beside a prefill gets something


class Requests(NamedTuple):
    """Each lasts a millisecond at least. What is unknown is NaN."""

    start: Floats
    first_token: Floats
    end: Floats
    prompt_tokens: Floats  # without those read from a cache
    output_tokens: Floats


class Phases(NamedTuple):
    """A request waits until `prefill`, is in prefill until `decode`, and decodes to its end."""

    prefill: Floats
    decode: Floats
    step_s: float  # the time between tokens on an undisturbed pool
    stall: float  # the share of the pool that one prefill takes from decoding


def find_phases(requests: Requests) -> Phases:
    start, first_token, end, prompt, output = requests
    prompt = np.nan_to_num(prompt)
    streamed = ~np.isnan(first_token)
    if (np.sort(start)[1:] >= np.sort(end)[:-1]).all():  # each had the pool to itself
        decode = np.where(streamed, first_token, start).clip(start + _TICK_S, end - _TICK_S)
        return Phases(start, decode, 0, MOST_STALL)
    fixed_s, per_token_s, per_pair_s, step_s = _fit_latency(requests)
    # A prefill is at least one pass through the model. Any more fixed time is spent elsewhere.
    needed = min(fixed_s, step_s or fixed_s) + per_token_s * prompt + per_pair_s * prompt**2
    needed = np.maximum(needed, _TICK_S)
    decode = np.where(streamed, first_token, start + needed).clip(start + _TICK_S, end - _TICK_S)
    prefill = np.maximum(decode - needed, start)
    stall = _fit_stall(end - decode, _prefill_beside(prefill, decode, end), output)
    return Phases(prefill, decode, step_s, stall)


def least_squares(features: Floats, targets: Floats) -> Floats:
    """The coefficients, none negative, that fit best. There are few, so every subset is tried."""
    scale = np.sqrt((features**2).sum(axis=0)) + 1e-300
    scaled = features / scale
    gram, moments = scaled.T @ scaled, scaled.T @ targets
    used, pairs, ridge = _subsets(features.shape[1])
    fits = np.linalg.solve(gram * pairs + ridge, (moments * used)[:, :, None])[:, :, 0]
    gains = np.where((fits >= 0).all(axis=1), fits @ moments, -np.inf)
    best: Floats = fits[np.argmax(gains)] / scale
    return best


@functools.cache
def _subsets(size: int) -> tuple[Floats, Floats, Floats]:
    used = (np.arange(2**size)[:, None] >> np.arange(size) & 1).astype(float)
    # The small ridge shares a coefficient evenly among features that cannot be told apart.
    return used, used[:, :, None] * used[:, None, :], 1e-7 * np.eye(size)


def _fit_latency(requests: Requests) -> tuple[float, float, float, float]:
    """Seconds a request, a prompt token, a pair of prompt tokens and an output token."""
    start, first_token, end, prompt, output = (column[_thin(len(column))] for column in requests)
    streamed = ~np.isnan(first_token)
    later = np.maximum(output - 1, 0)
    one, zero = np.ones(len(start)), np.zeros(len(start))
    features = np.concatenate(
        [
            np.column_stack([one, prompt, prompt**2, np.where(streamed, 0, later)]),
            np.column_stack([zero, zero, zero, later]),
        ]
    )
    seconds = np.concatenate([np.where(streamed, first_token, end) - start, end - first_token])
    usable = np.isfinite(features).all(axis=1) & (seconds > 1e-9) & features.any(axis=1)
    features, seconds = features[usable], seconds[usable]
    quantile = np.tile(np.where(streamed, _FAST_PHASE, _FAST_REQUEST), 2)[usable]
    if not len(seconds):
        return 0, 0, 0, 0
    if not streamed.any() and np.linalg.matrix_rank(features[:, [1, 3]]) < 2 and later.any():
        features[:, :3] = 0  # calls of like size cannot show prefill time, so leave it out
    # Quantile regression on relative error, by reweighting.
    features /= seconds[:, None]
    weights = np.ones(len(seconds))
    error = weights
    for _ in range(_ROUNDS):
        fit = least_squares(features * weights[:, None], weights)
        before, error = error, 1 - features @ fit
        if np.abs(error - before).max() < _SETTLED:
            break
        side = np.where(error > 0, quantile, 1 - quantile)
        weights = np.sqrt(side / np.maximum(np.abs(error), 0.02))
    return fit[0], fit[1], fit[2], fit[3]


def _prefill_beside(prefill: Floats, decode: Floats, end: Floats) -> Floats:
    """The seconds of others' prefill while each request decoded."""
    edges, places = np.unique(np.concatenate([prefill, decode, end]), return_inverse=True)
    began, ended, finished = places.reshape(3, -1)
    prefill_s = accumulate(running_sum(began, ended, len(edges) - 1) * np.diff(edges))
    beside: Floats = prefill_s[finished] - prefill_s[ended]
    return beside


def _fit_stall(decode_s: Floats, beside: Floats, output: Floats) -> float:
    """The delay to others' tokens for each second of prefill: 1 on one server, less on many."""
    known = output > 1
    features = np.column_stack([output - 1, beside])[known] / decode_s[known, None]
    # A weak prior: one made-up observation of a single server, for when the calls give no evidence.
    features = np.vstack([features, [0, 0.1]])
    stall = least_squares(features, np.append(np.ones(known.sum()), 0.1))[1]
    return float(np.clip(stall, 0.01, MOST_STALL))


def _thin(size: int) -> NDArray[np.int64] | slice:
    if size <= _MOST_ROWS:
        return slice(None)
    return np.random.default_rng(0).choice(size, _MOST_ROWS, replace=False)
