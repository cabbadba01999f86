"""The report as tables of text, which the terminal and the page both show."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from vqmon_engine.report.build import Report
from vqmon_engine.wording import UNKNOWN, energy, figure, mass, percent, score, seconds, usd

Show = Callable[[float | None], str]
_INDICATORS: dict[str, tuple[str, Show]] = {
    "vcr": ("VCR", figure),
    "satisfaction": ("mean score", score),
    "incident_rate": ("incident rate", percent),
    "carbon_g_per_1k_tokens": ("carbon per 1,000 output tokens", mass),
}


class Table(NamedTuple):
    title: str
    headers: tuple[str, ...]  # empty for a list of names and values
    rows: list[tuple[str, ...]]


def ranged(row: Mapping[str, Any], name: str, show: Show) -> str:
    return _bounded({**row, "low": row[f"{name}_low"], "high": row[f"{name}_high"]}, name, show)


def _bounded(row: Mapping[str, Any], name: str, show: Show) -> str:
    low, high = row["low"], row["high"]
    return show(row[name]) + ("" if low is None else f" ({show(low)} to {show(high)})")


def vcr(row: Mapping[str, Any]) -> str:
    flag = f", covers {percent(row['coverage'])}" * (row["low_coverage"] and row["vcr"] is not None)
    return ranged(row, "vcr", figure) + flag


def vq(row: Mapping[str, Any]) -> str:
    if row["vq"] is None:
        return UNKNOWN
    return f"{ranged(row, 'vq', score)}{' partial' * row['vq_partial']}, {row['weakest_pillar']}"


def tables(report: Report) -> Iterator[Table]:
    if not report["calls"] and not report["requests"]:
        return
    yield Table("Traffic", (), _traffic(report))
    yield Table("Value and cost", (), _money(report))
    yield Table("Energy and carbon", (), _footprint(report))
    yield Table("Value Quotient", (), _quotient(report))
    yield Table("Safety", (), _safety(report))
    yield Table("Quality", (), list(_quality(report["quality"])))
    for dimension in ("app", "function", "model", "variant", "segment", "time"):
        rows = report[f"by_{dimension}"]
        if any(row[dimension] for row in rows):
            headers = (dimension.title(), "Units", "Cost", "Value", "VCR", "Rated", "VQ, weakest")
            yield Table(f"By {dimension}", headers, [_breakdown(row, dimension) for row in rows])


def _breakdown(row: Mapping[str, Any], dimension: str) -> tuple[str, ...]:
    label = row[dimension] or "(none)"
    if dimension == "time":
        label = label[:16].replace("T", " ")
    money = usd(row["cost_usd"]), usd(row["value_usd"]), vcr(row)
    return label, figure(row["units"]), *money, percent(row["rated_share"]), vq(row)


def _traffic(r: Report) -> list[tuple[str, ...]]:
    def spread(name: str) -> str:
        return " / ".join(seconds(r[f"{name}_p{rank}_s"]) for rank in (50, 95, 99))

    return [
        ("Calls", f"{figure(r['calls'])}, of which {figure(r['errors'])} failed"),
        ("Model requests", f"{figure(r['requests'])}, {percent(r['usage_coverage'])} with usage"),
        ("Latency p50 / p95 / p99", spread("latency")),
        ("First token p50 / p95 / p99", spread("ttft")),
        ("Input tokens", f"{figure(r['input_tokens'])}, cached {figure(r['cache_read_tokens'])}"),
        ("Output tokens", figure(r["output_tokens"])),
        ("Feedback", f"{percent(r['rated_share'])} of {figure(r['units'])} units rated"),
        ("Mean score", ranged(r, "satisfaction", score)),
    ]


def _money(r: Report) -> list[tuple[str, ...]]:
    items = [
        (f"  {item.replace('_', ' ').replace('gpu', 'GPU time')}", usd(amount))
        for item, amount in r["cost_items_usd"].items()
        if amount
    ]
    return [
        ("Value-to-cost ratio (VCR)", vcr(r)),
        ("Value", usd(r["value_usd"])),
        ("  reported", usd(r["reported_value_usd"])),
        ("  imputed", usd(r["imputed_value_usd"])),
        *[("  incidents", usd(-r["incident_cost_usd"]))] * bool(r["incident_cost_usd"]),
        ("Cost", f"{usd(r['cost_usd'])}, over {percent(r['coverage'])} of units"),
        *items,
        ("Cost per success", usd(r["cost_per_success_usd"])),
        ("Saved by caching", usd(r["cache_saving_usd"])),
        ("Unpriced requests", figure(r["unpriced_requests"])),
    ]


def _footprint(r: Report) -> list[tuple[str, ...]]:
    def known(amount: str, what: str) -> str:
        sources = sorted({name for model in r["models"] for name in model[f"{what}_sources"]})
        share = percent(r[f"{what}_coverage"])
        return f"{amount}, for {share} of requests ({', '.join(sources)})" if sources else amount

    return [
        ("Energy of calls", known(energy(r["energy_j"]), "energy")),
        ("Idle energy", energy(r["footprint"]["idle_energy_j"])),
        ("Carbon of calls", known(mass(r["carbon_g"]), "carbon")),
        ("Embodied carbon", mass(r["embodied_g"])),
        ("Carbon intensity, with idle and embodied", ""),
        ("  per 1,000 output tokens", mass(r["carbon_g_per_1k_tokens"])),
        ("  per call", mass(r["carbon_g_per_call"])),
        ("  per dollar of value", mass(r["carbon_g_per_usd"])),
    ]


def _quotient(r: Report) -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = [("VQ, and its weakest pillar", vq(r))]
    for name, pillar in r["pillars"].items():
        label, show = _INDICATORS[pillar["indicator"]]
        basis = f"{label} {show(pillar['indicator_value'])}, {percent(pillar['coverage'])} of units"
        text = (
            "missing" if pillar["score"] is None else f"{_bounded(pillar, 'score', score)}: {basis}"
        )
        rows.append((f"  {name}", text))
    rows += [
        (f"Gap between segments in {signal.replace('_', ' ')}", f"at least {score(gap)}")
        for signal, gap in r["fairness_gaps"].items()
        if gap
    ]
    utility = r["utility"]
    factors = ", ".join(
        f"{name} {'missing' if factor is None else score(factor)}"
        for name, factor in utility["factors"].items()
    )
    rows.append(("Utility U", f"{score(utility['value'])} ({factors})"))
    if utility["bottleneck"]:
        among = " among those known" * (utility["value"] is None)
        rows.append(("Bottleneck", f"{utility['bottleneck']}{among}: look at {utility['stage']}"))
    return rows


def _rate(found: Mapping[str, float] | None) -> str:
    return _bounded(found, "value", percent) if found else UNKNOWN


def _safety(r: Report) -> list[tuple[str, ...]]:
    incidents = r["safety"]["incidents"]
    states = ", ".join(
        f"{incidents[name]:,} {name}" for name in ("open", "acknowledged", "resolved")
    )
    return [
        ("Units with an incident", ranged(r, "incident_rate", percent)),
        ("Incidents", states),
        *((f"  {x['severity']}", f"{x['title']}, in {x['app']}") for x in incidents["worst"]),
        ("Calls flagged", ""),
        *(
            (f"  {x['category']}", _rate(x["rate"]) + ", lightly checked" * x["lightly_checked"])
            for x in r["safety"]["rates"]
        ),
        *(
            (f"  {x['category']}, corrected by {x['labels']:,} labels", _rate(x["corrected_rate"]))
            for x in r["quality"]["review"]
        ),
    ]


def _quality(quality: Mapping[str, Any]) -> Iterator[tuple[str, ...]]:
    yield "Unhealthy replies", _rate(quality["health"]["unhealthy"]["rate"])
    if quality["perplexity"]:
        yield "Perplexity", figure(quality["perplexity"])
    for rule in quality["rules"]:
        yield f"Failed the rule {rule['rule']}", _rate(rule["failure_rate"])
    if judge := quality["judge"]:
        for item in judge["items"]:
            bias = f"correlation with length {score(item['length_correlation'])}"
            yield f"Judged as {item['item']}", f"{_rate(item['pass_rate'])}, {bias}"
        if judge["pairs"]["pairs"]:
            yield "The judge prefers the longer reply", _rate(judge["pairs"]["longer_wins"])
            yield "The judge prefers the first reply", _rate(judge["pairs"]["first_wins"])
