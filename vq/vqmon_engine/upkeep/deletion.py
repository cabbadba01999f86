"""Takes events out of every figure and then out of the store, and keeps them from coming back.

One insert into `deleted_events` decides a deletion. All that follows can be repeated, and the job
carries on with it after a kill.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from vqmon.errors import VqmonError
from vqmon_engine.ingest import dead_letters, erasing
from vqmon_engine.jobs import Context, Job, Windows, locks
from vqmon_engine.pipeline import fold
from vqmon_engine.store import Row, Store, bars, journal, queue
from vqmon_engine.store.binding import among
from vqmon_engine.upkeep.selection import OTHERS, Mark, scope_of
from vqmon_model import tasks

NAME = "deletion"
_PAGE = 100_000
_READMITTED = "deletion.readmitted"
# Names a deletion, whose number alone is used again after a readmission, and in other stores.
_NAME_OF_DELETION = "toString(deletion) || ':' || hex(SHA256(min(key)))"
_IDS = "{ids:Array(String)}"
# Where `id` is a call's. The index goes last, as the others' rows are found by it.
_BY_ID = (
    "call_costs", "call_energy", "call_checks", "wrapping_calls", "spans", "raw_calls",
    "duplicate_calls", "call_index",
)  # fmt: skip
# These read the sums or the events by the window, and the fold tells them too little of a deletion.
_REDONE = ("dimension_days", "score", "drift", "experiments", "rates")

Events = Mapping[str, Mapping[str, Mark]]


def record(store: Store, events: Events) -> int:
    """Returns the deletion's number. The jobs must be paused."""
    number = int(store.value("SELECT max(deletion) FROM deleted_events")) + 1
    decide(
        store,
        (
            {"key": f"{kind}:{id_}", "deletion": number, **mark._asdict()}
            for kind, own in events.items()
            for id_, mark in own.items()
        ),
    )
    return number


def decide(store: Store, rows: Iterable[Row]) -> None:
    """Stores the rows that decide a deletion, and posts the job's task before and after.

    Before, so that a kill cannot leave rows without a task. After, because another host may have
    finished the first task before the rows were there.
    """
    bars.put_up(store)
    queue.post_to(store, [NAME], [0])
    store.insert("deleted_events", rows)
    queue.post_to(store, [NAME], [0])


def readmit(store: Store, number: int) -> int:
    """Lets the events of a finished deletion in again. Returns how many they are."""
    own = f"deletion = {number}"
    count = int(store.value(f"SELECT count() FROM deleted_events FINAL WHERE {own}"))
    names = store.column(
        f"SELECT {_NAME_OF_DELETION} FROM deleted_events WHERE {own} GROUP BY deletion"
    )
    _note_readmitted(store, names)
    erasing.alter(store, "deleted_events", "DELETE", own)
    return count


def readmitted(store: Store) -> list[str]:
    """The names of the deletions that were ever readmitted."""
    return store.load_state(_READMITTED) or []


def _note_readmitted(store: Store, names: Collection[str]) -> None:
    if names:
        store.save_state(_READMITTED, sorted({*readmitted(store), *names}))


def readmit_again(store: Store, names: Collection[str], barred: Collection[str]) -> None:
    """Repeats readmissions in a restored store, but for the keys that are `barred` anew."""
    _note_readmitted(store, names)
    numbers = f"""
        SELECT deletion FROM deleted_events GROUP BY deletion
        HAVING {among(_NAME_OF_DELETION, names)}"""
    keys = store.column(f"SELECT key FROM deleted_events WHERE deletion IN ({numbers})")
    erasing.alter(store, "deleted_events", "DELETE", f"key IN {_IDS}", ids=set(keys) - set(barred))


def pending(store: Store) -> int:
    return int(store.value("SELECT count() FROM deleted_events FINAL WHERE NOT done"))


def _finish(context: Context, _: Windows) -> None:
    store = context.store
    store.sync("deleted_events")
    if not pending(store):
        _note_strays(store)
    total, done = pending(store), 0
    waiting = f"FROM deleted_events FINAL WHERE NOT done ORDER BY ts_us LIMIT {_PAGE}"
    while rows := store.rows(f"SELECT key, ts_us, unit, deletion {waiting}"):
        if done and not context.carry_on(done, max(total, done)):
            queue.post_to(store, [NAME], [0])
            return
        events: dict[str, dict[str, Mark]] = defaultdict(dict)
        for row in rows:
            kind, _colon, id_ = row["key"].partition(":")
            events[kind][id_] = Mark(row["ts_us"], row["unit"])
        # A job under way could write again what it has already read.
        with locks.paused(context.settings.home):
            _remove(context, events)
        store.insert("deleted_events", [row | {"done": 1} for row in rows])
        done += len(rows)


