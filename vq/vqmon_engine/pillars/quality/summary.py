"""The quality figures of a period, for the report."""

from typing import Any

from vqmon.settings import Settings
from vqmon_engine.jobs.windows import PERIOD_BUCKETS
from vqmon_engine.pillars.quality.estimates import Estimate, proportion
from vqmon_engine.pillars.quality.review import Review
from vqmon_engine.store import Row, Store
from vqmon_model import check_measures as m
from vqmon_model.facts import PROBLEMS
from vqmon_model.where import EVERYTHING, Where

_APP = "({app:String} = '' OR app = {app:String})"
_PERIOD = f"ts >= {{start:Time}} AND ts < {{end:Time}} AND {_APP}"
_BUCKETS = f"{PERIOD_BUCKETS} AND {_APP}"
_LEAST_FOR_CORRELATION = 10


def summarise(
    store: Store,
    settings: Settings,
    start: float,
    end: float,
    app: str | None = None,
    where: Where = EVERYTHING,
) -> dict[str, Any]:
    """A rate is `{"value", "low", "high"}`, its 95% interval, or None where nothing is known.

    - `replies`, and `health`: `{"count", "rate"}` for `unhealthy` and for each problem
    - `perplexity` (or None), over `replies_with_logprobs`
    - `rules`: `[{"rule", "checked", "failed", "failure_rate"}]`
    - `judge`: None if it did nothing, else `requests`, `unpriced_requests`, `cost_usd`,
      `items` (`[{"item", "calls", "not_understood", "pass_rate", "panel_agreement",
      "length_correlation"}]`) and `pairs` (`{"pairs", "longer_wins", "first_wins"}`)
    - `review`: for each category with labels, the `figures` of `GET /api/review`

    `where` must fit the sums. The last two know only an app, so under any other filter are None.
    """
    chosen = f"{_BUCKETS} AND {where.sql('sums')}"
    scope = {"start": start, "end": end, "app": app or ""}
    names = ("replies", "with_logprobs", "logprob_sum", "unhealthy", *PROBLEMS)
    sums = ", ".join(f"sum({name}) AS {name}" for name in names)
    [total] = store.rows(f"SELECT {sums} FROM health_sums WHERE {chosen}", **scope)
    scored = total["with_logprobs"]
    review = Review(store, settings, start, end, app)
    labelled = store.column(
        f"""
        SELECT DISTINCT category FROM review_labels FINAL
        WHERE {_PERIOD} AND label IS NOT NULL ORDER BY category""",
        **scope,
    )
    return {
        "replies": total["replies"],
        "health": {
            name: {"count": total[name], "rate": proportion(total[name], total["replies"])}
            for name in ("unhealthy", *PROBLEMS)
        },
        "perplexity": float(m.PERPLEXITY(total)) if scored else None,
        "replies_with_logprobs": scored,
        "rules": _rules(store, chosen, scope),
        "judge": _judge(store, scope) if where.is_by_app() else None,
        "review": list(map(review.figures, labelled)) if where.is_by_app() else None,
    }


def _weighted(row: Row) -> Estimate | None:
    if row["rate"] is None:
        return None
    return proportion(row["rate"] * row["effective"], row["effective"])


def _rules(store: Store, chosen: str, scope: dict[str, Any]) -> list[dict[str, Any]]:
    rows = store.rows(
        f"""
        SELECT rule, sum(r.checked) AS checked, sum(r.failed) AS failed,
            {m.RULE_FAILURE_RATE} AS rate, {m.RULE_SAMPLE} AS effective
        FROM rule_sums AS r WHERE {chosen} GROUP BY rule ORDER BY rule""",
        **scope,
    )
    return [
        {name: row[name] for name in ("rule", "checked", "failed")}
        | {"failure_rate": _weighted(row)}
        for row in rows
    ]


def _judge(store: Store, scope: dict[str, Any]) -> dict[str, Any] | None:
    [spend] = store.rows(
        f"""
        SELECT count() AS requests, countIf(s.cost_usd IS NULL) AS unpriced_requests,
            sum(s.cost_usd) AS cost_usd
        FROM judge_spend AS s FINAL WHERE {_PERIOD}""",
        **scope,
    )
    items, pairs = _items(store, scope), _pairs(store, scope)
    if not (spend["requests"] or items or pairs["pairs"]):
        return None
    return {**spend, "items": items, "pairs": pairs}


def _items(store: Store, scope: dict[str, Any]) -> list[dict[str, Any]]:
    rows = store.rows(
        f"""
        SELECT item, count() AS calls, countIf(score IS NULL) AS not_understood,
            {m.PASS_RATE} AS rate, {m.JUDGED_SAMPLE} AS effective,
            avgOrNullIf(score IN (0, 1), understood > 1) AS panel_agreement,
            corrStable(score, log1p(output_chars)) AS correlation
        FROM judge_scores AS j WHERE {_PERIOD} GROUP BY item ORDER BY item""",
        **scope,
    )
    return [
        {name: row[name] for name in ("item", "calls", "not_understood", "panel_agreement")}
        | {
            "pass_rate": _weighted(row),
            "length_correlation": row["correlation"]
            if row["calls"] - row["not_understood"] >= _LEAST_FOR_CORRELATION
            else None,
        }
        for row in rows
    ]


def _pairs(store: Store, scope: dict[str, Any]) -> dict[str, Any]:
    [pairs] = store.rows(
        f"""
        SELECT count() AS pairs, countIf(score != 0.5 AND output_chars != versus_chars) AS decided,
            countIf(score != 0.5 AND output_chars != versus_chars
                AND (score > 0.5) = (output_chars > versus_chars)) AS longer
        FROM judged_pairs WHERE {_PERIOD}""",
        **scope,
    )
    [order] = store.rows(
        f"""
        SELECT count() AS decided, countIf((verdict = 1) = (item = 'first')) AS first
        FROM judge_verdicts FINAL WHERE {_PERIOD} AND versus_call_id != '' AND verdict != 0.5""",
        **scope,
    )
    return {
        "pairs": pairs["pairs"],
        "longer_wins": proportion(pairs["longer"], pairs["decided"]),
        "first_wins": proportion(order["first"], order["decided"]),
    }
