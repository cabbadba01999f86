"""The report as one HTML file that needs no network."""

import html
from collections.abc import Iterator
from importlib import resources
from typing import Any

import jinja2
from plotly.offline import get_plotlyjs

from vqmon_engine.report import tables
from vqmon_engine.report.build import Report
from vqmon_engine.report.tables import Table
from vqmon_engine.wording import UNKNOWN, figure, percent, usd

_MOST_BARS = 12


def render(report: Report) -> str:
    source = (resources.files(__package__) / "page.html.jinja").read_text(encoding="utf-8")
    template = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined).from_string(
        source
    )
    return template.render(
        report=report,
        whose=tables.title(report["app"], report["where"]),
        headlines={
            "VQ, weakest pillar": tables.vq(report),
            "Value-to-cost ratio": tables.vcr(report),
            "Net value": usd(report["net_value_usd"]),
            "Cost": usd(report["cost_usd"]),
            "Carbon, with idle GPUs and hardware": tables.total_carbon(report),
        },
        tables=list(tables.tables(report)),
        disclosure=list(_disclosure(report)),
        plots=_plots(report) if report["by_time"] else {},
        plotly=get_plotlyjs(),
    )


def _plots(report: Report) -> dict[str, list[dict[str, Any]]]:
    def trace(rows: list[dict[str, Any]], x: str, y: str, **style: Any) -> dict[str, Any]:
        # Plotly reads some tags in labels.
        labels = [html.escape(row[x] or "(none)", quote=False) for row in rows]
        return {"x": labels, "y": [row[y] for row in rows], "name": y.removesuffix("_usd"), **style}

    def bounded(rows: list[dict[str, Any]], x: str, y: str, **style: Any) -> dict[str, Any]:
        def reach(end: str) -> list[float | None]:
            return [None if row[end] is None else abs(row[end] - row[y]) for row in rows]

        bars = {"array": reach(f"{y}_high"), "arrayminus": reach(f"{y}_low"), "thickness": 1}
        return trace(rows, x, y, error_y=bars, **style)

    times, models = report["by_time"], report["by_model"][:_MOST_BARS]
    plots = {
        "Value-to-cost ratio": [bounded(times, "time", "vcr", mode="lines+markers")],
        "VQ": [bounded(times, "time", "vq", mode="lines+markers")],
        "Value and cost, US$": [
            trace(times, "time", y, type="bar") for y in ("value_usd", "cost_usd")
        ],
        "Value-to-cost ratio by model": [bounded(models, "model", "vcr", type="bar")],
        "Carbon, g per 1,000 output tokens": [trace(times, "time", "carbon_g_per_1k_tokens")],
        "Incident rate": [bounded(times, "time", "incident_rate", mode="lines+markers")],
    }
    return {
        title: traces
        for title, traces in plots.items()
        if any(y is not None for one in traces for y in one["y"])
    }


def _disclosure(report: Report) -> Iterator[Table]:
    yield Table(
        "Models",
        ("Model", "Provider", "Requests", "Input tokens", "Output tokens", "Direct cost",
         "Unpriced", "Energy and grid sources"),
        [
            (
                row["model"] or "(none)",
                row["provider"] or row["pool"] or UNKNOWN,
                *(figure(row[name]) for name in ("requests", "input_tokens", "output_tokens")),
                usd(row["direct_cost_usd"]),
                ", ".join(f"{n:,} {why}" for why, n in row["unpriced"].items()) or "0",
                ", ".join(row["energy_sources"] + row["carbon_sources"]) or UNKNOWN,
            )
            for row in report["models"]
        ],
    )  # fmt: skip
    shares = {
        "Calls whose text was kept": "sampled_share",
        "Calls scanned for personal data and secrets": "scanned_share",
        "Requests with token counts": "usage_coverage",
        "Requests with energy": "energy_coverage",
        "Requests with carbon": "carbon_coverage",
        "Units priced": "coverage",
        "Units rated": "rated_share",
        "Units that report a value": "valued_share",
    }
    yield Table("Sampling and coverage", (), [(k, percent(report[v])) for k, v in shares.items()])
    for title, facts in {
        "Prices, versions and settings": report["method"],
        "Energy and grid": report["footprint"],
        "Detectors": report["safety"],
        "Quality checks": report["quality"],
    }.items():
        if facts:
            yield Table(title, (), list(_flatten(facts, "")))


def _flatten(facts: dict[str, Any], prefix: str) -> Iterator[tuple[str, ...]]:
    for name, value in facts.items():
        if isinstance(value, list) and value and isinstance(value[0], dict):
            yield from ((f"{prefix}{name} {n}", _inline(item)) for n, item in enumerate(value, 1))
        elif isinstance(value, dict) and any(isinstance(x, dict | list) for x in value.values()):
            yield from _flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, _inline(value)


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} {_inline(item)}" for name, item in value.items()) or "none"
    if isinstance(value, list):
        return ", ".join(map(_inline, value)) or "none"
    return UNKNOWN if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)
