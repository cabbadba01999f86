"""Names the releases and model versions that began where a change did."""

from vqmon_engine.analysis.changes.onset import Onset
from vqmon_engine.store import Store
from vqmon_engine.times import iso
from vqmon_model.durations import DAY_S

_AFTER_S = 3_600
_LATELY_S, _ENOUGH_CALLS = 7_200, 5  # lest a rollout earlier in the day be blamed
_LEAST_CALLS = 3
_LEAST_SHARE = 0.01
_TAKES_OVER = 0.3  # the share of calls that a release or model already in use must gain
_NAMED = 3


def began_at(store: Store, app: str, onset: Onset, now: int) -> str:
    """Sentences, or '' if there is nothing to name. Calls from `now` on are not read."""
    lately = max(onset.earliest - _LATELY_S, 0)
    rows = store.rows(
        f"""
        SELECT *, after / sum(after) OVER same AS is,
            if(sum(lately) OVER same >= {_ENOUGH_CALLS}, lately / sum(lately) OVER same,
                before / sum(before) OVER same) AS was
        FROM (
            SELECT label.1 AS kind, label.2 AS what, toUInt32(min(ts)) AS first,
                countIf(ts < toDateTime({onset.earliest})) AS before,
                countIf(ts < toDateTime({onset.earliest}) AND ts >= toDateTime({lately})) AS lately,
                countIf(ts >= toDateTime({onset.at})) AS after
            FROM call_events
            ARRAY JOIN [
                ('Release', toString(release), true),
                -- A request that failed has the alias for its model.
                ('Model', toString(model), is_request AND status = 'ok')
            ] AS label
            WHERE app = {{app:String}} AND label.3
                AND ts >= toDateTime({max(onset.earliest - DAY_S, 0)})
                AND ts < toDateTime64({min(onset.latest + _AFTER_S, now)}, 6)
            GROUP BY kind, what
        )
        WINDOW same AS (PARTITION BY kind)
        QUALIFY what != '' AND after >= {_LEAST_CALLS} AND first < {onset.latest}
            AND is - was >= if(before = 0, {_LEAST_SHARE}, {_TAKES_OVER})
        ORDER BY before > 0, abs(first - {onset.at}), kind DESC, what LIMIT {_NAMED}""",
        app=app,
    )
    return " ".join(
        f"{row['kind']} {row['what']} went from {row['was']:.0%} to {row['is']:.0%} of calls then."
        if row["before"]
        else f"{row['kind']} {row['what']} began at {iso(row['first'])}."
        for row in rows
    )
