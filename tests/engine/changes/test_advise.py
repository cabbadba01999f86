"""Each kind of advice, on traffic whose true saving is worked out by hand."""

import json
import random
import shlex

import pytest
import typer

from tests.support.commands import csv_rows
from tests.support.energy import intervals
from tests.support.events import T0, call, run_jobs, write
from vqmon_engine.analysis.advice.ranking import advise
from vqmon_engine.analysis.scope import Scope
from vqmon_engine.cli import application
from vqmon_engine.jobs import Context
from vqmon_engine.pillars.footprint.carbon import grid
from vqmon_engine.settings import load_settings
from vqmon_model.where import Where

DAY = 86_400
# Dollars a million tokens: 2 in and 8 out, and a fifth of that for gpt-4.1-mini.
GPT = {"provider": "openai", "model": "gpt-4.1", "input_tokens": 1000, "output_tokens": 100}
GPT_USD = 0.0028
# 3 in and 15 out. The cache reads at 0.3, and writes at 3.75, or at 6 for an hour.
SONNET = {"provider": "anthropic", "model": "claude-sonnet-4-5", "output_tokens": 100}
GEMINI = {"provider": "google", "model": "gemini-2.5-flash"}
BRIEF = "Follow the returns policy. " * 300  # 8,100 characters, so 2,025 tokens


def steady(name, count, start=0, seconds=DAY, each=lambda n: {}, **fields):
    fields = {"name": name, "streamed": True, **fields}
    return [call(ts=T0 + start + n * seconds / count, **fields | each(n)) for n in range(count)]


def parse(line):
    """Raises unless the command takes these arguments."""
    _, name, *words = shlex.split(line)
    command = typer.main.get_command(application([name])).commands[name]
    if hasattr(command, "commands"):
        command = command.commands[words.pop(0)]
    command.make_context(name, words)


@pytest.fixture
def advised(store):
    def run(events, days=1, settings=None, where=(), jobs=(), **options):
        settings = load_settings(settings)
        write(store, events)
        run_jobs(store, settings, *jobs)
        scope = Scope(T0, T0 + days * DAY, Where.parse(where))
        report = advise(Context(store, settings, scope.end), scope, **options)
        report.of = {(one.name or one.pool, one.kind): one for one in report.advice}
        for line in {one.kind: one.test for one in report.advice}.values():
            parse(line)
        return report

    return run


def test_another_model_is_the_next_size_down_or_one_that_the_function_has_used(advised):
    cached = {**SONNET, "input_tokens": 3000, "cache_read_tokens": 2000}
    embedding = {"provider": "openai", "model": "text-embedding-3-large", "input_tokens": 500}
    events = [
        *steady("plain", 20, **GPT),
        *steady("mixed", 20, **GPT),
        *steady("mixed", 5, **GPT | {"model": "gpt-4o-mini"}),
        *steady("cached", 20, **cached),
        *steady("dated", 20, **GPT | {"provider": "anthropic", "model": "claude-haiku-4-5"}),
        *steady("index", 20, **embedding),
        *steady("discounted", 20, **GPT, cost_usd=GPT_USD / 2),
    ]
    found = advised(events).of
    plain = found["plain", "model"]
    assert (plain.change, plain.share) == ("Try gpt-4.1-mini", pytest.approx(0.8))
    assert plain.saving_usd == pytest.approx(600 * GPT_USD * 0.8)
    assert plain.saving_g > 0
    assert found["mixed", "model"].change == "Try gpt-4o-mini"
    assert found["discounted", "model"].saving_usd == pytest.approx(plain.saving_usd / 2)
    assert found["dated", "model"].change == "Try claude-haiku-5-5"
    assert ("index", "model") not in found
    # Haiku 4.5 caches no prefix under 4,096 tokens, so all 3,000 are paid in full.
    assert found["cached", "model"].change == "Try claude-haiku-4-5"
    assert found["cached", "model"].saving_usd == pytest.approx(600 * (5100 - 3500) / 1e6)


def test_long_prompts_keep_their_tier_and_stay_where_they_fit(advised):
    events = steady("read", 10, **GPT | {"input_tokens": 300_000}) + steady("read", 10, **GPT)
    report = advised([*events, *steady("short", 10, **GPT)], model="gpt-4o-mini")
    assert report.of["short", "model"].saving_usd == pytest.approx(300 * (GPT_USD - 0.00021))
    assert ("read", "model") not in report.of  # its window is 128,000: only crumbs would move


