"""A small history with a bit of everything that an event can leave in a store."""

import contextlib
import json
from unittest import mock

import pytest

from tests.support.events import GPT4O, T0, call, event, feedback, run_jobs
from vqmon_engine.ingest.events import ingest_lines
from vqmon_engine.pillars.safety import false_alarms

_FIGURES = {
    "calls": """SELECT id, ts, app, model, cost_usd, input_tokens, energy_j, carbon_g, root_id
        FROM calls ORDER BY id""",
    "call_sums": """SELECT * EXCEPT (latency, ttft, lag_s, longest_lag_s, statuses, finish_reasons,
        unpriced_reasons, timely) FROM call_sums ORDER BY ALL""",
    "unit_sums": "SELECT * FROM unit_sums ORDER BY ALL",
    "group_sums": "SELECT * FROM group_sums ORDER BY ALL",
    "safety": "SELECT * FROM finding_sums ORDER BY ALL",
    "findings": "SELECT call_id, category, side, detector FROM findings ORDER BY ALL",
    "incidents": "SELECT app, category, findings FROM incidents ORDER BY ALL",
    "scores": "SELECT bucket, app, model, variant, units, vq, vcr FROM vq_scores ORDER BY ALL",
    "experiments": "SELECT experiment, users FROM experiments ORDER BY ALL",
}


class _Killed(BaseException):
    pass


@contextlib.contextmanager
def killed_at(owner, name, when=lambda *_: True):
    """The block must reach that function, where it ends as if its process had."""
    original = getattr(owner, name)

    def fatal(*given, **named):
        if when(*given):
            raise _Killed
        return original(*given, **named)

    with mock.patch.object(owner, name, fatal), pytest.raises(_Killed):
        yield


def customer(name, start=T0):
    """Every id and text holds `name`."""
    user, talk = f"user-{name}", f"talk-{name}"
    used = {**GPT4O, "input_tokens": 1000 + len(name), "output_tokens": 200}
    own = {"user": user, "tags": {"customer": name}, "experiments": {f"test-{name}": "a"}}
    texts = {"input_text": f"I am {name}", "output_text": f"{name}: mail jo.miller@acme-corp.io"}
    return [
        call(id=f"{name}-root", ts=start, conversation=talk, **own, **texts),
        call(id=f"{name}-step", ts=start + 1, parent_id=f"{name}-root", name="step"),
        call(id=f"{name}-leaf", ts=start + 2, parent_id=f"{name}-step", **used),
        call(id=f"{name}-turn", ts=start + 4000, conversation=talk, **own, **used, **texts),
        call(id=f"{name}-single", ts=start + 5, **own, cost_usd=0.5),
        feedback(id=f"{name}-f1", ts=start + 9, call_id=f"{name}-root", score=1, value_usd=2),
        feedback(id=f"{name}-f2", ts=start + 9, conversation=talk, score=0, comment=name),
        event("outcome", id=f"{name}-o1", ts=start + 60, user=user, value_usd=30),
        event("outcome", id=f"{name}-o2", ts=start + 60, conversation=talk, value_usd=7),
        call(id=f"{name}-single", ts=start + 5, **own, duration_s=-1),
    ]


def send(store, settings, events):
    ingest_lines(store, settings, [json.dumps(one).encode() for one in events], "test")


def compute(store, settings):
    run_jobs(store, settings, "deletion", "safety", "score", "experiments")


def review(store, name):
    """What people add: a label, and a finding taken back."""
    label = {"category": "pii", "call_id": f"{name}-root", "ts": T0, "label": True}
    store.insert("review_labels", [label])
    false_alarms.mark(store, false_alarms.of_call(store, f"{name}-turn", "pii"))


def figures(store):
    return {name: store.rows(sql) for name, sql in _FIGURES.items()}


def assert_same(found, expected):
    for name, rows in expected.items():
        assert rows, name
        assert len(found[name]) == len(rows), name
        for row, wanted in zip(found[name], rows, strict=True):
            floats = {k: pytest.approx(v, abs=1e-9) for k, v in wanted.items() if type(v) is float}
            unlike = {k: (row[k], wanted[k]) for k, v in (wanted | floats).items() if row[k] != v}
            assert not unlike, (name, unlike)


def dump(store):
    """All rows of every table, old versions too."""
    names = store.column(
        "SELECT name FROM system.tables WHERE database = currentDatabase() AND engine LIKE '%Tree'"
    )
    return {name: store.execute(f"SELECT * FROM {name}").decode(errors="replace") for name in names}


def tables_with(store, *words):
    return {name for name, text in dump(store).items() if any(word in text for word in words)}
