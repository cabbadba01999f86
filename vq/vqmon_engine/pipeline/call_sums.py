"""What one call adds to the sums of calls. Counts and latency are of roots, usage of every row."""

import struct
from collections import defaultdict

from vqmon_engine.pipeline.linking import bucket_of
from vqmon_engine.pipeline.sums import Addends, Counts
from vqmon_model.dimensions import MODEL
from vqmon_model.facts import PROBLEMS, Fact

_TIMELY_S = 3600  # anything later is taken for imported history
_as_float32 = struct.Struct(">f").pack


def _bin(seconds: float) -> int:
    bits = _as_float32(seconds)
    return bits[0] << 8 | bits[1]


def add_call(addends: Addends, f: Fact, sign: int) -> None:
    is_root, is_request = not f.parent_id, f.is_request
    # `arrived` is cut to the second, so half a second is added back.
    lag_s = max(0, f.arrived + 0.5 - f.ts_us / 1e6 - (f.duration_s or 0))
    is_timely = is_root and lag_s <= _TIMELY_S
    # A parent is labelled with the model of its request, which is counted in its own row.
    is_reply = is_request or (is_root and not f.place[MODEL])
    problems = None
    if is_reply and (f.health or f.text_health):
        problems = {*f.health, *f.text_health}.intersection(PROBLEMS)
    has_logprobs = is_reply and f.logprob_mean is not None
    energy_j, intensity = f.energy_j, f.intensity_g_per_kwh
    graded_j = None if intensity is None else energy_j
    cell = addends.add(
        (bucket_of(f), (f.place, f.variants, (f.energy_source, f.carbon_source))),
        (  # in the order of CALL_SUMS
            is_root,
            is_root and f.status == "error",
            is_request or f.unpriced,
            f.unpriced,
            is_request and (f.input_tokens is not None or f.output_tokens is not None),
            is_request and energy_j is not None,
            is_request and f.carbon_g is not None,
            is_root and f.sample_weight > 0,
            is_root and f.scanned,
            is_timely,
            is_reply,
            bool(problems),
            has_logprobs,
            is_root and f.duration_s is not None,
            (f.duration_s or 0) if is_root else 0,
            lag_s if is_timely else 0,
            f.logprob_mean if has_logprobs else 0,
            f.input_tokens, f.cache_read_tokens, f.cache_write_tokens, f.output_tokens,
            f.reasoning_tokens, f.cost_usd, f.cache_saving_usd, energy_j, f.energy_low_j,
            f.energy_high_j, f.host_energy_j, f.carbon_g, f.embodied_g, graded_j,
            None if graded_j is None or intensity is None else graded_j * intensity,
        ),
        sign,
    )  # fmt: skip
    counts = addends.counts.get(cell)
    if counts is None:
        counts = Counts(defaultdict(float), defaultdict(int), defaultdict(int), [0.0])
        addends.counts[cell] = counts
    tallies = counts.tallies
    if is_root:
        tallies["status:" + f.status] += sign
        if f.duration_s is not None:
            counts.latency[_bin(f.duration_s)] += sign
        if f.ttft_s is not None:
            counts.ttft[_bin(f.ttft_s)] += sign
        if is_timely and lag_s > counts.lags[0]:
            counts.lags[0] = lag_s
    if f.finish_reason:
        tallies["finish:" + f.finish_reason] += sign
    if f.unpriced:
        tallies["unpriced:" + f.price_problem] += sign
    for problem in problems or ():
        tallies["health:" + problem] += sign
    for rule in f.rules_checked:
        tallies["checked:" + rule] += sign
        tallies["weight:" + rule] += sign * f.sample_weight
    for rule in f.rules_failed:
        tallies["failed:" + rule] += sign
        tallies["failed_weight:" + rule] += sign * f.sample_weight
