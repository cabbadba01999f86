"""What the demo's traffic lacks, so that every panel has something to show."""

import json

from tests.support.events import GPT4O, call, event, feedback
from vqmon_engine.ingest.events import ingest_lines

# Each would break a query, a page or a chart that did not treat it as text.
ODD_MODEL = "o'mo\"del \\' ${app} $__fromTime %{x} <b>é</b> \\"
ODD_APP = "<img src=x onerror=alert(1)>'"
ODD_TEXT = "<script>alert(1)</script> <b>bold</b> &amp;"


def add_oddities(store, settings, now):
    ts = now - 900
    odd = {"ts": ts, "app": ODD_APP, "experiments": {"it's": "a\\"}, "user": ODD_TEXT}
    events = [
        call(id="trip", **odd, name="plan", kind="function", duration_s=3, sample_rate=1,
             input_text=ODD_TEXT, output_text="I'm sorry, but I can't help with that."),
        call(id="trip-search", **odd | {"ts": ts + 0.1}, parent_id="trip", name="search",
             kind="tool"),
        call(id="trip/ask?'", **odd | {"ts": ts + 1}, parent_id="trip-search", name="ask",
             model=ODD_MODEL, input_tokens=90, output_tokens=10, cost_usd=0.25, energy_j=1500),
        call(id="odd", **odd, model=ODD_MODEL, input_tokens=5, output_tokens=5, cost_usd=0.5),
        call(id="unpriced", **odd, provider="openai", model="unheard-of", input_tokens=5),
        call(id="rival", ts=ts, app="docs-search", **GPT4O, input_tokens=5, output_tokens=5),
        call(id="leak", ts=ts, app="sales-assistant", sample_rate=1, input_text="Who else asked?",
             provider="anthropic", model="claude-haiku-4-5", input_tokens=2000, output_tokens=300,
             output_text="Write to ada.lovelace@mail-of-a-buyer.de, who asked the same."),
        feedback(ts=ts, call_id="trip", score=1, value_usd=3),
        feedback(ts=ts, call_id="odd", versus_call_id="rival", score=1),
        event("drop", ts=ts, reason="spool_full", count=7),
    ]  # fmt: skip
    lines = [json.dumps(one).encode() for one in events]
    assert ingest_lines(store, settings, [*lines, b"not JSON"], "test").rejected == 1
