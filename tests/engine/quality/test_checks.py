import math

import pytest

from tests.support.events import GPT4O, T0, call, run_jobs, write
from vqmon.errors import SettingsError, VqmonError
from vqmon.fields import CUT_OFF_REASONS
from vqmon_engine.jobs import Context, Windows
from vqmon_engine.pillars.quality.checks import check
from vqmon_engine.pillars.quality.summary import summarise
from vqmon_engine.settings import load_settings
from vqmon_engine.store import queue

JSON = {"params": {"response_format": "json"}}


def with_rules(**rules):
    return load_settings({"quality": {"rules": rules}})


def test_health_is_derived_for_calls_that_came_without_it(store, settings):
    cases = [
        *((["cut_off"], {"finish_reason": reason.upper()}) for reason in CUT_OFF_REASONS),
        (["errored"], {"status": "error", "output_tokens": 0}),
        (["empty"], {"finish_reason": "stop", "output_tokens": 0}),
        (["empty"], {"output_text": " \n"}),
        (["repeating"], {"output_text": "and so on " * 50}),
        (["bad_json"], {"output_text": "{oops", **JSON}),
        (["cut_off"], {"finish_reason": "length", "health": ["cut_off"]}),
        (["refused"], {"finish_reason": "stop", "output_chars": 0, "health": ["refused"]}),
        ([], {"output_tokens": 0}),  # an embedding
        ([], {"finish_reason": "tool_calls", "output_chars": 0, "output_text": ""}),
        ([], {"output_text": '{"a": "kept in pa…', "output_chars": 9_000, **JSON}),
        ([], {"output_text": '{"a": [CARD]}', "flags": ["output:pii:card"], **JSON}),
    ]
    events = [call(**GPT4O, **fields) for _, fields in cases]
    write(store, events)
    run_jobs(store, settings, "quality")
    found = store.column("SELECT health FROM call_health ORDER BY id")
    assert found == [expected for expected, _ in cases]
    summary = summarise(store, settings, T0, T0 + 60)
    assert summary["replies"] == len(cases)
    assert {name: row["count"] for name, row in summary["health"].items()} == {
        "unhealthy": 11, "cut_off": 6, "empty": 2, "errored": 1, "repeating": 1, "bad_json": 1,
    }  # fmt: skip


def test_a_reply_counts_once_whatever_is_repeated_and_at_every_grain(store, settings):
    parent = call(kind="function", model="gpt-4o", health=["cut_off"])
    events = [parent, call(parent_id=parent["id"], finish_reason="length", **GPT4O)]
    for _ in range(2):
        write(store, events)
        run_jobs(store, settings, "quality")
    rows = store.rows(
        "SELECT sum(replies) AS n, sum(cut_off) AS cut FROM health_sums GROUP BY grain"
    )
    assert rows == [{"n": 1, "cut": 1}] * 3


def test_a_period_is_summed_exactly_across_grains_and_perplexity_is_null_when_unknown(
    store, settings
):
    write(store, [call(ts=T0 + 300 * n, **GPT4O) for n in range(48)])
    write(store, [call(ts=T0 + 600, logprob_mean=mean, **GPT4O) for mean in (-0.5, -1.5)])
    run_jobs(store, settings, "quality")
    summary = summarise(store, settings, T0 + 600, T0 + 12_000)
    assert (summary["replies"], summary["replies_with_logprobs"]) == (40, 2)
    assert summary["perplexity"] == pytest.approx(math.e)
    nothing = summarise(store, settings, T0, T0 + 600, app="other")
    assert nothing["perplexity"] is nothing["judge"] is nothing["health"]["empty"]["rate"] is None


def test_each_kind_of_rule(store):
    cases = {
        "short": ({"max_chars": 5}, "héllo", "hello!"),
        "long": ({"min_words": 3}, "one two\nthree", "one two"),
        "parses": ({"format": "json"}, '{"a": 1}', "{a}"),
        "cites": ({"pattern": r"\[\d{1,2}\]"}, "see [12]", "see [123]"),
        "signs": ({"required": ["best wishes", "c++"]}, "C++. Best\nWishes", "best wishes"),
        "polite": ({"forbidden": ["ass", "can't"]}, "a classic", "I CAN’T."),
        "unspaced": ({"forbidden": ["退款"]}, "你好", "可以退款的"),
        "quoted": ({"forbidden": ["'); DROP {x:String} \\"]}, "DROP", "'); drop {x:String} \\"),
        "linear": ({"pattern": "^(a+)+$"}, "a" * 99, "a" * 9_999 + "b"),
    }
    settings = with_rules(**{name: {**case[0], "app": name} for name, case in cases.items()})
    write(store, [call(app=n, output_text=text) for n, case in cases.items() for text in case[1:]])
    run_jobs(store, settings, "quality")
    rows = store.rows("SELECT rules_checked, rules_failed FROM call_health ORDER BY id")
    assert rows == [
        {"rules_checked": [name], "rules_failed": failed}
        for name in cases
        for failed in ([], [name])
    ]


def test_a_rule_is_weighted_and_skips_what_it_cannot_tell(store):
    settings = with_rules(signed={"required": ["regards"]}, short={"max_chars": 100})
    root = call(output_text="Regards", sample_rate=1.0)
    write(
        store,
        [
            root,
            call(output_text="Bye", sample_rate=0.25),
            call(output_text="The start of a long…", output_chars=9_000),
            call(output_text="an inner step", parent_id=root["id"]),
            call(output_chars=5),
        ],
    )
    run_jobs(store, settings, "quality")
    short, signed = summarise(store, settings, T0, T0 + 60)["rules"]
    assert (short["checked"], short["failed"], signed["checked"], signed["failed"]) == (3, 1, 2, 1)
    assert signed["failure_rate"]["value"] == pytest.approx(0.8)

    store.execute("ALTER TABLE raw_calls UPDATE output_text = NULL WHERE 1")
    queue.post_since(store, "redo", T0)
    run_jobs(store, settings, "quality")
    assert summarise(store, settings, T0, T0 + 60)["rules"] == [short, signed]


def test_bad_rules_are_named(store):
    with pytest.raises(SettingsError, match=r"quality\.rules\.x.*needs a condition"):
        with_rules(x={"app": "shop"})
    with pytest.raises(SettingsError, match="above the maximum"):
        with_rules(x={"min_chars": 9, "max_chars": 1})
    with pytest.raises(VqmonError, match=r"quality\.rules\.x\.pattern.*RE2"):
        check(Context(store, with_rules(x={"pattern": "(?<=a)b"}), T0), Windows([T0]))
