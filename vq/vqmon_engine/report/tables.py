"""The report as tables of text, which the terminal and the page both show."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from vqmon_engine.report.build import Report
from vqmon_engine.store import Row
from vqmon_engine.wording import UNKNOWN, energy, figure, mass, percent, score, seconds, usd
from vqmon_model.measures import MIN_COVERAGE

Show = Callable[[float | None], str]
_INDICATORS: dict[str, tuple[str, Show]] = {
    "vcr": ("VCR", figure),
    "satisfied_share": ("mean score over all units", score),
    "incidents_per_served_unit": ("incidents per unit served", percent),
    "carbon_g_per_served_unit": ("carbon per unit served", mass),
    "carbon_g_per_1k_tokens": ("carbon per 1,000 output tokens", mass),
}
_NOT_FILTERED = "left out: this filter cannot be applied"
_GAPS = ("Unpriced", "No value sent")
_BREAKDOWN = ("Units", "Cost", "Value", "Net value", "VCR", "Rated, valued", "VQ, weakest")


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
    return ranged(row, "vcr", figure) + flag + _doubted(row, "vcr")


def _doubted(row: Mapping[str, Any], name: str) -> str:
    return ", in doubt" if row["doubts"] and row[name] is not None else ""


def _open_range(row: Mapping[str, Any]) -> str:
    if not row["value_is_open"] or row["vcr"] is None:
        return ""
    return f"{figure(row['least_vcr'])} to {figure(row['most_vcr'])}"


def vq(row: Mapping[str, Any]) -> str:
    if row["vq"] is None:
        return UNKNOWN
    return f"{ranged(row, 'vq', score)}{' partial' * row['vq_partial']}, {row['weakest_pillar']}"


def total_carbon(report: Report) -> str:
    share = report["carbon_unit_share"]
    is_partial = report["total_carbon_g"] is not None and share is not None and share < MIN_COVERAGE
    return mass(report["total_carbon_g"]) + f", over {percent(share)} of units" * is_partial


def title(app: str | None, filters: list[str]) -> str:
    others = [text for text in filters if text != f"app={app}"]
    return ", ".join([app or "All apps"] * (app is not None or not others) + others)


def tables(report: Report) -> Iterator[Table]:
    if not report["calls"] and not report["requests"]:
        return
    if "groups" in report:
        yield of_groups(
            report["by"], report["groups"], report["groups_rest"], report["groups_total"]
        )
    yield Table("Traffic", (), _traffic(report))
    yield Table("Value and cost", (), _money(report))
    yield Table("Energy and carbon", (), _footprint(report))
    yield Table("Value Quotient", (), _quotient(report))
    yield Table("Safety", (), _safety(report))
    quality = report["quality"]
    yield Table("Quality", (), list(_quality(quality)) if quality else [("Replies", _NOT_FILTERED)])
    for dimension in ("app", "function", "model", "variant", "segment", "time"):
        rows = report[f"by_{dimension}"]
        if any(row[dimension] for row in rows):
            headers = (dimension.title(), *_BREAKDOWN)
            yield Table(f"By {dimension}", headers, [_breakdown(row, dimension) for row in rows])


def of_groups(by: str, groups: list[Row], rest: Row, total: Row) -> Table:
    def cells(label: str, row: Row) -> tuple[str, ...]:
        money = (usd(row[f"{name}_usd"]) for name in ("net_value", "value", "cost"))
        ratio, rated = figure(row.get("vcr")), score(row.get("score"))
        gaps = (_of_units(row, name) for name in ("unpriced_units", "unvalued_units"))
        return label, *money, ratio, rated, mass(row["total_carbon_g"]), figure(row["calls"]), *gaps

    rows = [cells(row["key"] or "(none)", row) for row in groups]
    if rest["calls"] or rest["cost_usd"]:
        rows.append(cells("(the others)", rest))
    elif rest["value_usd"] or rest["net_value_usd"]:
        rows.append(cells("(in the total only)", rest))
    headers = (by, "Net value", "Value", "Cost", "VCR", "Score", "Carbon", "Calls", *_GAPS)
    return Table(f"By {by}, losses first", headers, [*rows, cells("Total", total)])


def _of_units(row: Row, name: str) -> str:
    return percent(row[name] / row["units"]) if row.get(name) and row["units"] else ""


def _breakdown(row: Mapping[str, Any], dimension: str) -> tuple[str, ...]:
    label = row[dimension] or "(none)"
    if dimension == "time":
        label = label[:16].replace("T", " ")
    money = (usd(row[f"{name}_usd"]) for name in ("cost", "value", "net_value"))
    ratio = vcr(row)
    if _open_range(row) and (row["least_vcr"], row["most_vcr"]) != (
        row["vcr_low"],
        row["vcr_high"],
    ):
        ratio += f", open range {_open_range(row)}"
    shares = f"{percent(row['rated_share'])}, {percent(row['valued_share'])}"
    return label, figure(row["units"]), *money, ratio, shares, vq(row)


def _traffic(r: Report) -> list[tuple[str, ...]]:
    def spread(name: str) -> str:
        return " / ".join(seconds(r[f"{name}_p{rank}_s"]) for rank in (50, 95, 99))

    timed = r["latency_coverage"]
    partly = f", known for {percent(timed)} of calls" * (timed is not None and timed < 1)
    return [
        ("Calls", f"{figure(r['calls'])}, of which {figure(r['errors'])} failed"),
        ("Model requests", f"{figure(r['requests'])}, {percent(r['usage_coverage'])} with usage"),
        ("Latency p50 / p95 / p99", spread("latency") + partly),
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
    left_open = f"{_open_range(r)}, if none or all of the units without feedback paid off"
    success = percent(r["success_rate"])
    if r["labelled_units"]:
        success += f", corrected by the labels of {r['labelled_units']:,} unrated units"
    return [
        ("Value-to-cost ratio (VCR)", vcr(r)),
        *[("  open range", left_open)] * bool(_open_range(r)),
        ("Net value", usd(r["net_value_usd"]) + _doubted(r, "net_value_usd")),
        ("Value", usd(r["value_usd"])),
        ("  reported", f"{usd(r['reported_value_usd'])}, by {percent(r['valued_share'])} of units"),
        ("  imputed", f"{usd(r['imputed_value_usd'])}, with {percent(r['rated_share'])} rated"),
        *[("  incidents", usd(-r["incident_cost_usd"]))] * bool(r["incident_cost_usd"]),
        ("Cost", f"{usd(r['cost_usd'])}, over {percent(r['coverage'])} of units"),
        *items,
        ("Success rate", success),
        ("Cost per success", usd(r["cost_per_success_usd"])),
        ("Saved by caching", usd(r["cache_saving_usd"])),
        ("Unpriced requests", figure(r["unpriced_requests"])),
    ]


def _footprint(r: Report) -> list[tuple[str, ...]]:
    def known(amount: str, what: str) -> str:
        sources = sorted({name for model in r["models"] for name in model[f"{what}_sources"]})
        share = percent(r[f"{what}_coverage"])
        return f"{amount}, for {share} of requests ({', '.join(sources)})" if sources else amount

    carbon, share = r["carbon_items_g"], r["measured_share"]
    measured = "" if share is None else f", of which {percent(share)} was measured"
    return [
        ("Energy, with idle GPUs", energy(r["total_energy_j"]) + measured),
        ("  of calls", known(energy(r["energy_j"]), "energy")),
        ("  of idle GPUs", energy(r["idle_energy_j"])),
        ("Carbon, with idle GPUs and hardware", total_carbon(r)),
        ("  of calls", known(mass(carbon["operational"]), "carbon")),
        ("  of idle GPUs", mass(carbon["idle"] or None)),
        ("  embodied in hardware", mass(carbon["embodied"])),
        ("Carbon intensity, with idle and embodied", ""),
        ("  per 1,000 output tokens", mass(r["carbon_g_per_1k_tokens"])),
        ("  per unit served", mass(r["carbon_g_per_served_unit"])),
        ("  per call", mass(r["carbon_g_per_call"])),
        ("  per dollar of value", mass(r["carbon_g_per_usd"])),
    ]


def _quotient(r: Report) -> list[tuple[str, ...]]:
    lack = "needs ratings or prices" if r["left_out_value_usd"] else "needs ratings or value"
    rows: list[tuple[str, ...]] = [
        ("VQ, and its weakest pillar", lack if r["vq"] is None else vq(r))
    ]
    for name, pillar in r["pillars"].items():
        label, show = _INDICATORS[pillar["indicator"]]
        basis = f"{label} {show(pillar['indicator_value'])}, {percent(pillar['coverage'])} of units"
        text = (
            "missing" if pillar["score"] is None else f"{_bounded(pillar, 'score', score)}: {basis}"
        )
        rows.append((f"  {name}", text))
    if r["vq"] is not None and r["pillars"]["social"]["score"] is None and r["served_share"] < 1:
        rows.append(("  lowered for failed or slow calls", percent(1 - r["served_share"])))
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
    of_units = ("Units with an incident", ranged(r, "incident_rate", percent))
    if r["safety"] is None:
        return [of_units, ("Incidents and calls flagged", _NOT_FILTERED)]
    return [
        of_units,
        *_incidents(r["safety"]["incidents"]),
        ("Calls flagged", ""),
        *(
            (f"  {x['category']}", _rate(x["rate"]) + ", lightly checked" * x["lightly_checked"])
            for x in r["safety"]["rates"]
        ),
        *(
            (f"  {x['category']}, corrected by {x['labels']:,} labels", _rate(x["corrected_rate"]))
            for x in r["quality"]["review"] or ()
        ),
    ]


def _incidents(found: Row | None) -> list[tuple[str, ...]]:
    if found is None:
        return [("Incidents", _NOT_FILTERED)]
    states = ", ".join(f"{found[name]:,} {name}" for name in ("open", "acknowledged", "resolved"))
    worst = [(f"  {x['severity']}", f"{x['title']}, in {x['app']}") for x in found["worst"]]
    return [("Incidents", states), *worst]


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
