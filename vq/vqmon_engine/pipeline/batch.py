"""Works out the rows of one batch: it enriches new calls once, and moves the sums by the change."""

from collections import defaultdict
from collections.abc import Sequence

from vqmon_engine.pillars.footprint.carbon.emissions import Intensities
from vqmon_engine.pipeline import additions, following, linking, reading
from vqmon_engine.pipeline.call_sums import add_call
from vqmon_engine.pipeline.enriching import Enricher, total_cost
from vqmon_engine.pipeline.ledger import Change, Ledger
from vqmon_engine.pipeline.reading import Sent
from vqmon_engine.pipeline.sums import Addends, AllAddends, Book
from vqmon_engine.pipeline.units import Units
from vqmon_engine.pipeline.work import Work
from vqmon_engine.store import Store
from vqmon_model.dimensions import APP, POOL
from vqmon_model.durations import DAY_S
from vqmon_model.facts import Fact, Row, Sum, UnitRow, UnitState
from vqmon_model.tasks import Task, for_times


class Deriver:
    """Its caches are valid only while it derives every batch and every batch is committed."""

    def __init__(self, enricher: Enricher) -> None:
        self.enricher = enricher
        self._book = Book()
        self._rated_days: set[tuple[int, str, str]] = set()
        self._intensities = Intensities()

    def derive(
        self, store: Store, planned: Work, batch: int
    ) -> tuple[dict[type[Row], Sequence[Row]], list[Task]]:
        """Returns the rows to write, and the tasks that follow from them."""
        ledger = Ledger(store)
        read = self._update_facts(store, ledger, planned)

        changes: list[Change] = []
        facts: list[Fact] = []
        addends: AllAddends = defaultdict(Addends)
        for change, rows in ledger.close(batch):
            changes.append(change)
            facts += rows
            for fact, sign in zip(change, (-1, 1), strict=True):
                if fact is not None:
                    add_call(addends["calls", 0], fact, sign)
        units = Units(store, batch)
        units.move(changes, planned.ids["conversations"])
        unit_rows = units.close(addends)
        sums = self._book.move(store, addends, batch)

        rebuilt = planned.ids["rebuild"] - planned.of("calls", "spans", "redo")
        posted = list(
            following.tasks_after(
                changes,
                unit_rows,
                {id_: call for id_, call in read.items() if id_ not in rebuilt},
                planned.of("findings", "checks", "redo"),
                rebuilt,
                "raw_outcomes" not in planned.empty,
            )
        )
        if "held_text" not in planned.empty:
            posted += following.for_held_text(changes, unit_rows)
        # Wake the `rates` job for new days: until it has run, their units have no imputed value.
        days = {(row.bucket // DAY_S * DAY_S, row.place[APP], row.place[POOL]) for row in unit_rows}
        posted += for_times("overheads", [day for day, *_ in days - self._rated_days])
        self._rated_days |= days
        for task in posted:
            task.batch = batch
        return {Fact: facts, UnitState: units.states, UnitRow: unit_rows, Sum: sums}, posted

    def _update_facts(self, store: Store, ledger: Ledger, planned: Work) -> dict[str, Sent]:
        """Returns the calls that were enriched."""
        sent_ids = {id_ for _, id_ in planned.sent}
        about = planned.of(*(topic for topic in planned.ids if topic != "conversations"))
        found = reading.mentions(store, about, planned.sent, planned.empty)
        for ts_us, id_ in planned.sent:
            if id_ not in found.folded and found.times.get(id_) == {ts_us}:
                ledger.note_absent(id_)
        ledger.load(about, found.times)
        # Of one id under several times, the earliest stays, whichever arrived first.
        copies = {id_: sorted(found.times[id_]) for id_ in sent_ids if id_ in found.times}
        store.insert(
            "duplicate_calls",
            [{"ts": us / 1e6, "id": id_} for id_, times in copies.items() for us in times[1:]],
        )
        redone = planned.of("redo", "rebuild")
        read: dict[str, Sent] = {}
        earliest = [(times[0], id_) for id_, times in copies.items()]
        may_be_hidden = not {"spans", "duplicate_calls"}.issubset(planned.empty)
        for call in reading.sent_calls(store, earliest, may_be_hidden):
            old = ledger.old.get(call.id)
            if (
                old is None
                or call.id in redone
                or (old.ts_us, old.digest, old.deleted) != (call.ts_us, call.digest, call.hidden)
            ):
                read[call.id] = call
                fact = ledger.new[call.id] = self.enricher.enrich(call)
                call.is_pooled = fact.energy_coverage is not None
                if old is not None:
                    fact.arrived = old.arrived
        linking.link(store, ledger, [ledger.new[id_] for id_ in read], found.waiting)

        # Only calls seen before can have data in other tables. Feedback is the exception: it may
        # arrive before its call.
        again = {id_ for id_ in read if id_ in redone or id_ in ledger.old}

        def facts(*topics: str) -> list[Fact]:
            return ledger.edit_all(again | planned.of(*topics))

        additions.add_kept(store, ledger.edit_all(planned.ids["rebuild"] - planned.ids["redo"]))
        additions.add_ratings(
            store, ledger.edit_all(found.rated & read.keys() | planned.of("feedback"))
        )
        additions.add_verdicts(store, facts("ratings"))
        additions.add_checks(store, facts("findings", "checks"))
        additions.add_shares(store, [f for f in facts("energy") if f.energy_coverage is not None])
        if "grid" in planned.ids:
            self._intensities = Intensities()
        self._intensities.apply(store, ledger.edit_all(planned.of("energy", "grid").union(read)))
        for fact in ledger.new.values():
            total_cost(fact)
        return read
