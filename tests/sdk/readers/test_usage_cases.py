import asyncio
import inspect
from types import SimpleNamespace

import pytest

import vqmon
from tests.support.providers import ASK, CASES, Provider

WITH_CLIENT = [id_ for id_, case in CASES.items() if not case["api"].startswith(("bed", "oll"))]
LONG_WRITES = {"anthropic-1h-cache-write": 2000, "bedrock-cache-tokens": 1100}


def check(captured, case, asked=None):
    (call,) = captured.calls
    expected = {**case["expect"], "cache_write_1h_tokens": LONG_WRITES.get(case["id"])}
    expected["output_text"] = expected.pop("text")
    assert {name: call.get(name) for name in expected} == expected, case["why"]
    assert call["kind"] == "llm"
    assert call["status"] == ("error" if case["id"] == "responses-stream-failed" else "ok")
    assert call.get("streamed", False) == case["stream"]
    assert ("ttft_s" in call) == case["stream"]
    assert call.get("request_model") == asked


def to_objects(value):
    if isinstance(value, dict):
        return SimpleNamespace(**{key: to_objects(item) for key, item in value.items()})
    return list(map(to_objects, value)) if isinstance(value, list) else value


def requester(case, is_async=False):
    provider, stream = Provider(case.get("body") or case["events"]), case["stream"]
    if case["api"] == "gemini.generate":
        client = provider.gemini()

        def generate():
            models = client.aio.models if is_async else client.models
            method = models.generate_content_stream if stream else models.generate_content
            return method(model="m", contents="Hello?")

        return generate
    if case["api"] == "anthropic.messages":
        messages = provider.anthropic(is_async).messages
        return lambda: messages.create(model="m", messages=ASK, max_tokens=9, stream=stream)
    client = provider.openai(is_async)
    return {
        "openai.chat": lambda: client.chat.completions.create(
            model="m", messages=ASK, stream=stream
        ),
        "openai.responses": lambda: client.responses.create(
            model="m", input="Hello?", stream=stream
        ),
        "openai.embeddings": lambda: client.embeddings.create(model="m", input="Hello?"),
    }[case["api"]]


@pytest.mark.parametrize("shape", [lambda value: value, to_objects], ids=["dicts", "objects"])
@pytest.mark.parametrize("name", CASES)
def test_a_returned_reply(captured, name, shape):
    case = CASES[name]
    if case["stream"]:
        events = shape(case["events"])
        assert list(vqmon.monitor(lambda: iter(events))()) == events
    else:
        body = shape(case["body"])
        assert vqmon.monitor(lambda: body)() is body
    check(captured, case)


@pytest.mark.parametrize("is_captured", [True, False])
@pytest.mark.parametrize("name", WITH_CLIENT)
def test_a_returned_sdk_object_counts_once(captured, name, is_captured):
    vqmon.configure(sample_rate=1, capture={"clients": is_captured})
    result = vqmon.monitor(requester(CASES[name]))()
    if CASES[name]["stream"]:
        list(result)
    check(captured, CASES[name], "m" if is_captured else None)


@pytest.mark.parametrize("name", WITH_CLIENT)
def test_a_request_whose_reply_is_not_returned(captured, name):
    request = requester(CASES[name])
    with vqmon.monitor("block"):
        list(request())
    check(captured, CASES[name], "m")
    assert captured.calls[0]["input_text"] == "Hello?"
    assert captured.calls[0]["provider"] == CASES[name]["api"].split(".")[0].replace(
        "gemini", "google"
    )


@pytest.mark.parametrize("is_captured", [True, False])
@pytest.mark.parametrize("name", WITH_CLIENT)
def test_an_async_client(captured, name, is_captured):
    vqmon.configure(sample_rate=1, capture={"clients": is_captured})

    async def main():
        awaitable = vqmon.monitor(requester(CASES[name], is_async=True))()
        assert inspect.iscoroutine(awaitable)
        result = await awaitable
        if CASES[name]["stream"]:
            async for _ in result:
                pass

    asyncio.run(main())
    check(captured, CASES[name], "m" if is_captured else None)
