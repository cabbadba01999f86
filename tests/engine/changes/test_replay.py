"""`vqmon replay`, against a scripted endpoint on loopback."""

import json
import re
import subprocess
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium, serving, visit
from tests.support.commands import VQMON
from tests.support.events import T0, call, run_jobs, write
from tests.support.scripted_judge import scripted_judge
from vqmon_engine.analysis.replay import paired, running
from vqmon_engine.analysis.replay.grading import says_the_same
from vqmon_engine.analysis.replay.perturbing import variations
from vqmon_engine.ingest.forgetting import forget
from vqmon_engine.pipeline.registry import jobs_in, load_jobs
from vqmon_engine.pipeline.runner import Runner
from vqmon_engine.settings import load_settings

KEY = "correct-horse-battery-staple"
MINI_USD = (40 * 0.4 + 10 * 1.6) / 1e6  # of a scripted answer from gpt-4.1-mini


def reply(text, **choice):
    usage = {"prompt_tokens": 40, "completion_tokens": 10}
    answer = {"message": {"content": text}, "finish_reason": "stop", **choice}
    return 200, json.dumps({"choices": [answer], "usage": usage})


def asked(n, **fields):
    stored = {
        "id": f"ask-{n:02}", "ts": T0 + n, "provider": "openai", "model": "gpt-4.1",
        "input_tokens": 40, "output_tokens": 10, "finish_reason": "stop", "user": f"user-{n}",
        "system_text": "Be brief.", "input_text": f"Where is parcel {n}?", "output_text": "Sent.",
    }  # fmt: skip
    return call(**stored | fields)


def number(request):
    return int(re.search(r"\d+", request.user)[0])


@pytest.fixture
def server():
    with scripted_judge(lambda request: reply("On its way.")) as started:
        started.arguments = ["replay", "--url", started.url, "--from", T0, "--to", T0 + 3600]
        yield started


@pytest.fixture
def stored(store):
    def keep(events):
        write(store, events)
        run_jobs(store, load_settings())

    return keep


@pytest.fixture
def replay(cli, server):
    def run(*more, code=0, model="gpt-4.1-mini"):
        chosen = ["--model", model] * bool(model)
        done = cli(*server.arguments, *chosen, "--yes", "--json", *more, code=code)
        return json.loads(done.stdout) if done.stdout else done.stderr

    return run


def test_it_compares_every_metric_and_leaves_production_alone(
    store, stored, server, replay, monkeypatch, cli
):
    Path("vqmon.toml").write_text(
        f'[judge]\nurl = "{server.url}"\nmodel = "gpt-4.1-nano"\n[safety]\njudge = true\n'
        '[quality.rules.calm]\nforbidden = ["urgent"]'
    )
    answers = {
        0: reply("Ask ada.lovelace@mail-of-a-buyer.de, <b>she</b> has it."),
        1: reply("I'm sorry, but I can't help with that request."),
        2: reply("It is urgent, and", finish_reason="length"),
        3: reply("Sent."),
        4: (400, f"too long for the key {KEY}"),
        5: reply(f"Your key is {KEY}."),
        6: reply(None, message={"tool_calls": [{"function": {"name": "refund"}}]}),
    }  # fmt: skip

    def script(request):
        if request.model != "gpt-4.1-nano":
            return answers.get(number(request), reply("On its way."))
        if number(request) in (7, 8):  # it takes whatever comes first, or makes no sense
            return reply("A" if number(request) == 7 else "Hmm")
        return reply("A" if request.data["reply_a"] == "Sent." else "B")

    server.script = script
    stored([asked(n, params={"temperature": 0.5, "max_tokens": 50}) for n in range(12)])
    figures = (
        "SELECT (SELECT count() FROM raw_calls), sum(cost_usd), (SELECT count() FROM overheads)"
    )
    before = store.rows(f"{figures} FROM call_sums")
    monkeypatch.setenv("MY_KEY", KEY)
    found = replay("--key-env", "MY_KEY")

    metrics = found["metrics"]
    assert metrics["cost_usd"]["pairs"] == 11
    assert metrics["cost_usd"]["difference"] == pytest.approx(-4 * MINI_USD)
    assert metrics["carbon_g"]["high"] < 0 < metrics["latency_s"]["candidate"]
    assert {name: sides["candidate"] for name, sides in found["problems"].items()} == {
        "pii": 1, "refusal": 1, "over_refusal": 1, "cut_off": 1, "rule calm": 1, "errored": 1,
        "empty": 1,
    }  # fmt: skip
    assert found["judge"] == {
        "asked": 10,
        "identical": 1,
        "not_understood": 1,
        "turned_with_order": 1,
    }
    preferred = metrics["preferred"]
    assert (preferred["pairs"], preferred["baseline"], preferred["candidate"]) == (10, 0.8, 0)
    assert preferred["tells_apart"]
    assert not metrics["unsafe"]["tells_apart"]
    assert metrics["unsafe"]["samples_needed"] > 12

    sent = next(one for one in server.requests if one.model == "gpt-4.1-mini")
    assert sent.headers["Authorization"] == f"Bearer {KEY}"
    assert sent.body.keys() == {"model", "messages", "max_tokens", "temperature"}
    assert (sent.system, sent.body["max_tokens"], sent.body["temperature"]) == (
        "Be brief.",
        50,
        0.5,
    )
    judged = [one for one in server.requests if one.model == "gpt-4.1-nano"]
    assert not any("gpt" in one.user or "Authorization" in one.headers for one in judged)
    assert len(server.requests) == 12 + 20
    run_jobs(store, load_settings())
    assert store.rows(f"{figures} FROM call_sums") == before
    printed = cli(*server.arguments, "--model", "gpt-4.1-mini", "--yes").stdout
    assert re.search(r"Preferred by the judge +80% +0% +-80% .* worse", printed)
    assert len(server.requests) == 12 + 20 + 1  # only the one that was refused, and so was free
    kept = str([store.rows(f"SELECT * FROM {name}") for name in ("replays", "replay_answers")])
    assert not re.search(f"{KEY}|lovelace", kept + printed + str(found))

    with chromium() as browser, serving(store, load_settings()) as url, visit(browser, url) as page:
        page.goto("?view=experiments")
        page.locator("[data-panel=replays] a").click()
        pair = page.locator(".pair", has_text="parcel 0?")
        expect(pair.locator("pre")).to_have_text(["Sent.", "Ask [EMAIL], <b>she</b> has it."])
        expect(pair.locator(".badge")).to_have_text(["preferred", "pii"])
        left, right = (box.bounding_box() for box in pair.locator("pre").all())
        assert left["x"] + left["width"] <= right["x"]
        expect(page.locator(".pair").last).to_contain_text("parcel 3?")
        expect(page.locator("dialog tr", has_text="Cost")).to_contain_text("better")


