"""Keeps the held text of conversations that turn out to matter, and drops all of it on time."""

from vqmon._calls.settings import KeepTextSettings
from vqmon_engine.ingest.privacy import TEXT_FIELDS
from vqmon_engine.jobs import Context, Job, Windows
from vqmon_engine.store import Store
from vqmon_engine.store.binding import among
from vqmon_engine.store.tidying import delete_old_files
from vqmon_model.facts import UNIT_OF_FACT

_TEXTS = ", ".join(TEXT_FIELDS)
_BEFORE_S = 3600  # a call that has no text of its own may start before the text that it explains
# Expired text is kept while one of these jobs has a task from before the expiry, since that task
# may show that the text should be kept.
_DECIDING = ("fold", "safety_flags", "kept_text")


def _keep(context: Context, changed: Windows) -> None:
    """`changed` names units, each with the time of one of its calls."""
    store = context.store
    store.sync("held_text")
    first = store.value("SELECT minOrNull(ts) FROM held_text")
    if first is None:
        return
    units = {unit for _, unit in changed.named}
    others = store.column(f"""
        SELECT DISTINCT if(bucket = 0, intDiv(ts_us, 1000000), bucket) FROM unit_states
        WHERE {among("unit", units)}""")
    windows = Windows(time for time in (*changed, *others) if time >= first - _BEFORE_S)
    options = context.settings.section("keep_text", KeepTextSettings)
    if reasons := _reasons(store, options, windows, units):
        _copy(store, windows, reasons)


def _reasons(
    store: Store, options: KeepTextSettings, windows: Windows, units: set[str]
) -> dict[str, str]:
    conversations = {unit[2:] for unit in units if unit.startswith("c:")}
    found = store.columns(f"""
        SELECT {UNIT_OF_FACT} AS unit, multiIf(
            max(score_total < {options.score_below} * scores OR conversation IN (
                SELECT target_conversation FROM latest_feedback
                WHERE call_id = '' AND {among("target_conversation", conversations)}
                GROUP BY target_conversation HAVING avg(score) < {options.score_below}
            )), 'bad_rating',
            {options.flagged} AND max(id IN (
                SELECT call_id FROM findings WHERE {windows.sql()} AND is_incident
            )), 'incident',
            {options.failed} AND max(status = 'error'), 'failure',
            sum(coalesce(cost_usd, 0)) > {options.cost_above_usd}, 'cost',
            ''
        ) AS reason
        FROM facts FINAL WHERE {windows.sql()} AND {among(UNIT_OF_FACT, units)}
        GROUP BY unit HAVING reason != ''""")
    return dict(zip(found["unit"], found["reason"], strict=True))


def _copy(store: Store, windows: Windows, reasons: dict[str, str]) -> None:
    # Joined by id alone, since a span that was corrected has moved by a microsecond.
    calls = f"""
        FROM facts FINAL WHERE {windows.sql()} AND {among(UNIT_OF_FACT, reasons)}
            AND (ts, id) NOT IN (SELECT ts, call_id FROM kept_text WHERE {windows.sql()})"""
    held = f"FROM held_text WHERE {windows.sql()} AND call_id IN (SELECT id {calls})"
    leaks = store.column(f"""
        SELECT DISTINCT toStartOfFiveMinutes(ts) FROM findings
        WHERE {windows.sql()} AND detector = 'redactor' AND call_id IN (SELECT call_id {held})""")
    store.execute(
        f"""
        INSERT INTO kept_text (call_id, ts, arrived, reason, {_TEXTS})
        SELECT call_id, f.ts, arrived,
            transform(unit, {{units:Array(String)}}, {{reasons:Array(String)}}, ''), {_TEXTS}
        FROM (SELECT * {held}) AS h
        INNER JOIN (SELECT ts, id, {UNIT_OF_FACT} AS unit {calls}) AS f ON f.id = h.call_id""",
        units=list(reasons),
        reasons=list(reasons.values()),
    )
    store.touch("flags", leaks)  # their findings can now quote the text


def _drop_expired(context: Context) -> None:
    store, now = context.store, int(context.now)
    if not store.value(f"SELECT 1 FROM held_text WHERE expires <= toDateTime({now}) LIMIT 1"):
        return
    waiting_since = store.value(
        f"SELECT minOrNull(posted) FROM tasks FINAL WHERE version = 0 AND job IN {_DECIDING}"
    )
    cutoff = min(now, int(waiting_since or now))
    store.execute(f"ALTER TABLE held_text DELETE WHERE expires <= toDateTime({cutoff})")
    if store.kind == "embedded":
        delete_old_files(store, ["held_text"], wait_s=10)


job = Job("kept_text", _keep, lane="text", every_s=15, rest=10)
expiry_job = Job("held_text", tick=_drop_expired, lane="text", idle_s=600)
