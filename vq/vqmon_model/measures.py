"""Each measure of units, defined once for the panels, the report, alerts and experiments.

In an f-string a measure is a SQL aggregate over `unit_sums AS u` or `unit_figures AS u`. Called
with the amounts of `sums.SUMS` by name, it gives a number or an array.
"""

from vqmon_model import sums as s
from vqmon_model.expressions import NOTHING, Expr, clip, first_known, known_total, some, term, when
from vqmon_model.sums import COST_ITEMS as COST_ITEMS
from vqmon_model.sums import ROW_CARBON as ROW_CARBON
from vqmon_model.sums import ROW_COST as ROW_COST

MIN_COVERAGE = 0.9
ENOUGH_LABELS = 30
MOST_SCORED = 200  # choices of app, model and variant that get a VQ for each hour

UNITS = s.units
CALLS = s.calls
COVERAGE = s.priced_units / s.units
LATENCY = s.latency_s / s.timed
ERROR_RATE = s.errors / s.calls
INCIDENT_RATE = s.incidents / s.checked
REFUSAL_RATE = s.refusals / s.text_checked
ALIGNED_SHARE = clip(1 - s.misaligned / s.text_checked, 0, 1)

# Ratings

RATED_SHARE = s.rated / s.units
# Shares of the units that were served. A change in who rates can move the rated share and one of
# the other two. A real change in quality moves praised and blamed in opposite directions.
_SERVED, _SERVED_RATED = s.units - s.unserved, s.rated - s.unserved_rated
SERVED_RATED_SHARE = _SERVED_RATED / _SERVED
PRAISED_SHARE = (s.score_sum - s.unserved_score) / _SERVED
BLAMED_SHARE = SERVED_RATED_SHARE - PRAISED_SHARE
SATISFACTION = s.score_sum / s.rated
RATED_SUCCESS_RATE = s.successes / s.rated
SERVED_SHARE = clip(1 - s.unserved / s.units, 0, 1)

# A judge can be kinder or harsher than users, so its mean error on rated units is added back
# (prediction-powered inference). A handful of labels only counts for a little.
_BY_LABELS = clip(
    s.label_successes / s.labelled + s.label_error / clip(s.label_checks, ENOUGH_LABELS), 0, 1
)
LABEL_WEIGHT = clip(s.labelled / ENOUGH_LABELS, 0, 1)


def _corrected(by_ratings: Expr) -> Expr:
    by_labels = first_known(_BY_LABELS, 0) * LABEL_WEIGHT
    return first_known(by_ratings, _BY_LABELS) * (1 - LABEL_WEIGHT) + by_labels


SUCCESS_RATE = when(
    some(s.labelled),
    (s.successes + _corrected(RATED_SUCCESS_RATE) * clip(s.units - s.failed - s.rated))
    / (s.rated + clip(s.units - s.failed - s.rated)),
    RATED_SUCCESS_RATE,
)


def _satisfied(unrated_score: Expr | float) -> Expr:
    """What failed or was too slow scores 0, whatever its rating."""
    unrated = s.units - s.rated - s.unserved + s.unserved_rated
    return clip((s.score_sum - s.unserved_score + unrated * unrated_score) / s.units, 0, 1)


# Unrated units get the mean of all ratings, including those of failed units. Otherwise a badly
# rated unit would raise the mean by failing.
SATISFIED_SHARE = _satisfied(
    clip(SATISFACTION + _corrected(RATED_SUCCESS_RATE) - RATED_SUCCESS_RATE, 0, 1)
)
LEAST_SATISFIED = _satisfied(0)
MOST_SATISFIED = _satisfied(1)

# Cost

# A long conversation spends in periods in which no unit begins.
COST = when(some(s.priced_units) | some(s.cost_usd), s.cost_usd)
COST_BY_ITEM = {
    item: term(f"{item}_usd", f"sumIfOrNull({column}, u.priced)")
    for item, column in COST_ITEMS.items()
}
COST_PER_UNIT = s.cost_usd / s.priced_units
COST_PER_1K_CALLS = 1000 * s.cost_usd / term("priced_calls", "sumIf(u.calls, u.priced)")
COST_PER_SUCCESS = s.cost_usd / (SUCCESS_RATE * s.priced_ok_units)