def _note_strays(store: Store) -> None:
    """Marks deleted events that the first release's exporter, which skips the inboxes, resent."""
    for kind in ("feedback", "gpu"):
        table, unit, _ = OTHERS[kind]
        lately = f"(SELECT *, {unit} AS unit FROM {table} WHERE arrived > now() - 86400)"
        store.execute(f"""
            INSERT INTO deleted_events (key, ts_us, unit, deletion)
            SELECT '{kind}:' || id, toUnixTimestamp64Micro(ts), unit,
                (SELECT max(deletion) FROM deleted_events)
            FROM {lately} WHERE {bars.is_barred(f"inbox_{kind}", lately)}""")


def _remove(context: Context, events: Events) -> None:
    store, calls = context.store, events["call"]
    _take_out_of_sums(context, calls)
    _erase_calls(store, calls)
    _erase_others(context, events)
    dead_letters.discard(store, list(events["rejected"]))
    times = [mark.ts_us / 1e6 for own in events.values() for mark in own.values() if mark.ts_us]
    erasing.drop_dimension_days(store, Windows(times, 86_400).starts)
    # Mark every experiment as stale. The `experiments` job learns of changes from the sums, which
    # may no longer name an experiment at all.
    if experiments := store.load_state("experiments"):
        stale = {name: entry | {"settings": None} for name, entry in experiments.items()}
        store.save_state("experiments", stale)
    queue.post_to(store, _REDONE, times)
    journal.blank(store)
    erasing.delete_copies(store, context.settings)


def _fold_posted(context: Context, topics: Collection[str]) -> None:
    """Runs the fold until it has done the tasks of these topics that are waiting now."""
    waiting = f"FROM tasks FINAL WHERE job = 'fold' AND version = 0 AND topic IN {[*topics]}"
    tokens = among("token", context.store.column(f"SELECT token {waiting}"))

    def is_left(*_: int) -> bool:
        return bool(context.store.value(f"SELECT count() {waiting} AND {tokens}"))

    while is_left():
        fold.run(replace(context, carry_on=is_left))


def _take_out_of_sums(context: Context, calls: Mapping[str, Mark]) -> None:
    """Hides the calls as duplicates, which takes them out of the sums for good."""
    store = context.store
    found = store.columns(
        f"SELECT toUnixTimestamp64Micro(ts), id FROM call_index WHERE {among('id', calls)}"
    )
    if copies := sorted(zip(*found.values(), strict=True)):
        store.insert("duplicate_calls", [{"ts": us / 1e6, "id": id_} for us, id_ in copies])
        store.insert("tasks", tasks.for_ids("spans", copies))
        _fold_posted(context, ["spans"])
    if store.value(f"SELECT count() FROM facts FINAL WHERE {scope_of(calls)}"):
        raise VqmonError(
            "some calls stay in the sums, as the store is damaged: run `vqmon rebuild`"
        )


def _erase_calls(store: Store, calls: Mapping[str, Mark]) -> None:
    units = {mark.unit for mark in calls.values()}
    alive = store.column(
        f"SELECT DISTINCT unit FROM unit_states FINAL WHERE {among('unit', units)}"
    )
    # A unit of one call has no state even while it exists. But that call is among those being
    # deleted, so such a unit is rightly taken as gone.
    gone = units.difference(alive)
    for name, column, ids in (
        ("unit_rows", "unit", gone), ("unit_states", "unit", gone), ("facts", "id", set(calls))
    ):  # fmt: skip
        # The rows that say "deleted" go last, or those beneath them would show in between.
        for which in ("NOT deleted", "deleted"):
            erasing.alter(store, name, "DELETE", f"{column} IN {_IDS} AND {which}", ids=ids)
    for table in erasing.tables(store):
        if table["has_call_id"] and table["name"] not in ("raw_feedback", "raw_outcomes"):
            action = "UPDATE call_id = ''" if table["name"] == "alert_episodes" else "DELETE"
            named = f"call_id IN {_IDS}" + f" OR versus_call_id IN {_IDS}" * table["has_versus"]
            erasing.alter(store, table["name"], action, named, ids=set(calls))
    for name in _BY_ID:
        erasing.alter(store, name, "DELETE", f"id IN {_IDS}", ids=set(calls))


def _erase_others(context: Context, events: Events) -> None:
    store = context.store
    targets = [mark for kind in ("feedback", "outcome") for mark in events[kind].values()]
    for kind, (table, _, _) in OTHERS.items():
        erasing.alter(store, table, "DELETE", f"id IN {_IDS}", ids=set(events[kind]))
    erasing.alter(store, "outcome_links", "DELETE", f"id IN {_IDS}", ids=set(events["outcome"]))
    for topic, start in (("feedback", "r:"), ("conversations", "c:")):
        keys = {(ts_us, unit[2:]) for ts_us, unit in targets if unit.startswith(start) and unit[2:]}
        store.insert("tasks", tasks.for_ids(topic, sorted(keys)))
    store.touch("gpu", [mark.ts_us / 1e6 for mark in events["gpu"].values()])
    _fold_posted(context, ["feedback", "conversations"])


job = Job(NAME, _finish, every_s=5)
