import json

from tests.support.events import T0, call, feedback, run_jobs
from vqmon_engine.ingest.events import ingest_lines
from vqmon_engine.ingest.export import export_events

MAIL = "jo.miller@acme-corp.io"


def send(store, settings, *events):
    ingest_lines(store, settings, [json.dumps(event).encode() for event in events], "test")


def test_a_comment_is_redacted_on_arrival_and_when_set_aside(store, settings):
    send(store, settings, *(feedback(call_id="a", score=s, comment=f"Ask {MAIL}") for s in (0, 9)))
    assert store.column("SELECT comment FROM feedback") == ["Ask [EMAIL]"]
    assert "Ask [EMAIL]" in store.value("SELECT payload FROM dead_letters")


def test_a_comment_alone_leaves_the_rating_also_once_it_has_expired(store, settings):
    rating = feedback(call_id="a", score=0.25, value_usd=3)
    send(store, settings, call(id="a"), rating, feedback(call_id="a", ts=T0 + 9, comment="Rude"))
    assert store.value("SELECT (score, value_usd, comment) FROM feedback") == [0.25, 3, "Rude"]

    run_jobs(store, settings, "retention", now=store.value("SELECT now()") + 32 * 86_400)
    assert store.value("SELECT (score, value_usd, comment) FROM feedback") == [0.25, 3, None]
    assert store.value("SELECT (sum(score_sum), sum(reported_usd)) FROM units") == [0.25, 3]
    pages = []
    assert export_events(store, pages.append, T0, T0 + 60) == 2
    assert json.loads(pages[-1]) == rating | {"ts": "2026-06-01T00:00:00.000000Z"}
