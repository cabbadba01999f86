"""Feedback and outcomes that count for no call, and so for no figure."""


def unmatched(period: str) -> str:
    """A SELECT of one row: `feedback`, `outcomes` and their `value_usd`.

    `period` is a condition on their own `ts` or `arrived`.
    """
    given = f"FROM raw_feedback WHERE {period} AND versus_call_id = ''"
    outcomes = f"FROM raw_outcomes FINAL WHERE {period}"
    return f"""
        SELECT countIf(NOT is_outcome) AS feedback, countIf(is_outcome) AS outcomes,
            sum(coalesce(amount, 0)) AS value_usd
        FROM (
            SELECT false AS is_outcome, call_id, target_conversation AS talk,
                argMax(tuple(value_usd), (NOT only_comment, ts, id)).1 AS amount
            {given} GROUP BY call_id, talk, name
            UNION ALL
            SELECT true, call_id, if(call_id = '', conversation, ''), value_usd {outcomes}
                AND (call_id != '' OR conversation != '' OR id NOT IN (
                    SELECT id FROM outcome_links FINAL WHERE id IN (SELECT id {outcomes})
                ))
        )
        WHERE call_id NOT IN (
            SELECT id FROM call_index
            WHERE id IN (SELECT call_id {given} UNION ALL SELECT call_id {outcomes})
        ) AND concat('c:', talk) NOT IN (
            SELECT unit FROM conversations WHERE unit IN (
                SELECT concat('c:', conversation) {given}
                UNION ALL SELECT concat('c:', conversation) {outcomes}
            )
        )"""


def describe(feedback: int, outcomes: int, value_usd: float) -> str:
    """A sentence, or '' if all have matched."""
    counts = [f"{feedback:,} feedback"] * bool(feedback)
    counts += [f"{outcomes:,} outcome{'s' * (outcomes != 1)}"] * bool(outcomes)
    if not counts:
        return ""
    worth = f", worth ${value_usd:,.2f}," if value_usd else ""
    return (
        f"Unmatched: {' and '.join(counts)}{worth} name no stored call, conversation or recent "
        "user, and are in no figure. They count once that call arrives."
    )
