"""The additive sums that every measure of units is made of.

They aggregate the view `unit_sums` or `unit_figures` under the alias `u`, and are never null.
"""

from vqmon_model.expressions import Expr, term

COST_ITEMS = {
    "tokens": "u.token_usd",
    "gpu": "u.gpu_usd",
    "idle_gpu": "u.idle_usd",
    "electricity": "u.electricity_usd",
    "fixed": "u.fixed_usd",
    "judge": "u.judge_usd",
    "carbon": "u.carbon_usd",
}
CARBON_ITEMS = {"operational": "u.operational_g", "idle": "u.idle_g", "embodied": "u.embodied_g"}
ROW_COST = f"({' + '.join(COST_ITEMS.values())})"
ROW_CARBON = f"({' + '.join(CARBON_ITEMS.values())})"

# The SQL of each sum, by name. Arrays of sums have their columns in this order.
SUMS: dict[str, str] = {}


def _sum(name: str, amount: str = "", where: str = "") -> Expr:
    amount = amount or f"u.{name}"
    SUMS[name] = f"sumIf({amount}, {where})" if where else f"sum({amount})"
    return term(name, SUMS[name])


units = _sum("units")
calls = _sum("calls")
errors = _sum("errors")
failed = _sum("failed")
timed = _sum("timed")
latency_s = _sum("latency_s")
rated = _sum("rated")
successes = _sum("successes")
score_sum = _sum("score_sum")
unserved = _sum("unserved")
unserved_rated = _sum("unserved_rated")
unserved_score = _sum("unserved_score")

checked = _sum("checked")
text_checked = _sum("text_checked")
incidents = _sum("incidents")
refusals = _sum("refusals")
misaligned = _sum("misaligned")

carbon_units = _sum("carbon_units", "u.units", "u.has_carbon")
carbon_failed = _sum("carbon_failed", "u.failed", "u.has_carbon")
carbon_calls = _sum("carbon_calls", "u.calls", "u.has_carbon")
carbon_tokens = _sum("carbon_tokens", "u.output_tokens", "u.has_carbon")
carbon_g = _sum("carbon_g", ROW_CARBON, "u.has_carbon")

priced_units = _sum("priced_units", "u.units", "u.priced")
priced_ok_units = _sum("priced_ok_units", "u.units - u.failed", "u.priced")
cost_usd = _sum("cost_usd", ROW_COST, "u.priced")
incident_usd = _sum("incident_usd", where="u.priced")
valued = _sum("valued", where="u.priced")
earning = _sum("earning", where="u.priced")
reported_usd = _sum("reported_usd", where="u.priced")

# Of the apps whose units get a value when they report none. Other apps' ratings are kept out.
_IMPUTING = "u.priced AND u.valuation IN ('success', 'sample')"
imputing_units = _sum("imputing_units", "u.units", _IMPUTING)
imputing_rated = _sum("imputing_rated", "u.rated", _IMPUTING)
imputing_successes = _sum("imputing_successes", "u.successes", _IMPUTING)
imputing_valued = _sum("imputing_valued", "u.valued", _IMPUTING)
valued_rated = _sum("valued_rated", where=_IMPUTING)
imputable = _sum("imputable", where=_IMPUTING)
imputable_rated = _sum("imputable_rated", where=_IMPUTING)
imputable_successes = _sum("imputable_successes", where=_IMPUTING)
imputable_usd = _sum("imputable_usd", "coalesce(u.imputable_usd, 0)", "u.priced")

_SAMPLE = "u.priced AND u.valuation = 'sample'"
sample_imputable = _sum("sample_imputable", "u.imputable", _SAMPLE)
sample_earning = _sum("sample_earning", "u.earning", _SAMPLE)
sample_usd = _sum("sample_usd", "u.reported_usd", _SAMPLE)
# Units that may have succeeded but have no value, in apps with no setting for how to value them.
unexplained = _sum(
    "unexplained",
    "u.imputable - u.imputable_rated + u.imputable_successes",
    "u.priced AND u.valuation = ''",
)

labelled = _sum("labelled")
label_successes = _sum("label_successes")
label_checks = _sum("label_checks")
label_error = _sum("label_error")