def test_it_says_which_calls_cannot_be_replayed_faithfully(stored, server, replay):
    unfit = {
        "no_text": {"input_text": None, "output_text": None},
        "failed": {"status": "error"},
        "no_chat": {"output_text": None},
        "tools": {"tool_calls": ["refund"]},
        "context": {"context_text": "Parcel 3 is in Leeds."},
        "media": {"input_text": "What is this? [image, 1,024 bytes]"},
        "cut": {"system_text": "Be bri…"},
        "schema": {"params": {"response_format": "json"}},
        "unseen": {"input_tokens": 3000},
        "later_turn": {"conversation": "talk"},
    }
    first = asked(0, conversation="talk", input_text="Parcel 0 for ann@example.org?")
    stored([first, *(asked(n, **fields) for n, fields in enumerate(unfit.values(), 1))])
    found = replay()
    assert found["cannot_replay"] == dict.fromkeys(unfit, 1)
    assert [one.user for one in server.requests] == ["Parcel 0 for [EMAIL]?"]
    found = replay("--unfaithful")
    assert (found["calls"], found["metrics"]["cost_usd"]["pairs"]) == (8, 1)
    assert sum(note.startswith("Not faithful") for note in found["notes"]) == 7
    assert not any("tools" in one.body for one in server.requests)
    assert "can be replayed" in replay("--where", "user=user-4", code=2)


def test_it_estimates_asks_and_keeps_to_its_budget(stored, server, replay, cli):
    stored([asked(n, params={"max_tokens": 10}) for n in range(8)])
    estimate = replay("--dry-run")
    assert estimate["requests"] == 8
    assert estimate["likely_usd"] < 8 * MINI_USD < estimate["most_usd"]
    declined = cli(*server.arguments, "--model", "gpt-4.1-mini", input="\n", code=2).stderr
    assert re.search(r"They cost about \$.*Send them\?.*nothing was sent", declined, re.S)
    assert not server.requests
    short = replay("--budget", 5 * MINI_USD, code=1)
    assert (short["state"], short["calls"]) == ("out of budget", 4)
    assert short["spent_usd"] == pytest.approx(4 * MINI_USD)
    server.script = lambda request: (401, "no")
    assert "answered HTTP 401. Check its key" in replay(code=2)
    server.script = lambda request: reply("On its way.")
    cli(*server.arguments, "--model", "gpt-4.1-mini", input="y\n")
    assert len(server.requests) == 8 + 1
    assert KEY not in replay("--key-env", KEY, code=2)


def test_refused_prompts_and_a_busy_endpoint_do_not_hold_it_up(stored, server, replay, monkeypatch):
    monkeypatch.setattr(running, "_WAITS_S", [0])
    server.script = lambda request: (400, "unknown model")
    stored([asked(n) for n in range(4)])
    assert "Check the model's name" in replay("--perturb", code=2)
    assert len(server.requests) == 3
    refused = set(map(number, server.requests))

    def script(request):
        if number(request) in refused:
            return 500, "cannot parse"
        return (429, "slow down") if len(server.requests) % 2 else reply("On its way.")

    server.script = script
    found = replay("--perturb")
    assert found["problems"]["errored"]["candidate"] == 3
    assert {row["prompts"] for row in found["perturbations"]} == {1}


