"""Sets aside a valid event that the store refuses, so that it does not block the queue.

A faulty store gives the same parse error as one odd row does. So a row is blamed only if few are
refused, and the store took more events of its type from the same batch.
"""

import re
from collections import defaultdict
from collections.abc import Sequence

from vqmon.events import decode
from vqmon.settings import Settings
from vqmon_engine.ingest.events import Ingested, ingest, ingest_lines
from vqmon_engine.store import Store, StoreError
from vqmon_model.writing import Rejected

_MOST_REFUSED = 10
_ABOUT_ROWS = re.compile(r"\((CANNOT_PARSE_\w+|INCORRECT_DATA|DECIMAL_OVERFLOW|TYPE_MISMATCH)\)")


def is_about_rows(error: StoreError) -> bool:
    return bool(_ABOUT_ROWS.search(str(error)))


def ingest_around_refusals(
    store: Store, settings: Settings, lines: Sequence[bytes], origin: str
) -> Ingested:
    """Like `ingest_lines`. If it raises StoreError, it has set nothing aside."""
    try:
        return ingest_lines(store, settings, lines, origin)
    except StoreError as error:
        if not is_about_rows(error):
            raise
        fault = error
    by_type: dict[type, list[bytes]] = defaultdict(list)
    letters = []
    for line in filter(bytes.strip, lines):
        try:
            by_type[type(decode(line))].append(line)
        except ValueError as error:
            letters.append(Rejected(origin, str(error), line))
    accepted = 0
    for alike in by_type.values():
        refused = _narrow_down(store, settings, alike, origin)
        if len(refused) > _MOST_REFUSED or 2 * len(refused) >= len(alike):
            raise fault
        accepted += len(alike) - len(refused)
        letters += refused
    return Ingested(accepted, ingest(store, settings, [], letters).rejected)


def _narrow_down(
    store: Store, settings: Settings, lines: list[bytes], origin: str
) -> list[Rejected]:
    """Stores the lines by halving, and returns those refused. Stops once too many are refused."""
    refused: list[Rejected] = []
    waiting = [lines]
    while waiting and len(refused) <= _MOST_REFUSED:
        part = waiting.pop()
        try:
            ingest_lines(store, settings, part, origin)
        except StoreError as error:
            if not is_about_rows(error):
                raise
            if len(part) == 1:
                refused.append(Rejected(origin, str(error)[:300], part[0]))
            else:
                waiting += [part[len(part) // 2 :], part[: len(part) // 2]]
    return refused
