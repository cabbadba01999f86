import asyncio
import contextlib
import functools
import gc
import inspect
import io
import pickle
import random
import time
import typing
import weakref

import pytest

import vqmon
from tests.support.providers import chat_reply, subset
from vqmon._calls.frames import OUTSIDE, here


def plain(question: str, *, tone: int = 1) -> str:
    """Answers."""
    return question


async def awaited(question: str, *, tone: int = 1) -> str:
    return question


def generator(question: str, *, tone: int = 1):
    yield question


async def async_generator(question: str, *, tone: int = 1):
    yield question


@vqmon.monitor
def picklable_generator():
    yield 1


@pytest.mark.parametrize("decorate", [vqmon.monitor, vqmon.monitor(), vqmon.monitor(app="a")])
@pytest.mark.parametrize("function", [plain, awaited, generator, async_generator])
def test_a_function_keeps_its_kind_and_signature(decorate, function):
    wrapped = decorate(function)
    for look in (
        inspect.isfunction,
        inspect.iscoroutinefunction,
        inspect.isgeneratorfunction,
        inspect.isasyncgenfunction,
        inspect.signature,
        inspect.unwrap,
        typing.get_type_hints,
        lambda f: (f.__name__, f.__qualname__, f.__doc__, f.__module__),
    ):
        assert look(wrapped) == look(function)


def test_a_generator_function_can_be_pickled():
    assert pickle.loads(pickle.dumps(picklable_generator)) is picklable_generator


def test_methods_partials_and_callable_objects(captured):
    class Bot:
        @vqmon.monitor
        def method(self, question):
            yield self

        @vqmon.monitor
        @classmethod
        def of_class(cls):
            return cls

        @vqmon.monitor
        @staticmethod
        def static(question):
            return question

        async def __call__(self, question):
            return "called"

    bot = Bot()
    assert inspect.isgeneratorfunction(bot.method)
    assert list(bot.method("Why?")) == [bot]
    assert (bot.of_class(), bot.static(1)) == (Bot, 1)
    assert asyncio.run(vqmon.monitor(bot)("Hi")) == "called"
    assert list(vqmon.monitor(functools.partial(generator, "Hi"))()) == ["Hi"]
    names = ["Bot.method", "Bot.of_class", "Bot.static", "Bot", "generator"]
    assert [call["name"] for call in captured.calls] == names
    assert captured.calls[0]["input_text"] == "Why?"


def test_misuse_is_refused_when_decorating():
    with pytest.raises(ValueError, match="`kind` must be one of"):
        vqmon.monitor(kind="agent")
    with pytest.raises(TypeError, match="goes on a function"):
        vqmon.monitor(dict)


def test_a_plain_call(captured):
    vqmon.configure(sample_rate=1, app="shop", environment="prod", release="1.2")
    before = time.time()
    assert vqmon.monitor(lambda question: time.sleep(0.02) or "Yes.", name="ask")("Open?") == "Yes."
    (call,) = captured.calls
    assert subset(call, app="shop", environment="prod", release="1.2", name="ask", kind="function")
    assert subset(
        call, id=vqmon.last_call_id(), input_text="Open?", output_text="Yes.", status="ok"
    )
    assert (
        before <= call["ts"] <= call["ts"] + 0.02 <= call["ts"] + call["duration_s"] <= time.time()
    )


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (KeyError("sk-secret"), "error"),
        (KeyboardInterrupt(), "cancelled"),
        (SystemExit(), "cancelled"),
    ],
)
def test_an_exception_passes_untouched_and_only_its_type_is_kept(captured, error, status):
    @vqmon.monitor
    def fails():
        raise error

    with pytest.raises(type(error)) as raised:
        fails()
    assert raised.value is error
    assert error.__context__ is None
    assert subset(captured.calls[0], status=status, error_type=type(error).__name__)
    assert "secret" not in str(captured.calls)


def test_a_coroutine_is_timed_to_its_end_or_its_cancellation(captured):
    sleep = vqmon.monitor(asyncio.sleep)

    async def main():
        await sleep(0.02)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(sleep(60), 0.02)

    asyncio.run(main())
    assert [call["status"] for call in captured.calls] == ["ok", "cancelled"]
    assert captured.calls[0]["duration_s"] >= 0.019


@pytest.mark.filterwarnings("error")
def test_a_returned_coroutine_that_never_starts(captured):
    vqmon.monitor(lambda: awaited("Hi"))().close()
    assert subset(captured.calls[0], status="abandoned")


def test_a_generator_forwards_send_throw_and_its_return_value(captured):
    @vqmon.monitor
    def talk():
        heard = yield "a"
        try:
            yield heard
        except KeyError:
            yield "c"
        time.sleep(0.02)
        return 7

    steps = talk()
    assert inspect.isgenerator(steps)
    with pytest.raises(TypeError, match="just-started"):
        steps.send("too early")
    assert [next(steps), steps.send("b"), steps.throw(KeyError())] == ["a", "b", "c"]
    assert captured.calls == []
    with pytest.raises(StopIteration) as end:
        next(steps)
    assert end.value.value == 7
    (call,) = captured.calls
    assert subset(call, status="ok", output_text="abc", streamed=True)
    assert call["ttft_s"] + 0.019 <= call["duration_s"]


