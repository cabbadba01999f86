"""Which calls are behind each row, bar or point of a panel, as the Calls view's URL names them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from vqmon_dashboards.catalogue.performance import FAULTS

Choice = Mapping[str, str]


@dataclass(frozen=True)
class Lead:
    """A point of a chart also narrows the range to its step."""

    columns: Mapping[str, str] = field(
        default_factory=dict
    )  # the filter that each one's value sets
    always: Choice = field(default_factory=dict)
    labels: Mapping[str, Choice] = field(default_factory=dict)  # by a bar's or a series' name


_COSTLIEST, _SLOWEST, _HUNGRIEST = ({"sort": by} for by in ("cost", "latency", "energy"))
_WORST_RATED = {"sort": "score", "ascending": "1"}
_PILLARS = {
    "Economic": _COSTLIEST, "Social": _WORST_RATED, "Ethical": {"finding": "incident"},
    "Environmental": {"sort": "carbon"},
}  # fmt: skip

LEADS = {
    "breakdown": Lead({"Name": "by"}),  # the page puts the chosen dimension in place of `by`
    "pillars": Lead(labels=_PILLARS),
    "pillars-over-time": Lead(labels=_PILLARS),
    "value-over-time": Lead(
        always={"sort": "value"}, labels={"Cost of incidents": {"finding": "incident"}}
    ),
    "cost-by-model": Lead({"series": "model"}, _COSTLIEST),
    "cost-items": Lead(always=_COSTLIEST),
    "worth-by-function": Lead({"Function": "name"}, _COSTLIEST),
    "worth-by-model": Lead({"Model": "model"}, _COSTLIEST),
    "costliest-users": Lead({"User": "user"}, _COSTLIEST),
    "traffic": Lead({"series": "model"}),
    "tokens-over-time": Lead(always={"sort": "tokens"}),
    "latency-over-time": Lead(always=_SLOWEST),
    "errors-over-time": Lead(
        labels={name.capitalize(): {"status": name} for name in ("error", "cancelled", "abandoned")}
    ),
    "health": Lead(labels={label: {"fault": name} for name, label in FAULTS.items()}),
    "finish-reasons": Lead({"label": "finish"}),
    "speed-by-function": Lead({"Function": "name", "Model": "model"}, _SLOWEST),
    "rules": Lead({"label": "rule"}),
    "judged": Lead({"label": "rubric"}),
    "emissions": Lead(always={"sort": "carbon"}),
    "joules-per-token-by-model": Lead({"series": "model"}, _HUNGRIEST),
    "energy-by-source": Lead(always=_HUNGRIEST),
    "energy-by-model": Lead({"Model": "model"}, _HUNGRIEST),
    "unit-rates": Lead(
        labels={"Incident rate": {"finding": "incident"}, "Refusal rate": {"finding": "refusal"}}
    ),
    "incident-rates": Lead({"series": "finding"}),
    "finding-rates": Lead({"series": "finding"}),
    "rates": Lead({"Category": "finding"}),
    "new-models": Lead({"Model": "model", "App": "app"}),
    "feedback-over-time": Lead(always=_WORST_RATED),
    "guardrails": Lead({"Arm": "variant"}),
    "arms": Lead({"Arm": "variant"}),
    "unpriced-models": Lead({"Model": "model", "Provider": "provider"}, {"fault": "unpriced"}),
}
