"""The fuzzer's seeds, and what it once broke a parser with, now against a real store."""

import json
from pathlib import Path

import pytest

from tests.fuzz.seeds import seeds
from tests.fuzz.targets import TARGETS, Sink


@pytest.mark.parametrize("name", TARGETS)
def test_no_input_breaks_a_parser(name, store, settings):
    found = sorted(Path(__file__).with_name("found").glob(f"{name}-*"))
    for data in (seeds(name)[0], *map(Path.read_bytes, found)):
        TARGETS[name](data, store, settings)


@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"ts": 1, "cost_usd": "9" * 900_000 + "x"}),
        json.dumps({"ts": 1, "duration_s": 1, "flags": "a" + " " * 900_000 + "b"}),
        "a" + "\n" * 900_000 + "b",
    ],
    ids=["digits", "spaces", "lines"],
)
def test_a_long_run_of_one_character_is_read_in_one_pass(text, settings):
    """Each would take hours if a pattern went back over it."""
    TARGETS["events"](text.encode(), Sink(), settings)
