import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vqmon._health import output_health

PROSE = " ".join(f"Step {n} takes {n * 7} minutes and needs part {n * n}." for n in range(40))
LOOP = "I am sorry for the confusion, let me try again. "


def health(text, finish_reason="stop", wants_json=False, has_tool_calls=False):
    return output_health(
        text, finish_reason=finish_reason, wants_json=wants_json, has_tool_calls=has_tool_calls
    )


@pytest.mark.parametrize("reason", ["length", "max_tokens", "MAX_TOKENS", "max_output_tokens"])
def test_each_providers_word_for_running_out_is_cut_off(reason):
    assert health("It began well", reason) == health(None, reason) == ["cut_off"]


def test_no_text_is_empty_unless_it_calls_a_tool_or_was_not_seen():
    assert health("") == health(" \n") == ["empty"]
    assert health("", has_tool_calls=True) == health(None) == []


@pytest.mark.parametrize(
    "text",
    [
        PROSE + LOOP * 6,
        PROSE + LOOP * 6 + "I am sor",
        "the " * 100,
        "{" + "\n" * 300,
        "好的，我明白了。" * 40,
        "Well. " + LOOP * 20 + "The answer is 42.",
    ],
)
def test_a_loop_is_repeating(text):
    assert health(text) == ["repeating"]


@pytest.mark.parametrize(
    "text",
    [
        PROSE,
        PROSE + LOOP * 2,
        PROSE + "\n" + "-" * 80,
        "".join(f"| row {n} | in stock | ships tomorrow, free of charge |\n" for n in range(30)),
        json.dumps(
            [{"id": n, "status": "waiting for the warehouse to confirm"} for n in range(30)]
        ),
    ],
)
def test_lists_tables_and_a_refrain_are_not(text):
    assert health(text) == []


@pytest.mark.parametrize(
    "text", ['{"a": 1', "Sure! {}", '```json\n{"a": 1}\n```', "{'a': 1}", "NaN"]
)
def test_what_a_parser_would_refuse_is_bad_json_only_if_json_was_asked_for(text):
    assert health(text, wants_json=True) == ["bad_json"]
    assert health(text) == health(text, wants_json=True, has_tool_calls=True) == []


def test_sound_json_passes():
    assert health(' {"a": [1, 2.5, null, "é"]}\n', wants_json=True) == []


@given(st.text(st.characters(), max_size=400), st.integers(1, 50))
def test_no_text_makes_it_raise(text, times):
    assert set(health(text * times + "\ud800", wants_json=True)) <= {"repeating", "bad_json"}


def test_deep_nesting_does_not_raise():
    assert "bad_json" in health("[" * 200_000, wants_json=True)
