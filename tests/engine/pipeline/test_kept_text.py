import json
import os
import time

import vqmon
import vqmon.testing
from tests.support.events import T0, call, feedback, run_jobs
from vqmon_engine import doctor
from vqmon_engine.ingest.events import ingest_lines
from vqmon_engine.ingest.export import export_events
from vqmon_engine.ingest.forgetting import forget
from vqmon_engine.ingest.otlp.mapping import Mapper
from vqmon_engine.ingest.otlp.protocol import Span
from vqmon_engine.pipeline.registry import jobs_in, load_jobs
from vqmon_engine.pipeline.runner import Runner
from vqmon_engine.settings import load_settings

MAIL = "jo.miller@acme-corp.io"
KEPT = "SELECT id, text_kept_for FROM calls WHERE input_text IS NOT NULL"


def held(id_, answer="Yes.", **fields):
    text = {"hold_s": 3600, "input_text": f"Quince{id_}? I am {MAIL}", "output_text": answer}
    return call(**{"id": id_, "held": text, "sample_rate": 0.5, "cost_usd": 0.01, **fields})


def send(store, settings, *events):
    ingest_lines(store, settings, [json.dumps(event).encode() for event in events], "test")


def pairs(store, sql):
    return dict(zip(*store.columns(sql).values(), strict=True))


def test_the_sdk_holds_redacted_text_only_if_asked_and_never_as_the_sample():
    answer = vqmon.monitor(lambda question: f"No, {MAIL}", name="answer")
    rows = []
    try:
        for rate, hours in ((0, 0), (0, 2), (1, 2)):
            vqmon.configure(sample_rate=rate, keep_text={"hold_hours": hours})
            with vqmon.testing.capture() as captured:
                answer("Why?")
            rows += [(row.get("output_text"), row.get("held")) for row in captured.calls]
    finally:
        vqmon.configure(sample_rate=0.1, keep_text={"hold_hours": 0})
    text = {"hold_s": 7200, "input_text": "Why?", "output_text": "No, [EMAIL]"}
    assert rows == [(None, None), (None, text), ("No, [EMAIL]", None)]


def test_what_matters_is_kept_and_the_rest_is_gone_after_its_time(cli, store, settings):
    send(
        store, settings,
        held("fine"), held("rated"), held("late"), held("dear", cost_usd=0.6),
        held("step", parent_id="dear", cost_usd=0.6), held("failed", status="error", user="ann"),
        held("leak", f"Ask {MAIL}", flags=["output:pii:email"]),
        held("typed", flags=["input:pii:email"]),
        held("turn1", conversation="c"), held("turn2", conversation="c", ts=T0 + 1000),
        feedback(call_id="fine", score=1),
    )  # fmt: skip
    run_jobs(store, settings, "safety", "kept_text")
    kept = {"dear": "cost", "step": "cost", "failed": "failure", "leak": "incident"}
    assert pairs(store, KEPT) == kept
    assert store.column("SELECT evidence FROM incidents") == ["Ask [EMAIL]"]
    assert store.column("SELECT evidence FROM findings WHERE call_id = 'typed'") == [None]
    send(
        store, settings, held("turn3", conversation="c", ts=T0 + 2000),
        feedback(call_id="rated", score=0), feedback(conversation="c", score=0.2),
    )  # fmt: skip
    # The ratings came in time, so the text waits for a fold that is behind.
    later = time.time() + 3700
    Runner(store, settings, load_jobs(jobs_in("kept_text")), clock=lambda: later).run_once()
    run_jobs(store, settings, "kept_text", now=later)
    kept |= dict.fromkeys(("rated", "turn1", "turn2", "turn3"), "bad_rating")
    assert pairs(store, KEPT) == kept
    assert store.value("SELECT input_text FROM calls WHERE id = 'rated'").endswith("I am [EMAIL]")
    found = cli("calls", "--from", T0, "--to", T0 + 1, "--search", "Quince", "--json").stdout
    assert "Quincerated?" in found
    assert "fine" not in [one["id"] for one in json.loads(found)["calls"]]

    send(store, settings, feedback(call_id="late", score=0))
    run_jobs(store, settings, "kept_text", now=later)
    assert pairs(store, KEPT) == kept
    on_disk = "SELECT sum(rows) FROM system.parts WHERE database = currentDatabase() AND table = %r"
    # A server, and an older engine, delete the files of replaced parts in their own time.
    lingers = store.kind == "server" or "VQMON_TEST_ENGINE" in os.environ
    assert not store.value(on_disk % "held_text" + " AND active" * lingers)

    pages = []
    export_events(store, pages.append, T0, T0 + 1)
    exported = {e["id"]: e for e in map(json.loads, b"".join(pages).splitlines())}
    assert "input_text" not in exported["rated"]
    assert exported["rated"]["held"]["output_text"] == "Yes."

    forget(store, settings, "ann")
    send(store, settings, held("failed", status="error", user="ann"))
    assert store.value("SELECT count() FROM held_text") == 0
    assert "failed" not in pairs(store, KEPT)
    run_jobs(store, settings, "retention", now=later + 31 * 86_400)
    assert pairs(store, KEPT) == {}


def test_rates_come_from_the_random_sample_alone(store, settings):
    """One of the four sampled calls refuses. With the twelve kept ones, 13 of 16 would."""
    refusal = "I'm sorry, but I can't help with that request."
    asked = {"input_text": "When do you open on Sundays?", "sample_rate": 0.25, "cost_usd": 0.01}
    sample = [call(output_text=text, **asked) for text in (refusal, *["At nine."] * 3)]
    others = [held(f"h{n}", refusal, sample_rate=0.25) for n in range(12)]
    send(store, settings, *sample, *others, *(feedback(call_id=c["id"], score=0) for c in others))
    for _ in range(2):
        run_jobs(store, settings, "safety", "quality", "kept_text")
        store.touch("redo", [T0])  # and again, now that the text is kept
    assert len(pairs(store, KEPT)) == 16
    rates = "SELECT (sum(checked), sum(flagged), max(rate)) FROM safety_rates"
    assert store.value(f"{rates} WHERE category = 'refusal'") == [4, 1, 0.25]
    assert store.value("SELECT sum(sampled) FROM call_sums WHERE grain = 300") == 4
    # What the judge, drift, reviews and the checks of text read.
    assert store.value("SELECT count(input_text) + count(output_text) FROM call_events") == 8


def test_a_span_outside_the_sample_is_held_too():
    settings = load_settings({"sample_rate": 0, "keep_text": {"hold_hours": 1}})
    attributes = {"openinference.span.kind": "LLM", "input.value": f"I am {MAIL}"}
    event = Mapper(settings).to_event(Span("t", "s", "", "", 1, 2, False, attributes, {}, []))
    assert "input_text" not in event
    assert event["held"] == {"hold_s": 3600, "input_text": "I am [EMAIL]"}


def test_without_held_text_the_job_gets_no_task(store, settings):
    send(store, settings, call(status="error"))
    run_jobs(store, settings)
    assert store.value("SELECT count() FROM tasks WHERE job = 'kept_text'") == 0


def test_the_doctor_tells_of_text_that_has_outstayed_its_time(store, settings):
    store.insert("held_text", [{"call_id": "a", "ts": T0, "expires": T0, "input_text": "Hi"}])
    assert ("text", "problem") in [check[:2] for check in doctor.examine(settings)]
