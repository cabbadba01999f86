"""The rollup of calls. Counts and latency are of root calls; usage is of every row."""

from vqmon_engine.jobs import Job
from vqmon_engine.rollups.grains import Rollup, summed

_QUANTILES = "quantilesBFloat16%s(0.5, 0.95, 0.99)"
# `arrived` is cut to the second, so half a second is added back.
_LAG = "greatest(0, toUInt32(s.arrived) + 0.5 - toFloat64(s.ts) - s.duration_s)"
_TIMELY = f"s.is_root AND {_LAG} <= 3600"  # anything later is taken for imported history
_COUNTS = {
    "calls": "s.is_root",
    "errors": "s.is_root AND s.status = 'error'",
    "requests": "s.is_request",
    "unpriced": "s.unpriced",
    "with_usage": "s.is_request AND coalesce(s.input_tokens, s.output_tokens) IS NOT NULL",
    "with_energy": "s.is_request AND s.energy_j IS NOT NULL",
    "with_carbon": "s.is_request AND s.carbon_g IS NOT NULL",
    "sampled": "s.is_root AND s.sampled",
    "scanned": "s.is_root AND s.scan_rate IS NOT NULL",
    "timely": _TIMELY,
}
_TALLIES = {
    "statuses": ("[toString(s.status)]", "s.is_root"),
    "finish_reasons": ("[toString(s.finish_reason)]", "s.finish_reason != ''"),
    "unpriced_reasons": ("[toString(s.unpriced_reason)]", "s.unpriced"),
}
_SPREADS = {
    "latency": "s.duration_s, s.is_root",
    "ttft": "assumeNotNull(s.ttft_s), s.is_root AND s.ttft_s IS NOT NULL",
}


def _tally(keys: str, condition: str) -> str:
    counts = f"arrayMap(key -> toUInt64(1), {keys})"
    return f"CAST(sumMapIf({keys}, {counts}, {condition}), 'Map(String, UInt64)')"


ROLLUP = Rollup(
    table="call_rollup",
    source="call_facts",
    time_column="ts",
    labels=(
        "app", "name", "provider", "request_model", "model", "pool", "variants",
        "energy_source", "carbon_source",
    ),
    measures={
        **{name: (f"countIf({test})", f"sum(s.{name})") for name, test in _COUNTS.items()},
        "latency_s": ("sumIf(s.duration_s, s.is_root)", "sum(s.latency_s)"),
        "lag_s": (f"sumIf({_LAG}, {_TIMELY})", "sum(s.lag_s)"),
        "longest_lag_s": (f"maxIf({_LAG}, {_TIMELY})", "max(s.longest_lag_s)"),
        "intensity_j": (
            "sumIf(s.energy_j, s.intensity_g_per_kwh IS NOT NULL)", "sum(s.intensity_j)"
        ),
        "intensity_by_j": ("sum(s.energy_j * s.intensity_g_per_kwh)", "sum(s.intensity_by_j)"),
        **summed(
            "input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens",
            "reasoning_tokens", "cost_usd", "cache_saving_usd", "energy_j", "energy_low_j",
            "energy_high_j", "host_energy_j", "carbon_g", "embodied_g",
        ),
        **{name: (_tally(*how), f"sumMap(s.{name})") for name, how in _TALLIES.items()},
        **{
            name: (f"{_QUANTILES % 'StateIf'}({of})", f"{_QUANTILES % 'MergeState'}(s.{name})")
            for name, of in _SPREADS.items()
        },
    },
)  # fmt: skip

job = Job("call_rollup", ROLLUP.update, ("links", "cost", "energy", "carbon"), output="call_sums")
