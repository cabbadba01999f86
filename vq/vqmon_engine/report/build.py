"""Gathers the report. Its keys are public, as `vqmon report --json`."""

from importlib.metadata import version
from itertools import compress
from typing import Any

from vqmon.settings import Settings
from vqmon_engine.analysis.score.settings import UtilitySettings, VqSettings
from vqmon_engine.pillars.cost.settings import PriceSettings
from vqmon_engine.pillars.footprint.carbon import summary as carbon
from vqmon_engine.pillars.quality import summary as quality
from vqmon_engine.pillars.safety import summary as safety
from vqmon_engine.pillars.value import ValueSettings
from vqmon_engine.pipeline.rates import applied_value_settings
from vqmon_engine.report import causes, groups, traffic
from vqmon_engine.report.worth import worth
from vqmon_engine.store import Row, Store
from vqmon_engine.times import iso
from vqmon_engine.wording import percent
from vqmon_model import breakdown, unmatched
from vqmon_model.call_measures import UNTIMED
from vqmon_model.measures import DOUBTS, MIN_COVERAGE, NO_VQ
from vqmon_model.where import EVERYTHING, Where

Report = dict[str, Any]
_OF_APPS = ["safety.incidents", "quality.judge", "quality.review"]
_OF_SUMS = ["safety", "quality"]


def build_report(
    store: Store,
    settings: Settings,
    start: float,
    end: float,
    app: str | None = None,
    where: Where = EVERYTHING,
    grouped: groups.Groups | None = None,
) -> Report:
    """A section that cannot be filtered by `where` is None, and is named in `not_filtered`."""
    where = Where.parse(where.texts(), app)
    source = traffic.call_sums(start, end, where)
    total = grouped.total if grouped else groups.total(store, where, start, end)
    scope = store, settings, start, end, where.app, where
    is_summed = traffic.is_summed(where)
    report = {
        "from": iso(start),
        "to": iso(end),
        "app": where.app,
        "where": where.texts(),
        **traffic.totals(store, source),
        **traffic.energy(store, source, start, end),
        **worth(store, settings, start, end, where),
        "left_out_value_usd": total["left_out_value_usd"] or 0,
        "models": traffic.models(store, source),
        "safety": safety.summarise(*scope) if is_summed else None,
        "quality": quality.summarise(*scope) if is_summed else None,
        "footprint": carbon.summarise(*scope),
        "not_filtered": [] if where.is_by_app() else _OF_APPS if is_summed else _OF_SUMS,
        "unmatched": _unmatched(store, start, end),
        "method": _method(store, settings),
    }
    if report["value_usd"] is None:  # a customer who brought nothing, as the breakdown has it
        report |= {name: total[name] for name in ("value_usd", "net_value_usd", "vcr")}
    has_calls = bool(report["calls"] or report["requests"])
    notes = causes.of_period(store, settings, where, start, end, has_calls, report["unmatched"])
    if has_calls:
        notes += _notes(report, total, is_waiting=causes.WAITING in notes)
        notes += _untimed(report, settings)
    if grouped:
        report |= {
            "by": grouped.by,
            "groups": grouped.rows,
            "groups_rest": grouped.rest,
            "groups_total": total,
        }
        notes += grouped.notes
    return {**report, "notes": notes}


def notes_on_groups(
    store: Store, settings: Settings, start: float, end: float, where: Where, grouped: groups.Groups
) -> list[str]:
    """For the table of groups without the rest of the report."""
    lost = _unmatched(store, start, end)
    notes = causes.of_period(store, settings, where, start, end, bool(grouped.rows), lost)
    notes += causes.of_money(grouped.total, [], is_waiting=causes.WAITING in notes)
    return notes + _doubts(store, start, end, where) + grouped.notes


def _doubts(store: Store, start: float, end: float, where: Where) -> list[str]:
    """Doubts about value, for each whole app, as a group is seldom large enough to judge."""
    apps = Where({name: own for name, own in where.values.items() if name == "app"})
    holds = {f"doubt_{n}": condition for n, condition in enumerate(DOUBTS.values())}
    rows = store.rows(breakdown.table("app", apps, start, end, holds) + " ORDER BY key")
    return _name_doubts(
        [{"app": row["key"], "doubts": [*compress(DOUBTS, map(row.get, holds))]} for row in rows]
    )


def _name_doubts(by_app: list[Row]) -> list[str]:
    return [
        f"{', '.join(apps)}: {doubt}"
        for doubt in DOUBTS
        if (apps := [row["app"] or "(none)" for row in by_app if doubt in row["doubts"]])
    ]


def _unmatched(store: Store, start: float, end: float) -> Row:
    """Counts unmatched feedback. No filter applies, as it has no call to take labels from."""
    return store.rows(unmatched.unmatched(carbon.PERIOD), start=start, end=end)[0]


def _method(store: Store, settings: Settings) -> dict[str, Any]:
    """What a reader needs to redo the sums. Only tables that hold no secret are named."""
    prices = settings.section("prices", PriceSettings)
    return {
        "versions": {
            name: version(name) for name in ("vqmon", "genai-prices", "ecologits", "codecarbon")
        },
        "price_overrides": prices.model_dump(mode="json", exclude_none=True)["overrides"],
        # As the jobs last applied them, which may have been in another process.
        "value": applied_value_settings(store),
        "vq": settings.section("vq", VqSettings).model_dump(mode="json"),
        "utility": settings.section("utility", UtilitySettings).model_dump(mode="json"),
    }


def _untimed(report: Report, settings: Settings) -> list[str]:
    timed, value = report["latency_coverage"], settings.section("value", ValueSettings)
    has_objective = any(value.latency_objective(row["app"]) for row in report["by_app"])
    if report["vq"] is None or timed is None or timed >= 1 or not has_objective:
        return []
    return [UNTIMED.format(percent(1 - timed))]


def _notes(report: Report, total: Row, is_waiting: bool) -> list[str]:
    notes = []
    if not report["units"]:
        notes.append("These calls are of conversations that began earlier, and are units there.")
    unpriced = report["unpriced_requests"] / max(report["requests"], 1)
    if unpriced > 1 - MIN_COVERAGE and not report["low_coverage"]:
        notes.append(
            f"{percent(unpriced)} of requests are unpriced, so their conversations are in neither "
            "cost nor VCR. `vqmon doctor` names them."
        )
    notes += causes.of_money(total, report["models"], is_waiting)
    notes += _name_doubts(report["by_app"])
    if report["vq"] is None and report["units"] and not (is_waiting or total["left_out_value_usd"]):
        notes.append(NO_VQ)
    if report["vq"] is not None and report["vq_partial"]:
        missing = [name for name, pillar in report["pillars"].items() if pillar["score"] is None]
        notes.append(f"VQ is partial. Missing pillars: {', '.join(missing)}.")
    if report["vq"] is not None and report["vq_low"] is None:
        notes.append("Too few users for intervals: each needs data from at least five, not all 0.")
    if left_out := report["not_filtered"]:
        notes.append(f"Left out, as this filter cannot be applied to them: {', '.join(left_out)}.")
    return notes + (report["safety"]["caveats"] if report["safety"] else [])
