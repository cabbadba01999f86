"""Builds events and runs jobs over them."""

import itertools
import json

from vqmon.events import decode
from vqmon_engine.pipeline.registry import jobs_in, load_jobs
from vqmon_engine.pipeline.runner import Runner
from vqmon_model.writing import write_events

T0 = 1_780_272_000  # 2026-06-01 00:00 UTC
GPT4O = {"provider": "openai", "model": "gpt-4o-2024-08-06"}
FIGURE_JOBS = ("fold", "outcomes", "rates", "dimension_days")

_ids = itertools.count()


def event(kind, /, **fields):
    return {"v": 1, "type": kind, "id": f"{kind}-{next(_ids):08}", "ts": T0, **fields}


def call(**fields):
    return event("call", **{"app": "shop", "name": "answer", "duration_s": 1.0, **fields})


def feedback(**fields):
    return event("feedback", **fields)


def write(store, events):
    write_events(store.backend.insert, [decode(json.dumps(e).encode()) for e in events])


def run_jobs(store, settings, *packages, now=None):
    """Run the fold and its helpers, and those of the engine's other `packages`."""
    paths = jobs_in(*FIGURE_JOBS, *packages)
    clock = {} if now is None else {"clock": lambda: now}
    assert Runner(store, settings, load_jobs(paths), **clock).run_once() == {}
