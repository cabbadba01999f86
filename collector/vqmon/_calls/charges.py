"""Counts a reply's cost once, however often the reply is seen. Runs on the writer thread."""

import hashlib
from collections import OrderedDict
from contextlib import suppress
from datetime import datetime
from typing import Any

from vqmon import _runtime
from vqmon._calls.facts import RequestFacts
from vqmon.fields import COUNTS

Row = dict[str, Any]

MAX_REMEMBERED = 20_000
_LONGEST_JOB_S = 45 * 86_400  # providers keep results for 30 days
_CLOCK_ERROR_S = 3600
# A job's result takes these fields from the call that submitted the job.
_ASKERS = (
    "ts", "parent_id", "app", "name", "user", "conversation", "segment", "tags", "experiments",
    "arm_shares", "trace_id", "span_id",
)  # fmt: skip
_ASKED = ("request_model", "params", "input_text", "system_text", "context_text")

_jobs: OrderedDict[str, Row | None] = OrderedDict()  # the row that waits, or None once charged
_replies: OrderedDict[tuple[Any, ...], None] = OrderedDict()


def for_job(request: RequestFacts, row: Row) -> list[Row]:
    """A job's rows get the same id and time in every process, and the store keeps the newest."""
    reading = request.reading
    key = hashlib.sha256(f"{reading.job}".encode("utf-8", "replace")).hexdigest()[:32]
    end, created = row["ts"] + row["duration_s"], _seconds(reading.created)
    row["id"] = key
    if created is not None and -_CLOCK_ERROR_S < end - created < _LONGEST_JOB_S:
        row["ts"] = created
    if not request.is_timed and key in _jobs:  # a fetched result, not a submission
        waiting = _jobs[key]
        if waiting is None:
            return []
        row = {name: value for name, value in row.items() if name not in _ASKERS}
        row |= {name: waiting[name] for name in (*_ASKERS, *_ASKED) if name in waiting}
        # The call that submitted the job decides whether the text is in the sample.
        if "held" in waiting:
            answer = {"output_text": row.pop("output_text")} if "output_text" in row else {}
            row["held"] = answer | row.get("held", {}) | waiting["held"]
        if waiting.get("flags"):
            row["flags"] = sorted({*waiting["flags"], *row.get("flags", ())})
    _jobs[key] = row if reading.is_pending else None
    if len(_jobs) > MAX_REMEMBERED:
        _jobs.popitem(last=False)
    return [row]


def waive_repeat(request: RequestFacts, row: Row) -> None:
    """Makes the row free if its reply was captured before and no request was sent: a cache hit."""
    key = (row["response_id"], row.get("input_tokens"), row.get("output_tokens"))
    if request.is_timed:
        _replies[key] = None
        if len(_replies) > MAX_REMEMBERED:
            _replies.popitem(last=False)
    elif key in _replies and request.reading.job is None:
        for name in (*COUNTS, "usage", "usage_gap", "energy_j", "response_id"):
            row.pop(name, None)
        row |= {"input_tokens": 0, "output_tokens": 0, "cost_usd": 0.0}


def _seconds(moment: Any) -> float | None:
    if type(moment) is str:
        with suppress(ValueError, OverflowError):
            parsed = datetime.fromisoformat(moment)
            return parsed.timestamp() if parsed.tzinfo else None
    return moment if type(moment) in (int, float) and 0 < moment < 1e11 else None


def _forget() -> None:
    _jobs.clear()
    _replies.clear()


_runtime.on_reset(_forget)