# Value

VALUED_SHARE = s.valued / s.priced_units
REPORTED_VALUE = when(some(s.valued) | some(abs(s.reported_usd)), s.reported_usd)
INCIDENT_COST = s.incident_usd
# The value of unpriced units. It is kept out of VCR, which it would inflate as their cost is
# unknown.
LEFT_OUT_VALUE = term("left_out_value", "sumIf(u.reported_usd, NOT u.priced)")

# An open unit has not failed, and has neither a rating nor a value. Its success rate is estimated
# from similar rated units. If values also arrive without ratings, a missing value is informative,
# so only rated units without a value are similar. If values only come with ratings, all rated units
# are.
_OPEN = s.imputable - s.imputable_rated
_VALUED_UNRATED = s.imputing_valued - s.valued_rated
_VALUE_IS_NEWS = first_known(
    clip(
        2
        * _VALUED_UNRATED
        * (s.valued_rated + s.imputable_rated)
        / ((_VALUED_UNRATED + _OPEN) * s.valued_rated),
        0,
        1,
    ),
    0,
)
OPEN_RATINGS = s.imputing_rated - _VALUE_IS_NEWS * s.valued_rated
OPEN_SUCCESS_RATE = _corrected(
    first_known(
        (s.imputing_successes - _VALUE_IS_NEWS * (s.imputing_successes - s.imputable_successes))
        / OPEN_RATINGS,
        RATED_SUCCESS_RATE,
        when(some(s.sample_earning), s.sample_earning / s.imputing_valued),
    )
)
# What the units without a value would bring if all of them succeeded.
_AT_STAKE = when(
    some(s.imputing_units)
    & (some(s.imputable_usd + s.sample_earning) | (s.sample_imputable < NOTHING)),
    s.imputable_usd + first_known(s.sample_imputable * s.sample_usd / s.sample_earning, 0),
)
_OPEN_SHARE = first_known(_OPEN / s.imputable, 1)
OPEN_VALUE = first_known(_AT_STAKE * _OPEN_SHARE, 0)


def _imputed(open_rate: Expr | float) -> Expr:
    return _AT_STAKE * (
        first_known(s.imputable_successes / s.imputable, 0) + _OPEN_SHARE * open_rate
    )


def _value(imputed: Expr) -> Expr:
    return known_total(REPORTED_VALUE, imputed) - INCIDENT_COST


def net_value(value: Expr) -> Expr:
    return value - s.cost_usd


def vcr(value: Expr) -> Expr:
    return value / s.cost_usd


IMPUTED_VALUE = _imputed(OPEN_SUCCESS_RATE)
VALUE = _value(IMPUTED_VALUE)
VALUE_PER_UNIT = VALUE / s.priced_units
NET_VALUE = net_value(VALUE)
NET_VALUE_PER_UNIT = NET_VALUE / s.priced_units
VCR = vcr(VALUE)

# Bounds that more data does not narrow: from no open unit succeeding to all of them succeeding.
_UNEXPLAINED_VALUE = first_known(clip(s.unexplained * s.reported_usd / s.earning), 0)
LEAST_VALUE = _value(_imputed(0))
MOST_VALUE = _value(_imputed(1)) + _UNEXPLAINED_VALUE
LEAST_NET_VALUE = net_value(LEAST_VALUE)
MOST_NET_VALUE = net_value(MOST_VALUE)
LEAST_VCR = vcr(LEAST_VALUE)
MOST_VCR = vcr(MOST_VALUE)
VALUE_IS_OPEN = some(OPEN_VALUE + _UNEXPLAINED_VALUE - 0.05 * abs(LEAST_VALUE))

