"""Measures of the safety and quality checks.

They read `finding_sums AS f`, `detector_sums AS d`, `health_sums AS h`, `rule_sums AS r` and
`judge_scores AS j`.
"""

from vqmon_model.expressions import Expr, clip, exp, term, total
from vqmon_model.intervals import effective_size, weighted_share

_WEIGHTS = total("f.weight"), total("f.weight_sq")
FINDING_RATE = weighted_share(total("f.flagged_weight"), *_WEIGHTS)
INCIDENT_RATE = weighted_share(total("f.incident_weight"), *_WEIGHTS)
OTHER_FINDING_RATE = weighted_share(
    total("f.flagged_weight") - total("f.incident_weight"), *_WEIGHTS
)
# Of the category harm: most calls were read by the built-in rules alone.
IS_LIGHTLY_CHECKED = total("f.model_checked") < total("f.checked") / 2
LIGHTLY_CHECKED = (
    "Harm is only lightly checked: the built-in rules miss most of it, so a low rate proves "
    "little. Run `vqmon models pull` to classify English text, or add a moderation endpoint "
    "under [safety]."
)

TEXT_SHARE = total("d.with_text") / total("d.calls")
TEXT_COVERAGE = 1 - total("d.skipped") / total("d.with_text")

PERPLEXITY = exp(clip(0 - total("h.logprob_sum") / total("h.with_logprobs"), -700, 700))

RULE_FAILURE_RATE = total("r.failed_weight") / total("r.weight")
# The calls of one row nearly always share a sampling rate, which gives their squared weights.
RULE_SAMPLE = effective_size(
    total("r.weight"), term("weight_sq", "sumIf(r.weight * r.weight / r.checked, r.checked > 0)")
)

_JUDGED = term("weight", "sumIf(j.weight, j.score IS NOT NULL)")
PASS_RATE = term("passes", "sum(coalesce(j.score * j.weight, 0))") / _JUDGED
JUDGED_SAMPLE = effective_size(
    _JUDGED, term("weight_sq", "sumIf(j.weight * j.weight, j.score IS NOT NULL)")
)


def fault_rate(fault: str) -> Expr:
    return total(f"h.{fault}") / total("h.replies")


def detector_coverage(all_calls: Expr) -> Expr:
    """The caller gives `all_calls`, since that total is only in the rows without a detector."""
    return total("d.checked") / all_calls
