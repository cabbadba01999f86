"""Whether two arms' figures rest on like data: who rates, and what is priced."""

import math
from dataclasses import dataclass, replace

from vqmon_engine.analysis.experiments.metrics import COLUMN, metric
from vqmon_engine.analysis.experiments.sequential import Difference, Sample, compare
from vqmon_model import measures

_ALPHA = 0.01
_LEAST_GAP = 0.01  # in coverage. Less is no reason to withhold, however sure.
_HINT_Z, _CLEAR_Z = 1.8, 2.3
_OF_COST = ("net_value", "vcr", "vq", "cost", "user_cost")
_OF_CARBON = ("carbon", "user_carbon")


@dataclass(frozen=True)
class Pair:
    """An arm and the control, by name, among `count` such pairs."""

    samples: dict[str, Sample]
    count: int

    def compare(self, name: str) -> Difference:
        arm, control = self.samples.values()
        return compare(metric(name), arm, control, _ALPHA / self.count)

    def shares(self, name: str, found: Difference) -> str:
        both = zip(self.samples, (found.value, found.control_value), strict=True)
        return ", ".join(f"{arm} {metric(name).show(share)}" for arm, share in both)


def withhold(pair: Pair, found: dict[str, Difference]) -> tuple[dict[str, Difference], list[str]]:
    """`found` with the reason on each metric that cannot be compared, and warnings."""
    reasons: dict[str, str] = {}
    warnings = []
    rated = pair.compare("rated_share")
    if rated.significant:
        shares = pair.shares("rated_share", rated)
        warnings.append(
            f"The arms are rated at different rates: {shares}. Who rates may differ too, "
            "which would bias the score and imputed value."
        )
        # A change in who rates cannot both lower the share rated well and raise the share rated
        # badly. If both happened, the arm is really worse, so its ratings are not withheld.
        if not all(_gain(pair, name, sure=True) < -1 for name in ("praised", "blamed")):
            reason = f"the arms are rated at different rates ({shares})"
            reasons |= dict.fromkeys(_from_ratings(pair), reason)
    elif _may_be_who_rates(pair, found):
        reason = "it takes more ratings to tell its better score from a change in who rates"
        reasons |= dict.fromkeys(_from_ratings(pair), reason)
    elif _may_hide_a_loss(rated, found):
        shares = pair.shares("rated_share", rated)
        reasons["score"] = f"it is too early to say that the arms are rated alike ({shares})"
    for name, dependent in (("with_carbon", _OF_CARBON), ("priced", _OF_COST)):
        known = pair.compare(name)
        least, most = sorted((known.value, known.control_value))
        differs = known.significant and most - least > _LEAST_GAP
        if most > 0 and (least < measures.MIN_COVERAGE or differs):
            amount = "too few units are" if least < measures.MIN_COVERAGE else "unlike shares are"
            reason = f"{amount} {metric(name).label} ({pair.shares(name, known)})"
            reasons |= dict.fromkeys(dependent, reason)
            if name == "priced":
                warnings.append(f"Cost cannot be compared: {reason}. `vqmon doctor` says why.")
    marked = {name: replace(one, withheld=reasons.get(name, "")) for name, one in found.items()}
    return marked, warnings


def _may_be_who_rates(pair: Pair, found: dict[str, Difference]) -> bool:
    """Whether the arm's better score may come only from a change in who rates.

    The score can differ clearly before the share rated does. A true gain shows both as more good
    ratings and as fewer bad ones.
    """
    score = found["score"]
    is_ahead = score.low > 0 or found["net_value"].low > 0
    if not (is_ahead and score.difference > _HINT_Z * score.error):
        return False
    return not all(_gain(pair, name, sure=False) > _CLEAR_Z for name in ("praised", "blamed"))


def _may_hide_a_loss(rated: Difference, found: dict[str, Difference]) -> bool:
    """Whether a change in who rates may hide a worse score, and so let a cheaper arm ship."""
    is_level_and_cheaper = found["cost"].high < 0 and not found["score"].significant
    return is_level_and_cheaper and abs(rated.difference) > _HINT_Z * rated.error


def _gain(pair: Pair, name: str, sure: bool) -> float:
    """In half-widths of the interval if `sure`, or else in standard errors."""
    found = pair.compare(name)
    unit = found.half_width if sure else found.error
    return metric(name).better * found.difference / unit if unit else math.nan


def _from_ratings(pair: Pair) -> tuple[str, ...]:
    """Value rests on who rates where it is imputed, unless a labelled sample has corrected it."""
    totals = (
        dict(zip(COLUMN, side.sums.sum(axis=0), strict=True)) for side in pair.samples.values()
    )
    imputes = any(measures.OPEN_VALUE(own) > 0 and measures.LABEL_WEIGHT(own) < 1 for own in totals)
    return ("score", "vq", "net_value", "vcr") if imputes else ("score", "vq")