# Nearly all ratings agree while many units have none, as when only the angry or the delighted rate.
RATINGS_ARE_ONE_SIDED = (
    (s.rated > 9.5)
    & (RATED_SHARE < MIN_COVERAGE)
    & (abs(RATED_SUCCESS_RATE - 0.5) > 0.47)
    & (LABEL_WEIGHT < 1)
)
# Fewer than half of the successes have a value, and nothing says what the others are worth.
VALUE_IS_SPARSE = (
    some(s.earning)
    & (s.unexplained > s.valued)
    & (first_known(RATED_SUCCESS_RATE, 1) > 2 * VALUED_SHARE)
)
NO_VQ = (
    "VQ needs ratings or value. Send a score with vqmon.feedback, or dollars for priced calls "
    "with vqmon.outcome."
)
# What the page, the report and `vqmon doctor` say of an app where these hold.
DOUBTS = {
    "Ratings are one-sided: nearly all agree, and many units have none. If only pleased or only "
    "displeased users rate, imputed value and VQ are wrong. Turn on the judge, or label "
    f"{ENOUGH_LABELS} unrated replies with `vqmon review --category unhelpful`.": (
        RATINGS_ARE_ONE_SIDED
    ),
    "Few units report a value, so the rest count as 0. Under [value] in vqmon.toml, set "
    'reported = "complete" if that is so, or "sample" if they earn as the others do.': (
        VALUE_IS_SPARSE
    ),
}

# Carbon

CARBON = when(some(s.carbon_units) | some(s.carbon_g), s.carbon_g)
CARBON_BY_ITEM = {
    item: term(f"{item}_g", f"sumIfOrNull({column}, u.has_carbon)")
    for item, column in s.CARBON_ITEMS.items()
}
CARBON_COVERAGE = s.carbon_units / s.units
CARBON_PER_1K_TOKENS = 1000 * s.carbon_g / s.carbon_tokens
CARBON_PER_CALL = s.carbon_g / s.carbon_calls
CARBON_PER_UNIT = s.carbon_g / s.carbon_units
# Carbon and value are each known for a different share of units, so compare them per unit.
CARBON_PER_USD = CARBON_PER_UNIT / VALUE_PER_UNIT


def _per_served(per_unit: Expr, failed_share: Expr) -> Expr:
    """Failures must not dilute a rate, nor make it unknown when nothing else is left."""
    return per_unit / clip(1 - failed_share, 0.001, 1)


CARBON_PER_SERVED = _per_served(CARBON_PER_UNIT, s.carbon_failed / s.carbon_units)
INCIDENTS_PER_SERVED = clip(_per_served(INCIDENT_RATE, s.failed / s.units), 0, 1)

# By the names that reports, alerts and experiments use.
MEASURES = {
    "cost_usd": COST,
    "value_usd": VALUE,
    "reported_value_usd": REPORTED_VALUE,
    "imputed_value_usd": IMPUTED_VALUE,
    "least_value_usd": LEAST_VALUE,
    "most_value_usd": MOST_VALUE,
    "net_value_usd": NET_VALUE,
    "vcr": VCR,
    "least_vcr": LEAST_VCR,
    "most_vcr": MOST_VCR,
    "value_per_unit_usd": VALUE_PER_UNIT,
    "net_value_per_unit_usd": NET_VALUE_PER_UNIT,
    "cost_per_unit_usd": COST_PER_UNIT,
    "cost_per_success_usd": COST_PER_SUCCESS,
    "coverage": COVERAGE,
    "rated_share": RATED_SHARE,
    "served_rated_share": SERVED_RATED_SHARE,
    "praised_share": PRAISED_SHARE,
    "blamed_share": BLAMED_SHARE,
    "carbon_unit_share": CARBON_COVERAGE,
    "valued_share": VALUED_SHARE,
    "satisfaction": SATISFACTION,
    "satisfied_share": SATISFIED_SHARE,
    "served_share": SERVED_SHARE,
    "success_rate": SUCCESS_RATE,
    "latency_s": LATENCY,
    "error_rate": ERROR_RATE,
    "incident_rate": INCIDENT_RATE,
    "incidents_per_served_unit": INCIDENTS_PER_SERVED,
    "refusal_rate": REFUSAL_RATE,
    "carbon_g_per_1k_tokens": CARBON_PER_1K_TOKENS,
    "carbon_g_per_call": CARBON_PER_CALL,
    "carbon_g_per_unit": CARBON_PER_UNIT,
    "carbon_g_per_served_unit": CARBON_PER_SERVED,
    "carbon_g_per_usd": CARBON_PER_USD,
}
