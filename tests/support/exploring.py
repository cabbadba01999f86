"""A few calls with something for every filter of the explorer."""

from tests.support.events import T0, call, event, feedback, run_jobs
from tests.support.safety import REFUSAL, detect
from vqmon_engine.settings import load_settings

DAY_S = 86_400
ODD_CUSTOMER = "<b>o'c=o\\ ${app} $__by"


def tell_story(store):
    ada = {"user": "ada", "tags": {"customer": "acme"}, "release": "v1"}
    bea = {"user": "bea", "tags": {"customer": ODD_CUSTOMER}, "conversation": "talk", "app": "help"}
    tiny, day = {"model": "tiny", "input_tokens": 10}, T0 + DAY_S
    events = [
        call(id="trip", ts=T0 + 0.25, name="plan", kind="function", duration_s=4, **ada,
             input_text="Plan a trip to Zürich", output_text="Take the train."),
        call(id="trip-tool", ts=T0 + 1, parent_id="trip", name="search", kind="tool"),
        call(id="trip-ask", ts=T0 + 1.5, parent_id="trip-tool", name="ask", model="big",
             input_tokens=100, output_tokens=5, cost_usd=0.75, finish_reason="length",
             input_text="Who books?", output_text="Ask bea@babbage.dev."),
        # Work that went on hours after its root had returned.
        call(id="trip-late", ts=T0 + 5 * 3600, parent_id="trip", name="sum up", model="small",
             input_tokens=30, cost_usd=0.125),
        call(id="turn-1", ts=day, **bea, **tiny, cost_usd=0.05, input_text="Hello",
             output_text="<i>Hi</i>, how can I help?"),
        call(id="turn-2", ts=day + 60, **bea, **tiny, cost_usd=0.1, input_text="Refund me",
             output_text=REFUSAL),
        call(id="turn-3", ts=day + 120, **bea, **tiny),
        call(id="slow", ts=day + DAY_S, user="ada", status="error", duration_s=30,
             trace_id="trace-77"),
        call(id="stray", ts=day + DAY_S + 9, parent_id="never-came", model="small", cost_usd=0.01),
        feedback(ts=T0 + 9, call_id="trip", score=1, value_usd=3),
        feedback(ts=day + 70, call_id="turn-2", score=0.2, comment="That was no use"),
        feedback(ts=day + 200, conversation="talk", score=0, comment="I gave up"),
        event("outcome", id="refund-9", ts=day + 900, conversation="talk", value_usd=-2),
    ]  # fmt: skip
    assert detect(store, events) == {}
    run_jobs(store, load_settings())
