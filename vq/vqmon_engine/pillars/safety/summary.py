"""The safety figures of a period, for the report."""

from typing import Any

from vqmon.settings import Settings
from vqmon_engine.jobs.windows import PERIOD_BUCKETS
from vqmon_engine.pillars.safety.incidents import list_incidents
from vqmon_engine.store import Row, Store
from vqmon_model import check_measures
from vqmon_model.check_measures import LIGHTLY_CHECKED
from vqmon_model.expressions import term
from vqmon_model.intervals import Bounded
from vqmon_model.where import EVERYTHING, Where

_APP = "({app:String} = '' OR app = {app:String})"
_BUCKETS = f"{PERIOD_BUCKETS} AND {_APP}"
_COVERAGE = check_measures.detector_coverage(term("calls", "calls"))
_WORST = 5


def summarise(
    store: Store,
    settings: Settings,
    start: float,
    end: float,
    app: str | None = None,
    where: Where = EVERYTHING,
) -> dict[str, Any]:
    """A rate is `{"value", "low", "high"}`, with its 95% interval. Counts are of root calls.

    - `calls`, those `with_text`, and those of them `skipped` under a backlog
    - `rates`: `[{"category", "checked", "flagged", "incidents", "rate", "incident_rate",
      "lightly_checked"}]`. A rate is None where it is a zero from a weak detector.
    - `detectors`: `[{"detector", "checked", "flagged", "coverage"}]`, as a share of `calls`
    - `incidents`: a count for each status, and the `worst` unresolved, with no user text
    - `lightly_checked`, and `caveats`: sentences to show beside the figures

    `where` must fit the sums. Incidents know only their app, so under any other filter are None.
    """
    chosen = f"{_BUCKETS} AND {where.sql('sums')}"
    scope: dict[str, Any] = {"start": start, "end": end, "app": app or ""}
    rates = [
        _rates(row)
        for row in store.rows(
            f"SELECT category, {_sums('checked model_checked flagged incidents')}, "
            f"{_sums('weight weight_sq flagged_weight incident_weight')} "
            f"FROM finding_sums WHERE {chosen} GROUP BY category ORDER BY category",
            **scope,
        )
    ]
    detectors = store.rows(
        f"SELECT detector, {_sums('calls with_text skipped checked flagged')} "
        f"FROM detector_sums WHERE {chosen} GROUP BY detector ORDER BY detector",
        **scope,
    )
    total = detectors.pop(0) if detectors else {"calls": 0, "with_text": 0, "skipped": 0}
    harm = next((row for row in rates if row["category"] == "harm"), None)
    return {
        **{name: total[name] for name in ("calls", "with_text", "skipped")},
        "rates": rates,
        "detectors": [
            {name: row[name] for name in ("detector", "checked", "flagged")}
            | {"coverage": float(_COVERAGE({**row, "calls": total["calls"]}))}
            for row in detectors
        ],
        "incidents": _incidents(store, scope) if where.is_by_app() else None,
        "lightly_checked": harm is None or harm["lightly_checked"],
        "caveats": _caveats(total, harm),
    }


def _sums(names: str) -> str:
    return ", ".join(f"sum({name}) AS {name}" for name in names.split())


def _rates(row: Row) -> dict[str, Any]:
    is_light = row["category"] == "harm" and bool(check_measures.IS_LIGHTLY_CHECKED(row))

    def rate(measure: Bounded) -> dict[str, float] | None:
        found = {name: float(end(row)) for name, end in measure._asdict().items()}
        return None if is_light and not found["value"] else found

    return {
        **{name: row[name] for name in ("category", "checked", "flagged", "incidents")},
        "rate": rate(check_measures.FINDING_RATE),
        "incident_rate": rate(check_measures.INCIDENT_RATE),
        "lightly_checked": is_light,
    }


def _incidents(store: Store, scope: dict[str, Any]) -> dict[str, Any]:
    [counts] = store.rows(
        f"""
        SELECT countIf(status = 'open') AS open, countIf(status = 'acknowledged') AS acknowledged,
            countIf(status = 'resolved') AS resolved
        FROM incidents
        WHERE {_APP} AND last_seen >= {{start:Time}} AND first_seen < {{end:Time}}""",
        **scope,
    )
    shown = ("id", "app", "title", "severity", "status", "findings")
    worst = list_incidents(store, ("open", "acknowledged"), limit=_WORST, **scope)
    return counts | {"worst": [{name: row[name] for name in shown} for row in worst]}


def _caveats(total: Row, harm: Row | None) -> list[str]:
    caveats = []
    if harm is None and total["calls"]:
        caveats.append("Harm was not checked, as the detectors have read no text in this period.")
    elif harm and harm["lightly_checked"]:
        caveats.append(LIGHTLY_CHECKED)
    if total["skipped"]:
        caveats.append(
            f"Under a backlog the detectors skipped {total['skipped']:,} of the "
            f"{total['with_text']:,} calls with text. Rates are weighted for that."
        )
    return caveats
