import json
from collections import Counter
from pathlib import Path

import pytest

from tests.support.drifting import made_up_topic
from tests.support.events import GPT4O, T0, call, feedback, run_jobs, write
from vqmon_engine.pillars.quality.golden import golden_set

PROMPTS = made_up_topic("order")


def asked(prompt, **fields):
    return call(**{"input_text": prompt, "output_text": "Done.", "user": "ann", **GPT4O, **fields})


def test_rare_outcomes_get_their_place_and_weights_restore_the_mix(store, settings):
    plain = [asked(prompt, sample_rate=0.5) for prompt in PROMPTS[:200]]
    cut = [asked(prompt, finish_reason="length") for prompt in PROMPTS[200:202]]
    disliked, other_app = asked(PROMPTS[202]), asked(PROMPTS[203], app="docs")
    refused = asked(PROMPTS[204], output_text="I'm sorry, but I can't help with that request.")
    write(store, [*plain, *cut, disliked, other_app, refused, call(**GPT4O)])
    write(store, [feedback(call_id=disliked["id"], score=0)])
    run_jobs(store, settings, "safety", "quality")
    lines = golden_set(store, T0, T0 + 60, None, 12)
    assert Counter((line["app"], line["outcome"]) for line in lines) == {
        ("shop", "unrated"): 7, ("shop", "unhealthy"): 2, ("shop", "disliked"): 1,
        ("shop", "flagged"): 1, ("docs", "unrated"): 1,
    }  # fmt: skip
    assert sum(line["weight"] for line in lines) == pytest.approx(405)
    assert lines == golden_set(store, T0, T0 + 60, None, 12)
    assert lines != golden_set(store, T0, T0 + 60, None, 12, seed=1)


def test_the_file_has_no_repeats_and_no_personal_data(store, cli):
    long = "could you tell me when the parcel with my new winter boots will arrive"
    prompts = ["Track order 17", "track ORDER 18!", long, long + " please", "Mail ann@example.org"]
    write(store, [asked(prompt) for prompt in prompts])
    cli("golden", "--from", T0, "--to", T0 + 60, "-o", "golden.jsonl")
    text = Path("golden.jsonl").read_text()
    assert len([json.loads(line) for line in text.splitlines()]) == 3
    assert "ann" not in text
    period = ("--from", T0, "--to", T0 + 60)
    assert cli("golden", *period, "--where", "user=ann").stdout == text
    cli("golden", *period, "--where", "user=bob", code=2)
    assert "has a prompt on record" in cli("golden", "--app", "none", code=2).stderr
