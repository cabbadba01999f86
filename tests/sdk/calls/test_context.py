import asyncio
import enum
import threading
import uuid
from collections import Counter

import pytest

import vqmon
from tests.support.providers import ASK, Provider, subset
from vqmon._calls.frames import OUTSIDE, here
from vqmon._calls.identity import hash_user

answer = vqmon.monitor(lambda: "Hi", name="answer")


@vqmon.monitor
async def answer_later(delay=0):
    await asyncio.sleep(delay)
    return vqmon.last_call_id()


def arm_of(user, arms=("control", "treatment"), weights=None, experiment="new-prompt"):
    with vqmon.context(user=user):
        return vqmon.variant(experiment, arms, weights)


def test_blocks_nest_and_take_any_kind_of_id(captured):
    class Plan(enum.Enum):
        PRO = "pro"

    conversation, tags = uuid.uuid4(), {"plan": Plan.PRO, "seats": 3, "trial": False}
    with vqmon.context(user=7, conversation=conversation, tags=tags, experiments={"theirs": "b"}):
        tags["seats"] = 4
        with vqmon.context(segment="de", tags={"trial": True}):
            answer()
        answer()
    answer()
    inner, outer, outside = captured.calls
    assert subset(inner, user="7", conversation=str(conversation), segment="de")
    assert inner["tags"] == {"plan": "pro", "seats": 3, "trial": True}
    assert subset(outer, segment=None, experiments={"theirs": "b"}, arm_shares=None)
    assert subset(outside, user=None, tags=None)


def test_a_block_inside_a_call_labels_its_whole_tree(captured):
    @vqmon.monitor
    def handler():
        with vqmon.context(user="u", conversation="first"):
            answer()
        with vqmon.context(conversation="second"):
            answer()

    handler()
    assert [call["conversation"] for call in captured.calls] == ["first"] * 3
    assert captured.calls[0]["user"] == "u"


def test_a_block_left_out_of_order_leaks_no_user():
    def unmonitored():
        with vqmon.context(segment="inner"):
            yield

    with vqmon.context(user="ada"):
        next(suspended := unmonitored())
    assert here.get() is OUTSIDE
    suspended.close()
    assert here.get() is OUTSIDE


def test_bad_labels_are_logged_or_cut(captured, warnings_logged):
    with vqmon.context(user="u" * 999, tags=["pro"]):
        answer()
    with vqmon.context(user="u" * 998, tags={str(n): float("inf") for n in range(99)}):
        answer()
    first, second = captured.calls
    assert first["user"] != second["user"]
    assert (len(first["user"]), len(second["tags"])) == (256, 50)
    assert "must be a dict, not list" in warnings_logged()


def test_users_are_hashed_once(captured):
    vqmon.configure(user_key="pepper")
    with vqmon.context(user="ada"):
        answer()
    hashed = captured.calls[0]["user"]
    # printf ada | openssl dgst -sha256 -hmac pepper
    assert hashed == "hmac:48361492d3e8dd57e0cd7ab8f3b05708"
    assert hash_user(hashed, "pepper") == hashed
    assert hash_user("hmac:ada", "pepper") != "hmac:ada", "the prefix alone is no way around it"


def test_the_last_call_id_is_each_threads_own(captured):
    seen = []
    answer()
    thread = threading.Thread(target=lambda: seen.extend([vqmon.last_call_id(), answer()]))
    thread.start()
    thread.join()
    assert (seen[0], vqmon.last_call_id()) == (None, captured.calls[0]["id"])


def test_the_last_call_id_is_each_tasks_own(captured):
    async def handler(delay):
        with vqmon.context(user=delay):
            own = await asyncio.wait_for(answer_later(delay), 60)
            await asyncio.sleep(0.02)
        return own == vqmon.last_call_id()

    async def main():
        return await asyncio.gather(handler(0.01), handler(0))

    assert asyncio.run(main()) == [True, True]


def test_the_last_call_id_outlives_asyncio_run(captured):
    def main():
        for _ in range(2):
            matches.append(asyncio.run(answer_later()) == vqmon.last_call_id())
            answer()

    matches = []
    thread = threading.Thread(target=main)
    thread.start()
    thread.join()
    assert matches == [True, True]


