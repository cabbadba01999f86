"""The facts that one batch works on, each as it was and as it becomes."""

from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from vqmon_engine.jobs import Windows
from vqmon_engine.pipeline import reading
from vqmon_engine.store import Store
from vqmon_model.facts import Fact

Change = tuple[Fact | None, Fact | None]  # before and after; None where it does not count


class Ledger:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._asked: set[str] = set()
        self.old: dict[str, Fact] = {}  # hidden calls too, since they still link their trees
        self.new: dict[str, Fact] = {}

    def load(self, ids: Iterable[str], times: Mapping[str, Iterable[int]] | None = None) -> None:
        """Pass `times`, the times of each id's copies, to save looking them up."""
        wanted = set(ids) - self._asked
        self._asked |= wanted
        if times is None:
            times = reading.mentions(self._store, wanted).times
        if keys := [(ts_us, id_) for id_ in wanted for ts_us in times.get(id_, ())]:
            self._take(Windows.of_calls(keys).calls())

    def note_absent(self, id_: str) -> None:
        self._asked.add(id_)

    def load_where(self, where: str) -> list[Fact]:
        found = {fact.id for fact in reading.stored(self._store, Fact, where)}
        self.load(found)
        return [fact for id_ in found if (fact := self.get(id_))]

    def _take(self, where: str) -> None:
        for fact in reading.stored(self._store, Fact, where):
            # Of one id under several times, the earliest stays.
            other = self.old.get(fact.id)
            if other is None or fact.ts_us <= other.ts_us:
                self.old[fact.id] = fact

    def get(self, id_: str) -> Fact | None:
        return self.new.get(id_) or self.old.get(id_)

    def edit(self, id_: str) -> Fact:
        if id_ not in self.new:
            self.new[id_] = replace(self.old[id_])
        return self.new[id_]

    def edit_all(self, ids: Iterable[str]) -> list[Fact]:
        """Skips ids whose calls have not arrived. Those calls get their data when they arrive."""
        return [self.edit(id_) for id_ in ids if id_ in self.new or id_ in self.old]

    def close(self, version: int) -> Iterator[tuple[Change, list[Fact]]]:
        """What changed, and the rows that record it."""
        for id_, new in self.new.items():
            old = self.old.get(id_)
            if old is not None:
                new.version = old.version
                if new == old:
                    continue
            new.version = version
            rows = [new]
            if old is not None and old.ts_us != new.ts_us:
                rows.append(replace(old, version=version, deleted=1))
            before = None if old is None or old.deleted else old
            yield (before, None if new.deleted else new), rows
