"""Ends a user's query once nobody is waiting for it."""

import contextlib
import re
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait

from vqmon_engine.store.backends import Backend, StoreError

_LOOK_S = 0.25
_FORMAT = re.compile(r"\sFORMAT \w+\Z")


def read_while(backend: Backend, sql: str, is_wanted: Callable[[], bool]) -> bytes:
    """Runs `sql` read-only until Ctrl-C or `is_wanted` ends it. Ending needs a FORMAT clause."""
    mark = uuid.uuid4().hex
    # The engine lists a query without the comments at its ends.
    marked, can_end = _FORMAT.subn(rf" /* {mark} */\g<0>", sql)
    if not can_end:
        return backend.run(sql, True)
    with ThreadPoolExecutor(1, "vqmon-query") as thread:
        answer = thread.submit(backend.run, marked, True)
        try:
            while wait([answer], _LOOK_S).not_done and is_wanted():
                pass
        finally:
            # Repeated, as the query may not have started yet.
            while not answer.done():
                with contextlib.suppress(StoreError):
                    # In two pieces, so that this statement does not find itself.
                    found = f"position(query, '{mark[:16]}' || '{mark[16:]}') > 0"
                    backend.run(f"KILL QUERY WHERE {found} ASYNC", False)
                wait([answer], _LOOK_S)
        return answer.result()
