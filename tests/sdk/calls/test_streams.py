import asyncio
import gc
import time

import anthropic
import httpx2
import openai
import pytest

import vqmon
from tests.support.providers import ASK, CASES, Provider, chat_chunks, subset
from vqmon._calls import watching

CLAUDE = CASES["anthropic-stream-output-is-cumulative"]["events"]
REQUEST = {"model": "m", "messages": ASK}


@pytest.fixture(autouse=True)
def no_collector():
    """An event must not have to wait for the garbage collector."""
    gc.disable()
    yield
    gc.enable()


@pytest.fixture(params=[True, False], ids=["captured", "returned"])
def open_stream(request, captured):
    vqmon.configure(sample_rate=1, capture={"clients": request.param})

    def open_(provider, is_async=False):
        create = vqmon.monitor(provider.openai(is_async).chat.completions.create)
        return create(**REQUEST, stream=True)

    return open_


def only(captured):
    (call,) = captured.calls
    return call


def test_a_stream_keeps_its_class_attributes_and_with(captured, open_stream):
    stream = open_stream(Provider(chat_chunks()))
    assert isinstance(stream, openai.Stream)
    assert stream.response.status_code == 200
    assert not hasattr(stream, "__anext__")
    with stream as entered:
        assert entered is stream
        next(stream)
        time.sleep(0.02)
        assert captured.calls == []
        assert len(list(stream)) == 5
    call = only(captured)
    assert subset(call, status="ok", output_text="Good morning.", input_tokens=20, streamed=True)
    assert 0.02 <= call["ttft_s"] <= call["duration_s"], "an empty first chunk is no token"


@pytest.mark.parametrize("how", ["close", "with", "drop"])
def test_a_stream_that_is_left(captured, open_stream, how):
    provider = Provider(chat_chunks())
    stream = open_stream(provider)
    for chunk in stream:
        if chunk.choices[0].delta.content:
            break
    if how == "close":
        stream.close()
    elif how == "with":
        with stream:
            pass
    else:
        del stream
    assert subset(only(captured), status="abandoned", output_text="Good ", output_tokens=None)
    assert provider.streams[0].is_closed


def test_a_stream_that_is_never_read(captured, open_stream):
    open_stream(Provider(chat_chunks()))
    assert subset(only(captured), status="abandoned", ttft_s=None)


def test_breaking_at_the_finish_reason_is_not_abandoning(captured, open_stream):
    for chunk in open_stream(Provider(chat_chunks())):
        if chunk.choices[0].finish_reason:
            break
    assert subset(only(captured), status="ok", finish_reason="stop")


def test_a_stream_that_breaks(captured, open_stream):
    stream = open_stream(Provider([*chat_chunks()[:2], httpx2.ReadError("reset")]))
    with pytest.raises(openai.APIConnectionError):
        list(stream)
    assert subset(
        only(captured), status="error", error_type="APIConnectionError", output_text="Good "
    )


@pytest.mark.parametrize("how", ["finish", "close", "with", "drop"])
def test_an_async_stream(captured, open_stream, how):
    provider = Provider(chat_chunks())

    async def main():
        stream = await open_stream(provider, is_async=True)
        assert isinstance(stream, openai.AsyncStream)
        async for chunk in stream:
            if how != "finish" and chunk.choices[0].delta.content:
                break
        if how == "close":
            await stream.close()
        elif how == "with":
            async with stream as entered:
                assert entered is stream
        elif how == "drop":
            del stream
            await asyncio.sleep(0.01)
        return only(captured)

    expected = ("ok", "Good morning.") if how == "finish" else ("abandoned", "Good ")
    call = asyncio.run(main())
    assert (call["status"], call["output_text"]) == expected
    assert len(captured.calls) == 1
    assert provider.streams[0].is_closed


@pytest.mark.parametrize("waits_for", ["provider", "app"])
def test_a_cancelled_stream(captured, open_stream, waits_for):
    async def read(arrived):
        provider = Provider([*chat_chunks()[:2], "hang"])
        async with await open_stream(provider, is_async=True) as stream:
            async for chunk in stream:
                if chunk.choices[0].delta.content:
                    arrived.set()
                    await asyncio.sleep(3600 if waits_for == "app" else 0)

    async def main():
        task = asyncio.create_task(read(arrived := asyncio.Event()))
        await arrived.wait()
        await asyncio.sleep(0.01)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())
    assert subset(only(captured), status="cancelled", output_text="Good ")


def helper(name, is_async=False):
    if name == "anthropic":
        return lambda: Provider(CLAUDE).anthropic(is_async).messages.stream(**REQUEST, max_tokens=9)
    if name == "chat":
        return lambda: Provider(chat_chunks()).openai(is_async).chat.completions.stream(**REQUEST)
    client = Provider(CASES["responses-stream-completed"]["events"]).openai(is_async)
    return lambda: client.responses.stream(model="m", input="Hi")


HELPERS = {"anthropic": 9, "chat": 3, "responses": 7}


@pytest.mark.parametrize("is_finished", [True, False])
@pytest.mark.parametrize("is_returned", [True, False])
@pytest.mark.parametrize("name", HELPERS)
def test_the_sdks_stream_helpers(captured, name, is_returned, is_finished):
    def use(manager):
        with manager as stream:
            return stream.until_done() if is_finished else next(stream)

    if is_returned:
        use(vqmon.monitor(helper(name))())
    else:
        vqmon.monitor(lambda: use(helper(name)()) and "done")()
    call = only(captured)
    assert call["status"] == ("ok" if is_finished else "abandoned")
    assert not is_finished or call["output_tokens"] == HELPERS[name]