def test_a_cache_pays_only_above_its_minimum_and_within_its_lifetime(advised):
    def asked(name, count, system=BRIEF, **fields):
        def each(n):  # a tenth keeps its text, and those alone lie too far apart to hit
            text = {"system_text": system, "input_text": f"{n}?", "sample_rate": 0.1}
            return text if n % 10 == 0 or count < 100 else {}

        return steady(name, count, each=each, **SONNET | {"input_tokens": 2100} | fields)

    found = advised(
        [
            *asked("often", 400),
            *asked("hourly", 48),
            *asked("rare", 12),
            *asked("short", 400, system=BRIEF[:2000]),
            *asked("haiku", 400, model="claude-haiku-4-5"),
            *asked("wasteful", 12, cache_write_tokens=2025),
            *asked("done", 400, cache_read_tokens=2025),
            *asked("long", 400, system=BRIEF[:7999] + "…", input_tokens=9000),
        ]
    ).of
    cache = {name: one for (name, kind), one in found.items() if kind == "cache"}
    assert cache.keys() == {"often", "hourly", "wasteful", "long"}
    for name, change, dollars_a_million in (
        ("often", "for five minutes", 399 * 2.7 - 0.75),
        ("hourly", "for an hour", 47 * 2.7 - 3),
        ("wasteful", "Stop writing", 12 * 0.75),
    ):
        assert change in cache[name].change
        assert cache[name].saving_usd == pytest.approx(30 * 2025 * dollars_a_million / 1e6, 1e-3)
    assert cache["long"].saving_usd == pytest.approx(cache["often"].saving_usd * 9000 / 2025, 1e-2)
    assert "too long to store" in cache["long"].assumption


def test_earlier_turns_are_cached_only_where_prompts_grow(advised):
    def talks(name, sizes):
        return [
            call(ts=T0 + talk * 4000 + 30 * turn, name=name, conversation=f"{name}{talk}",
                 input_tokens=size, **SONNET)
            for talk in range(20) for turn, size in enumerate(sizes)
        ]  # fmt: skip

    found = advised(talks("chat", [500, 2000, 3000, 4000]) + talks("rag", [3000, 4000, 2000])).of
    read, written = 2000 + 3000, 2000 + 1000 + 1000
    saving = 30 * 20 * (read * 2.7 - written * 0.75) / 1e6
    assert found["chat", "cache"].saving_usd == pytest.approx(saving)
    assert ("rag", "cache") not in found


def test_repeats_are_counted_through_the_sample_and_not_through_redaction(advised):
    chance = random.Random(1)

    def sampled(n):  # half of the prompts are one of five
        text = f"Opening hours of shop {n % 10}?" if n % 2 else f"Where is order {n}?"
        return {"input_text": text, "sample_rate": 0.2} if chance.random() < 0.2 else {}

    found = advised(
        [
            *steady("faq", 1500, each=sampled, **GPT),
            *steady("redacted", 30, input_text="Write to [EMAIL]", **GPT),
            *steady("cut", 30, input_text="The same start…", **GPT),
            *steady("turns", 30, each=lambda n: {"input_tokens": 900 + n}, input_text="Yes", **GPT),
            *steady(  # asked twice in one conversation, so sampled together
                "retry", 40, sample_rate=0.1, **GPT,
                each=lambda n: {"input_text": f"Order {n // 2}", "conversation": f"c{n // 2}"},
            ),
        ]
    ).of  # fmt: skip
    assert {name for name, kind in found if kind == "repeats"} == {"faq", "retry"}
    assert found["faq", "repeats"].saving_usd == pytest.approx(30 * 745 * GPT_USD, rel=0.12)
    assert found["retry", "repeats"].share == pytest.approx(0.5)


def test_tiers_and_failures_overlap_with_the_model_and_count_once(advised):
    def fate(n):
        if n % 10 == 1:  # failed before it used anything
            return {"status": "error", "input_tokens": None, "output_tokens": None}
        return {"status": "abandoned"} if n % 10 == 0 else {}

    events = [
        *steady("nightly", 100, each=fate, **GPT, streamed=False),
        *steady("batched", 10, **GPT, streamed=False, service_tier="batch"),
        *steady("hurried", 10, **GPT | GEMINI, service_tier="priority"),
        call(id="run", name="agent", kind="function", status="error"),
        *steady("agent", 4, seconds=1, parent_id="run", **GPT),
        *steady("agent", 4, **GPT),
    ]
    report = advised(events)
    spend = 30 * 90 * GPT_USD
    nightly = [one for one in report.advice if one.name == "nightly"]
    assert [one.kind for one in nightly] == ["model", "tier", "failures"]
    assert [one.saving_usd / spend for one in nightly] == pytest.approx([0.8, 0.5, 1 / 9])
    assert sum(one.further_usd for one in nightly) == pytest.approx(spend * (1 - 0.2 * 0.5 * 8 / 9))
    assert {name for name, kind in report.of if kind == "tier"} == {"nightly", "hurried"}
    assert report.of["hurried", "tier"].share == pytest.approx(1 - 1 / 1.8)
    assert report.of["agent", "failures"].saving_usd == pytest.approx(30 * 4 * GPT_USD)