def test_an_async_generator_forwards_asend_athrow_and_aclose(captured):
    cleaned = []

    @vqmon.monitor
    async def talk():
        try:
            yield (yield "a")
        except KeyError:
            yield "c"
        finally:
            await asyncio.sleep(0)
            cleaned.append(vqmon.last_call_id())

    async def main():
        steps = talk()
        assert inspect.isasyncgen(steps)
        said = [await anext(steps), await steps.asend("b"), await steps.athrow(KeyError())]
        await steps.aclose()
        return said

    assert asyncio.run(main()) == ["a", "b", "c"]
    (call,) = captured.calls
    assert subset(call, status="abandoned", output_text="abc", id=cleaned[0])


@pytest.mark.parametrize("steps", [0, 1])
@pytest.mark.parametrize("how", ["close", "drop"])
def test_a_generator_that_is_left_gives_one_event(captured, steps, how):
    words = vqmon.monitor(generator)("Hi")
    for _ in range(steps):
        next(words)
    if how == "close":
        words.close()
        assert len(captured.calls) == 1
    del words
    (call,) = captured.calls
    assert subset(call, status="abandoned", output_text="Hi" if steps else None)


def test_a_dropped_generators_cleanup_still_belongs_to_its_call(captured):
    @vqmon.monitor
    def words():
        try:
            yield from "abc"
        finally:
            vqmon.record(model="own", output_tokens=1)

    for _ in words():
        break
    assert subset(captured.calls[0], status="abandoned", output_tokens=1, output_text="a")


def test_an_open_async_generator_does_not_upset_the_loops_shutdown(captured, caplog):
    @vqmon.monitor
    async def words():
        try:
            yield "a"
        finally:
            await asyncio.sleep(0)

    kept = [words()]
    asyncio.run(anext(kept[0]))
    kept.clear()
    assert subset(captured.calls[0], status="abandoned")
    assert caplog.messages == []


def test_no_context_is_held_across_a_yield(captured):
    inner = vqmon.monitor(plain)

    @vqmon.monitor
    def outer():
        with vqmon.context(segment="inside"):
            yield inner("child")
            yield inner("child")

    for _ in outer():
        assert here.get() is OUTSIDE
        inner("bystander")
    root, *others = captured.calls
    seen = [(call["input_text"], call.get("parent_id"), call.get("segment")) for call in others]
    assert seen == [("child", root["id"], "inside"), ("bystander", None, None)] * 2


def test_a_generator_keeps_the_context_that_it_was_called_in(captured):
    with vqmon.context(user="ada"):
        words = vqmon.monitor(generator)("Hi")
    call_id = vqmon.last_call_id()
    with vqmon.context(user="bob"):
        list(words)
    assert subset(captured.calls[0], user="ada", id=call_id)


def test_under_contextmanager(captured):
    opened = contextlib.contextmanager(vqmon.monitor(generator))
    with pytest.raises(KeyError), opened("Hi") as value:
        raise KeyError(value)
    assert subset(captured.calls[0], status="error", error_type="KeyError")


def test_a_shared_generator_is_not_closed_for_its_owner(captured):
    shared = (letter for letter in "abc")
    assert next(vqmon.monitor(lambda: shared)()) == "a"
    assert list(shared) == ["b", "c"]
    assert len(captured.calls) == 1


def test_files_collections_and_tasks_come_back_as_they_are(captured):
    async def main():
        for value in (io.BytesIO(b"a"), [1], range(3), asyncio.get_running_loop().create_future()):
            assert vqmon.monitor(lambda value=value: value)() is value

    asyncio.run(main())
    assert [call["status"] for call in captured.calls] == ["ok"] * 4


def test_as_a_context_manager(captured):
    async def main():
        async with vqmon.monitor("search", kind="retrieval") as step:
            return step.id

    with pytest.raises(KeyError), vqmon.monitor(name="request", app="shop") as call:  # noqa: PT012
        step_id = asyncio.run(main())
        raise KeyError
    root, step = captured.calls
    assert subset(root, id=call.id, name="request", status="error", kind="function")
    assert subset(step, id=step_id, parent_id=call.id, kind="retrieval", app="shop", status="ok")
    assert here.get() is OUTSIDE


def test_one_block_object_shared_by_tasks(captured):
    block = vqmon.monitor("shared")

    async def run(delay):
        async with block:
            await asyncio.sleep(delay)

    async def main():
        await asyncio.gather(run(0), run(0.05))

    asyncio.run(main())
    assert captured.calls[1]["duration_s"] >= 0.049


def test_disabled(captured, warnings_logged):
    vqmon.configure(disabled=True)
    with vqmon.monitor() as call, vqmon.context(user="u"):
        assert vqmon.monitor(plain)("Hi") == "Hi"
        assert type(vqmon.monitor(generator)("Hi")) is type(generator("Hi"))
        assert vqmon.variant("e", ["only"]) == "only"
        vqmon.record(input_tokens=1)
        vqmon.feedback(call.id, score=1)
    assert (captured.events, warnings_logged()) == ([], "")


def test_the_apps_random_numbers_and_objects_are_left_alone(captured):
    class Big:
        pass

    random.seed(1)
    state, argument = random.getstate(), Big()
    gone = weakref.ref(argument)
    gc.disable()
    try:
        vqmon.monitor(lambda question: question)(argument)
        del argument
        assert gone() is None
    finally:
        gc.enable()
    assert len(captured.calls) == 1
    assert random.getstate() == state


def test_ids_sort_by_time(captured):
    answer = vqmon.monitor(lambda: chat_reply())
    ids = [answer() and vqmon.last_call_id() for _ in range(200)]
    assert ids == sorted(set(ids))
