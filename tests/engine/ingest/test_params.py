import json

from tests.support.events import call
from vqmon_engine.ingest.events import ingest_lines


def test_the_parameters_of_other_senders_are_redacted(store, settings):
    line = json.dumps(call(params={"user": "ada@mail-of-a-buyer.de", "temperature": 0.2}))
    ingest_lines(store, settings, [line.encode()], "test")
    assert store.value("SELECT params FROM calls") == {"user": "[EMAIL]", "temperature": "0.2"}