def test_a_month_comes_from_whole_days_and_from_the_models_still_in_use(advised):
    events = [
        *steady("switched", 50, seconds=5 * DAY, **GPT | {"model": "gpt-4o"}),
        *steady("switched", 20, start=5 * DAY, seconds=2 * DAY, **GPT),
        *steady("weekly", 70, start=6.5 * DAY, seconds=600, **GPT),
        *steady("new", 30, start=7 * DAY - 3 * 3600, seconds=3 * 3600, app="new", **GPT),
        *steady("young", 25, start=4.5 * DAY, seconds=2.5 * DAY, app="young", **GPT),
    ]
    report = advised(events, days=7)
    ten_a_day = 300 * GPT_USD * 0.8
    assert [one.model for one in report.advice if one.name == "switched"] == ["gpt-4.1"]
    assert report.of["switched", "model"].saving_usd == pytest.approx(ten_a_day)
    assert report.of["weekly", "model"].saving_usd == pytest.approx(ten_a_day)
    young = advised([], days=7, where=["app=young"])
    assert young.advice[0].saving_usd == pytest.approx(ten_a_day)
    hours = advised([], days=7, where=["app=new"])
    assert hours.advice[0].saving_usd == pytest.approx(3 * ten_a_day)
    assert "only 3 hours of history" in hours.notes[0]
    assert "no calls in the first 156 hours" in report.of["weekly", "model"].assumption
    assert "no calls in the first" not in hours.advice[0].assumption


def test_idle_gpus_zones_and_hours(advised, store):
    def points(zone, intensity):
        return [
            grid.Point(zone, "lifecycle", T0 + hour * 3600, 3600, intensity(hour), "test", False)
            for hour in range(24)
        ]

    grid.save(store, points("DE", lambda hour: 100 if hour == 23 else 400))
    grid.save(store, points("FR", lambda hour: 40 if hour == 23 else 80))
    pools = {
        "office": {"gpu_usd_per_hour": 2, "zone": "DE", "pue": 1},
        "trickle": {"gpu_usd_per_hour": 2, "zone": "DE", "pue": 1},
        "ours": {"gpu_usd_per_hour": 2, "owned": True, "electricity_usd_per_kwh": 0.3, "pue": 1},
    }
    own = {"provider": "vllm", "model": "llama", "input_tokens": 9, "output_tokens": 9}
    events = [
        event for pool in pools for event in intervals(0, DAY, step=900, pool=pool, device=pool)
    ]
    for pool, hours in (("office", 8), ("trickle", 24), ("ours", 8)):
        events += steady(f"on-{pool}", hours, seconds=hours * 3600, pool=pool, duration_s=36, **own)
    events += steady("job", 10, seconds=3600, zone="DE", energy_j=3.6e6, streamed=False, **own)
    events += steady("hosted", 10, **GPT)
    report = advised(
        events, settings={"pools": pools, "pue": 1}, jobs=["footprint"], by_carbon=True
    )
    found = report.of
    assert found["office", "idle"].saving_usd == pytest.approx(30 * 16 * 2)
    assert "Switch it off" in found["office", "idle"].change
    assert found["trickle", "idle"].saving_usd == pytest.approx(30 * 24 * 2 * 0.99)
    assert "the most to gain" in found["trickle", "idle"].assumption
    assert found["ours", "idle"].saving_usd == pytest.approx(30 * 16 * 0.1 * 0.3)
    assert found["job", "zone"].saving_g == pytest.approx(300 * (400 - 80))
    assert found["job", "hour"].saving_g == pytest.approx(300 * (400 - 100))
    assert found["job", "hour"].further_g == pytest.approx(300 * (80 - 40))
    assert not {("hosted", "zone"), ("on-office", "hour")} & found.keys()
    assert report.advice[0] == found["job", "zone"]


def test_the_command_says_what_it_left_out_and_how_to_test(store, cli):
    odd = "it's {a:String} 100%s"
    write(store, steady(odd, 10, tags={"customer": "acme"}, **GPT))
    write(store, steady("dark", 7, **GPT | {"model": "unheard-of"}))
    run_jobs(store, load_settings())
    period = ("--from", T0, "--to", T0 + DAY)
    found = json.loads(cli("advise", *period, "--json").stdout)
    [advice] = found["advice"]
    assert found["together_usd"] == advice["saving_usd"] == pytest.approx(300 * GPT_USD * 0.8)
    assert "7 requests have no full price" in " ".join(found["notes"])
    assert f"name={odd}" in shlex.split(advice["test"])
    assert [row["test"] for row in csv_rows(cli("advise", *period, "--csv"))] == [advice["test"]]
    printed = " ".join(cli("advise", *period, "--where", "tags.customer=acme").stdout.split())
    assert "Saves $0.67 and" in printed
    assert "None of this says that quality will hold" in printed
    assert "no full price" not in printed
    assert "no model requests" in cli("advise").stdout
    assert "no price is known" in cli("advise", *period, "--model", "nope", code=2).stderr


def test_the_job_runs_again_only_after_enough_new_traffic(store, settings):
    def stored(events, hours):
        write(store, events)
        run_jobs(store, settings, "advice", now=T0 + DAY + hours * 3600)
        return (store.value("SELECT ts FROM advice FINAL") - T0 - DAY) / 3600

    assert stored(steady("plain", 50, **GPT), 0) == 0
    assert stored([], 7) == 0
    assert stored(steady("plain", 1, **GPT), 8) == 8
    assert stored(steady("plain", 1, **GPT), 9) == 8
    assert stored(steady("plain", 10, **GPT), 10) == 10