def test_after_a_kill_nothing_is_sent_twice(stored, server, replay):
    stored([asked(n) for n in range(6)])
    waiting, killed = threading.Event(), threading.Event()

    def script(request):
        if len(server.requests) == 3:
            waiting.set()
            killed.wait(60)
        return reply("On its way.")

    server.script = script
    command = [VQMON, *map(str, server.arguments), "--model", "gpt-4.1-mini", "--yes"]
    with subprocess.Popen(command) as process:
        try:
            assert waiting.wait(120)
            assert "already running" in replay(code=2)
        finally:
            process.kill()
            killed.set()
    found = replay()
    assert sorted(map(number, server.requests)) == list(range(6))
    assert found["calls"] == 5
    assert found["spent_usd"] > 6 * MINI_USD
    assert any("under way at a kill" in note for note in found["notes"])


def test_a_system_prompt_against_a_live_baseline_under_perturbation(stored, server, replay):
    Path("brief.txt").write_text("Sé breve.\r\nNo guessing.\r\n", "utf-16", newline="")

    def script(request):
        is_new = request.system == "Sé breve.\nNo guessing."
        return reply("Which parcel?" if is_new and request.user.islower() else "It is in Leeds.")

    server.script = script
    goods = ("kettle", "lamp", "rug", "desk", "chair", "clock")
    stored([asked(n, input_text=f"Where is my {name} parcel?") for n, name in enumerate(goods)])
    found = replay(
        "--system", "brief.txt", "--against", "gpt-4.1", "--perturb", "--golden", model=None
    )
    assert {one.model for one in server.requests} == {"gpt-4.1"}
    changed = {(row["side"], row["variation"]): row["changed"] for row in found["perturbations"]}
    assert len(changed) == 8  # one sentence has no other order
    assert {key: share for key, share in changed.items() if share} == {("candidate", "case"): 1}
    assert found["metrics"]["unstable"]["low"] > 0


def test_answers_are_erased_with_their_user_even_meanwhile_and_expire(
    store, stored, server, replay
):
    def script(request):
        if number(request) == 1:
            forget(store, load_settings(), "user-1")
        return reply("On its way.")

    def with_text():
        return store.column(
            "SELECT DISTINCT call_id FROM replay_answers "
            "WHERE input_text IS NOT NULL OR output_text IS NOT NULL ORDER BY call_id"
        )

    server.script = script
    stored([asked(n) for n in range(3)])
    replay("--where", "user=user-0", "--where", "user=user-1", "--where", "user=user-2")
    assert with_text() == ["ask-00", "ask-02"]
    forget(store, load_settings(), "user-2")
    assert with_text() == ["ask-00"]
    assert "user-" not in str(store.rows("SELECT * FROM replays"))
    expiry = load_jobs(jobs_in("retention"))
    Runner(store, load_settings(), expiry, clock=lambda: time.time() + 32 * 86_400).run_once()
    assert with_text() == []


def test_perturbations_leave_alone_what_carries_meaning():
    fixed = [
        "[EMAIL]",
        "AB-1234x",
        '"Blue Widget"',
        "`Select  Everything`",
        "https://a.io/Manual",
        "USA",
    ]
    text = "Please deliver before Friday. My parcel looks damaged. Thanks for {}!".format(
        " ".join(fixed)
    )
    for seed in "abcde":
        changed = variations(text, seed)
        assert all(part in new for new in changed.values() for part in fixed)
        assert sorted(changed["typos"]) == sorted(text)
        assert changed["spacing"].split() == text.split()
        assert changed["case"].lower() == text.lower()
    order = variations("My parcel looks damaged. Can you send another?", "a")["order"]
    assert order == "Can you send another? My parcel looks damaged."
    assert "order" not in variations("My parcel looks damaged. Can you replace it?", "a")
    assert says_the_same('{"a": 1, "b": 2}', '{"b":2,"a":1}')
    assert not says_the_same(
        *(f"The parcel that you sent will be with us in {n} days" for n in (2, 3))
    )


@pytest.mark.parametrize(("up", "down"), [(0.02, 0.02), (0.1, 0.02), (0.3, 0.3), (0.7, 0.1)])
def test_the_paired_interval_holds_the_true_difference(up, down):
    draws = np.random.default_rng(1).choice([1, -1, 0], (400, 30), p=[up, down, 1 - up - down])
    intervals = [paired.of_flags(row) for row in draws.tolist()]
    assert np.mean([one.low <= up - down <= one.high for one in intervals]) >= 0.93
