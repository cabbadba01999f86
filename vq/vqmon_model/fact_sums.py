"""The columns of `call_sums`, from the facts: for a part of a window, or for a user or a tag."""

from vqmon_model.call_measures import binned
from vqmon_model.facts import CALL_FIGURES, CALL_TOKENS


def _tally(label: str, condition: str) -> str:
    return f"sumMapIf(map(toString({label}), toUInt64(1)), {condition})"


_ROOT = "f.parent_id = ''"
# Aggregates over `facts AS f`. Tests hold them equal to what the fold adds up.
OF_FACTS = {
    "calls": f"countIf({_ROOT})",
    "errors": f"countIf({_ROOT} AND f.status = 'error')",
    "timed": f"countIf({_ROOT} AND f.duration_s IS NOT NULL)",
    "sampled": f"countIf({_ROOT} AND f.sample_weight > 0)",
    "scanned": f"countIf({_ROOT} AND f.scanned)",
    "requests": "countIf(f.is_request OR f.unpriced)",
    "unpriced": "countIf(f.unpriced)",
    "with_usage": "countIf(f.is_request AND coalesce(f.input_tokens, f.output_tokens) IS NOT NULL)",
    "with_energy": "countIf(f.is_request AND f.energy_j IS NOT NULL)",
    "with_carbon": "countIf(f.is_request AND f.carbon_g IS NOT NULL)",
    **{name: f"sum(toUInt64(f.{name}))" for name in CALL_TOKENS},
    **{name: f"sum(f.{name})" for name in CALL_FIGURES if not name.startswith("intensity")},
    "intensity_j": "sum(if(f.intensity_g_per_kwh IS NULL, NULL, f.energy_j))",
    "intensity_by_j": "sum(f.energy_j * f.intensity_g_per_kwh)",
    "statuses": _tally("f.status", _ROOT),
    "finish_reasons": _tally("f.finish_reason", "f.finish_reason != ''"),
    "unpriced_reasons": _tally("f.price_problem", "f.unpriced"),
    "latency_bins": binned("f.duration_s", _ROOT),
    "ttft_bins": binned("f.ttft_s", _ROOT),
}
