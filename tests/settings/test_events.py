import json

import jsonschema
import pytest

from tests.support.events import call, event, feedback
from tests.support.services import ROOT
from vqmon.events import decode, json_schema

PUBLISHED = ROOT / "docs" / "events.schema.json"


def test_the_published_schema_is_current():
    assert json.loads(PUBLISHED.read_text()) == json_schema(), "run `make generate`"


@pytest.mark.parametrize(
    "valid",
    [
        call(ts="2026-06-01T02:00:00+02:00", input_tokens=1, tags={"a": 1}, future_field=1),
        feedback(conversation="c", score=1),
        event("gpu", pool="p", device="d", duration_s=1, energy_j=2),
    ],
)
def test_schema_and_decoder_accept_the_same(valid):
    jsonschema.validate(valid, json_schema())
    assert decode(json.dumps(valid).encode()).ts == 1_780_272_000


@pytest.mark.parametrize(
    ("invalid", "reason"),
    [
        (event("gpu", pool="p", device="d", energy_j=2), "duration_s"),
        (call(v=2), r"\$\.v"),
        (call(input_tokens=-1), "input_tokens"),
        (call(id="x" * 129), r"\$\.id"),
        (feedback(call_id="a", score=5), "score"),
        (feedback(score=1), "`call_id` or `conversation`"),
    ],
)
def test_schema_and_decoder_refuse_the_same(invalid, reason):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(invalid, json_schema())
    with pytest.raises(ValueError, match=reason):
        decode(json.dumps(invalid).encode())


@pytest.mark.parametrize("ts", [1_780_272_000_000, "yesterday", "nan", -1])
def test_a_time_that_cannot_be_meant_is_refused(ts):
    with pytest.raises(ValueError, match="`ts` is not"):
        decode(json.dumps(call(ts=ts)).encode())
