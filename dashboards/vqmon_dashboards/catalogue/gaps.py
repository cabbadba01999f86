"""Why a panel is empty, for cases in which its default `empty` text would name the wrong cause.

A cause applies to every panel whose SQL reads what it is about, so a new panel needs no entry here.
"""

import re
import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from vqmon_dashboards.catalogue import sql
from vqmon_dashboards.catalogue.model import Panel
from vqmon_dashboards.catalogue.overview import SCORES_IN_SCOPE
from vqmon_dashboards.catalogue.sql import CALLS, UNITS
from vqmon_model.measures import LEFT_OUT_VALUE, MOST_SCORED

Row = dict[str, Any]
Run = Callable[[str], list[Row]]  # fills in the range and the filters

_OF_UNITS = r"\b(unit_sums|unit_figures|unit_rollup|vq_scores)\b"
_OF_CALLS = rf"{_OF_UNITS}|\b((call|health|rule|finding|detector)_sums|(judge|drift)_scores)\b"
_OF_MONEY = r"\bu\.(priced|token_usd)\b"
_OF_ENERGY = r"\b(c\.energy_j|u\.has_carbon)\b"
# What each job fills, and what it is called on the page.
_JOBS = {
    "fold": (rf"{_OF_CALLS}|\bexperiments\b", "The figures"),
    "rates": (_OF_MONEY, "Overheads and imputed value"),
    "energy": (rf"{_OF_ENERGY}|\bpool_energy\b", "The GPUs' shares"),
    "safety_text": (r"\b(finding_sums|detector_sums|incidents|u\.text_checked)\b", "Safety checks"),
    "quality": (r"\brule_sums\b", "Rule checks"),
    "judge": (r"\bjudge_scores\b", "The judge's verdicts"),
    "drift": (r"\bdrift_scores\b", "Drift checks"),
    "experiments": (r"\bexperiments\b", "Verdicts"),
    "score": (r"\bvq_scores\b", "Scores"),
}
_FILTERED_OUT = "No call in this range matches the filters."
_WAITING = "FROM tasks FINAL WHERE version = 0 AND last >= t_from AND first < t_to"
# Under steady traffic the last seconds' calls are always queued, so those are not a backlog.
_HAS_BACKLOG = "countIf(topic IN ('rebuild', 'redo') OR posted < now() - 30) > 0"
FOLD_IS_BEHIND = f"(SELECT {_HAS_BACKLOG} {_WAITING} AND job = 'fold')"

_CALLS = CALLS.total("""
    sum(c.calls + c.requests) AS calls, sum(c.requests) AS requests,
    sum(c.with_usage) + count(c.energy_j) AS with_usage,
    groupUniqArrayIf(4)(toString(c.model), c.unpriced > 0 AND c.model != '') AS unpriced""")
_UNITS = UNITS.total(f"""
    count() AS n_rows, sum(u.units) AS n_units, countIf(u.priced) AS n_priced,
    sum(u.rated) AS n_rated, sumIf(u.valued, u.priced) AS n_valued,
    {LEFT_OUT_VALUE} AS left_out_usd""")
# The sums obey no filter by user or tag, so `others` are calls that only such a filter leaves out.
_NEAREST = sql.finish(f"""
    SELECT argMinOrNull(c.bucket, abs(toInt64(c.bucket) - t_from)) AS nearest, (
        SELECT count() FROM call_sums AS c
        WHERE c.grain = 300 AND {sql.between("c.bucket")} AND {sql.chosen("c")}
    ) AS others
    FROM call_sums AS c WHERE c.grain = 3600 AND {sql.chosen("c")}""")
_SCORES = sql.finish(f"""
    SELECT countIf({SCORES_IN_SCOPE}) AS own, uniqExact(s.app, s.model, s.variant) AS series
    FROM vq_scores AS s WHERE {sql.between("s.bucket", "intDiv(t_from, 3600) * 3600")}""")
# A job is behind if it has not come to the range's first window, and the fold also by a backlog.
_BEHIND = sql.finish(f"""
    WITH (
        SELECT minOrNull(toUInt32(bucket)) FROM sums
        WHERE kind = 'calls' AND grain = 300 AND {sql.between("bucket")}
    ) AS begins
    SELECT job, min(first) < coalesce(begins + 300, t_to)
            OR job = 'fold' AND {_HAS_BACKLOG} AS is_behind,
        job IN (SELECT job FROM job_status WHERE error != '') AS is_failing
    {_WAITING} GROUP BY job""")


