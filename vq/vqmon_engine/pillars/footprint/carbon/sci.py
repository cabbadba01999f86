"""A period's Software Carbon Intensity, with what a reader needs in order to judge it."""

from typing import Any

from vqmon.settings import Settings
from vqmon_engine.pillars.footprint.carbon.summary import OF_APP, PERIOD, WINDOWS, summarise
from vqmon_engine.store import Store
from vqmon_engine.times import iso
from vqmon_model import measures, sums
from vqmon_model.where import EVERYTHING, Where

_FIGURES = f"""
SELECT
    {measures.CARBON} AS total_g,
    {measures.CARBON_BY_ITEM["operational"]} AS operational_g,
    {measures.CARBON_BY_ITEM["idle"]} AS idle_g,
    {measures.CARBON_BY_ITEM["embodied"]} AS embodied_g,
    toUInt64(round({sums.carbon_tokens})) AS output_tokens,
    toUInt64(round({sums.carbon_calls})) AS calls,
    {measures.CARBON_PER_1K_TOKENS} AS g_per_1k_output_tokens,
    {measures.CARBON_PER_CALL} AS g_per_call,
    {measures.CARBON_PER_USD} AS g_per_usd_of_value,
    {measures.CARBON_COVERAGE} AS coverage
FROM unit_figures AS u WHERE {WINDOWS} AND {PERIOD} AND {OF_APP}"""

_METHOD = {
    "formula": "SCI = (E × I + M) per R (ISO/IEC 21031:2024)",
    "E": "energy of model requests and of idle GPUs, times PUE",
    "I": "location-based grid intensity when each request began; no offsets",
    "M": "embodied carbon of the hardware, by the share of its life that was used",
    "boundary": "inference only: no training, application servers, network or storage",
    "coverage": "the share of conversations and lone calls whose every request has a figure; "
    "the others count on neither side of the ratio",
}


def sci(
    store: Store,
    settings: Settings,
    start: float,
    end: float,
    app: str | None = None,
    where: Where = EVERYTHING,
) -> dict[str, Any]:
    """Over the same units and formulas as the report and the dashboards."""
    (figures,) = store.rows(
        f"{_FIGURES} AND {where.sql('units', 'u')}", start=start, end=end, app=app
    )
    return {
        "from": iso(start),
        "to": iso(end),
        "app": app,
        "where": where.texts(),
        "sci": figures,
        "method": _METHOD,
        "inputs": summarise(store, settings, start, end, app, where),
    }
