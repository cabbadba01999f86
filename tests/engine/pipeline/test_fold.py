"""The fold's arithmetic, without a store. The traffic is simulated."""

import random
from collections import Counter

import pytest

from tests.support.events import T0
from tests.support.folding import Memory, sent
from vqmon_engine.pipeline.reading import Rating
from vqmon_model.dimensions import MODEL
from vqmon_model.facts import UNIT_SUMS, Fact, UnitRow, UnitState

DAY = 86_400


@pytest.fixture
def memory(monkeypatch, settings):
    return Memory(monkeypatch, settings)


def total(memory, name, keep=lambda row: True):
    return sum(row.v[UNIT_SUMS.index(name)] for row in memory.live(UnitRow) if keep(row))


def by_tags(memory):
    found = Counter()
    for row in memory.live(UnitRow):
        for name, amount in zip(UNIT_SUMS, row.v, strict=True):
            found[*sorted(row.tags.items()), name] += amount
    return dict(found)


def random_traffic(rng):
    events = []
    for tree in range(20):
        shared = {
            "user": rng.choice(["", "ann", "bo"]),
            "segment": rng.choice(["", "de"]),
            "experiments": rng.choice([{}, {"test": "a"}, {"test": "b"}]),
            "scan_rate": rng.choice([None, 1.0, 0.3]),
        }
        calls = []
        for step in range(rng.choice([1, 1, 2, 5])):
            parent = rng.choice(calls) if calls else None
            own = rng.choice(
                [{}, {"model": "wrapper"}, {"status": "error"}, {"kind": "tool"}]
                + [{"model": model, "cost_usd": rng.random()} for model in "abab"]
            )
            own["tags"] = rng.choice([{}, {"customer": rng.choice("xy")}, {"step": str(step)}])
            if parent:
                own |= {"parent_id": parent.id, "name": "step"}
            else:
                own |= {"conversation": rng.choice(["", "", "c1", "c2"])}
            ts = parent.ts + rng.uniform(0, 400) if parent else T0 + rng.uniform(0, 2 * DAY)
            calls.append(sent(f"{tree}.{step}", ts, **shared, **own))
        events += calls
        if rng.random() < 0.5:
            events.append((rng.choice(calls).id, True, Rating(rng.random(), 1, rng.random(), 1)))
        if len(calls) == 1 and rng.random() < 0.3:  # one id under two times
            events.append(sent(calls[0].id, calls[0].ts + 900, cost_usd=100.0))
    return [*events, ("c1", False, Rating(1, 1, 7, 1))]


@pytest.mark.parametrize("seed", range(40))
def test_order_batching_and_repeats_change_no_sum(monkeypatch, settings, seed):
    rng = random.Random(seed)
    events = random_traffic(rng)
    at_once = Memory(monkeypatch, settings)
    at_once.fold(events)
    events += rng.sample(events, 15)
    rng.shuffle(events)
    bit_by_bit = Memory(monkeypatch, settings)
    while events:
        size = rng.choice([1, 2, 10])
        bit_by_bit.fold(events[:size])
        events = events[size:]
    assert bit_by_bit.sums() == pytest.approx(at_once.sums(), rel=1e-5)
    assert by_tags(bit_by_bit) == pytest.approx(by_tags(at_once), rel=1e-4, abs=1e-5)
    spent = sum(fact.cost_usd or 0 for fact in bit_by_bit.live(Fact))
    assert total(bit_by_bit, "token_usd") == pytest.approx(spent)
    assert spent < 100


def test_a_repeat_writes_nothing(memory):
    calls = [sent("a", T0, conversation="c", cost_usd=1.0), sent("b", T0, parent_id="a")]
    memory.fold(calls)
    before = {kind: dict(rows) for kind, rows in memory.rows.items()}
    memory.fold(calls)
    assert memory.rows == before


@pytest.mark.parametrize("order", ["down", "up", "shuffled"])
def test_a_tree_two_thousand_deep_is_one_unit(memory, order):
    calls = [
        sent(f"n{n}", T0 + n, parent_id=f"n{n - 1}" if n else "", cost_usd=1.0) for n in range(2000)
    ]
    if order == "up":
        calls.reverse()
    elif order == "shuffled":
        random.Random(0).shuffle(calls)
    for start in range(0, 2000, 700):
        memory.fold(calls[start : start + 700])
    assert [total(memory, name) for name in ("units", "calls", "token_usd")] == [1, 1, 2000]


def test_a_long_conversation_is_not_read_again_and_spends_on_the_day(memory):
    memory.fold(
        [sent(f"t{n}", T0 + n * 1200, conversation="c", cost_usd=0.5) for n in range(14 * 72)]
    )
    memory.rows_read = 0
    memory.fold([sent("last", T0 + 14 * DAY, conversation="c", cost_usd=0.5)])
    assert memory.rows_read < 5
    last_week = total(memory, "token_usd", lambda row: row.bucket >= T0 + 7 * DAY)
    assert (last_week, total(memory, "units")) == (0.5 * (7 * 72 + 1), 1)


def test_two_models_of_a_function_each_get_their_cost_and_share_its_value(memory):
    memory.fold(
        [
            sent("root", T0),
            sent("draft", T0 + 1, parent_id="root", model="small", cost_usd=1.0),
            sent("check", T0 + 2, parent_id="root", model="large", cost_usd=3.0),
            ("root", True, Rating(1, 1, 8, 1)),
        ]
    )
    for model, expected in (("small", [1, 2, 0.25]), ("large", [3, 6, 0.75])):
        assert [
            total(memory, name, lambda row, model=model: row.place[MODEL] == model)
            for name in ("token_usd", "reported_usd", "units")
        ] == expected


def test_a_request_spends_under_the_tags_and_the_user_of_a_parent_that_comes_late(memory):
    memory.fold([sent("ask", T0 + 1, parent_id="root", cost_usd=2.0, tags={"step": "draft"})])
    memory.fold([sent("root", T0, user="ann", tags={"customer": "acme", "step": "all"})])
    assert by_tags(memory)[("customer", "acme"), ("step", "draft"), "token_usd"] == 2
    assert {fact.user for fact in memory.live(Fact)} == {"ann"}


def test_a_tag_that_differs_in_every_turn_keeps_the_head_small_and_the_customer_whole(memory):
    turns = [
        sent(f"t{n}", T0 + n * 600, conversation="c", cost_usd=1.0, tags=tags)
        for n in range(200)
        if (tags := {"customer": "ab"[n % 4 == 0], "request": str(n)})
    ]
    memory.fold([*turns, ("c", False, Rating(1, 1, 400, 1))])
    assert [
        total(memory, name, lambda row: row.tags["customer"] == "a")
        for name in ("token_usd", "reported_usd")
    ] == pytest.approx([150, 300], rel=1e-4)
    assert max(len(state.tags) for state in memory.live(UnitState)) < 40


@pytest.mark.parametrize("steps", [[], [sent("tool", T0 + 61, parent_id="unseen", kind="tool")]])
def test_a_turn_that_shows_no_request_leaves_its_conversation_unpriced(memory, steps):
    memory.fold([sent("seen", T0, conversation="c", cost_usd=1.0)])
    memory.fold([sent("unseen", T0 + 60, conversation="c"), *steps])
    assert {row.priced for row in memory.live(UnitRow)} == {False}
    memory.fold([sent("request", T0 + 62, parent_id="unseen", cost_usd=2.0)])
    assert {row.priced for row in memory.live(UnitRow)} == {True}
