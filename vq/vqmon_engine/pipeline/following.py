"""Which other jobs have work to do because of a batch."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set

from vqmon_engine.pillars.safety import marks
from vqmon_engine.pipeline.ledger import Change
from vqmon_engine.pipeline.linking import bucket_of
from vqmon_engine.pipeline.reading import Sent
from vqmon_engine.pipeline.tallies import unit_of
from vqmon_model import tasks
from vqmon_model.facts import Fact, UnitRow
from vqmon_model.tasks import Keys, Task


def _incidents(fact: Fact | None) -> bool:
    return fact is not None and any(one.is_incident for one in marks.parse(fact.mark).found)


def for_held_text(changes: Sequence[Change], rows: Sequence[UnitRow]) -> Iterator[Task]:
    """Tasks for every changed unit, since any change may make its held text worth keeping."""
    units = {row.unit: row.ts_us for row in rows}
    units |= {unit_of(new): new.ts_us for _, new in changes if new}
    return tasks.for_ids("held", [(ts_us, unit) for unit, ts_us in units.items()])


def tasks_after(
    changes: Sequence[Change],
    rows: Sequence[UnitRow],
    read: Mapping[str, Sent],
    checked: Set[str],
    rebuilt: Set[str],
    has_outcomes: bool,
) -> Iterator[Task]:
    """`read` are the calls that are new or being redone, and `checked` those with new findings.

    The jobs have already seen the calls that are only `rebuilt`.
    """
    windows: dict[str, Counter[int]] = defaultdict(Counter)
    windows["units"].update(row.bucket for row in rows)
    texts, incidents = [], []
    for old, new in changes:
        fact = new or old
        if fact is None or fact.id in rebuilt:
            continue
        bucket = bucket_of(fact)
        windows["traffic"][bucket] += 1
        if old is not None:
            is_gone = new is None or new.ts_us != old.ts_us
            is_moved = is_gone or fact.root_id != old.root_id
            if is_moved and (marks.parse(old.mark).found or marks.parse(old.mark).watched):
                windows["flags"].update([bucket_of(old), bucket])
            if old.energy_coverage is not None and (is_gone or fact.wraps != old.wraps):
                windows["pool"][bucket_of(old)] += 1
            if (is_moved or fact.id in checked) and _incidents(old):
                incidents.append((old.ts_us, old.id))
        if fact.id in checked and _incidents(new):
            incidents.append((fact.ts_us, fact.id))
        if has_outcomes and fact.user and (old is None or new is None):
            windows["latest"][bucket] += 1
    for call in read.values():
        bucket = call.ts_us // (tasks.WINDOW_S * 10**6) * tasks.WINDOW_S
        if call.sampled:
            texts.append((call.ts_us, call.id))
        if call.may_have_findings:
            windows["flags"][bucket] += 1
        if call.is_pooled:
            windows["pool"][bucket] += 1
    yield from tasks.for_ids("text", texts)
    yield from tasks.for_ids("incidents", incidents)
    for topic, counts in windows.items():
        yield from tasks.for_windows(topic, Keys(windows=[*counts], counts=[*counts.values()]))