@pytest.mark.parametrize("is_finished", [True, False])
@pytest.mark.parametrize("name", HELPERS)
def test_the_sdks_async_stream_helpers(captured, name, is_finished):
    async def main():
        async with vqmon.monitor(helper(name, is_async=True))() as stream:
            await (stream.until_done() if is_finished else anext(stream))
        return only(captured)

    call = asyncio.run(main())
    assert call["status"] == ("ok" if is_finished else "abandoned")
    assert not is_finished or call["output_tokens"] == HELPERS[name]


@pytest.mark.parametrize("is_captured", [True, False])
@pytest.mark.parametrize("taken", [3, 100])
def test_chunks_passed_up_through_generators_count_once(captured, is_captured, taken):
    vqmon.configure(capture={"clients": is_captured})
    client = Provider(CLAUDE).anthropic(is_async=True)

    @vqmon.monitor
    async def inner():
        async for event in await client.messages.create(**REQUEST, max_tokens=9, stream=True):
            yield event

    @vqmon.monitor
    async def outer():
        async for event in inner():
            yield event

    async def main():
        seen = 0
        async for _ in outer():
            if (seen := seen + 1) == taken:
                break
        await asyncio.sleep(0.01)

    asyncio.run(main())
    assert [call.get("input_tokens") for call in captured.calls] == [None, 1520]


def test_every_function_that_hands_a_stream_on_ends_with_it(captured):
    client = Provider(CLAUDE).anthropic()
    inner = vqmon.monitor(lambda: client.messages.create(**REQUEST, max_tokens=9, stream=True))
    stream = vqmon.monitor(lambda: inner())()
    assert type(stream) is anthropic.Stream
    time.sleep(0.02)
    list(stream)
    root, child = captured.calls
    assert subset(root, kind="function", model=child["model"], output_tokens=None, streamed=True)
    assert 0.02 <= child["ttft_s"] <= root["ttft_s"] <= root["duration_s"]


def test_a_stream_that_leaves_inside_another_object(captured):
    create = Provider(chat_chunks()).openai().chat.completions.create
    stream, _ = vqmon.monitor(lambda: (create(**REQUEST, stream=True), "sources"))()
    list(stream)
    assert subset(only(captured), status="ok", output_tokens=3)


def test_a_function_that_fails_does_not_wait_for_its_traceback_to_go(captured):
    @vqmon.monitor
    def answer():
        stream = Provider(chat_chunks()).openai().chat.completions.create(**REQUEST, stream=True)
        raise KeyError(next(stream), next(stream))

    with pytest.raises(KeyError) as kept:
        answer()
    assert subset(only(captured), status="error", error_type=kept.typename, output_text="Good ")


def test_a_stream_that_is_kept_but_never_read_is_given_up(captured, monkeypatch):
    create = Provider(chat_chunks()).openai().chat.completions.create
    stream = vqmon.monitor(create)(**REQUEST, stream=True)
    monkeypatch.setattr(watching, "MAX_SILENCE_S", 0)
    assert subset(only(captured), status="abandoned")
    assert len(list(stream)) == 6
    assert len(captured.calls) == 1


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("app_asks", [False, True])
def test_asking_for_usage_shows_the_app_no_chunk_it_did_not_ask_for(captured, is_async, app_asks):
    vqmon.configure(capture={"ask_stream_usage": True})
    provider = Provider(chat_chunks())
    options = {"stream_options": {"include_usage": True}} if app_asks else {}
    create = vqmon.monitor(provider.openai(is_async).chat.completions.create)

    async def read(opening):
        return [chunk async for chunk in await opening]

    stream = create(**REQUEST, stream=True, **options)
    assert len(asyncio.run(read(stream)) if is_async else list(stream)) == 5 + app_asks
    assert provider.bodies[0]["stream_options"] == {"include_usage": True}
    assert subset(only(captured), input_tokens=20)


def test_by_default_the_request_is_not_changed(captured, open_stream):
    provider = Provider(chat_chunks(tokens=None))
    list(open_stream(provider))
    assert provider.bodies == [{**REQUEST, "stream": True}]
    assert subset(only(captured), input_tokens=None, output_tokens=None)


@pytest.mark.parametrize("way", ["parse", "lines", "left"])
def test_raw_streams(captured, way):
    completions = Provider(chat_chunks()).openai().chat.completions
    with vqmon.monitor():
        if way == "parse":
            list(completions.with_raw_response.create(**REQUEST, stream=True).parse())
        else:
            with completions.with_streaming_response.create(**REQUEST, stream=True) as response:
                lines = response.iter_lines()
                assert list(lines) if way == "lines" else next(lines)
    expected = ("abandoned", None) if way == "left" else ("ok", 20)
    assert (only(captured)["status"], only(captured).get("input_tokens")) == expected


def test_an_async_raw_stream(captured):
    messages = Provider(CLAUDE).anthropic(is_async=True).messages.with_streaming_response

    @vqmon.monitor
    async def relay():
        async with messages.create(**REQUEST, max_tokens=9, stream=True) as response:
            return [piece async for piece in response.iter_bytes()]

    assert len(asyncio.run(relay())) == len(CLAUDE)
    assert subset(only(captured), status="ok", input_tokens=1520, output_text="Two ferries.")
