"""Finds the call or conversation that each outcome counts for."""

from vqmon_engine.jobs import Context, Job, Windows
from vqmon_engine.pillars.value import ValueSettings
from vqmon_engine.store import Row, Store
from vqmon_engine.store.binding import among
from vqmon_model import tasks

_PAGE = 10_000
# Skips an outcome whose user was forgotten, so that it stays linked to the same call.
_HAS_TARGET = "(call_id != '' OR o.conversation != '' OR user != '')"
_OUTCOMES = """
    SELECT id, toUnixTimestamp64Micro(ts) AS ts_us, user, value_usd, call_id,
        if(call_id = '', o.conversation, '') AS conversation
    FROM raw_outcomes AS o FINAL"""


def _match(context: Context, windows: Windows) -> None:
    store = context.store
    reach_s = round(context.settings.section("value", ValueSettings).outcome_window_days * 86_400)
    named = among("id", {id_ for _, id_ in windows.named})
    # A call that came late may be the latest one before an outcome that is already placed.
    after_calls = " OR ".join(
        f"ts >= toDateTime({start}) AND ts < toDateTime64({min(end + reach_s, 2**32 - 1)}, 6)"
        for start, end in Windows(windows.counts).ranges(join_s=reach_s)
    )
    by_user = f"call_id = '' AND o.conversation = '' AND user != '' AND ({after_calls or 0})"
    last = ""
    while outcomes := store.rows(
        f"{_OUTCOMES} WHERE ({named} OR {by_user}) AND {_HAS_TARGET} AND id > {{last:String}} "
        f"ORDER BY id LIMIT {_PAGE}",
        last=last,
    ):
        _find_latest_calls(store, outcomes, reach_s)
        _relink(store, outcomes)
        if len(outcomes) < _PAGE:
            return
        last = outcomes[-1]["id"]


def _find_latest_calls(store: Store, outcomes: list[Row], reach_s: int) -> None:
    open_ones = [o for o in outcomes if o["user"] and not (o["call_id"] or o["conversation"])]
    if not open_ones:
        return
    times = [outcome["ts_us"] // 10**6 for outcome in open_ones]
    found = store.columns(f"""
        SELECT o.id, f.id
        FROM ({_OUTCOMES} WHERE {among("id", [o["id"] for o in open_ones])}) AS o
        ASOF INNER JOIN (
            SELECT user, ts_us, max(id) AS id FROM facts FINAL
            WHERE ts >= toDateTime({max(min(times) - reach_s, 0)})
                AND ts < toDateTime64({max(times) + 1}, 6)
                AND {among("user", {o["user"] for o in open_ones})}
            GROUP BY user, ts_us
        ) AS f ON f.user = o.user AND o.ts_us >= f.ts_us
        WHERE o.ts_us - f.ts_us <= {reach_s * 10**6}""")
    latest = dict(zip(*found.values(), strict=True))
    for outcome in open_ones:
        outcome["call_id"] = latest.get(outcome["id"], "")


def _relink(store: Store, outcomes: list[Row]) -> None:
    columns = ("call_id", "conversation", "id", "value_usd")
    links = {
        tuple(o[name] for name in columns) for o in outcomes if o["call_id"] or o["conversation"]
    }
    stored = store.rows(f"""
        SELECT call_id, conversation, id, argMax(value_usd, version) AS value,
            argMax(deleted, version) AS gone, max(version) AS latest
        FROM outcome_links WHERE {among("id", [o["id"] for o in outcomes])}
        GROUP BY call_id, conversation, id""")
    old = {tuple(row.values())[:4] for row in stored if not row["gone"]}
    replaced = {link[:3] for link in links}
    changed = dict.fromkeys(links - old, 0) | {link: 1 for link in old if link[:3] not in replaced}
    version = max((row["latest"] for row in stored), default=0) + 1
    store.insert(
        "outcome_links",
        [
            dict(zip(columns, link, strict=True)) | {"version": version, "deleted": deleted}
            for link, deleted in changed.items()
        ],
    )
    # Post tasks for every target, changed or not: after a kill between the insert above and the one
    # below, the links would look unchanged.
    times = {o["id"]: o["ts_us"] for o in outcomes}
    targets = links | {tuple(row.values())[:4] for row in stored}
    calls = [(times[id_], call_id) for call_id, _, id_, _ in targets if call_id]
    talks = [(times[id_], talk) for _, talk, id_, _ in targets if talk]
    store.insert(
        "tasks", [*tasks.for_ids("feedback", calls), *tasks.for_ids("conversations", talks)]
    )


job = Job("outcomes", _match, every_s=4, rest=10, reads_events=True)