class _Gap(NamedTuple):
    about: str  # matches the SQL of the panels that it empties
    words: str


def explain(panels: Iterable[Panel], run: Run) -> dict[str, str]:
    """For each panel that would be empty for one of these causes, the first that holds."""
    gaps = _gaps(run)
    found = {
        panel.id: next((words for about, words in gaps if re.search(about, panel.sql)), "")
        for panel in panels
    }
    return {name: words for name, words in found.items() if words}


def may_explain(panel: Panel) -> bool:
    return any(re.search(about, panel.sql) for about, _ in _JOBS.values())


def hedged(panel: Panel) -> str:
    """For Grafana, whose text for an empty panel cannot depend on the cause."""
    if not re.search(_OF_CALLS, panel.sql):
        return panel.empty
    priced = ", priced" * bool(re.search(rf"{_OF_MONEY}|\bvq_scores\b", panel.sql))
    return f"No data. If this range has calls{priced} and computed (see Pipeline): {panel.empty}"


def _gaps(run: Run) -> list[_Gap]:
    waiting = {row["job"]: row for row in run(_BEHIND)}
    late = [
        _Gap(about, _unfinished(what, waiting[job]["is_failing"]))
        for job, (about, what) in _JOBS.items()
        if job in waiting and (waiting[job]["is_behind"] or waiting[job]["is_failing"])
    ]
    [calls], [units] = run(_CALLS), run(_UNITS)
    if not calls["calls"]:
        return [*late, _Gap(_OF_CALLS, _no_calls(**run(_NEAREST)[0]))]
    models = ", ".join(sorted(calls["unpriced"])[:3]) + " and more" * (len(calls["unpriced"]) > 3)
    why = f"There is no price for {models}. " * bool(models) + "The Pipeline view says what to add."
    causes = {
        _Gap(_OF_UNITS, _FILTERED_OUT): not units["n_rows"],
        _Gap(
            _OF_UNITS,
            "These calls belong to conversations that began earlier, and count where they began.",
        ): not round(units["n_units"], 6),
        _Gap(
            r"\b(u\.valued|u\.reported_usd|vq_scores)\b",
            f"Value was sent, but only for calls whose cost is unknown. {why}",
        ): units["left_out_usd"] and not units["n_valued"],
        _Gap(
            rf"{_OF_MONEY}|{_OF_ENERGY}",
            "No request to a model was seen in these calls. vqmon doctor says why that may be.",
        ): not calls["requests"] and not calls["with_usage"],
        _Gap(_OF_MONEY, f"No call in this range has a cost. {why}"): not units["n_priced"],
        _Gap(
            _OF_ENERGY, "No request reported its tokens, so its energy cannot be estimated."
        ): not calls["with_usage"],
    }
    found = [gap for gap, holds in causes.items() if holds]
    return [*late, *found, _Gap(r"\bvq_scores\b", _no_score(units, run, "score" in waiting))]


def _unfinished(what: str, is_failing: bool) -> str:
    if is_failing:
        return f"{what} are missing because their job is failing. The Pipeline view says why."
    return f"{what} are still being computed for this range."


def _no_calls(nearest: float | None, others: int) -> str:
    if others:
        return _FILTERED_OUT
    if nearest is None:
        return "No call matches the filters, in this range or any other."
    day = time.strftime("%b %d, %Y, around %H:00", time.gmtime(nearest))
    return f"No calls in this range. The nearest are from {day}."


def _no_score(units: Row, run: Run, is_waiting: bool) -> str:
    """Why there is no score, or "" if the panel's default text (VQ needs ratings or value) fits."""
    [scores] = run(_SCORES)
    if not scores["own"] and scores["series"] >= MOST_SCORED:
        return f"Only the {MOST_SCORED} broadest and busiest choices of filters get a score."
    if not scores["own"] or (is_waiting and (units["n_rated"] or units["n_valued"])):
        return _unfinished("Scores", is_failing=False)
    if units["n_rated"] or units["n_valued"]:
        return "The last 24 hours with calls have no ratings or value, though earlier ones do."
    return ""