def test_feedback(captured):
    vqmon.feedback("a", score=True, value_usd=-4, name="refund")
    vqmon.feedback(conversation=9, score=0)
    vqmon.feedback("a", versus_call_id="b", score=0.5)
    first, second, third = captured.feedback
    assert subset(first, call_id="a", score=1.0, value_usd=-4.0, name="refund")
    assert subset(second, call_id=None, conversation="9", score=0.0)
    assert subset(third, versus_call_id="b")


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"call_id": None, "score": 1}, "needs a `call_id` or"),
        ({"score": 5}, "from 0 to 1"),
        ({"score": "good"}, "from 0 to 1"),
        ({"value_usd": float("nan")}, "finite"),
        ({}, "needs a `score` or"),
        ({"call_id": "é" * 100, "score": 1}, "128 bytes"),
        ({"versus_call_id": "b", "value_usd": 1}, "a preference needs"),
    ],
)
def test_bad_feedback_is_logged_and_counted(captured, warnings_logged, arguments, reason):
    vqmon.feedback(**{"call_id": "a", **arguments})
    (event,) = captured.events
    assert subset(event, type="drop", reason="bad_feedback", count=1)
    assert reason in warnings_logged()


# The first three hex digits of: printf 'new-prompt\0USER' | sha256sum
@pytest.mark.parametrize(
    ("user", "digits"),
    [
        ("u1", "7b5"),
        ("u2", "1d7"),
        ("42", "c8a"),
        ("zoë", "683"),
        ("ada@example.com", "cab"),
    ],
)
def test_the_hash_is_frozen(user, digits):
    assert arm_of(user, range(4096)) == int(digits, 16)


def test_arms_follow_their_weights_and_experiments_are_independent():
    users = range(10_000)
    shares = Counter(arm_of(user, {"a": 95, "off": 0, "b": 5}) for user in users)
    assert shares.keys() == {"a", "b"}
    assert abs(shares["b"] - 500) < 70
    pairs = Counter((arm_of(user), arm_of(user, experiment="other")) for user in users)
    assert all(abs(count - 2500) < 140 for count in pairs.values())


def test_ramping_the_last_arm_up_moves_nobody_out_of_it():
    treated = [user for user in range(1000) if arm_of(user, weights=[9, 1]) == "treatment"]
    assert {arm_of(user, weights=[1, 1]) for user in treated} == {"treatment"}


def test_a_variant_tags_the_later_calls_of_its_user(captured):
    with vqmon.context(user="u1"):
        answer()
        with vqmon.context(tags={"step": 1}):
            first = vqmon.variant("one", ["a", "b"], [1, 3])
        second = vqmon.variant("two", [1, 2])
        answer()
        with vqmon.context(user="u2"):
            answer()
    answer()
    before, tagged, other, after = captured.calls
    assert tagged["experiments"] == {"one": first, "two": str(second)}
    assert tagged["arm_shares"] == {"one": {"a": 0.25, "b": 0.75}[first], "two": 0.5}
    assert [call.get("experiments") for call in (before, other, after)] == [None] * 3


def test_a_variant_chosen_deep_inside_tags_the_root(captured):
    @vqmon.monitor
    def choose():
        with vqmon.context(conversation="c"):
            arm = vqmon.variant("e", ["a", "b"])
        Provider().openai().chat.completions.create(model=arm, messages=ASK)
        return arm

    arm = vqmon.monitor(lambda: choose())()
    assert [call["experiments"] for call in captured.calls] == [{"e": arm}] * 2
    assert arm == arm_of("c", ["a", "b"], experiment="e")


def test_without_a_unit_or_with_bad_weights_it_is_the_first_arm(captured, warnings_logged):
    with vqmon.monitor():
        assert vqmon.variant("e", ["a", "b"], [0, 1]) == "a"
        with vqmon.context(user="u"):
            for weights in ([1], [-1, 2], [0, 0], ["1", "1"], 5):
                assert vqmon.variant("e", ["a", "b"], weights) == "a"
    assert subset(captured.calls[0], experiments=None)
    assert "one weight for each arm" in warnings_logged()
    with pytest.raises(ValueError, match="at least one arm"):
        vqmon.variant("e", [])
