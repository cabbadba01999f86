"""What giving an arm to everyone would be worth in a month, at the experiment's traffic."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from vqmon_engine.analysis.experiments.metrics import metric
from vqmon_engine.analysis.experiments.sequential import Difference

_MONTH_DAYS = 30


class Amount(NamedTuple):
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Worth:
    """Against everyone having the control. What is unknown or withheld is None."""

    net_value_usd: Amount | None
    cost_usd: Amount | None
    carbon_g: Amount | None
    days: float  # of traffic that it is scaled up from

    def plain(self) -> dict[str, dict[str, float] | None]:
        amounts = {name: getattr(self, name) for name in ("net_value_usd", "cost_usd", "carbon_g")}
        return {name: amount and amount._asdict() for name, amount in amounts.items()}

    def sentence(self, arm: str) -> str:
        parts = []
        if money := self.net_value_usd or self.cost_usd:
            what = "net value" if self.net_value_usd else "cost"
            parts.append(f"{what} by {_show(money, 'net_value')}")
        if self.carbon_g:
            in_kg = max(map(abs, self.carbon_g)) >= 1000
            carbon = Amount(*(grams / (1000 if in_kg else 1) for grams in self.carbon_g))
            shown = _show(carbon, "carbon")
            parts.append(f"carbon by {shown.replace(' g', ' kg') if in_kg else shown}")
        if not parts:
            return ""
        rough = " The traffic so far is counted as one whole day." * (self.days < 1)
        return f" In a month, {arm} for everyone would change {' and '.join(parts)}.{rough}"


def monthly(found: dict[str, Difference], users: float, days: float) -> Worth:
    """`users` is how many came in those `days`, over all arms."""

    def scaled(name: str) -> Amount | None:
        one = found[name]
        if one.withheld or math.isnan(one.half_width) or days <= 0:
            return None
        # A burst of a few seconds, scaled up by its length, would be worth millions.
        factor = users * _MONTH_DAYS / max(days, 1)
        return Amount(one.difference * factor, one.low * factor, one.high * factor)

    return Worth(scaled("net_value"), scaled("user_cost"), scaled("user_carbon"), days)


def _show(amount: Amount, name: str) -> str:
    # Two decimals, as scaling up would show rounding errors.
    shown = (metric(name).show_change(round(end, 2) + 0.0) for end in amount)
    return "{} (between {} and {})".format(*shown)
