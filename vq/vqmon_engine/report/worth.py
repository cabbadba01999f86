"""Value, cost, VCR and VQ of the units that began in a period, in all and broken down."""

from collections import defaultdict
from typing import Any

import numpy as np

from vqmon.settings import Settings
from vqmon_engine.analysis.score import tallies
from vqmon_engine.analysis.score.assessment import LABELS, Assessment, arrange, assess
from vqmon_engine.analysis.score.formulas import number
from vqmon_engine.analysis.score.intervals import estimate
from vqmon_engine.analysis.score.settings import VqSettings
from vqmon_engine.analysis.score.utility import UtilityModel
from vqmon_engine.store import Store
from vqmon_engine.times import iso
from vqmon_model import measures
from vqmon_model.where import Where

MOST_ROWS = 50
_STEPS_S = (3600, 6 * 3600, 86_400, 7 * 86_400, 28 * 86_400)
_MEASURES = (
    "cost_usd", "value_usd", "net_value_usd", "reported_value_usd", "imputed_value_usd",
    "least_value_usd", "most_value_usd", "least_vcr", "most_vcr", "coverage", "rated_share",
    "valued_share", "served_share", "success_rate", "error_rate", "refusal_rate",
    "cost_per_success_usd", "carbon_g_per_1k_tokens", "carbon_g_per_call", "carbon_g_per_usd",
    "carbon_g_per_served_unit",
)  # fmt: skip
_DIMENSIONS = {"app": "u.app", "function": "u.name", "model": "u.model", "variant": "u.variants"}


def worth(
    store: Store, settings: Settings, start: float, end: float, where: Where
) -> dict[str, Any]:
    scales = settings.section("vq", VqSettings)
    chosen_units = tallies.in_period(start, end, where)
    by_item = measures.COST_BY_ITEM | measures.CARBON_BY_ITEM
    (items,) = store.rows(f"""
        SELECT {", ".join(f"{sql} AS {item}" for item, sql in by_item.items())},
            max(bucket) - min(bucket) AS span
        FROM unit_figures AS u WHERE {chosen_units}""")
    span = items["span"]
    step = next((step for step in _STEPS_S if span / step < 24), _STEPS_S[-1])
    time = f"intDiv(toUInt32(u.bucket), {step}) * {step}"
    found = tallies.read(store, chosen_units, {**_DIMENSIONS, "time": time, **LABELS})
    whole = assess(arrange(found), scales)
    models = set(found.labels["model"])
    utility = UtilityModel(settings).of(
        models.pop() if len(models) == 1 else "", whole.sums, whole.vq.value
    )
    result = {
        **_figures(whole),
        "cost_items_usd": {item: items[item] for item in measures.COST_BY_ITEM},
        "total_carbon_g": number(measures.CARBON(whole.sums)),
        "carbon_items_g": {item: items[item] for item in measures.CARBON_BY_ITEM},
        "carbon_unit_share": number(measures.CARBON_COVERAGE(whole.sums)),
        "utility": utility.plain(),
        "time_step_s": step,
    }
    units = tallies.named(found.matrix)["units"]
    for dimension in (*_DIMENSIONS, "segment", "time"):
        cells = defaultdict(list)
        for cell, labels in enumerate(found.labels[dimension]):
            for label in labels if isinstance(labels, list) else [labels]:
                cells[label].append(cell)
        if dimension == "time":
            chosen = sorted(cells)
        else:
            chosen = sorted(cells, key=lambda label: (-units[cells[label]].sum(), label))[
                :MOST_ROWS
            ]
        result[f"by_{dimension}"] = [
            {
                dimension: iso(label) if dimension == "time" else label or None,
                **_figures(assess(arrange(found, np.array(cells[label])), scales)),
            }
            for label in chosen
        ]
    return result


def _figures(result: Assessment) -> dict[str, Any]:
    sums = result.sums
    coverage = number(measures.COVERAGE(sums))
    return {
        "units": round(float(sums["units"])),
        **{name: number(measures.MEASURES[name](sums)) for name in _MEASURES},
        "incident_cost_usd": float(measures.INCIDENT_COST(sums)),
        "low_coverage": coverage is not None and coverage < measures.MIN_COVERAGE,
        "value_is_open": bool(measures.VALUE_IS_OPEN(sums)),
        "labelled_units": round(float(sums["labelled"])),
        "doubts": [text for text, holds in measures.DOUBTS.items() if holds(sums)],
        **result.indicators["vcr"].plain("vcr"),
        **estimate("satisfaction", result.groups).plain("satisfaction"),
        **estimate("incident_rate", result.groups).plain("incident_rate"),
        **result.plain(),
    }
